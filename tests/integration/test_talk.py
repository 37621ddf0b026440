"""wirelab list, call, read and prompt."""

import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import free_port
from tests.support.broken_server import BROKEN, broken_server, broken_targets
from tests.support.cli import golden, wirelab
from tests.support.labs import PUPPET, puppet, write_lab

pytestmark = pytest.mark.usefixtures("empty_folder")


@pytest.fixture(scope="module")
def targets():
    with broken_targets() as found:
        yield found


@pytest.fixture
def url(targets):
    return targets["streamable-http"]


@pytest.mark.parametrize(
    ("transport", "revision"),
    [
        ("sse", "2024-11-05"),
        *((one, rev) for one in ("stdio", "streamable-http") for rev in ("2025-11-25", "2026-07-28")),
    ],
)
def test_call_prints_the_text_alone_and_progress_aside(targets, transport, revision):
    ran = wirelab("call", targets[transport], "slow", "seconds=0", "steps=2", "label=0123", "--protocol", revision)
    assert (ran.status, ran.out, ran.err) == (0, "0123\n", "progress 1/2\nprogress 2/2\n")


def test_list(url):
    golden("talk/list", wirelab("list", url).out)
    verbose = wirelab("list", url, "-v").out
    assert "2025-11-25 (handshake)" in verbose and "Adds two numbers." in verbose and "output schema:" in verbose
    assert "session id    none" not in verbose and "session id    " in verbose
    listed = wirelab("list", url, "--json", "-", "--protocol", "2026-07-28").json
    assert (listed["format"], listed["revision"], listed["session_id"], len(listed["tools"])) == (
        1,
        "2026-07-28",
        None,
        9,
    )


def test_a_list_that_fails_does_not_hide_the_others():
    ran = wirelab("list", f"{BROKEN} --fault cursor-loop")
    assert (ran.status, "greet(name)" in ran.out, "the pages never end" in ran.err) == (1, True, True)


def test_json_is_the_raw_result_even_of_a_failure(url):
    assert wirelab("call", url, "add", "a=1", "b=2.5", "--json", "-").json["structuredContent"] == {"sum": 3.5}
    ran = wirelab("call", url, "fail", "--json", "-")
    assert (ran.status, ran.json["isError"]) == (1, True)
    assert wirelab("call", url, "echo", "text=é", "--json", "out/r.json").out == "é\n"
    assert json.loads(Path("out/r.json").read_bytes())["content"][0]["text"] == "é"


def test_args_come_from_the_flag_a_file_or_a_pipe(url, monkeypatch):
    Path("args.json").write_bytes(b'\xef\xbb\xbf{"a": 1,\r\n"b": 1}')
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b'{"a": 1}')))
    for given in ('{"a": 1}', "@args.json", "-"):
        assert wirelab("call", url, "add", "b=2", "--args", given).out == '{"sum": 3}\n'


def test_read_and_prompt(url):
    assert wirelab("read", url, "broken://greeting/Ada").out == "Hello, Ada!"
    assert "Ada" in wirelab("prompt", url, "greet", "name=Ada").out
    assert wirelab("call", url, "picture").err == "[image, image/png, 70 bytes]\n"
    done = subprocess.run([sys.executable, "-m", "wirelab", "read", url, "broken://pixel"], capture_output=True)
    assert (done.stdout[:4], len(done.stdout)) == (b"\x89PNG", 70)


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["call", "ecko"], 2, "Did you mean 'echo'?"),
        (["call", "ecko", "--unchecked"], 1, "error -32602"),
        (["call", "echo", "txt=a"], 2, "Did you mean 'text'?"),
        (["call", "echo"], 1, "Required, and not given: text."),
        (["call", "add", "a=one", "b=1"], 2, "a takes a number, not 'one'"),
        (["call", "echo", "hello"], 2, "is not KEY=VALUE"),
        (["call", "echo", '{"text": "a"}'], 2, "goes after --args"),
        (["call", "echo", "--args", "[1]"], 2, "object"),
        (["call", "echo", "--args", "@none.json"], 2, "cannot be read"),
        (["call", "fail"], 1, "This tool always fails"),
        (["call", "confirm"], 1, "needs elicitation"),
        (["call", "echo", "--protocol", "all"], 2, "one revision"),
        (["call", "echo", "--timeout", "nan"], 2, "nan is not a number"),
        (["prompt", "greets"], 2, "Did you mean 'greet'?"),
        (["read", "broken://greting"], 1, "Did you mean 'broken://greeting'?"),
    ],
)
def test_a_mistake_is_named_and_prints_nothing_to_the_pipe(url, words, status, said):
    ran = wirelab(words[0], url, *words[1:])
    assert (ran.status, ran.out, said in ran.err) == (status, "", True), ran.err


def test_a_wrong_path_or_transport_gets_a_hint(targets, url):
    sse = targets["sse"]
    for words, said in [
        ([url.removesuffix("/mcp")], f"answers streamable-http at {url}"),
        ([sse.replace("/sse", "/mcp")], f"answers sse at {sse}"),
        ([sse, "--transport", "streamable-http"], "use --transport sse"),
        ([f"http://127.0.0.1:{free_port()}/mcp"], "nothing listens"),
    ]:
        ran = wirelab("list", *words)
        assert (ran.status, said in ran.err) == (3, True), ran.err


def test_a_server_that_dies_shows_its_stderr():
    ran = wirelab("call", PUPPET, "die")
    assert (ran.status, "| the puppet died" in ran.err) == (1, True)


def test_credentials_are_sent_and_never_shown():
    write_lab({"me": {"token": "right-token"}}, mine=puppet())
    with broken_server("streamable-http", "--token", "right-token") as url:
        assert "HTTP 401" in wirelab("list", url).err
        for flags in (["-H", "Authorization: Bearer right-token"], ["--as", "me"]):
            ran = wirelab("call", url, "echo", "text=a", "--trace", *flags)
            assert (ran.out, '"tools/call"' in ran.err, "right-token" in ran.err) == ("a\n", True, False)


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("pro", ["plain,prompt", "plain,proxy"]),
        ("call mi", ["plain,mine"]),
        ("call ./", ["file,./"]),
        ("call URL re", ["plain,remember", "plain,recall"]),
        ("call URL slow s", ["plain,seconds=", "plain,steps="]),
        ("read URL broken://p", ["plain,broken://pixel"]),
        ("call mine s", []),  # a key press starts no program
    ],
)
def test_shell_completion(url, monkeypatch, capfd, line, offered):
    from wirelab.cli.main import invoke

    write_lab(mine=puppet())
    monkeypatch.setenv("_WIRELAB_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", f"wirelab {line.replace('URL', url)}")
    monkeypatch.setenv("COMP_CWORD", str(len(line.split())))
    with pytest.raises(SystemExit):
        invoke([])
    assert capfd.readouterr().out.split() == offered
