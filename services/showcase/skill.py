"""The Skills extension: serves the folder `skills` beside this file."""

from pathlib import Path
from typing import Any

from mcp.extensions.skills.server import Skills
from mcp.server import Server

from services.showcase.catalog import catalog


def serve_skills(server: Server[Any]) -> None:
    skills = Skills(Path(__file__).parent / "skills")
    server.extensions[skills.identifier] = skills.settings()
    for binding in skills.methods():
        server.add_request_handler(binding.method, binding.params_type, binding.handler)
    for file in skills.resources():
        catalog.add_resource(file.resource)
