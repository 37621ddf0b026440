"""Sorts a model's first reply into a pass or one kind of miss."""

from collections.abc import Mapping

from wirelab._util.text import one_line, show_json
from wirelab.llm.evals.suite import Case
from wirelab.llm.messages import Reply
from wirelab.llm.tools import Tool
from wirelab.reports.evals import Choice, EvalRun

SHOWN = 160


def judge(case: Case, reply: Reply, tools: Mapping[str, Tool]) -> EvalRun:
    outcome, chosen, detail = _sort(case, reply, tools)
    return EvalRun(outcome, chosen and one_line(chosen), detail, reply.input_tokens, reply.output_tokens)


def _sort(case: Case, reply: Reply, tools: Mapping[str, Tool]) -> tuple[Choice, str | None, str]:
    if not reply.calls:
        return _without_calls(case, reply.text)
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


def _without_calls(case: Case, text: str) -> tuple[Choice, None, str]:
    if not text.strip():
        return "empty-reply", None, ""
    if case.tool is not None:
        return "no-call", None, f'"{one_line(text, SHOWN)}"'
    return "pass", None, ""
