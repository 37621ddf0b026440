"""Legal answers that look like bugs get no finding, and the bugs that they look like still do."""

import json
from types import SimpleNamespace

import pytest

from wirelab.explore.cases import Case
from wirelab.explore.edges import Edge
from wirelab.explore.facts import facts_in
from wirelab.explore.operations import Operation
from wirelab.explore.results import Result, Trace
from wirelab.explore.steps import Ref, Step
from wirelab.oracles import pages, promises, read_back, records
from wirelab.oracles.calls import judge_call
from wirelab.oracles.changed_files import changed_files
from wirelab.protocol.session import Outcome, Reply
from wirelab.protocol.wire.frames import Frame

MARK = "wlqbifok"


def answered(name, said, entry=None, schema=None, request=None, **sent):
    """`request` is the text, the status and the answer of the one that it sends to its API."""
    result = {"content": [{"type": "text", "text": said if isinstance(said, str) else json.dumps(said)}]}
    reply = Reply(Outcome.OK, Frame("received", "message", message={"id": 1, "result": result}))
    made = Result(Step(Operation("call", name, schema or {}, entry or {})), sent, reply)
    if request:
        seen = {"path": "/", "text": request[0], "answered_by": "upstream"}
        seen["response"] = {"status": request[1], "text": request[2]}
        made.attempt = SimpleNamespace(document={"upstream": {"api": [seen]}})
    return made


def trace_of(*results):
    trace = Trace()
    trace.update({result.step.key: result for result in results})
    trace.new, trace.case = list(results), Case([result.step for result in results])
    return trace


@pytest.mark.parametrize(("level", "is_bug"), [("error", False), ("debug", True)])
def test_a_tool_may_be_asked_for_an_errors_text(level, is_bug):
    schema = {"properties": {"level": {"enum": ["error", "debug"]}}}
    result = answered("sample_message", "Error: it failed", schema=schema, level=level)
    assert any(promises.unflagged_errors(trace_of(result), SimpleNamespace(working={}))) is is_bug


@pytest.mark.parametrize(("status", "is_its_own_cause"), [(400, False), (200, True)])
def test_an_apis_refusal_without_the_flag_is_left_to_the_rule_for_that(status, is_its_own_cause):
    result = answered("get_page", "Error: it failed", request=("", status, ""))
    model = SimpleNamespace(working={result.operation: result.step})
    assert any(promises.unflagged_errors(trace_of(result), model)) is is_its_own_cause


@pytest.mark.parametrize(("about", "is_bug"), [("The number of commits returned.", False), ("All commits.", True)])
def test_a_total_may_be_described_as_that_of_the_page(about, is_bug):
    entry = {"outputSchema": {"properties": {"totalCount": {"description": about}}}}
    whole, page = (answered("log", {"commits": [*range(size)], "totalCount": size}, entry) for size in (3, 2))
    assert any(pages._summaries(whole, 3, [page], 2)) is is_bug


@pytest.mark.parametrize(("api_lists", "is_bug"), [("First", False), (f"First {MARK}", True)])
def test_a_mock_with_fixed_answers_is_not_the_servers_fault(api_lists, is_bug):
    made = answered("create_issue", {"id": 1}, request=(MARK, 200, ""), title=MARK)
    made.marks = [MARK]
    before, after = (answered("list_issues", [{"title": "First"}], request=("", 200, api_lists)) for _ in range(2))
    case = read_back._listed(made.step, before.step, after.step)
    assert any(case.judge(trace_of(before, made, after))) is is_bug


@pytest.mark.parametrize(("before", "is_bug"), [("\ufefffirst\n", False), ("first\r\n", True)])
def test_a_byte_order_mark_is_no_part_of_a_line(before, is_bug):
    result = answered("add_heading", "Done", path="/notes/a.md")
    contents = {"before": before.encode(), "after": b"# Heading\nfirst\n"}
    result.changed = {"": SimpleNamespace(path="/notes/a.md", change="changed", is_folder=False, **contents)}
    assert any(changed_files(trace_of(result), None)) is is_bug


@pytest.mark.parametrize(("about", "fails"), [("Renders a quick draft.", False), ("Shows it without saving.", True)])
def test_a_preview_may_be_written_out(about, fails):
    schema = {"properties": {"preview": {"type": "boolean", "description": about}}}
    result = answered("render", "Done", schema=schema, path="/out/a.png", preview=True)
    result.changed = {"": SimpleNamespace(path="/out/a.png", change="added", is_folder=False, before=None, after=b"a")}
    assert [problem.is_observed for problem in changed_files(trace_of(result), None)] == [fails]


@pytest.mark.parametrize(("about", "warns"), [("Blocks until a message comes.", True), ("Gives a message.", False)])
def test_a_tool_may_say_that_it_waits(about, warns):
    step = Step(Operation("call", "next_message", {}, {"description": about}))
    assert judge_call(Result(step, {}, Reply(Outcome.TIMEOUT))).is_doubtful is warns


@pytest.mark.parametrize(("argument", "is_bug"), [("python_code", False), ("cmd", False), ("country_code", True)])
def test_the_errors_of_code_that_a_tool_is_given_are_not_its_own(argument, is_bug):
    said, schema = "Error: name 'a' is not defined", {"properties": {argument: {"type": "string"}}}
    result = answered("job", said, {"description": "Runs a job."}, schema, **{argument: "a"})
    assert bool(judge_call(result)) is is_bug


@pytest.mark.parametrize(("usual", "is_bug"), [({}, False), ({"block": {"bold": True}}, True)])
def test_an_api_may_refuse_the_object_around_a_choice(usual, is_bug):
    result = answered("add_block", "Error: that is not valid", request=("", 400, ""), block={"bold": False})
    trace = trace_of(result)
    trace.case = Case([result.step], result.step, edge=Edge(result.sent, ("block", "bold"), 0))
    model = SimpleNamespace(working={result.operation: result.step.with_arguments(usual)})
    assert any(promises.edge_problems(trace, model)) is is_bug


@pytest.mark.parametrize(("sent", "is_its_own_cause"), [({}, False), ({"id": "a"}, True)])
def test_an_apis_echo_of_a_missing_argument_is_no_second_finding(sent, is_its_own_cause):
    result = answered("get", {"id": "undefined"}, schema={"required": ["id"]}, request=("", 200, ""), **sent)
    assert bool(judge_call(result)) is is_its_own_cause


@pytest.mark.parametrize(("sent", "is_bug"), [({"endLine": 2}, False), ({"id": 2}, True)])
def test_a_read_of_some_lines_may_end_inside_a_text(sent, is_bug):
    read = answered("read", f"title: {MARK} one\n  two", **sent)
    assert bool(records.altered_form(f"{MARK} one two three", read)) is is_bug


@pytest.mark.parametrize(("rate", "warns"), [(1e-7, True), (3_000_000, True), (0.5, False), (0, False)])
def test_a_tiny_number_may_ask_for_much_work(rate, warns):
    step = Step(Operation("call", "sample", {}, {}))
    assert judge_call(Result(step, {"rate": rate}, Reply(Outcome.TIMEOUT))).is_doubtful is warns


@pytest.mark.parametrize(("style", "is_bug"), [("", False), ("bold", True)])
def test_no_refusal_quotes_an_empty_choice(style, is_bug):
    result = answered("format", f"Error: unknown style {style}", style=style)
    trace = trace_of(result)
    trace.case = Case([result.step], result.step, edge=Edge(result.sent, ("style",), 0, is_offered=True))
    assert any(promises.edge_problems(trace, SimpleNamespace(working={result.operation: result.step}))) is is_bug


@pytest.mark.parametrize(
    ("later", "taken"),
    [("Task task-8.", "task-8"), ("Task task-7.1 is made", "task-7.1"), ("Task TASK-9 is made", "TASK-9")],
)
def test_an_id_in_a_text_is_taken_whole(later, taken):
    facts = facts_in(answered("create_task", "Task task-7 is made"))
    ref = next(fact.value for fact in facts if isinstance(fact.value, Ref) and fact.example == "task-7")
    assert ref.value_in({"text": later}) == taken
