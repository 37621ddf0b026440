"""Fills in the run record of `wirelab fuzz`: the findings with their scenarios, and how much was seen."""

import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from itertools import count as numbers
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING

from wirelab._util.errors import Unreachable, WirelabError
from wirelab._util.files import shown_path, write_file
from wirelab._util.text import count, one_line, printable
from wirelab.explore.cases import Problem
from wirelab.explore.confirming import Confirmation
from wirelab.explore.explorer import Explorer, Suspect
from wirelab.explore.operations import Json, Operation
from wirelab.explore.saving import as_data
from wirelab.explore.steps import without_marks
from wirelab.explore.tool_choice import allows, ends_the_server
from wirelab.lab.opening import OpenTarget
from wirelab.oracles import rules
from wirelab.oracles.upstream_rules import ANSWER_REFUSED
from wirelab.program.loader import SUFFIXES
from wirelab.program.recording import writer
from wirelab.program.recording.hiding import Hider
from wirelab.program.runner.cases import verdict_on
from wirelab.protocol.rules.base import Violation
from wirelab.reports.record import CaseRecord, Finding, Gap, RunRecord, ToolRecord, case_id
from wirelab.reports.violations import finding_of

if TYPE_CHECKING:
    from wirelab.explore.engine import Plan

NAME, INTERRUPTED = "fuzz", "interrupted"

_MOST_NAMED = 8  # tools in one sentence
_LAST_STEPS = 10  # that are shown of a program which is too long
_FEW = 2  # tools that are each given a warning of their own, though they were refused in the same words


class Report:
    def __init__(self, record: RunRecord, plan: "Plan", target: OpenTarget, revision: str) -> None:
        self.record, self.plan, self.target, self.began = record, plan, target, perf_counter()
        transport, label = target.endpoint.transport, printable(target.target.label)
        self.case = CaseRecord(case_id(NAME, transport, revision), NAME, label, transport, revision)
        self.case.rerun = printable(plan.rerun)
        record.cases.append(self.case)
        self._hider = Hider()
        self._roots: set[object] = set()

    def note(self, text: str) -> None:
        self.record.notes.append(printable(text))

    def unreachable(self, error: Unreachable) -> None:
        self.case.verdict, rule = verdict_on(error)
        self.case.reason, self.case.log = printable(str(error)), printable(error.log)
        self.record.findings.append(Finding(rule, "fail", str(error), self.case.id))

    def add(self, found: Confirmation, others: list[str]) -> None:
        """`others` are the other operations that show the same cause."""
        problem = found.problem
        if found.is_refuted or root_of(problem) in self._roots:
            return
        if problem.needs_repeating and not found.was_repeated:
            if problem.result.is_lost or not found.was_tried:
                self.note(
                    f"Once, and not again, {problem.message}."
                    if found.was_tried
                    else f"Not confirmed: {problem.message}."
                )
            return
        operation = problem.operation
        tool = operation.name if operation.verb == "call" else None
        violation = problem.rule.broken(
            problem.message, *problem.frames[-1:], subject=operation.name, tool=tool, cause=problem.cause
        )
        self._roots.add(root_of(problem))
        if finding := self._finding(violation):
            self._describe(finding, found)
            finding.details += [printable(f"also: {_named(others)}")] if others else []
            self.record.findings.append(finding)

    def unconfirmed(self, problems: list[Problem], seconds: float) -> None:
        """The suspects for which time ended. Any of them could have been a failure, or been saved."""
        if names := list(dict.fromkeys(f"{problem.operation.name} ({problem.rule.id})" for problem in problems)):
            self._gap(
                f"Confirming has {seconds:g} s, which ended before it was done with {_named(names)}.",
                f"Mend what was found, name fewer --tools, or give a --duration above {seconds:g}.",
            )

    def _finding(self, violation: Violation) -> Finding | None:
        """None if it is waived."""
        violation = replace(violation, revision=self.case.revision)
        if self.plan.waivers.waives(violation, self.case.id, None):
            return None
        finding = finding_of(violation, self.case.id, self.began)
        finding.step, finding.title = None, finding.subject
        if not (violation.rule.spec or violation.frames):
            finding.spec = ""
        return finding

    def _describe(self, finding: Finding, found: Confirmation) -> None:
        problem, result = found.problem, found.problem.result
        lines = list(problem.details)
        if problem.operation is result.operation and (why := result.operation.misfit(result.sent)):
            lines.append(f"the arguments break the schema, and should be refused: {one_line(why, 120)}")
        if not found.was_repeated:
            again = "it did not happen again when these calls were repeated on fresh data"
            lines.append(again if found.was_tried else "these calls were neither repeated nor cut down")
        lines += found.notes
        if problem.is_doubtful or (result.is_lost and not found.was_repeated):
            finding.level = "warn"
        elif problem.is_observed and found.is_proven and found.had_fresh_data:
            finding.level = "fail"
        head, steps = found.scenario(self._hider)
        if found.is_too_long:
            lines.append(f"these are the last of {len(steps)} steps, which were not cut down, and so are not saved")
            steps = steps[-_LAST_STEPS:]
        elif self.plan.save and found.is_proven:
            lines.append(self._save(finding, problem, head, steps, self.plan.save))
        elif self.plan.save:
            lines.append("not saved: no scenario was seen to fail on it")
        finding.steps, finding.source, finding.rerun = as_data(steps), printable(problem.place), self.case.rerun
        finding.details = [printable(line) for line in lines]
        if finding.level == "fail":
            self.case.verdict = "failed"

    def _save(self, finding: Finding, problem: Problem, head: Json, steps: list[Json], folder: Path) -> str:
        """Gives the line that says where. A file with other content is never overwritten: it may have been edited."""
        requirement = problem.rule.requirement.partition(". ")[0].rstrip(".").replace("`", "")
        title = one_line(f"{problem.operation.name}: {requirement[0].lower()}{requirement[1:]}")
        note = f"Found by wirelab fuzz, with the seed {self.plan.seed}.\nWhen it was found, {problem.message}"
        if problem.frames and problem.rule.level == "warn":
            note += "\nThis rule is a warning, so the scenario fails only with --strict."
        text = writer.ScenarioFile(
            title, list(map(writer.DraftStep, steps)), self.plan.server, note=note, keys=head
        ).text()
        stem = f"{re.sub(r'[^A-Za-z0-9_]+', '-', problem.operation.name).strip('-')[:60]}-{problem.rule.id}"
        paths = (folder / f"{stem}{f'-{number}' if number > 1 else ''}{SUFFIXES[0]}" for number in numbers(1))
        path = next(path for path in paths if not path.exists() or _holds(path, text))
        try:
            write_file(path, text)
        except (OSError, WirelabError) as error:
            self._gap(f"A finding could not be saved: {error}", "Make room, or give --save another folder.")
            return "not saved"
        finding.scenario = printable(shown_path(path))
        return f"saved: {finding.scenario}"

    def _gap(self, cause: str, remedy: str) -> None:
        self.record.gaps.append(Gap(printable(cause), remedy, self.case.id))

    def cut_short(self, seconds: float) -> None:
        self.record.seen.append(f"the systematic pass was cut short at {seconds:g} s")
        self.note("Time ended before the systematic pass did: a longer --duration gives it more.")

    def not_begun(self, seconds: float) -> None:
        """A first call of some tools is no search, and the others may only not have had their turn."""
        self._gap(
            f"The {seconds:g} s ended while the server's calls were being learnt, so the search had not begun.",
            "Give a longer --duration, name fewer --tools, or give --from a scenario that works.",
        )

    def name_the_slow(self, slow: Collection[Operation]) -> None:
        if names := sorted(operation.name for operation in slow):
            self.record.seen.append(f"fewer calls of {len(names)} that {'are' if names[1:] else 'is'} slow")
            self.note(f"These are slow, and so got fewer calls than a quicker machine might send: {_named(names)}.")

    def sum_up(
        self, explorer: Explorer, listed: list[Operation], ending: BaseException | None, is_unlearnt: bool
    ) -> None:
        record, plan, tally = self.record, self.plan, explorer.player.tally
        tools = [operation for operation in listed if operation.verb == "call"]
        allowed = [tool for tool in tools if allows(plan.tools, tool.entry)]
        others = [operation for operation in listed if operation.verb != "call"]
        record.tools = [ToolRecord(printable(tool.name), tally.calls[tool], tally.succeeded[tool]) for tool in allowed]
        record.uncalled = [printable(operation.name) for operation in tools if not tally.succeeded[operation]]
        for operations, what in ((tools, "tool"), (others, "prompt or resource")):
            reached = sum(bool(tally.succeeded[operation]) for operation in operations)
            total = count(len(operations), what).replace("prompt or resources", "prompts and resources")
            record.seen += [f"{reached} of {total}"] if operations else []
        self.note(f"The seed was {plan.seed}: --seed {plan.seed} sends the same calls again.")
        if not ending and (contained := self.target.containment().sentence):
            self.note(contained)
        if explorer.model.knowledge.caution.is_needed and not all(tool.is_harmless for tool in allowed):
            self.note(
                "So a tool without readOnlyHint got only things that this run made, or that --from names. "
                "If the data can be lost, say `disposable: true` in lab.yaml."
            )
        if spared := [tool.name for tool in tools if tool not in allowed and ends_the_server(tool.entry)]:
            self.note(
                f"Skipped {_named(spared)}, whose name says that it ends the server. Naming it in --tools calls it."
            )
        if left := len(tools) - len(allowed) - len(spared):
            self.note(f"Skipped {left} of {count(len(tools), 'tool')}: --tools all allows calling them.")
        if isinstance(ending, KeyboardInterrupt):
            self.case.verdict = "failed"
            record.findings.append(Finding(INTERRUPTED, "fail", "the search was interrupted", self.case.id))
        elif isinstance(ending, Unreachable) and self.case.verdict == "passed":
            self.unreachable(ending)
        elif not (ending or is_unlearnt):
            self._judge_reach(explorer, tools, allowed, others)
        if self._hider.unset and plan.save:
            self.note(f"Secrets were left out of the scenarios. Set {', '.join(self._hider.unset)} to run them.")
        record.notes += [printable(f"Model: {line}") for line in explorer.model.explained()] if plan.explain else []

    def _judge_reach(
        self, explorer: Explorer, tools: list[Operation], allowed: list[Operation], others: list[Operation]
    ) -> None:
        """Too little reach is a gap. Above that, what never worked is a warning."""
        tally, least = explorer.player.tally, self.plan.min_reach
        blamed = {it.subject for it in self.record.findings if it.level == "fail" or it.rule == rules.VALID_REFUSED.id}
        unreached: defaultdict[str, list[Operation]] = defaultdict(list)
        whys: dict[Operation, str] = {}
        remedies: dict[Operation, str] = {}  # for those that the disposable files may have stopped
        for operation in (each for each in (*allowed, *others) if not tally.succeeded[each]):
            refusal = explorer.model.reach.refusals.get(operation)
            why = (refusal.text or refusal.reply.describe()) if refusal else "no call of it could be made"
            if (files := explorer.player.files) and (line := tally.walled.get(operation)):
                why, remedies[operation] = f"the disposable files may have refused it: {line}", files.remedy
            whys[operation] = one_line(why, 160)
            unreached[why.replace(operation.name, "")[:160]].append(operation)
        counted = allowed or others
        reached = sum(bool(tally.succeeded[operation]) for operation in counted)
        if tools and not allowed and (least or not others):
            cause = "No tool says that it is read-only" if self.plan.tools == "read-only" else "No tool was allowed"
            self._gap(f"{cause}, so none was called.", "Give --tools all, or --tools NAME,...")
        elif not counted:
            self._gap("The server lists nothing that can be called.", "Check its settings, and who is calling.")
        elif reached * 100 < least * len(counted):
            same = max(unreached.values(), key=len)
            cause = f"Only {reached} of {len(counted)} that may be called ever worked, which is under {least:g}%."
            remedy = "Set the server up so that they work, give --from a scenario that works, or lower --min-reach."
            self._gap(
                f"{cause} {_named([operation.name for operation in same])}: {whys[same[0]]}",
                remedies.get(same[0], remedy),
            )
            return
        elif explorer.reference and not any(
            explorer.reference.tally.succeeded[each] for each in (*allowed, *others) if tally.succeeded[each]
        ):
            self._gap("No call worked on both builds, so nothing was compared.", "Check the TARGET of --against.")
        for same in unreached.values():
            self._warn_of_unreached([operation for operation in same if operation.name not in blamed], whys, remedies)

    def _warn_of_unreached(
        self, operations: list[Operation], whys: dict[Operation, str], remedies: dict[Operation, str]
    ) -> None:
        """Many that are refused in the same words are one finding."""
        findings = []
        for operation in operations:
            tool = operation.name if operation.verb == "call" else None
            message = f"no call of {operation.label} worked, so it was not tested: {whys[operation]}"
            if finding := self._finding(rules.UNREACHED.broken(message, subject=operation.name, tool=tool)):
                finding.fix, finding.rerun = remedies.get(operation, finding.fix), self.case.rerun
                findings.append(finding)
        if findings[_FEW:]:
            findings[0].details = [f"also: {_named([finding.subject for finding in findings[1:]])}"]
        self.record.findings += findings[:1] if findings[_FEW:] else findings


def root_of(problem: Problem) -> object:
    """Problems that look different are still one finding if this is the same, such as two errors from one line."""
    if problem.root:
        return problem.rule, problem.root
    return (problem.rule, problem.operation, problem.place) if problem.place else problem.key


def by_cause(suspects: list[Suspect]) -> list[list[Suspect]]:
    """Two copies of the server may show one problem in different words, and the API may by itself give the very answer
    that an experiment has picked out. The experiment's showing then goes first, as it names the field."""

    def symptom(problem: Problem) -> object:
        is_a_stumble = problem.rule in (rules.UNHANDLED, ANSWER_REFUSED) and problem.result.refused
        return (problem.operation, problem.place, without_marks(problem.result.text)) if is_a_stumble else None

    varied = [it.problem for it in suspects if it.problem.rule is ANSWER_REFUSED and it.problem.root]
    explained = {symptom(it): root_of(it) for it in reversed(varied) if symptom(it) and not it.is_doubtful}
    roots: dict[object, object] = {}
    causes: dict[object, list[Suspect]] = {}
    for suspect in suspects:
        problem = suspect.problem
        root = root_of(problem) if problem in varied else explained.get(symptom(problem), root_of(problem))
        causes.setdefault(roots.setdefault(problem.key, root), []).append(suspect)
    return [sorted(group, key=lambda it: root_of(it.problem) != root) for root, group in causes.items()]


def _named(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else ""
    return one_line(", ".join(names[:_MOST_NAMED]), 400) + more


def _holds(path: Path, text: str) -> bool:
    with suppress(OSError):
        return path.read_bytes() == text.encode()
    return False
