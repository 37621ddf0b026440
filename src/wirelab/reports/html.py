"""The run record as one HTML page: the grid, the findings, the differences and each case's timeline.

A page is one file, runs no script and fetches nothing.
"""

from collections import defaultdict
from functools import cache
from textwrap import dedent
from typing import Any

from click import unstyle
from jinja2 import Environment, PackageLoader, StrictUndefined

from wirelab._util import limits
from wirelab._util.text import count, printable
from wirelab.protocol.revisions import TRANSPORTS
from wirelab.reports import console, glosses
from wirelab.reports.findings import Block, blocks, body_lines, gap_lines
from wirelab.reports.outcomes import of_case
from wirelab.reports.record import CaseRecord, Finding, RunRecord
from wirelab.reports.timeline import room_for, timeline


def render(record: RunRecord, template: str = "run.html", layout: console.Layout | None = None, **more: Any) -> str:
    """Another `template` extends run.html, and is given `more` as well."""
    by_case: dict[str | None, list[Finding]] = defaultdict(list)
    for finding in record.findings:
        by_case[finding.case].append(finding)
    room = _share_out_room(record.cases)
    timelines = {case.id: timeline(case, by_case[case.id], room[case.id]) for case in record.cases}
    proved = (
        proof for parts in timelines.values() for part in parts for entry in part.entries for proof in entry.proves
    )
    proofs = {id(finding): f"proof-{number}" for number, finding in enumerate(proved, 1)}
    anchors = {case.id: f"case-{number}" for number, case in enumerate(record.cases, 1)}
    found = sorted(blocks(record), key=lambda block: block.label)

    def step_anchor(case_id: str, step: int | None) -> str:
        """The step's place in the case's timeline, or else the start of that."""
        is_shown = any(part.step and part.step.number == step for part in timelines.get(case_id, ()))
        return anchors.get(case_id, "") + (f"-step-{step}" if is_shown else "")

    def wire_anchor(block: Block) -> str | None:
        """The frame that proves the finding, or else the step that failed."""
        first, case = block.findings[0], block.cases[0] if block.cases else None
        if not (case and timelines[case.id]):
            return None
        proof = next(filter(None, (proofs.get(id(finding)) for finding in block.findings)), None)
        return proof or step_anchor(case.id, first.step)

    return (
        _environment()
        .get_template(template)
        .render(
            layout=layout,
            record=record,
            summary=unstyle(console.summary(record, layout)),
            remarks=[*console.unsupported(record), *record.notes, *console.left_out(record)],
            gaps=gap_lines(record.gaps),
            targets=list(dict.fromkeys(case.target for case in record.cases)),
            titles={case.scenario: case.title for case in record.cases},
            anchors=anchors,
            step_anchor=step_anchor,
            wire_anchor=wire_anchor,
            proof_anchor=lambda finding: proofs.get(id(finding)),
            outcomes={case.id: of_case(case, by_case[case.id], record) for case in record.cases},
            findings=[(block, dedent("\n".join(body_lines(block, record)))) for block in found],
            timelines=timelines,
            transports=glosses.TRANSPORTS,
            coverage_parts=console.coverage_parts,
            **_grid(record),
            **more,
        )
    )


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


def _grid(record: RunRecord) -> dict[str, Any]:
    rows: dict[str, dict[str, dict[tuple[str, str], CaseRecord]]] = defaultdict(lambda: defaultdict(dict))
    for case in record.cases:
        rows[case.scenario][case.target][case.transport, case.revision] = case
    present = {(case.transport, case.revision) for case in record.cases}
    columns = {name: sorted(revision for transport, revision in present if transport == name) for name in TRANSPORTS}
    return {
        "rows": rows,
        "columns": {name: revisions for name, revisions in columns.items() if revisions},
        "compared": {comparison.scenario: comparison.verdict for comparison in record.comparisons},
    }


def _share_out_room(cases: list[CaseRecord]) -> dict[str, int]:
    """First to the cases that went wrong, and among equals to the short ones."""
    wanted = {case.id: min(sum(map(room_for, case.frames)), limits.PAGE_CASE_CHARACTERS) for case in cases}
    left, shares = limits.PAGE_CHARACTERS, {}
    for passed in (False, True):
        group = sorted((case.id for case in cases if (case.verdict == "passed") == passed), key=wanted.__getitem__)
        for done, case in enumerate(group):
            shares[case] = min(wanted[case], left // (len(group) - done))
            left -= shares[case]
    return shares
