"""Many symptoms of one cause, or none, on the official SDK: one_cause.py store|unconfigured|either|trusting|careful."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated
from urllib.request import urlopen

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

Optional = Annotated[str, Field(default_factory=str)]  # the schema has no default, which would be sent
STORE = Path("notes.jsonl")


def count() -> int:
    return len([json.loads(line) for line in STORE.read_text().splitlines()]) if STORE.exists() else 0


def add_note(text: str) -> str:
    """A quote in the text leaves a line that is no JSON."""
    count()
    with STORE.open("a", errors="replace") as file:
        file.write(f'"{text}"\n')
    return "Added."


def refuse() -> str:
    raise ToolError("API_ACCOUNT is not set.")


def find(id: Optional, name: Optional) -> str:
    if not (id or name):
        raise ToolError("Give either 'id' or 'name'.")
    return "Nothing was found."


def reader(path):
    def read() -> str:
        """Its API answers 200 with `ok: false` when it fails."""
        try:
            answer = json.load(urlopen(f"{os.environ['API']}/{path}", timeout=1))
        except Exception as error:
            raise ToolError(f"The API failed: {error}") from None
        if not answer["ok"] and sys.argv[1] == "careful":
            raise ToolError(f"The API failed: {answer.get('error')}")
        return f"The {path} is {answer['name']}."

    return read


SETS = {
    "store": {"add_note": add_note, **dict.fromkeys(("count_notes", "get_size", "get_stats"), count)},
    "unconfigured": {"count_notes": count, **{f"get_part{number}": refuse for number in range(12)}},
    "either": {"find": find},
    **{name: {f"get_{path}": reader(path) for path in ("team", "user", "room")} for name in ("trusting", "careful")},
}

server = MCPServer("one cause")
for name, function in SETS[sys.argv[1]].items():
    server.add_tool(function, name)
server.run()
