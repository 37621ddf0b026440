"""Asks every model every case, many times over."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from time import perf_counter

from wirelab._util.parallel import side_by_side
from wirelab._util.text import count, one_line, printable
from wirelab.llm.errors import LLMError
from wirelab.llm.evals.judge import judge
from wirelab.llm.evals.suite import Case, Suite
from wirelab.llm.messages import Request, TextMessage
from wirelab.llm.model import Model
from wirelab.llm.tools import Tool
from wirelab.reports.evals import EvalCase, EvalRecord, EvalRun

JOBS = 4
# A wrong key or model name fails every request alike, and each failure may take minutes.
ERRORS_IN_A_ROW = 5


@dataclass(frozen=True)
class PreparedSuite:
    """A suite, and what its server shows a model."""

    suite: Suite
    tools: Mapping[str, Tool]
    instructions: str | None = None
    error: str = ""
    """Why the server's tools could not be had."""

    @property
    def system(self) -> str | None:
        given = self.suite.model.system
        return self.instructions if given is None else given


class Evaluation:
    def __init__(
        self, prepared_suites: Sequence[PreparedSuite], models: Sequence[Model], runs: int | None = None
    ) -> None:
        self.record = EvalRecord([one_line(model.settings.label) for model in models])
        self._queues: dict[Model, list[tuple[PreparedSuite, Case, EvalCase]]] = {model: [] for model in models}
        self._failures = dict.fromkeys(models, 0)
        offered = {tool.name for prepared in prepared_suites for tool in prepared.tools.values()}
        wanted = {case.tool for prepared in prepared_suites for case in prepared.suite.cases}
        self.record.run.seen.append(f"{len(wanted & offered)} of {count(len(offered), 'tool')}")
        for prepared in prepared_suites:
            suite = prepared.suite
            if not prepared.error:
                suite.require_tools([tool.name for tool in prepared.tools.values()])
            for case in suite.cases:
                for model, label in zip(models, self.record.models, strict=True):
                    result = EvalCase(
                        name=one_line(f"{suite.name}/{case.name}"),
                        eval=one_line(suite.model.eval),
                        location=printable(case.location),
                        prompt=printable(case.prompt),
                        tool=case.tool and one_line(case.tool),
                        model=label,
                        threshold=suite.model.threshold,
                    )
                    self.record.cases.append(result)
                    self._queues[model] += [(prepared, case, result)] * (runs or suite.model.runs)

    def run(self, jobs: int = JOBS, on_trial: Callable[[], object] = lambda: None) -> EvalRecord:
        """`jobs` requests at once to each model, so that a slow provider holds no other up."""
        lock = threading.Lock()

        def run_model(model: Model) -> None:
            def run_one(entry: tuple[PreparedSuite, Case, EvalCase]) -> None:
                prepared, case, result = entry
                trial = self._trial(model, prepared, case)
                with lock:
                    result.trials.append(trial)
                    on_trial()

            side_by_side(run_one, self._queues[model], jobs)

        began = perf_counter()
        side_by_side(run_model, list(self._queues))
        self.record.run.seconds = round(perf_counter() - began, 3)
        return self.record

    def _trial(self, model: Model, prepared: PreparedSuite, case: Case) -> EvalRun:
        if prepared.error:
            return EvalRun("error", detail=printable(prepared.error))
        if self._failures[model] >= ERRORS_IN_A_ROW:
            return EvalRun("error", detail=f"not asked, after {ERRORS_IN_A_ROW} errors in a row")
        request = Request([TextMessage("user", case.prompt)], list(prepared.tools.values()), "auto", prepared.system)
        try:
            reply = model.send(request)
        except LLMError as error:
            self._failures[model] += 1
            return EvalRun("error", detail=printable(str(error)))
        self._failures[model] = 0
        if reply.warning:
            return EvalRun("error", detail=printable(reply.warning))
        return judge(case, reply, prepared.tools)
