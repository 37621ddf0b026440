"""Eval files, and the judging of one reply."""

import jsonschema_rs
import pytest
from ruamel.yaml import YAML

from tests.support import ROOT
from tests.support.cli import wirelab
from wirelab.llm.evals.run import judge
from wirelab.llm.evals.suite import load_suites
from wirelab.llm.messages import LLMReply, RequestedCall
from wirelab.llm.tools import offer
from wirelab.reports.evals import wilson_interval

EVAL = """\
eval: Café
cases:
  - prompt: Rain in São Paulo?
    tool: weather/get
    match:
      $.arguments.city: {pattern: Paulo}
    absent: $.arguments.days
  - prompt: Thanks
    tool: null
"""
CITY = {"properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = offer([{"name": "weather/get", "inputSchema": CITY}, {"name": "other"}])
RIGHT = ("weather_get", {"city": "São Paulo"})


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "my café.eval.yaml"
    path.write_text(EVAL.replace("\n", "\r\n"), encoding="utf-8-sig", newline="")
    return path


@pytest.mark.parametrize(
    ("case", "text", "wanted", "outcome"),
    [
        (0, "Let me look.", [RIGHT], "pass"),
        (0, "", [("weather_get", {"city": "Rio"}), RIGHT], "pass"),
        (0, "", [RIGHT, ("other", {})], "wrong-tool"),
        (0, "", [("invented", {})], "wrong-tool"),
        (0, "", [("weather_get", {"city": "Rio"})], "bad-arguments"),
        (0, "", [("weather_get", {"city": "São Paulo", "days": 1})], "bad-arguments"),
        (0, "", [RIGHT, ("weather_get", {"city": 1})], "bad-arguments"),
        (0, "", [("weather_get", '{"city": ')], "bad-arguments"),
        (0, "It rains.", [], "no-call"),
        (0, "", [], "empty-reply"),
        (1, "Welcome.", [], "pass"),
        (1, " \n", [], "empty-reply"),
        (1, "Welcome.", [RIGHT], "wrong-tool"),
    ],
)
def test_a_reply_is_sorted(file, case, text, wanted, outcome):
    reply = LLMReply(text, [RequestedCall(None, *call) for call in wanted], 0, 0, False, None)
    assert judge(load_suites([file])[0].cases[case], reply, TOOLS).outcome == outcome


def test_the_interval_is_wilsons():
    assert [wilson_interval(passes, 10) for passes in (0, 5, 10)] == [(0, 0.2775), (0.2366, 0.7634), (0.7225, 1)]


def test_validate_takes_evals_beside_scenarios_and_under_any_name(file):
    (file.parent / "a.mcp.yaml").write_text("scenario: A\nsteps: [{list: tools}]")
    assert wirelab("validate", ".").out == "1 scenario with 1 step: valid.\n1 eval with 2 cases: valid.\n"
    assert wirelab("validate", file.rename("plain.yaml")).out == "1 eval with 2 cases: valid.\n"


@pytest.mark.parametrize(
    ("old", "new", "said", "line"),
    [
        ("    tool: null\n", "", "'tool'", 8),
        ("match:", "mach:", "Did you mean 'match'?", 5),
        ("$.arguments.city", "$.argument.city", "Did you mean 'arguments'?", 6),
        ("Paulo}", "'${city}'}", "no variables", 6),
        ("tool: weather/get", "tool: null", "no arguments to check", 6),
        ("prompt: Thanks", "prompt: ' '", "must not be empty", 8),
        ("prompt: Thanks", "name: '1'\n    prompt: Thanks", "already named '1'", 8),
        ("cases:", "threshold: 90\ncases:", "'threshold'", 2),
        ("cases:", "runs: 0\ncases:", "'runs'", 2),
        ("cases:", "server: mine\ncases:", "has no server 'mine'", 2),
    ],
)
def test_a_mistake_is_shown_at_its_line(file, old, new, said, line):
    (file.parent / "lab.yaml").write_text("servers: {}")
    file.write_text(EVAL.replace(old, new), encoding="utf-8")
    ran = wirelab("validate", file)
    assert ran.status == 2
    assert said in ran.err and f"{file.name}:{line}\n" in ran.err


def test_the_shipped_evals_are_valid_and_fit_the_editors_schema():
    assert wirelab("validate", ROOT / "scenarios/evals").out == "2 evals with 10 cases: valid.\n"
    schema = jsonschema_rs.validator_for(wirelab("schema", "eval").json)
    assert all(schema.is_valid(YAML(typ="safe").load(path)) for path in (ROOT / "scenarios/evals").iterdir())
    assert not schema.is_valid({"eval": "No tool", "cases": [{"prompt": "Hi"}]})
