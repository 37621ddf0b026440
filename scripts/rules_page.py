"""The text of docs/rules.md, which `scripts.reference` writes."""

from collections.abc import Iterator

from wirelab.check.registry import SOURCES
from wirelab.protocol.rules.base import Rule
from wirelab.protocol.rules.citations import cite
from wirelab.protocol.rules.registry import families_in

_INTRODUCTION = """\
# Rules

<!-- Generated: python -m scripts.reference -->

A rule **fails** when a MUST is broken, or when the server crashes, hangs, or loses or crosses replies. It **warns** for
a SHOULD, or for something known to break real clients or LLM providers. `--strict` fails on warnings too, and
`--ignore RULE` leaves a rule out. [Checking a server](check.md) says how to run them, and
[Your own rules](plugins.md) how to add some.

A rule that rests on several sentences of the specification has a row for each. The links here are to 2025-11-25, or to
the nearest revision that has the section; a finding links to the revision that was spoken.
"""


def _row(rule: Rule) -> str:
    fix, (title, url) = rule.fix.replace("_", r"\_").replace("*", r"\*"), cite(rule)
    return f"| `{rule.id}` | {rule.level} | {rule.requirement} | {fix} | {f'[{title}]({url})' if url else '-'} |"


def _page() -> Iterator[str]:
    yield _INTRODUCTION
    for source, (heading, lead) in SOURCES.items():
        yield f"## {heading}\n\n{lead}\n"
        for family in (each for each in families_in(source) if each.rules):
            yield f"### {family.title}\n"
            yield "| Rule | Level | A correct server | Fix | Source |\n|---|---|---|---|---|"
            yield from map(_row, family.rules)
            yield ""


def page() -> str:
    return "\n".join(_page())
