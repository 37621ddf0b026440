"""Fills in the HTML templates. A page is one file, runs no script and fetches nothing."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from wirelab._util.text import count, printable


def page(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("wirelab.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        # Markup, a kind of str, is what macros return; their values have been through here already.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters["counted"] = count
    environment.filters["moment"] = lambda iso: iso.replace("T", " ").replace("+00:00", " UTC")
    return environment
