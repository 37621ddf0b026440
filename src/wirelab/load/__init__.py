"""Scenarios under Locust. Importing Locust patches the whole process, so its users are imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wirelab.load.locustfile.users import McpUser, ScenarioUser

__all__ = ["McpUser", "ScenarioUser"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.locustfile.users"), name)
