"""Every rule, by family. `python -m wirelab.check.catalog` prints docs/rules.md."""

from collections.abc import Iterable, Iterator
from types import ModuleType

from wirelab._util.errors import InputError, suggestion
from wirelab._util.text import one_line
from wirelab.check import probes
from wirelab.protocol import rules
from wirelab.protocol.rules import Rule

_INTRODUCTION = """\
# Rules

<!-- Generated: python -m wirelab.check.catalog > docs/rules.md -->

A rule **fails** when a MUST is broken, or when the server crashes, hangs, or loses or crosses replies. It **warns** for
a SHOULD, or for something known to break real clients or LLM providers. `--strict` fails on warnings too, and
`--ignore RULE` leaves a rule out. [Checking a server](check.md) says how to run them.
"""
_PARTS = {
    "Rules that read the transcript": ("These also run under every scenario.", rules.FAMILIES),
    "Rules that need a probe": ("Only `wirelab check` provokes these.", probes.FAMILIES),
}


def _by_family() -> dict[ModuleType, list[Rule]]:
    found = {}
    for family in (*rules.FAMILIES, *probes.FAMILIES):
        found[family] = [
            rule for rule in vars(family).values() if isinstance(rule, Rule) and rule.family == family.__name__
        ]
    return found


RULES = {rule.id: rule for family in _by_family().values() for rule in family}


def known_rules(ids: Iterable[str]) -> tuple[str, ...]:
    """The ids of `--ignore`, which may be joined by commas."""
    names = tuple(name.strip() for text in ids for name in text.split(","))
    for name in names:
        if name not in RULES:
            hint = suggestion(name, RULES)
            raise InputError(
                f"there is no rule '{one_line(name)}'.{hint if 'mean' in hint else ' docs/rules.md lists them.'}"
            )
    return names


def _page() -> Iterator[str]:
    yield _INTRODUCTION
    families = _by_family()
    for heading, (lead, modules) in _PARTS.items():
        yield f"## {heading}\n\n{lead}\n"
        for module in modules:
            yield f"### {module.__doc__}\n"
            yield "| Rule | Level | A correct server | Fix | Specification |\n|---|---|---|---|---|"
            for rule in families[module]:
                fix = rule.fix.replace("_", r"\_").replace("*", r"\*")
                yield f"| `{rule.id}` | {rule.level} | {rule.summary} | {fix} | {rule.spec} |"
            yield ""


def page() -> str:
    return "\n".join(_page())


if __name__ == "__main__":
    print(page(), end="")
