"""A scenario file as pytest items: one for each case, and one for the comparison."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn

import pytest

from wirelab._util.text import printable
from wirelab.lab.discovery import ERA_UNKNOWN
from wirelab.lab.lab import Lab
from wirelab.program.loader import load_scenario
from wirelab.program.runner.matrix import MatrixCase, unmet_need
from wirelab.program.runner.results import CaseResult
from wirelab.protocol.revisions import STDIO, era
from wirelab.pytest_plugin.state import PluginState, plain_errors
from wirelab.reports.outcomes import COMPARISON, of_case, of_comparison
from wirelab.reports.record import Finding

_WENT_WRONG = ("failed", "error", "incomplete")


class ScenarioItem(pytest.Function):
    """A Function, so that autouse fixtures apply to it as to any test."""

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class ScenarioCollector(pytest.File):
    def collect(self) -> Iterator[ScenarioItem]:
        with plain_errors():
            self._state = state = PluginState.of(self.config)
            scenario = load_scenario(self.path, state.variables)
            jobs = [state.labs.job(row, state.aim) for row in scenario.by_row()]
        self.extra_keyword_matches.update(scenario.model.tags)
        self._results: dict[MatrixCase, CaseResult] = {}
        for job in jobs:
            cases = [
                MatrixCase(job, label, target.only([transport]).endpoints[0], revision)
                for label, target in job.targets.items()
                for transport, revision in state.expected_cases(target)
            ]
            for case in cases:
                yield self._item(case.id, partial(self._check_case, case))
            if len(cases) > 1:
                name = printable(f"{job.scenario.name}[{COMPARISON}]")
                yield self._item(name, partial(self._compare, cases))

    def _item(self, name: str, check: Callable[[], None]) -> ScenarioItem:
        def scenario() -> None:
            with plain_errors():
                check()

        return ScenarioItem.from_parent(self, name=name, callobj=scenario)

    def teardown(self) -> None:
        self._results.clear()

    def _check_case(self, collected: MatrixCase) -> None:
        self._play([collected])
        result = self._results[collected]
        if result.record.verdict == "unsupported":
            _skip(result.record.reason)
        record = replace(self._state.record, gaps=result.gaps)
        self._state.conclude(of_case(result.record, result.findings, record), result.findings)

    def _compare(self, cases: list[MatrixCase]) -> None:
        """Compares all the cases, since a part could pass where the whole would not."""
        told = {case for case in cases if case in self._results and self._results[case].record.verdict in _WENT_WRONG}
        self._play([case for case in cases if case not in self._results])
        [(comparison, findings)] = self._state.runner.compare([[self._results[case] for case in cases]])
        # A case's own item may be deselected, be in another worker, or have passed before the case ran again.
        for case in reversed(cases):
            if case not in told and self._results[case].record.verdict in _WENT_WRONG:
                findings = [*self._results[case].findings, *findings]
        for gap in (gap for case in cases if case not in told for gap in self._results[case].gaps):
            findings.append(Finding("incomplete", "fail", f"INCOMPLETE: {gap.cause}", gap.case, fix=gap.remedy))
        if comparison.verdict == "not compared" and not findings:
            _skip("a case did not pass" if told else "fewer than two cases could be played")
        self._state.conclude(of_comparison(comparison.scenario, findings, self._state.record), findings)

    def _play(self, collected: list[MatrixCase]) -> None:
        results = self._state.runner.play([self._planned(case) for case in collected])
        self._results |= dict(zip(collected, results, strict=True))

    def _planned(self, collected: MatrixCase) -> MatrixCase:
        """Starts this one endpoint, and asks it what it speaks."""
        job, runner, transport = collected.job, self._state.runner, collected.endpoint.transport
        if why_not := unmet_need(job.scenario, transport, collected.revision):
            return replace(collected, unsupported=why_not)
        if job.scenario.service_actions and transport != STDIO and self._shares(job.lab):
            return replace(collected, unsupported="other xdist workers use this lab, so no step may stop its servers")
        alone = replace(job, targets={collected.label: job.targets[collected.label].only([transport])})
        usual = [] if runner.settings.protocols else runner.plan([alone])
        case = next((case for case in usual if era(case.revision) == era(collected.revision)), None)
        if usual and not case and (unknown := runner.eras_of(job.lab, collected.endpoint, []).warnings):
            self._state.warn([Finding(ERA_UNKNOWN, "warn", text) for text in unknown], job.scenario.name)
            if not self._state.record.strict:
                return replace(collected, unsupported=unknown[0])
        return replace(case or runner.plan([alone], [collected.revision])[0], job=job)

    def _shares(self, lab: Lab) -> bool:
        """Whether other xdist workers use this lab, which they do when it is up."""
        return hasattr(self.config, "workerinput") and bool(lab.processes.kept() or (lab.compose and lab.compose.is_up))


def _skip(reason: str) -> NoReturn:
    # Else pytest would name this line as the place of every skip.
    raise pytest.skip.Exception(reason, _use_item_location=True)
