"""Makes one run record from those of the gate's stages, and lays it out for a terminal."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from wirelab._util.errors import FAILED, INCOMPLETE, PASSED, UNREACHABLE
from wirelab._util.text import count, first_few, printable
from wirelab.check.engine import NO_RESULT_SEEN, NO_TOOL_WORKED
from wirelab.gate.plan import STAGES, GatePlan
from wirelab.reports import console
from wirelab.reports.record import Finding, Gap, RunRecord, StageRecord
from wirelab.reports.waivers import SAME_RULE

_WORST_FIRST = (UNREACHABLE, FAILED, INCOMPLETE, PASSED)
# Each stage has its own rule for a tool that ends the server or never replies. A scenario sees only the outcome.
_OUTCOME_OF_RULE = dict.fromkeys(("crash", "call-crashes"), "disconnected")
_OUTCOME_OF_RULE |= dict.fromkeys(("hang", "no-reply", "tool-timeout", "call-hangs"), "timeout")
# A stage's advice names the flags of its own command, for which the gate has these.
_IN_PLACE_OF_FLAG = {"--tools": "`tools` in lab.yaml", "--sample": "a scenario", "--from": "its scenarios"}
_IN_PLACE_OF_FLAG |= {"--duration": "`fuzz_duration` or `load.duration` in lab.yaml"}
_SAID_ELSEWHERE = (NO_RESULT_SEEN, "--seed")  # in a stage's note: the gate names what never worked, and fixes the seed


class Part(NamedTuple):
    """What one stage found: of one server or, where `server` is empty, of all."""

    stage: str
    server: str
    record: RunRecord
    began: float
    ended: float


def render(record: RunRecord) -> Iterator[str]:
    """The verdict comes first, for a log, and again after any findings, for a terminal."""
    details = [*console.findings(record), console.remarks(record)]
    yield from (console.summary(record), "", *console.table(console.stage_rows(record)))
    for section in filter(None, details):
        yield from ("", *section)
    if record.findings or record.gaps:
        yield from ("", console.summary(record))


def combine(record: RunRecord, parts: Sequence[Part], skipped: Mapping[str, str], plan: GatePlan) -> RunRecord:
    servers = ["", *plan.targets]
    parts = sorted(parts, key=lambda part: (STAGES.index(part.stage), servers.index(part.server)))
    uncalled = {name: _uncalled(name, parts, plan) for name in plan.targets}
    for part in parts:
        if part.stage == "check" and len(uncalled[part.server]) < _listed_tools(part.record):
            part.record.gaps = [gap for gap in part.record.gaps if not gap.cause.startswith(NO_TOOL_WORKED)]
        if not any(case.verdict != "unsupported" for case in part.record.cases):
            why = "".join(f": {case.reason}" for case in part.record.cases[:1])
            remedy = "Choose a scenario, a --transport and a --protocol that go together."
            part.record.gaps.append(Gap(f"no case of {part.stage} applies{why}", remedy))
        record.cases += part.record.cases
        record.comparisons += part.record.comparisons
        record.gaps += part.record.gaps
        notes = (note for note in part.record.notes if not any(words in note for words in _SAID_ELSEWHERE))
        record.notes += [told for note in notes if (told := f"{part.stage}: {note}") not in record.notes]
        record.uncalled += part.record.uncalled if part.server else []
        if part.record.tools is not None:
            record.seed, record.tools = part.record.seed, [*(record.tools or ()), *part.record.tools]
    is_shared = bool(plan.config.servers.keys() - {*plan.config.optional, *plan.targets})
    plan.waivers.settle(record, is_shared)  # while the cases have the ids by which the single commands know them
    for part in parts:
        _rename_cases(part, "load" if part.stage == "load" else part.server if len(plan.targets) > 1 else "")
    record.findings = [*_once_each(parts), *record.findings]
    record.stages = [_stage(name, [part for part in parts if part.stage == name], skipped) for name in STAGES]
    record.uncalled = [tool for tools in uncalled.values() for tool in tools]
    _explain_flags(record)
    _say_what_was_seen(record, parts, plan)
    return record


def _explain_flags(record: RunRecord) -> None:
    advice = " ".join([*record.notes, *(gap.remedy for gap in record.gaps)])
    if own := [f"{setting} in place of {flag}" for flag, setting in _IN_PLACE_OF_FLAG.items() if flag in advice]:
        record.notes.append(f"The gate takes {', and '.join(own)}.")


def _rename_cases(part: Part, label: str) -> None:
    """Two servers have the same cases of `check`, and a scenario has the same ones under `run` and `load`."""
    record = part.record
    ids: dict[str | None, str] = {case.id: printable(f"{label}: {case.id}") for case in record.cases if label}
    for case in record.cases if label else ():
        case.id, case.scenario = ids[case.id], printable(f"{label}: {case.scenario}")
    for finding in record.findings:
        finding.case = ids.get(finding.case, finding.case)
    for gap in record.gaps:
        gap.case = ids.get(gap.case, gap.case) or next((case.id for case in record.cases), None)


def _once_each(parts: Sequence[Part]) -> list[Finding]:
    """Of the findings of one cause, those of the stage that tells it best. They name the other stages."""
    causes: dict[tuple[str, ...], dict[str, list[Finding]]] = {}
    # `fuzz` makes the tool the subject even of a rule of the protocol, so the same words are the same cause too.
    by_words: dict[tuple[str, ...], tuple[str, ...]] = {}
    for part in parts:
        servers = {case.id: case.target for case in part.record.cases}
        for finding in part.record.findings:
            server = servers.get(finding.case or "", part.server)
            key = (server, *_cause_of(finding))
            if finding.spec:
                key = by_words.setdefault((server, finding.rule, finding.message), key)
            causes.setdefault(key, {}).setdefault(part.stage, []).append(finding)
    kept = set()
    for by_stage in causes.values():
        best = max(by_stage, key=lambda stage: max(map(_worth, by_stage[stage])))
        others = [f"{stage} {found[0].location}".strip() for stage, found in by_stage.items() if stage != best]
        if best == "run":  # a finding of check or fuzz also stands for the tools that no scenario calls
            lines = (line for stage in ("check", "fuzz") for found in by_stage.get(stage, ()) for line in found.details)
            by_stage[best][0].details += [line for line in lines if line.startswith(("likewise: ", "also: "))]
        for finding in by_stage[best]:
            kept.add(id(finding))
            finding.details += [f"also found by: {', '.join(others)}"] if others else []
    return [finding for part in parts for finding in part.record.findings if id(finding) in kept]


def _cause_of(finding: Finding) -> tuple[str, ...]:
    if finding.rule == "outcome" and finding.title.startswith("call "):
        got = re.search(r", got (disconnected|timeout)\b", finding.message)
        return (got[1], finding.title.removeprefix("call ")) if got else (finding.rule, finding.message)
    if finding.tool and finding.rule in _OUTCOME_OF_RULE:
        return _OUTCOME_OF_RULE[finding.rule], finding.tool
    # Each stage words a cause in its own way, so a rule and its subject must do.
    return SAME_RULE.get(finding.rule, finding.rule), finding.subject or finding.cause or finding.message


def _worth(finding: Finding) -> tuple[bool, ...]:
    return finding.level == "fail", bool(finding.fix), bool(finding.source), bool(finding.steps)


def _stage(name: str, parts: Sequence[Part], skipped: Mapping[str, str]) -> StageRecord:
    if not parts:
        return StageRecord(name, "skipped", note=skipped[name])
    worst = min((part.record for part in parts), key=lambda record: _WORST_FIRST.index(record.exit_status))
    seconds = max(part.ended for part in parts) - min(part.began for part in parts)
    seen = (", ".join(part.record.seen) for part in parts)
    notes = [f"{part.server}: {text}" if parts[1:] else text for part, text in zip(parts, seen, strict=True) if text]
    notes += [f"the rest was {skipped[name]}"] if name in skipped else []
    verdict = "error" if worst.exit_status == UNREACHABLE else worst.verdict
    return StageRecord(name, verdict, round(seconds, 3), "; ".join(notes))


def _uncalled(server: str, parts: Sequence[Part], plan: GatePlan) -> list[str]:
    """The tools that no stage saw work."""
    searches = [set(part.record.uncalled) for part in parts if part.server == server and part.stage != "compare"]
    scenarios = {printable(row.name): row for scenario in plan.scenarios_of(server) for row in scenario.by_row()}
    cases = [case for part in parts if part.stage == "run" for case in part.record.cases if case.scenario in scenarios]
    passed = ((case, step) for case in cases for step in case.steps if step.verdict == "passed")
    steps = (scenarios[case.scenario].steps[step.number - 1] for case, step in passed)
    calls = (step for step in steps if step.verb == "call" and not step.model.may_refuse)
    called = {step.value for step in calls if step.model.outcome == "ok"}
    return sorted(set.intersection(*searches) - called) if searches else []


def _listed_tools(search: RunRecord) -> int:
    return search.listed_tools or len({*search.uncalled, *(tool.name for tool in search.tools or ())})


def _say_what_was_seen(record: RunRecord, parts: Sequence[Part], plan: GatePlan) -> None:
    uncalled = record.uncalled
    listed = 0
    for name in plan.targets:
        listed += max((_listed_tools(part.record) for part in parts if part.server == name), default=0)
    if listed:
        record.seen.append(f"{listed - len(uncalled)} of {count(listed, 'tool')}")
    if uncalled:
        record.notes.append(f"No stage saw these tools work: {first_few(uncalled)}.")
    if listed and len(uncalled) == listed and plan.section.tools is None:
        remedy = "Set `tools` under `gate` in lab.yaml: all, read-only, or none if the protocol is all that matters."
        record.gaps.append(Gap("no tool was called, so the gate saw only the protocol", remedy))
    if any("cut short" in words for part in parts if part.stage == "fuzz" for words in part.record.seen):
        record.seen.append("fuzz cut short")
    if idle := [stage.name for stage in record.stages or () if stage.verdict == "skipped"]:
        record.seen.append(f"without {', '.join(idle)}")
