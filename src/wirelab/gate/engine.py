"""Runs the gate's stages in one lab, whose servers write to disposable files.

The order protects each stage from the others. `compare` and `run` expect the data as the user left it, so they come
first. `check` and `fuzz` call tools with made-up arguments: they run side by side only where `fuzz` can have a copy of
the server that shares nothing with the first. `load` needs the machine to itself, and so comes last, on fresh data.
"""

import os
import shlex
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import product
from operator import call
from pathlib import Path
from threading import Event
from time import perf_counter

from wirelab._util.errors import FAILED, UNREACHABLE, InputError, Unreachable, WirelabError
from wirelab._util.files import shown_path
from wirelab._util.parallel import side_by_side
from wirelab._util.text import count, printable
from wirelab.check import engine as checking
from wirelab.check.probes.server import CheckSettings
from wirelab.contract.snapshots import take_snapshot
from wirelab.explore import engine as fuzzing
from wirelab.explore.report import INTERRUPTED
from wirelab.gate.plan import STAGES, GatePlan
from wirelab.gate.report import Part, combine
from wirelab.lab.discovery import Discovery
from wirelab.lab.finder import one_endpoint
from wirelab.lab.lab import Lab
from wirelab.lab.opening import OpenTarget, open_target
from wirelab.lab.spares import Spares
from wirelab.lab.targets import Endpoint
from wirelab.program.loader import Scenario
from wirelab.program.runner.engine import Runner, RunSettings
from wirelab.program.runner.jobs import Aim, Labs
from wirelab.program.runner.last_failed import note_failures
from wirelab.program.runner.matrix import Job, asked_revisions
from wirelab.protocol.revisions import STDIO, carries
from wirelab.protocol.session.options import DEFAULT_TIMEOUT
from wirelab.reports.contract import not_compared, tally
from wirelab.reports.record import CaseRecord, Finding, Gap, RunRecord

# Given a stage's name and a few words on what it is doing; when it ends, the words are empty.
OnProgress = Callable[[str, str], None]

_INTERRUPTED = "interrupted before it ended"
_WINDING_UP_SECONDS = 15  # for a search to hand in what it has; the call that it is in has 10


def gate(
    plan: GatePlan, strict: bool = False, fail_fast: bool = False, on_progress: OnProgress = lambda *_: None
) -> RunRecord:
    """Ctrl-C gives what was found until then, with a finding by which `was_interrupted` tells the caller to end."""
    started, began = RunRecord("gate", strict=strict), perf_counter()
    with ExitStack() as stack:
        stages = _Stages(plan, stack, strict, fail_fast, on_progress)
        with suppress(KeyboardInterrupt):
            stages.run_all()
        parts, skipped = list(stages.parts), dict(stages.skipped)  # a stage may still be running
    if stages.is_interrupted:
        if plan.waivers.update:  # half a run must not become the baseline
            raise KeyboardInterrupt
        skipped = dict.fromkeys({*STAGES} - {part.stage for part in parts}, _INTERRUPTED) | skipped
    record = combine(started, parts, skipped, plan)
    if stages.is_interrupted and not fuzzing.was_interrupted(record):
        record.findings.append(Finding(INTERRUPTED, "fail", "the gate was interrupted"))
    elif not parts:
        record.gaps.append(Gap("no stage had anything to do", "See why in the table of stages."))
    record.seconds = round(perf_counter() - began, 3)
    return record


class _Stages:
    def __init__(self, plan: GatePlan, stack: ExitStack, strict: bool, fail_fast: bool, show: OnProgress) -> None:
        self.plan, self.stack, self.strict, self.fail_fast, self.show = plan, stack, strict, fail_fast, show
        self.flags = plan.flags
        self.own_timeout = None if plan.flags.timeout == DEFAULT_TIMEOUT else plan.flags.timeout
        self.parts: list[Part] = []
        self.skipped: dict[str, str] = {}  # why, by stage
        self.is_interrupted = False
        self._running: list[Event] = []  # each is set when its stage has ended
        self.known_eras: dict[Endpoint, Discovery] = {}
        self.servers: dict[str, OpenTarget] = {}
        # A lab for made-up calls watches each upstream API, and spares those beyond this machine. Scenarios must reach
        # them as under `run`, and a load test without a relay in the way.
        apis = (*plan.config.apis.values(), *plan.flags.lab_settings.upstreams.values())
        self.needs_two_labs = any(not api.is_stub for api in apis)

    def run_all(self) -> None:
        with self._winding_up():
            self._run_in_order()

    @contextmanager
    def _winding_up(self) -> Iterator[None]:
        """Only the main thread hears Ctrl-C. The stages in others end when they next show their progress."""
        try:
            yield
        except KeyboardInterrupt:
            running, self.is_interrupted = [] if self.is_interrupted else list(self._running), True
            for ended in running:
                ended.wait(_WINDING_UP_SECONDS)
            raise

    def _show_unless_interrupted(self, stage: str, words: str) -> None:
        if self.is_interrupted:
            raise KeyboardInterrupt
        self.show(stage, words)

    def _run_in_order(self) -> None:
        plan = self.plan
        if self._wants("compare", plan.contracts, "there is no contract; `wirelab snapshot` saves one"):
            self._open_lab(generates=False)
            side_by_side(lambda name: self._do("compare", name, partial(self._compare, name)), self._comparable())
        if self._wants("run", plan.scenarios, "there are no scenarios; `wirelab init` writes some"):
            self._open_lab(generates=False)
            self._do("run", "", self._run)
        self._check_and_fuzz()
        if self._wants("load", plan.load_scenarios, "`gate` in lab.yaml has no `load` for these servers"):
            self._load_unless_failing()

    def _open_lab(self, generates: bool) -> None:
        """Starts the servers, unless they run in a lab of the right kind."""
        plan, generates = self.plan, generates or not self.needs_two_labs
        if self.servers and self.lab.settings.generates == generates:
            return
        self.stack.close()
        settings = self.flags.lab_settings._replace(generates=generates)
        self.labs = self.stack.enter_context(Labs(plan.finder, settings))
        self.lab: Lab = self.labs.near(plan.config.path)
        self.lab.known_eras = self.known_eras
        # Before the servers start, as a job says which upstream APIs must be relayed.
        self.run_jobs = [self._job(row) for scenario in plan.scenarios for row in scenario.by_row()]
        self.load_jobs = [self._job(scenario, *plan.load_flags()) for scenario in plan.load_scenarios]
        self.lab.start(plan.endpoints, {self.flags.identity or target.identity for target in plan.targets.values()})
        for name, target in plan.targets.items():
            self.servers[name] = open_target(target, self.flags, every_transport=True, lab=self.lab)

    def _job(self, scenario: Scenario, *own_flags: str) -> Job:
        targets = [] if scenario.model.server else [self.plan.server_of(scenario)]
        to_repeat = [*own_flags, *self.flags.to_repeat()]
        return self.labs.job(scenario, Aim(targets, self.flags.transports, self.flags.identity, to_repeat))

    def _wants(self, stage: str, work: object = True, why_idle: str = "") -> bool:
        """Whether the stage is to run. If not, the reason is kept for the report."""
        if self.is_interrupted:
            raise KeyboardInterrupt
        ended = {part.record.exit_status for part in self.parts}
        if stage not in self.plan.stages:
            self.skipped[stage] = "left out by --only"
        elif not work:
            self.skipped[stage] = f"nothing to do: {why_idle}"
        elif self.parts and all(case.verdict == "error" for part in self.parts for case in part.record.cases):
            self.skipped[stage] = "the server could not be reached"
        elif self.fail_fast and ended & {FAILED, UNREACHABLE}:
            self.skipped[stage] = "left out by --fail-fast"
        return stage not in self.skipped

    def _do(self, stage: str, server: str, work: Callable[[], RunRecord]) -> None:
        began = perf_counter()
        self._show_unless_interrupted(stage, f"starting {server}")
        self._running.append(ended := Event())
        try:
            record = work()
        except InputError as error:
            # A failure may be its cause, as when `tools` names one that the server has lost, and matters more.
            if not any(part.record.exit_status == FAILED for part in self.parts):
                raise
            self.skipped[stage] = printable(f"left out: {error}")
        else:
            record.strict = self.strict
            self.parts.append(Part(stage, server, record, began, perf_counter()))
            self.is_interrupted |= fuzzing.was_interrupted(record)
        finally:
            ended.set()
        self.show(stage, "")

    def _check_and_fuzz(self) -> None:
        may_fuzz = self._wants("fuzz", self.plan.tools != "none", "`tools` under `gate` in lab.yaml allows no tool")
        if not (stages := [*(["check"] if self._wants("check") else []), *(["fuzz"] if may_fuzz else [])]):
            return
        self._open_lab(generates=True)
        together: list[Callable[[], None]] = []
        in_turn: list[tuple[str, Callable[[], None]]] = []
        with ExitStack() as copies, self._winding_up():
            for (name, opened), stage in product(self.servers.items(), stages):
                is_apart = self._is_self_contained(opened)
                if stage == "fuzz":
                    opened = _cheapest(opened)
                    opened = copies.enter_context(opened.isolated()) if is_apart else opened
                search = self._check if stage == "check" else self._fuzz
                work = partial(self._do, stage, name, partial(search, name, opened))
                together.append(work) if is_apart else in_turn.append((stage, work))
            side_by_side(call, together, max(2, os.cpu_count() or 1))
        for stage, search_alone in in_turn:
            if self._wants(stage):
                search_alone()

    def _is_self_contained(self, opened: OpenTarget) -> bool:
        # Starting a second set of containers would take longer than it saves.
        if self.fail_fast or self.lab.compose or _cheapest(opened).why_not_isolated():
            return False
        return opened.containment().is_complete

    def _command(self, *words: str) -> str:
        return printable(shlex.join(["wirelab", *words, *self.flags.to_repeat()]))

    def _comparable(self) -> list[str]:
        """An era that --transport does not carry would read as one that the server has lost."""
        names = []
        for name, contract in self.plan.contracts.items():
            transport = _cheapest(self.servers[name]).endpoint.transport
            lost = [revision for revision in contract.get("revisions", ()) if not carries(transport, str(revision))]
            if lost and self.flags.transports:
                self.skipped["compare"] = f"left out by --transport: {transport} does not carry the contract's eras"
            else:
                names.append(name)
        return names

    def _compare(self, name: str) -> RunRecord:
        opened, path = _cheapest(self.servers[name]), shown_path(self.plan.contract_paths[name])
        contract = self.plan.contracts[name]
        # The server is asked as it was for the contract, or --protocol would seem to have cost it an era.
        pinned = [revision for revision in self.flags.protocols if contract.get("revisions") == [revision]][:1]
        opened = opened._replace(flags=replace(opened.flags, protocols=pinned))
        narrowing = ["--transport", opened.endpoint.transport] if self.flags.transports else []
        narrowing += ["--protocol", *pinned] if pinned else []
        case = CaseRecord("compare", "compare", printable(name), opened.endpoint.transport, "")
        accept = ["--accept", shown_path(self.plan.accept_path)] if self.plan.accept_path else []
        case.rerun = self._command("compare", path, name, *accept, *narrowing)
        # The processes that discovery starts serve this stage, and then `run`.
        if opened.endpoint.transport == STDIO and not self.flags.protocols:
            self.lab.spares.setdefault(opened.endpoint, Spares())
        try:
            snapshot = take_snapshot(opened)
        except InputError:
            raise
        except WirelabError as error:
            return not_compared(error, case)
        case.revision = max(snapshot["revisions"])
        record, changes = self.plan.change_policy.compare(contract, snapshot, case)
        update = self._command("snapshot", name, "--json", path, *narrowing)
        for finding in record.findings:
            finding.rerun = case.rerun
            if finding.level == "fail":
                finding.fix = f"If the change is meant, save the contract again: {update}"
        if changes and case.verdict == "passed":
            record.notes.append(f"The contract is behind the server; {update} saves it again.")
        record.seen = [tally(changes)]
        return record

    def _run(self) -> RunRecord:
        def show(done: int, total: int) -> None:
            self.show("run", f"{done} of {count(total, 'case')}")

        settings = RunSettings(self.flags.protocols, waivers=self.plan.waivers, announce=self.flags.announce)
        record = Runner(replace(settings, on_progress=show, fail_fast=self.fail_fast)).run(self.run_jobs)
        record.seen = [count(len(self.plan.scenarios), "scenario"), *record.seen]
        record.strict = self.strict
        note_failures([job.scenario for job in self.run_jobs], record)  # for `run --last-failed`
        return record

    def _check(self, name: str, opened: OpenTarget) -> RunRecord:
        def rerun(transport: str, revision: str) -> str:
            where = ("--transport", transport, "--protocol", revision)
            return self._command("check", name, "--tools", self.plan.tools_text, *where, "--trace")

        on_probe, examples = partial(self._show_unless_interrupted, "check"), self.plan.scenarios_of(name)
        settings = CheckSettings(self.plan.tools, timeout=self.own_timeout, on_probe=on_probe, examples=examples)
        revisions = asked_revisions(self.flags.protocols)
        plan = checking.CheckPlan(settings, None, revisions, self.flags.identity, self.plan.waivers, rerun)
        return checking.check(opened.lab, opened.target, plan)

    def _fuzz(self, name: str, opened: OpenTarget) -> RunRecord:
        def show(now: fuzzing.Progress) -> None:
            reached = f"{now.reached} of {now.operations} reached"
            self._show_unless_interrupted("fuzz", f"{now.phase}: {count(now.calls, 'call')}, {reached}")

        examples, section = self.plan.scenarios_of(name), self.plan.section
        plan = fuzzing.Plan(
            self.plan.tools, section.seed, section.fuzz_duration, examples=examples, waivers=self.plan.waivers
        )
        sources = [Path(shown_path(self.plan.scenario_path))] if examples and self.plan.scenario_path else []
        rerun = self._command("fuzz", name, *plan.flags(sources, None))
        timeout = self.own_timeout or plan.timeout
        return fuzzing.fuzz(opened, replace(plan, server=name, timeout=timeout, rerun=rerun, on_progress=show))

    def _load_unless_failing(self) -> None:
        names = {scenario.name for scenario in self.plan.load_scenarios}
        cases = [case for part in self.parts if part.stage == "run" for case in part.record.cases]
        if any(case.scenario in names and case.verdict in ("failed", "error", "incomplete") for case in cases):
            self.skipped["load"] = "its scenario does not pass with one user already"
        else:
            self._do("load", "", self._load)

    def _load(self) -> RunRecord:
        from wirelab.load.engine import LoadRun
        from wirelab.load.settings import LoadSettings, LoadShape, Thresholds

        section = self.plan.section.load
        assert section
        if self.plan.tools != "none" and any(part.stage in ("check", "fuzz") for part in self.parts):
            with suppress(Unreachable):  # the load test reports it
                self.lab.fresh_data(self.plan.endpoints)
        self._open_lab(generates=False)
        settings = LoadSettings(LoadShape(section.users, section.duration), Thresholds(max_p95=section.max_p95))
        settings = replace(settings, protocols=self.flags.protocols, ignored=self.plan.waivers.left_out)
        settings = replace(settings, one_era=not (section.both_eras or self.flags.protocols))
        load = LoadRun(replace(settings, on_progress=lambda case, line: self.show("load", f"{case} {line}")))
        record = load.run(self.load_jobs)
        loaded = dict.fromkeys(case.revision for case in record.cases if case.verdict != "unsupported")
        endpoints = [each for job in self.load_jobs for target in job.targets.values() for each in target.endpoints]
        spoken = {revision for each in endpoints for revision in self.known_eras.get(each, Discovery()).revisions}
        record.seen += [f"in {', '.join(loaded)}"] if loaded else []
        if loaded and settings.one_era and (others := ", ".join(sorted(spoken - loaded.keys()))):
            record.notes.append(f"{others} was not loaded: `both_eras: true` under `load` loads it too.")
        return record


def _cheapest(opened: OpenTarget) -> OpenTarget:
    """For a stage that needs only one of the server's transports."""
    return opened._replace(target=one_endpoint(opened.target))
