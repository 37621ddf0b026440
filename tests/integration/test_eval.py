"""wirelab eval, from the command line to its reports."""

import itertools
import json
import os
import threading
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.servers.flaky_server import FlakyServer
from tests.servers.llm_standins import KEY, Fails, Says, calls
from tests.support.cli import golden, wirelab
from tests.support.docs import example
from tests.support.llm_cli import in_a_lab

EVAL = """\
eval: Sums are told from echoes
server: demo
runs: 5
cases:
  - name: sum
    prompt: Add 1 and 2.
    tool: add
    expect:
      $.arguments.a: 1
  - prompt: Thanks!
    tool: null
"""
RIGHT = calls("add", a=1, b=2)


@pytest.fixture
def standin(tmp_path, monkeypatch):
    with in_a_lab(tmp_path, monkeypatch) as standin:
        Path("sums.eval.yaml").write_text(EVAL)
        yield standin


def answers(standin, **by_model):
    """Each model's replies to the first case, in turn. All get the second case right."""
    turns = {model: itertools.cycle(replies) for model, replies in by_model.items()}
    standin.script = lambda body: Says("Welcome.") if "Thanks" in str(body["messages"]) else next(turns[body["model"]])


def test_a_model_that_always_chooses_well_passes_without_streaming(standin):
    answers(standin, m=[RIGHT])
    ran = wirelab("eval", ".", "--json", "-")
    assert (ran.status, ran.json["format"], ran.json["findings"]) == (0, 1, [])
    assert [(case["id"], case["passes"], case["interval"]) for case in ran.json["cases"]] == [
        ("sums/sum[openai:m]", 5, [0.5655, 1.0]),
        ("sums/2[openai:m]", 5, [0.5655, 1.0]),
    ]
    assert [body.get("stream", False) for body in standin.requests] == [False] * 10
    assert "PASSED: 2 passed" in ran.err


def test_models_are_compared_and_their_misses_sorted_in_every_report(standin):
    hostile = Says("<script>alert(1)</script>\x1b[2J")
    answers(standin, good=[RIGHT], shaky=[RIGHT, calls("echo", text="3"), calls("add", a=2, b=1), hostile, Says()])
    models = ("--model", "good", "--model", "shaky", "--jobs", 1)

    ran = wirelab(
        "eval", "sums", *models, "--json", "r.json", "--junit", "r.xml", "--html", "r.html", "--markdown", "r.md"
    )
    assert "## wirelab eval: FAILED" in Path("r.md").read_text() and "1/5 20%" in Path("r.md").read_text()

    assert ran.status == 1
    golden("eval-two-models", ran.out)
    report = json.loads(Path("r.json").read_text())
    assert report["cases"][1]["misses"] == {"wrong-tool": 1, "bad-arguments": 1, "no-call": 1, "empty-reply": 1}
    assert {"model": "openai:shaky", "wanted": "add", "chosen": "echo", "times": 1} in report["confusions"]
    assert [(one["rule"], one["case"]) for one in report["findings"]] == [("eval-flaky", "sums/sum[openai:shaky]")]
    junit = ElementTree.parse("r.xml").getroot()
    assert (junit.get("tests"), junit.get("failures"), junit.get("errors")) == ("4", "1", "0")
    assert "1/5 20%" in junit.find(".//failure").text
    page = Path("r.html").read_text()
    assert "&lt;script&gt;alert(1)" in page and "<script" not in page and "\x1b" not in page


@pytest.mark.parametrize(
    ("threshold", "right", "verdict", "status"), [(0.8, 4, "passed", 0), (0.81, 4, "flaky", 1), (0, 0, "failed", 1)]
)
def test_the_threshold_is_the_lowest_rate_that_passes_and_zero_never_does(standin, threshold, right, verdict, status):
    Path("sums.eval.yaml").write_text(f"{EVAL}threshold: {threshold}\n")
    answers(standin, m=[RIGHT] * right + [Says("No.")] * (5 - right))
    ran = wirelab("eval", "sums.eval.yaml", "--json", "-")
    assert (ran.json["cases"][0]["verdict"], ran.status) == (verdict, status)


def test_a_providers_error_is_neither_a_pass_nor_a_miss(standin):
    answers(standin, m=[RIGHT] * 4 + [Fails(403, f"{KEY} may not")])
    ran = wirelab("eval", "sums", "--json", "-", "--junit", "r.xml")
    case = ran.json["cases"][0]
    assert (ran.status, case["verdict"], case["passes"], case["errors"], case["pass_rate"]) == (3, "error", 4, 1, 1)
    assert "HTTP 403" in ElementTree.parse("r.xml").find(".//error").get("message")
    assert KEY not in ran.out + ran.err + Path("r.xml").read_text()


def test_a_wrong_key_is_given_up_on_and_told_once(standin):
    standin.keys = set()
    ran = wirelab("eval", "sums", "--runs", 50, "--jobs", 1)
    assert (ran.status, len(standin.requests), ran.out.count("check OPENAI_API_KEY")) == (3, 5, 1)


def test_runs_are_concurrent(standin):
    together = threading.Barrier(4, timeout=30)
    standin.script = lambda _: Says(f"One of {together.wait()}")
    assert wirelab("eval", "sums", "--runs", 2, "--json", "-").json["models"][0]["errors"] == 0


def test_no_tool_is_run_and_the_target_replaces_the_server(standin, tmp_path):
    Path("w.yaml").write_text("eval: W\nserver: gone\nsystem: Be brief.\ncases: [{prompt: Write, tool: write}]")
    standin.script = lambda _: calls("write")
    with FlakyServer(tmp_path / "log") as server:
        assert wirelab("eval", "w.yaml", "--target", server.url).status == 0
    assert "tools/list" in server.methods and "tools/call" not in server.methods
    assert [body["messages"][0]["content"] for body in standin.requests] == ["Be brief."] * 15


def test_a_server_that_will_not_start_still_gives_a_report(standin):
    ran = wirelab("eval", "sums", "--target", "no-such-program --flag", "--json", "-", "--html", "r.html")
    assert (ran.status, {case["verdict"] for case in ran.json["cases"]}, standin.requests) == (3, {"error"}, [])
    assert "could not be started" in Path("r.html").read_text()


@pytest.mark.parametrize(
    ("text", "flags", "said"),
    [
        (EVAL.replace("tool: add", "tool: ad"), (), "no tool 'ad'. Did you mean 'add'?\n  sums.eval.yaml:7"),
        (EVAL.replace("demo", "python -m services.broken"), (), "has no server"),
        (EVAL.replace("server: demo\n", ""), (), "needs --target"),
        (EVAL + "  - {prompt: Hi, tool: null}\n" * 99, ("--runs", 1000), "more than the limit of 100,000"),
        (EVAL, ("--model", "openai:a", "--model", "ollama:b", "--base-url", "http://127.0.0.1:1"), "several providers"),
    ],
    ids=["tool", "command", "server", "size", "keys"],
)
def test_a_mistake_is_found_before_any_request(standin, text, flags, said):
    Path("sums.eval.yaml").write_text(text)
    ran = wirelab("eval", "sums", *flags)
    assert (ran.status, said in ran.err, standin.requests) == (2, True, [])


def test_with_no_provider_it_says_how_to_get_one(standin):
    del os.environ["OPENAI_API_KEY"], os.environ["OPENAI_BASE_URL"]
    ran = wirelab("eval", "sums")
    assert (ran.status, "OLLAMA_HOST" in ran.err) == (2, True)


def test_the_manuals_eval_and_commands(standin):
    Path("lab.yaml").write_text(Path("lab.yaml").read_text().replace("demo", "helpdesk").replace("broken", "helpdesk"))
    Path("helpdesk.eval.yaml").write_text(example("eval-file"))
    weather = [calls("get_weather", city="Lisbon")]
    answers(standin, m=weather, large=weather, small=[calls("get_weather", city="Porto")])
    alone, compared = (wirelab(*line.split()[1:]) for line in example("eval-commands").splitlines())
    assert (alone.status, compared.status) == (0, 1)
    assert "FAIL helpdesk/1[openai:small]" in compared.out and Path("evals.html").exists()
