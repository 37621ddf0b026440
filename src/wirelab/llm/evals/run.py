"""Asks every model every case, many times over, and sorts each first reply into a pass or one kind of miss."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from time import perf_counter

from wirelab._util.parallel import side_by_side
from wirelab._util.text import count, one_line, printable, show_json
from wirelab.llm.errors import LLMError
from wirelab.llm.evals.suite import EvalQuestion, Suite
from wirelab.llm.messages import LLMReply, LLMRequest, TextMessage
from wirelab.llm.model import LanguageModel
from wirelab.llm.tools import Tool
from wirelab.reports.evals import Choice, EvalCase, EvalRecord, EvalRun

JOBS = 4
# A wrong key or model name fails every request alike, and each failure may take minutes.
ERRORS_IN_A_ROW = 5
SHOWN = 160  # characters of a reply, so that an example takes a line or two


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
        self, prepared_suites: Sequence[PreparedSuite], models: Sequence[LanguageModel], runs: int | None = None
    ) -> None:
        self.record = EvalRecord([one_line(model.settings.label) for model in models])
        self._queues: dict[LanguageModel, list[tuple[PreparedSuite, EvalQuestion, EvalCase]]] = {
            model: [] for model in models
        }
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

        def run_model(model: LanguageModel) -> None:
            def run_one(entry: tuple[PreparedSuite, EvalQuestion, EvalCase]) -> None:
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

    def _trial(self, model: LanguageModel, prepared: PreparedSuite, case: EvalQuestion) -> EvalRun:
        if prepared.error:
            return EvalRun("error", detail=printable(prepared.error))
        if self._failures[model] >= ERRORS_IN_A_ROW:
            return EvalRun("error", detail=f"not asked, after {ERRORS_IN_A_ROW} errors in a row")
        request = LLMRequest([TextMessage("user", case.prompt)], list(prepared.tools.values()), "auto", prepared.system)
        try:
            reply = model.send(request)
        except LLMError as error:
            self._failures[model] += 1
            return EvalRun("error", detail=printable(str(error)))
        self._failures[model] = 0
        if reply.warning:
            return EvalRun("error", detail=printable(reply.warning))
        return judge(case, reply, prepared.tools)


def judge(case: EvalQuestion, reply: LLMReply, tools: Mapping[str, Tool]) -> EvalRun:
    outcome, chosen, detail = _sort(case, reply, tools)
    return EvalRun(outcome, chosen and one_line(chosen), detail, reply.input_tokens, reply.output_tokens)


def _sort(case: EvalQuestion, reply: LLMReply, tools: Mapping[str, Tool]) -> tuple[Choice, str | None, str]:
    if not (reply.calls or reply.text.strip()):
        return "empty-reply", None, ""
    if not reply.calls:
        return ("pass", None, "") if case.tool is None else ("no-call", None, f'"{one_line(reply.text, SHOWN)}"')
    # One stray call among right ones is a miss: a client would run it.
    for call in reply.calls:
        tool = tools.get(call.alias)
        if tool is None or tool.name != case.tool:
            name = tool.name if tool else f"{call.alias} (unknown)"
            return "wrong-tool", name, f"{one_line(name)} {show_json(call.arguments, SHOWN)}"
    for call in reply.calls:
        if problem := tools[call.alias].problem_with(call.arguments):
            return "bad-arguments", case.tool, f"{show_json(call.arguments, SHOWN)}: {one_line(problem, SHOWN)}"
    failures = [case.assertions.check({"arguments": call.arguments}, {}) for call in reply.calls]
    if all(failures):
        return "bad-arguments", case.tool, one_line("; ".join(failure.message for failure in failures[0]), 3 * SHOWN)
    return "pass", case.tool, ""
