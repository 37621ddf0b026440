"""Files as people save them give the same scenario, and faulty ones name the file, the line and the cause."""

import json
from pathlib import Path

import jsonschema_rs
import pytest

from tests.support import ROOT
from tests.support.cli import golden, wirelab
from tests.support.labs import write_scenario
from wirelab._util import limits
from wirelab._util.yaml_file import read_yaml
from wirelab.program.loader import find_files, load_scenario

pytestmark = pytest.mark.usefixtures("empty_folder")

CLEAN = "scenario: Café 😀\nsteps:\n  - call: echo\n    with:\n      text: |\n        two\n        lines\n"
SAVED = {
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "markers": f"%YAML 1.2\n---\n{CLEAN}...\n".encode(),
    "trailing marker": f"---\n{CLEAN}---\n".encode(),
    "anchors": CLEAN.replace("- call: echo", "- <<: &base {call: echo}").encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_form_is_read_like_the_clean_one(form):
    path = Path("my scénarios", "a flow.mcp.yaml")
    path.parent.mkdir()
    path.write_bytes(SAVED[form])
    model = load_scenario(path).model
    assert (model.scenario, model.steps[0].call_, model.steps[0].with_) == ("Café 😀", "echo", {"text": "two\nlines\n"})


def test_plain_values_follow_yaml_1_2_without_timestamps():
    Path("a").write_text("[no, on, 12:30, 2025-11-25, 1_000, '1', 1, 0x1f, 1.5, 1e3, true, ~, .nan, 1e+100, 1e999]")
    wanted = ["no", "on", "12:30", "2025-11-25", "1_000", "1", 1, 31, 1.5, 1000.0, True, None, ".nan", 1e100, "1e999"]
    assert json.dumps(read_yaml(Path("a")).data) == json.dumps(wanted)


FAULTY_STEPS = [
    "- call: a\n  expcet: {}",
    "- call: a\n  with: {}\n  with: {}",
    "- call: a\n\twith: {}",
    "- call: a\n  with: {id: ${run.id}}",
    "- call: a\n  with:\n    id: ${run.di}",
    "- call: a\n  with:\n    id: ${env.WIRELAB_UNSET}",
    "- call: a\n  read: b",
    "- with: {}",
    "- call:",
    "- call: a\n  outcome: tool_error",
    "- call: a\n  timeout: soon",
    "- list: tool",
    "- sleep: 1\n  with: {}",
    "- call: a\n  parallel: 2\n  capture: {id: $.json.id}",
    "- call: a\n  parallel: 1001",
    "- call: a\n  each: [{x: 1}, {y: 1}]\n  with:\n    x: ${x}",
    "- call: a\n  expect:\n    json.id: 1",
    "- call: a\n  expect:\n    $.jsno.id: 1",
    "- call: a\n  expect:\n    $.http.headers.content-type: a",
    "- call: a\n  match:\n    $.json.id: {minimun: 1}",
    "- call: a\n  match:\n    $.json.id: 1",
    "- call: a\n  match:\n    $.text: {pattern: (}",
    "- call: a\n  match:\n    $.text: {$ref: 'http://127.0.0.1:1/schema'}",
    "- call: a\n  fault: {kind: cut, after: 1}",
    "- call: !!python/object/apply:os.getcwd []",
    "- call: a\n  name: first: call",
]
FAULTY_FILES = [
    b"",
    b"# only a comment\n",
    b"- a list\n",
    b"scenario: a\nsteps: []\n",
    b"scenario: a\n",
    b"format: 2\nscenario: a\n",
    b"scenario: a\n---\nscenario: b\n",
    b"steps: [{sleep: 0}]\nscenario: caf\xe9\n",
    "scenario:\xa0a\nsteps: [{sleep: 0}]\n".encode(),
    b"```yaml\nscenario: a\n```\n",
]
FAULTY_LABS = [
    "servers:\n  mine:\n    streamable_http: {url: 'http://127.0.0.1:1'}",
    "servers:\n  mine: {}",
    "servers:\n  mine:\n    stdio: {}",
    "servers:\n  mine:\n    sse: {command: a}",
    "servers:\n  mine:\n    sse:\n      url: http://127.0.0.1:${port}/sse",
    "servers:\n  mine:\n    stdio:\n      command: a ${TOKEN}",
    "servers:\n  mine:\n    stdio:\n      command: a 'b",
    "servers:\n  mine:\n    identity: admn\n    stdio: {command: a}\nidentities:\n  admin: {token: hunter22}",
    "identities:\n  ci:\n    tokn: hunter22",
    "identities:\n  ci:\n    client_id: a",
    "issuer:\n  command: a\n  url: ${issuer.url}",
    "compose: nowhere.yaml",
]


def refusal(*arguments):
    ran = wirelab(*arguments)
    assert (ran.status, ran.out) == (2, "")
    return ran.err


def refusal_of(name, content):
    Path(name).write_bytes(content)
    return refusal("validate", name)


def test_faulty_steps():
    golden("errors/steps", "\n".join(refusal("validate", write_scenario(steps)) for steps in FAULTY_STEPS))


def test_faulty_files():
    golden("errors/files", "\n".join(refusal_of("a.mcp.yaml", content) for content in FAULTY_FILES))


def test_faulty_labs_are_not_quoted_as_they_may_hold_secrets():
    golden("errors/labs", "\n".join(refusal_of("lab.yaml", content.encode()) for content in FAULTY_LABS))


def test_unknown_names():
    path = write_scenario("- call: a\n  as: admn")
    Path("empty").mkdir()
    messages = [refusal("run", write_scenario("- call: a", name="plain"))]
    Path("lab.yaml").write_text("servers: {mien: {stdio: {command: a}}}\nidentities: {admin: {token: t}}")
    messages += [refusal("run", where) for where in (path, "scenarios/plain", "scenarios/flwo.mcp.yaml", "empty")]
    golden("errors/names", "\n".join([*messages, refusal("run", path, "--tag", "none")]))


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#" * (limits.FILE_BYTES + 1), "larger than the limit of 4 MiB"),
        ("[" * 100, "nested deeper than the limit of 64 levels"),
        (ALIAS_BOMB, "passes the limit of 1,000,000 values"),
        ("&a [*a]", "has no complete anchor"),
    ],
    ids=["size", "nesting", "aliases", "cycle"],
)
def test_a_file_past_a_limit_is_refused(text, cause):
    assert cause in refusal_of("a.mcp.yaml", text.encode())


def test_the_editors_schema_takes_our_scenarios_and_refuses_a_typo():
    validator = jsonschema_rs.validator_for(wirelab("schema", "scenario").json)
    for path in find_files([ROOT / "scenarios"]):
        validator.validate(read_yaml(path).data)
    assert not validator.is_valid({"scenario": "a", "steps": [{"cal": "a"}]})


@pytest.mark.parametrize("value", ['"${a}${a}${a}${a}"', '["${a}", "${a}", "${a}", "${a}"]'])
def test_variables_that_multiply_are_refused_before_they_are_built(tmp_path, value):
    rows = "".join(f"  a{n + 1}: {value.replace('{a}', f'{{a{n}}}')}\n" for n in range(40))
    (tmp_path / "big.mcp.yaml").write_text(f"scenario: Big\nsteps: [list: tools]\nvars:\n  a0: x\n{rows}")
    ran = wirelab("validate", tmp_path / "big.mcp.yaml")
    assert (ran.status, "passes the limit of 32 MiB" in ran.err) == (2, True)
