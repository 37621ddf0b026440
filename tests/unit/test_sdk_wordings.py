"""Each SDK's own words for an exception, a broken result and a bad argument, and failures in a result's body."""

import pytest

from tests.support.rich_log import as_rich_logs_it
from wirelab._util.tracebacks import log_ending
from wirelab.check.probes.liveness import CRASH
from wirelab.explore.operations import Operation
from wirelab.explore.results import Result
from wirelab.explore.steps import Step
from wirelab.oracles.calls import judge_call
from wirelab.oracles.error_texts import reports_failure
from wirelab.oracles.sdks import attribution
from wirelab.protocol.session import Outcome, Reply
from wirelab.protocol.wire.frames import Frame

FAILS = ("unhandled-exception", "fail")


def verdict(text, log="", schema=None, **sent):
    """Of an error with the code -32603, which several SDKs give to every refusal."""
    frame = Frame("received", "message", message={"id": 1, "error": {"code": -32603, "message": text}})
    step = Step(Operation("call", "find", schema or {}))
    problem = judge_call(Result(step, sent, Reply(Outcome.RPC_ERROR, frame), log=log))
    return problem and (problem.rule.id, "warn" if problem.is_doubtful else problem.rule.level)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("marshaling output: json: unsupported value: NaN", "broken-result"),  # Go
        ('validating tool output: validating root: required: missing properties: ["id"]', "broken-result"),
        ('validating "arguments": validating root: type: nil pointer dereference has type "string"', None),
        ("output schema validation failed: /id: got null, want string", "broken-result"),  # mark3labs
        ("input schema validation failed: /id: got null, want string", None),
        ("Keine Notiz gefunden", None),
        ("Tool (find) output validation failed: id is missing", "broken-result"),  # Java
        ("Response missing structured content which is expected when calling tool", "broken-result"),
        ("Tool (find) input validation failed: id is missing", None),
        ("No value present\nNo value present", "unhandled-exception"),  # Spring AI
        ("Error invoking method: find\n/ by zero", "unhandled-exception"),
        ("null\nnull", "internal-error"),
        ("No note has that id\nNo note has that id", None),
        ("Error executing tool find: null", "internal-error"),  # Kotlin
        ("Error executing tool find: List is empty.", "unhandled-exception"),
        ('Cannot read field "id" because "note" is null', "unhandled-exception"),
        ("An error occurred invoking 'find'.", "hidden-refusal"),  # C#
        ("An error occurred invoking 'find': No note has that id", None),
        ("Failed to serialize structured content: key must be a string", "broken-result"),  # Rust
        ("failed to deserialize parameters: missing field `id`", None),
        ("Internal error", "internal-error"),  # Ruby
        ("Internal error calling tool find", "internal-error"),
        ("Internal error calling tool find: undefined method 'id' for nil", "unhandled-exception"),
        ("Missing required arguments: id", None),
        ("Error while executing tool", "internal-error"),  # PHP
        ("Invalid parameters for tool 'find': id is missing", None),
        ("MCP error -32602: Output validation error: Invalid structured content", "broken-result"),  # TypeScript
        ("Error executing tool find: 1 validation error for findOutput", "broken-result"),  # Python
        ("Error executing tool find: 1 validation error for findArguments", None),
        ("Error calling tool 'find'", "internal-error"),  # FastMCP
    ],
)
def test_each_sdks_own_words_are_understood(text, wanted):
    assert (verdict(text) or [None])[0] == wanted


def test_the_csharp_sdk_fails_only_with_a_slip_in_its_log():
    text, schema = "An error occurred invoking 'find'.", {"type": "object", "required": ["id"]}
    slip = "System.NullReferenceException: Object reference not set to an instance of an object.\n   at Notes.Find()"
    assert verdict(text, schema=schema) is None
    assert verdict(text, "System.ArgumentException: No such note", schema, id=1) == ("hidden-refusal", "warn")
    assert verdict(text, slip, schema, id=1) == FAILS


def test_a_refusal_that_names_the_argument_may_quote_a_library():
    text = "Invalid expression: Cannot read properties of undefined (reading 'type')"
    assert (verdict(text, expression="("), verdict(text, limit=1)) == (None, FAILS)


@pytest.mark.parametrize(("cause", "origin"), [("malformed input", "sdk"), ("call", None)])
def test_only_the_crashes_of_gos_own_reader_are_put_down_to_it(cause, origin):
    data = rb'{"id":1,"error":{"code":0,"message":"duplicate \"initialize\" received"}}'
    attribute = attribution([Frame("received", "message", data=data, message={"id": 1, "error": {}})])
    found = attribute(CRASH.broken("the server did not survive", cause=cause))
    assert (found.origin, found.rule.level, "Go's SDK" in found.rule.fix) == (origin, "fail", bool(origin))


@pytest.mark.parametrize(
    ("result", "wanted"),
    [
        ({"status": "error", "message": "401 Unauthorized"}, True),
        ({"result": '{"status": "error", "message": "401 Unauthorized"}'}, True),
        ({"result": "Failed to open the workbook"}, True),
        ({"success": False}, True),
        ({"error": "No such page"}, True),
        ("Error: no such page", True),
        ("Error reading the file", True),
        ("Note 7 does not exist.", True),
        ("Database error: no such table: notes", True),
        ("API error: 401", True),
        ("Last error: the disk was full", False),
        ("Error rate: 0.2% over the last hour", False),
        ("Invalid rows: 3", False),
        ("Errors are logged to a file", False),
        ({"error": 0.02, "estimate": 3}, False),
        ({"id": 7, "status": "failed", "error": "The build ran out of memory"}, False),
        ({"result": "Saved"}, False),
    ],
)
def test_a_failure_in_a_results_body_is_told_from_data_about_errors(result, wanted):
    assert reports_failure(str(result), result if isinstance(result, dict) else None) is wanted


@pytest.mark.parametrize("layout", [str, as_rich_logs_it])
def test_a_log_is_shown_with_the_authors_frame_and_not_the_sdks(layout):
    log = layout(
        'Traceback (most recent call last):\n  File "/lib/site-packages/mcp/base.py", line 213, in run\n    tool()\n'
        '  File "/srv/notes.py", line 12, in find\n    notes[id]\nKeyError: 7'
    )
    assert log_ending(f"{log}\nINFO Done", 20) == ["KeyError: 7", "  raised at notes.py, line 12", "INFO Done"]
    assert log_ending("one\ntwo\nthree", 2) == ["two", "three"]


def test_errors_on_arguments_that_break_the_schema_have_one_cause():
    def root(tool, **sent):
        frame = Frame("received", "message", message={"id": 1, "error": {"code": 1, "message": f"KeyError: '{tool}'"}})
        step = Step(Operation("call", tool, {"type": "object", "required": ["id"]}))
        return judge_call(Result(step, sent, Reply(Outcome.RPC_ERROR, frame))).root

    assert root("find") == root("save") != root("find", id=1) != root("save", id=1)


@pytest.mark.parametrize(
    ("exception", "told", "masked"),
    [
        ("ValueError: No note has that id", None, ("hidden-refusal", "warn")),
        ("ValueError: too many values to unpack", FAILS, FAILS),
        ("KeyError: 'owner'", FAILS, FAILS),
    ],
)
def test_fastmcps_log_has_no_source_so_the_exception_decides(exception, told, masked):
    frames = ["/lib/site-packages/fastmcp/tool.py:111 in run", "/lib/site-packages/mcp_notes/server.py:148 in find"]
    log = "\n".join(["Traceback (most recent call last)", *frames, exception])
    assert verdict(f"Error calling tool 'find': {exception.partition(': ')[2]}", log) == told
    assert verdict("Error calling tool 'find'", log) == masked
