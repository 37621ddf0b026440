"""Writes the message shapes that Wirelab ships, from the installed mcp-types: python scripts/derive_shapes.py

Importing the SDK's models takes longer than all the rest of a short run, so it is done here, once.
"""

import json
from typing import Any, get_args

from mcp_types import methods
from pydantic import TypeAdapter

from wirelab.protocol.json_schema import walk
from wirelab.protocol.wire import shapes

TABLES = {
    "result": methods.SERVER_RESULTS,
    "notification": methods.SERVER_NOTIFICATIONS,
    "request": methods.SERVER_REQUESTS,
}
_FOR_READERS = ("title", "description", "default", "examples")


def derive() -> dict[str, dict[str, Any]]:
    """`messages` names the models of each message. `models` has their JSON Schemas, and those of their parts."""
    branches: dict[str, Any] = {
        f"{revision} {role} {method}": get_args(model) or [model]
        for role, table in TABLES.items()
        for (method, revision), model in table.items()
    }
    schemas: dict[str, Any] = {}
    for model in dict.fromkeys(model for models in branches.values() for model in models):
        schema = TypeAdapter(model).json_schema(by_alias=True, ref_template=f"#/$defs/{_era(model)}.{{model}}")
        for _, node in walk(schema):
            for keyword in _FOR_READERS:
                node.pop(keyword, None)
            if "enum" in node:  # typing caches equal Literals, so their order depends on what was imported first
                node["enum"] = sorted(node["enum"])
        parts = schema.pop("$defs", {})
        for name, part in {model.__name__: schema, **parts}.items():
            assert schemas.setdefault(f"{_era(model)}.{name}", part) == part, f"two models are named {name}"
    return {
        "messages": {key: [f"{_era(model)}.{model.__name__}" for model in models] for key, models in branches.items()},
        "models": schemas,
    }


def _era(model: type) -> str:
    """The SDK has a module of models for each era, such as `_v2025_11_25`, and the same names in each."""
    return model.__module__.rpartition("_v")[2][:4]


def _entries(table: dict[str, Any]) -> str:
    """One a line, so that a diff shows which changed."""
    return ",\n".join(f"  {json.dumps(key)}: {json.dumps(table[key])}" for key in sorted(table))


if __name__ == "__main__":
    tables = ",\n".join(f'"{name}": {{\n{_entries(table)}\n}}' for name, table in derive().items())
    shapes.FILE.write_text(f"{{\n{tables}\n}}\n", encoding="utf-8", newline="\n")
