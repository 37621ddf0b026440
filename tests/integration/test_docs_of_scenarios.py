"""The examples on the pages about scenarios, the lab and faults."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.support.cli import wirelab
from tests.support.docs import blocks
from wirelab.lab.config import EndpointModel, LabModel, load_lab
from wirelab.program.model import OUTCOMES, ScenarioModel, StepModel
from wirelab.program.steps import DOCUMENT_KEYS


@pytest.fixture
def demo(empty_folder, monkeypatch):
    monkeypatch.setenv("WIRELAB_BACKEND", "process")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":" if sys.platform != "win32" else ";")
    assert wirelab("init", "--demo").status == 0
    yield
    wirelab("down")


def test_the_example_scenarios_pass(demo):
    examples = [*blocks("docs/scenarios.md", "yaml"), *blocks("docs/faults.md", "yaml")]
    Path("examples").mkdir()
    for number, example in enumerate(examples):
        Path(f"examples/{number}.mcp.yaml").write_text(example, encoding="utf-8")
    ran = wirelab("run", "examples", "--transport", "streamable-http", "--json", "-")
    assert ran.status == 0, ran.err
    assert len({case["scenario"] for case in ran.json["cases"] if case["verdict"] == "passed"}) == len(examples) > 4


def test_the_example_commands_work(demo):
    shutil.rmtree("scenarios/helpdesk")  # one scenario in its place, as each costs two launches on stdio
    Path("scenarios/helpdesk").mkdir()
    Path("scenarios/helpdesk/one.mcp.yaml").write_text("{scenario: One, server: broken, steps: [list: tools]}")
    *lab_commands, down = blocks("docs/lab.md", "sh")[0].splitlines()
    for line in [*lab_commands, *blocks("docs/scenarios.md", "sh")[0].splitlines(), down]:
        ran = wirelab(*shlex.split(line.partition(" > ")[0], comments=True)[1:])
        assert ran.status == 0, f"{line}\n{ran.out}{ran.err}"


def test_the_example_lab_loads(tmp_path):
    (tmp_path / "lab.yaml").write_text(blocks("docs/lab.md", "yaml")[0], encoding="utf-8")
    endpoints = load_lab(tmp_path / "lab.yaml").endpoints
    assert [endpoint.name for endpoint in endpoints] == ["notes-stdio", "notes-http", "staging-http"]


def keys(*models):
    return {field.alias or name for model in models for name, field in model.model_fields.items()}


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("scenarios", {*keys(ScenarioModel, StepModel), *OUTCOMES, *DOCUMENT_KEYS}),
        ("lab", keys(LabModel, EndpointModel)),
    ],
)
def test_every_key_is_documented(page, words):
    text = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
    assert words - set(re.findall(r"`(?:\$\.)?([\w-]+)", text)) == set()
