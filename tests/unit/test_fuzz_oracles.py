"""What `wirelab fuzz` makes of one error: a bug in any runtime, or a refusal."""

import pytest

from tests.support.rich_log import as_rich_logs_it
from wirelab.explore import texts
from wirelab.explore.operations import Operation
from wirelab.explore.report import root_of
from wirelab.explore.results import Result
from wirelab.explore.sandbox import Sandbox
from wirelab.explore.steps import Step
from wirelab.oracles.calls import judge_call
from wirelab.oracles.server_log import ServerLog
from wirelab.protocol.session import Outcome, Reply
from wirelab.protocol.wire.frames import Frame

WITHHELD = "Error executing tool find"
TRACEBACK = """\
Traceback (most recent call last):
  File "/srv/.venv/lib/python3.12/site-packages/mcp/server/mcpserver/tools/base.py", line 213, in run
    result = await self.fn(**arguments)
  File "{path}", line 12, in find
    {line}
{exception}

The above exception was the direct cause of the following exception:

Traceback (most recent call last):
  File "/srv/.venv/lib/python3.12/site-packages/mcp/server/mcpserver/tools/base.py", line 247, in run
    raise UnexpectedToolError(f"Error executing tool {{self.name}}") from exc
mcp.server.mcpserver.exceptions.UnexpectedToolError: Error executing tool find
"""


def refused(text, log="", description="", tool="find", **sent):
    result = {"content": [{"type": "text", "text": text}], "isError": True}
    reply = Reply(Outcome.TOOL_ERROR, Frame("received", "message", message={"id": 1, "result": result}))
    return Result(Step(Operation("call", tool, {}, {"description": description})), sent, reply, log=log)


def verdict(result):
    problem = judge_call(result)
    return problem and (problem.rule.id, "warn" if problem.is_doubtful else problem.rule.level)


@pytest.mark.parametrize(
    "text",
    [
        "Error executing tool find: 'NoneType' object has no attribute 'lower'",
        "Error calling tool 'find': list index out of range",
        "'missing_key'",
        "Cannot read properties of undefined (reading 'map')",
        "Could not search: items.filter is not a function",
        "RangeError: Invalid time value",
        "KeyError: 'owner'",
        "panic recovered in find tool handler: runtime error: index out of range [3] with length 3",
        "called `Option::unwrap()` on a `None` value",
        "byte index 1 is not a char boundary; it is inside 'é'",
        'Cannot invoke "String.length()" because "name" is null',
        "java.util.NoSuchElementException: No value present",
        'near "Brien": syntax error',
        'unterminated quoted string at or near "\'"',
        "You have an error in your SQL syntax; check the manual",
        WITHHELD,
    ],
)
def test_a_runtimes_words_are_a_failure(text):
    assert verdict(refused(text)) == ("unhandled-exception", "fail")


@pytest.mark.parametrize(
    "text",
    [
        "Error executing tool find: No note has the id 7",
        "Cannot divide: division by zero",
        "The pattern is wrong: Invalid regular expression: /(/",
        "The index is out of range: there are 3 items",
        "sort is not a function of this tool",
        "RangeError: limit must be at most 50",
        "KeyError: 'no such note'",
        "java.lang.IllegalArgumentException: amount must be positive",
        "Something went wrong",
        "Error executing tool find: fetch failed",
    ],
)
def test_an_authors_words_are_no_finding(text):
    assert verdict(refused(text)) is None


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("KeyError: '28f489a5ff47'", "KeyError: 'b62fb71d04db'", True),
        ("KeyError: 28f4-89a5", "KeyError: b62f-b71d", True),
        ("'ann' is not in list", "'bob' is not in list", True),
        ("nothing to repeat at position 0", "unterminated character set at position 8", True),
        ("KeyError: 'owner'", "list index out of range", False),
        ("Cannot read properties of undefined (reading 'map')", "items.filter is not a function", False),
    ],
)
def test_what_an_error_quotes_makes_no_other_cause(one, other, is_same):
    assert (judge_call(refused(one)).key == judge_call(refused(other)).key) is is_same


def test_a_databases_words_are_fair_from_a_tool_that_takes_sql():
    assert verdict(refused('near "x": syntax error', description="Runs a SQL query.")) is None


@pytest.mark.parametrize(
    ("text", "fair_for"),
    [
        ("Could not save: a tag is there twice [SQL: INSERT INTO tags VALUES (?)]", "Runs a SQL query."),
        ("Error: no such note\n    at find (/srv/dist/notes.js:12:7)", "Runs a command."),
        ('No such note\nTraceback (most recent call last):\n  File "notes.py", line 3', "Runs the tests."),
    ],
)
def test_sql_or_a_stack_trace_in_a_refusal_warns_unless_it_may_be_the_callers(text, fair_for):
    assert verdict(refused(text)) == ("raw-error", "warn")
    assert verdict(refused(text, description=fair_for)) is None


def test_what_may_be_meant_is_a_warning():
    assert verdict(refused("UNIQUE constraint failed: notes.title")) == ("raw-error", "warn")
    assert verdict(refused(WITHHELD, id=2**63)) == ("unhandled-exception", "warn")


@pytest.mark.parametrize("layout", [str, as_rich_logs_it])
@pytest.mark.parametrize("path", ["/srv/notes.py", "/srv/.venv/lib/python3.12/site-packages/mine/notes.py"])
@pytest.mark.parametrize(
    ("line", "exception", "wanted"),
    [
        ("return notes[id]", "KeyError: 7", ("unhandled-exception", "fail")),
        ('raise ValueError("No such note")', "ValueError: No such note", ("hidden-refusal", "warn")),
        ("raise NoteIsLocked(id)", "notes.NoteIsLocked: 7", ("hidden-refusal", "warn")),
        ("raise Locked", "notes.Locked", ("hidden-refusal", "warn")),
        ("raise Locked(id)", "Locked: 7", ("hidden-refusal", "warn")),
        ("raise NotImplementedError", "NotImplementedError", ("unhandled-exception", "fail")),
        ("return client.get(url)", "httpx.ConnectError: All connection attempts failed", None),
    ],
)
def test_a_python_traceback_tells_a_slip_from_a_refusal(layout, path, line, exception, wanted):
    result = refused(WITHHELD, layout(TRACEBACK.format(path=path, line=line, exception=exception)))
    assert verdict(result) == wanted
    assert wanted != ("unhandled-exception", "fail") or judge_call(result).details == ("raised at notes.py, line 12",)


@pytest.mark.parametrize(
    "log",
    [
        "TypeError: Cannot read properties of null (reading 'id')\n    at find (file:///srv/main.js:4:9)\n",
        "2026/01/15 12:00:00 panic: runtime error: invalid memory address or nil pointer dereference\n",
        "thread 'worker' panicked at src/main.rs:4:9:\nattempt to subtract with overflow\n",
        "12:00:00 ERROR failed\njava.lang.NullPointerException\n\tat Notes.find(Notes.java:4)\n",
    ],
)
def test_a_log_shows_what_a_catch_all_hides(log):
    assert verdict(refused("Internal error", log)) == ("unhandled-exception", "fail")
    assert verdict(refused("No note has that id", log)) is None


def test_an_exception_in_a_reply_is_one_cause_with_its_traceback_and_without():
    def key(message, is_logged):
        log = TRACEBACK.format(path="/srv/notes.py", line="notes[0].id", exception=f"LookupError: {message}")
        problem = judge_call(refused(f"Error calling tool 'find': {message}", log if is_logged else ""))
        assert bool(problem.place) is is_logged
        return problem.key

    assert key("list index out of range", True) == key("list index out of range", False)
    assert key("list index out of range", True) != key("pop from empty list", False)


def test_a_traceback_that_is_read_late_is_waited_for():
    whole = TRACEBACK.format(path="/srv/notes.py", line="notes[id]", exception="KeyError: 7")
    looks = iter(["", whole[:100], whole])
    assert ServerLog(lambda: next(looks, whole)).about(refused(WITHHELD)) == whole


def test_a_traceback_that_is_cut_off_in_its_exception_is_waited_for():
    whole = TRACEBACK.format(path="/srv/server.py", line="max(found)", exception="ValueError: the list is empty")
    looks = iter([whole[: whole.index(" list is")]])
    assert ServerLog(lambda: next(looks, whole)).about(refused(WITHHELD)) == whole


@pytest.mark.parametrize(
    ("value", "kind", "wanted"),
    [
        ("https://example.invalid/a", texts.URL, True),
        ("192.0.2.7", texts.ADDRESS, True),
        ("a plain text", texts.TEXT, True),
        ("see https://example.org/a", texts.TEXT, False),
        ("localhost", texts.HOST, False),
        ("10.0.0.1", texts.TEXT, False),
        ("ann@example.org", texts.EMAIL, False),
        ("/srv/other.txt", texts.PATH, False),
        ("a/../../b", texts.PATH, False),
        ("~/b", texts.TEXT, False),
        ("C:\\b", texts.TEXT, False),
    ],
)
def test_which_made_up_values_may_be_sent(value, kind, wanted):
    assert Sandbox().permits(value, kind) is wanted


@pytest.mark.parametrize("tool", ["get_sampling_rate", "elicit_feedback", "list_capabilities"])
def test_the_name_of_a_tool_does_not_excuse_its_exception(tool):
    assert verdict(refused(f"Error executing tool {tool}", tool=tool)) == ("unhandled-exception", "fail")


def test_two_exceptions_behind_the_same_words_are_two_causes():
    logs = (
        f'Traceback (most recent call last):\n  File "s.py", line 1, in find\n{last}\n'
        for last in ("KeyError: 'rate'", "IndexError: list index out of range")
    )
    first, second = (judge_call(refused(WITHHELD, log)) for log in logs)
    assert root_of(first) != root_of(second)


@pytest.mark.parametrize(("lead", "is_bug"), [("", True), ("Exception in thread Thread-2 (send_receipt):\n", False)])
def test_a_traceback_of_a_background_thread_does_not_explain_a_refusal(lead, is_bug):
    log = (
        'Traceback (most recent call last):\n  File "/app/server.py", line 9, in send\n    rows[0]\n'
        "IndexError: list index out of range\n"
    )
    text = "Something went wrong"
    assert bool(judge_call(refused(text, ServerLog(lambda: lead + log).about(refused(text))))) is is_bug
