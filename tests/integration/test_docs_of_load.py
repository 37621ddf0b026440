"""The examples on the page about load tests, each cut to a second. tests/containers runs those with Compose."""

import re
import shutil
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.support.docs import commands, example
from tests.support.locust_csv import counts
from tests.support.shell_examples import shell


@pytest.fixture(autouse=True)
def like_the_checkout(empty_folder, monkeypatch):
    monkeypatch.setenv("WIRELAB_BACKEND", "process")
    shutil.copy(ROOT / "lab.yaml", empty_folder)
    for folder in ("scenarios/sentiment", "loadtest"):
        shutil.copytree(ROOT / folder, folder)


def without_figures(text):
    return [re.sub(r"\d[\d.,]*", "0", line).split() for line in text.splitlines()]


def test_the_first_command_prints_the_tables_shown():
    [(command, shown)] = commands("load-first")
    ran = shell(command.replace("--duration 5", "--duration 1") + " > printed")
    assert ran.returncode == 0, ran.stdout
    printed = without_figures(Path("printed").read_text(encoding="utf-8"))
    # Only the tables: a busy machine adds a warning beneath them.
    assert printed[:9] == without_figures(shown)[:9]


def test_the_locust_command_and_the_tasks_in_python():
    Path("tasks.py").write_text(example("locust-tasks"))
    command = example("locust-command").replace("--run-time 5", "--run-time 8")  # a slow start takes some of it
    for file, name in (("loadtest/locustfile.py", "sentiment_analysis"), ("tasks.py", "complaint")):
        ran = shell(command.replace("loadtest/locustfile.py", file))
        calls, failures = counts("results")[f"call {name}"]
        assert (ran.returncode, calls > 0, failures) == (0, True, 0), ran.stdout
