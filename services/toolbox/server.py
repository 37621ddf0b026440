"""Registers the tools, resources and prompts with MCP."""

import importlib
import pkgutil
from pathlib import Path
from typing import Any

from mcp import MCPError
from mcp.server import MCPServer
from mcp.server.mcpserver.prompts.base import Prompt, PromptArgument
from mcp.server.mcpserver.resources import TextResource
from mcp.types import INVALID_PARAMS, ToolAnnotations

from services.toolbox import tools
from services.toolbox.documents import load_documents
from services.toolbox.templates import ArgumentError, Template, load_templates


def create_server(resources: Path, prompts: Path) -> MCPServer[Any]:
    server: MCPServer[Any] = MCPServer(
        "toolbox", version="1.0.0", instructions="Does arithmetic, reports weather and summarizes text.", log_level=None
    )
    for found in pkgutil.iter_modules(tools.__path__):
        if not found.name.startswith("_"):
            module = importlib.import_module(f"{tools.__name__}.{found.name}")
            hints = ToolAnnotations(
                read_only_hint=getattr(module, "READ_ONLY", False), open_world_hint=getattr(module, "OPEN_WORLD", True)
            )
            server.add_tool(getattr(module, found.name), annotations=hints)
    for document in load_documents(resources):
        server.add_resource(TextResource(**vars(document)))
    for template in load_templates(prompts):
        server.add_prompt(_prompt(template))
    return server


def _prompt(template: Template) -> Prompt:
    async def render(**values: str) -> str:
        try:
            return template.render(values)
        except ArgumentError as error:
            raise MCPError(INVALID_PARAMS, str(error)) from None

    arguments = [
        PromptArgument(name=name, description=argument.explanation(), required=argument.default is None)
        for name, argument in template.arguments.items()
    ]
    return Prompt(
        name=template.name,
        title=template.title,
        description=template.description,
        arguments=arguments,
        fn=render,
        context_kwarg=None,
    )
