"""What `wirelab fuzz` reads in a server's log does not depend on where rich breaks its lines."""

import pytest

from tests.support.rich_log import as_rich_logs_it
from wirelab._util.tracebacks import Raised, last_python_exception
from wirelab.explore.operations import Operation
from wirelab.explore.results import Result
from wirelab.explore.steps import Step
from wirelab.oracles.calls import judge_call
from wirelab.protocol.session import Outcome, Reply
from wirelab.protocol.wire.frames import Frame

LAYOUTS = {
    "plain": {},
    "boxed": {"rich_tracebacks": True},
    "boxed, bare": {"rich_tracebacks": True, "show_path": False, "show_level": False},
}


def loaded(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(source)
    names = {"__name__": "notes"}
    exec(compile(source, str(path), "exec"), names)
    return names


def caught_by_an_sdk(root, folder, tool, source):
    sdk = "def run(tool):\n    try:\n        tool()\n    except Exception as error:\n        return error\n"
    run = loaded(root / folder / "site-packages" / "mcp" / "base.py", sdk)["run"]
    return run(loaded(root / folder / "notes.py", source)[tool])


@pytest.mark.parametrize("repeated", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_slip_reads_the_same_in_a_folder_of_any_length(tmp_path, layout, repeated):
    for length in range(1, 60):
        error = caught_by_an_sdk(tmp_path, "d" * length, "find", "\n" * 10 + "def find():\n    return {}[7]\n")
        log = as_rich_logs_it("Tool 'find' raised", error, repeated, **LAYOUTS[layout])
        assert last_python_exception(log) == Raised("KeyError", "7", "notes.py, line 12", False, True), log


@pytest.mark.parametrize("repeated", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_refusal_reads_the_same_with_names_of_any_length(tmp_path, layout, repeated):
    for length in range(1, 60):
        tool, name = "f" * length, f"No{'t' * length}Error"
        source = f"class {name}(Exception): ...\ndef {tool}():\n    raise {name}('No such note')\n"
        error = caught_by_an_sdk(tmp_path, f"{length:02}", tool, source)
        log = as_rich_logs_it("Tool raised", error, repeated, **LAYOUTS[layout])
        assert last_python_exception(log) == Raised(name, "No such note", "notes.py, line 3", True, True), log


@pytest.mark.parametrize("length", range(1, 65))
def test_an_error_that_the_author_passed_on_is_a_warning_for_any_tools_name(length):
    tool, text = "t" * length, "substring not found"
    content = {"content": [{"type": "text", "text": text}], "isError": True}
    reply = Reply(Outcome.TOOL_ERROR, Frame("received", "message", message={"id": 1, "result": content}))
    log = as_rich_logs_it(f"Tool {tool!r} failed: {text!r}")
    step = Step(Operation("call", tool, {}, {}))
    assert judge_call(Result(step, {}, reply, log=log)).rule.id == "raw-error"
    assert judge_call(Result(step, {}, reply)).rule.id == "unhandled-exception"
