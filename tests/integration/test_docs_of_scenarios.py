"""The examples on the pages about scenarios, the lab and faults."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.cli import wirelab
from tests.support.docs import example, names, page
from wirelab.lab.config import load_lab
from wirelab.program.model import OUTCOMES
from wirelab.program.steps import DOCUMENT_KEYS


@pytest.fixture
def demo(empty_folder, monkeypatch):
    monkeypatch.setenv("WIRELAB_BACKEND", "process")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":" if sys.platform != "win32" else ";")
    assert wirelab("init", "--demo").status == 0
    yield
    wirelab("down")


def test_the_example_scenarios_pass(demo):
    examples = names("scenario-")
    Path("examples").mkdir()
    for name in examples:
        Path(f"examples/{name}.mcp.yaml").write_text(example(name), encoding="utf-8")
    ran = wirelab("run", "examples", "--transport", "streamable-http", "--json", "-")
    assert ran.status == 0, ran.err
    assert len({case["scenario"] for case in ran.json["cases"] if case["verdict"] == "passed"}) == len(examples) > 4


def test_the_example_commands_work(demo):
    shutil.rmtree("scenarios/helpdesk")  # one scenario in its place, as each costs two launches on stdio
    Path("scenarios/helpdesk").mkdir()
    Path("scenarios/helpdesk/one.mcp.yaml").write_text("{scenario: One, server: broken, steps: [list: tools]}")
    *lab_commands, down = example("lab-commands").splitlines()
    for line in [*lab_commands, *example("run-commands").splitlines(), down]:
        ran = wirelab(*shlex.split(line.partition(" > ")[0], comments=True)[1:])
        assert ran.status == 0, f"{line}\n{ran.out}{ran.err}"


def test_the_example_lab_loads(tmp_path):
    (tmp_path / "lab.yaml").write_text(example("lab-notes"), encoding="utf-8")
    endpoints = load_lab(tmp_path / "lab.yaml").endpoints
    assert [endpoint.name for endpoint in endpoints] == ["notes-stdio", "notes-http", "staging-http"]


def test_every_outcome_and_path_is_documented():
    assert {*OUTCOMES, *DOCUMENT_KEYS} - set(re.findall(r"`(?:\$\.)?([\w-]+)", page("scenarios"))) == set()
