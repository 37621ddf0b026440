"""Finds the families of rules: Wirelab's own, and those that installed packages register."""

import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module

from wirelab._util.errors import InputError, WirelabError
from wirelab._util.text import one_line
from wirelab.protocol.rules.base import RuleFamily

ENTRY_POINT_GROUP = "wirelab.checks"


@cache
def families_in(name: str) -> tuple[RuleFamily, ...]:
    """The `family` of the module `name` or, for a package, that of each of its modules, in the order of their names."""
    top = import_module(name)
    inner = (import_module(f"{name}.{each.name}") for each in pkgutil.iter_modules(getattr(top, "__path__", [])))
    return tuple(module.family for module in (top, *inner) if isinstance(getattr(module, "family", None), RuleFamily))


@cache
def plugin_families() -> tuple[RuleFamily, ...]:
    from importlib.metadata import entry_points

    families = []
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        with plugin_errors(entry.name):
            family = entry.load()
        if not isinstance(family, RuleFamily):
            raise InputError(f"the plugin '{entry.name}' must name a wirelab.plugin.Family, not {entry.value}")
        family.plugin = entry.name
        families.append(family)
    return tuple(families)


def transcript_families() -> tuple[RuleFamily, ...]:
    """The families whose judges read every transcript."""
    return (*families_in("wirelab.protocol.rules"), *plugin_families())


@contextmanager
def plugin_errors(plugin: str) -> Iterator[None]:
    """Reports an exception in a plugin's code as the plugin's. With no name, it does nothing."""
    try:
        yield
    except Exception as error:
        if not plugin or isinstance(error, WirelabError):
            raise
        raise InputError(f"the plugin '{plugin}' failed: {type(error).__name__}: {one_line(str(error))}") from error
