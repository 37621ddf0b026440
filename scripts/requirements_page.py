"""The text of docs/requirements.md: each requirement of the specification against its rules."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from wirelab.protocol.rules.citations import locate

REVISIONS = {"H": "2025-11-25", "S": "2026-07-28"}

_STATES = {"fails": "", "warns": "warns: ", "open": "**not covered**", "unseen": "cannot be seen"}
_INTRODUCTION = """\
# What the specification requires

<!-- Generated from scripts/specification_musts.txt: python -m scripts.reference -->

These are the MUSTs for servers in the newest revision of each era, with the [rules](rules.md) that look for a breach.
The list is model-labelled from the specification's text, and a row may join sentences that belong together. A rule
needs something to judge: those on results and questions see only the tools that `--tools` allows.
"""
_CONFORMANCE = """\
## The official conformance suite

Most of its scenarios call tools that exist only for it. Those that work on any server map to these rules.

| Its scenarios | Rules |
|---|---|
{}

The suite asks for more than the specification in places. Three of those draw a note in the summary, and no finding:
`data.uri` in the error for a missing resource, spaces after a header's value, and strict decoding of base64. A server
that refuses its own `Origin` along with all others draws nothing, as which origins are valid is its choice.
"""
CONFORMANCE = {
    "server-initialize ping logging-set-level completion-complete": (
        "cannot-connect session-id ping not-implemented message-shape"
    ),
    "tools-list resources-list prompts-list resources-subscribe resources-unsubscribe": (
        "message-shape tool-name tool-description list-unstable not-implemented"
    ),
    "server-session-lifecycle server-sse-multiple-streams": ("dead-session http-500 overlap-refused no-reply"),
    "dns-rebinding-protection": ("origin-unchecked host-unchecked"),
    "server-stateless": (
        "meta-unchecked version-header stateless-error discover-missing server-info "
        "false-success reply-id subscription undeclared-capability"
    ),
    "caching sep-2164-resource-not-found": ("result-fields stateless-error"),
    "http-header-validation http-custom-header-server-validation": ("header-mismatch legal-request-refused"),
}


class Requirement(NamedTuple):
    topic: str
    revisions: list[str]
    section: str
    text: str
    state: str
    rules: list[str]
    remark: str


def requirements() -> Iterator[Requirement]:
    topic = ""
    for line in Path(__file__).with_name("specification_musts.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            topic = line.strip("[]")
        elif line and not line.startswith("#"):
            eras, section, text, state, rules, remark, *_ = (cell.strip() for cell in f"{line}|".split("|"))
            yield Requirement(topic, [REVISIONS[era] for era in eras], section, text, state, rules.split(), remark)


def _totals() -> Iterator[str]:
    yield "| Revision | Can be seen | A breach fails | A breach warns | Not covered | Covered | Cannot be seen |"
    yield "|---|---|---|---|---|---|---|"
    for revision in REVISIONS.values():
        n = Counter(each.state for each in requirements() if revision in each.revisions)
        seen = n.total() - n["unseen"]
        share = (n["fails"] + n["warns"]) / seen
        yield f"| {revision} | {seen} | {n['fails']} | {n['warns']} | {n['open']} | {share:.0%} | {n['unseen']} |"


def _codes(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _row(each: Requirement) -> str:
    links = " ".join(f"[{revision[:4]}]({locate(each.section, revision).url})" for revision in each.revisions)
    rules = "" if each.state == "unseen" else _codes(each.rules)
    return f"| {each.text} | {links} | {_STATES[each.state]}{rules} | {each.remark} |"


def page() -> str:
    lines = [_INTRODUCTION, *_totals()]
    for topic, rows in groupby(requirements(), lambda each: each.topic):
        lines += [f"\n## {topic}\n", "| Requirement | In | Rules | Remark |", "|---|---|---|---|", *map(_row, rows)]
    suite = (f"| {_codes(names.split())} | {_codes(rules.split())} |" for names, rules in CONFORMANCE.items())
    return "\n".join([*lines, "", _CONFORMANCE.format("\n".join(suite))])
