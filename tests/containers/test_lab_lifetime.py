"""What the Compose backend starts, it takes away."""

import os
from pathlib import Path

import pytest

from tests.support import free_port
from tests.support.cli import wirelab
from wirelab.lab.containers import docker


@pytest.fixture(autouse=True)
def small_lab(empty_folder, monkeypatch):
    """The demo lab in a folder of its own, with a scenario for its quickest server."""
    folder = empty_folder / f"my lab {os.urandom(4).hex()}"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("BROKEN_HTTP_PORT", str(free_port()))
    assert wirelab("init", "--demo").status == 0
    Path("tools.mcp.yaml").write_text("scenario: Tools\nserver: broken\nsteps: [{list: tools}]")


def made_here():
    label = f"label=com.docker.compose.project.working_dir={Path.cwd()}"
    return docker("ps", "--all", "--quiet", "--filter", label).stdout.split()


def projects(*kinds):
    shown = '{{.Label "com.docker.compose.project"}}'
    return {name for kind in kinds for name in docker(kind, "ls", "--format", shown).stdout.split()}


def test_up_is_used_by_a_run_and_down_leaves_nothing():
    project = Path.cwd().name.replace(" ", "")
    try:
        assert wirelab("up", "broken-http").status == 0
        states = {row["name"]: row["state"] for row in wirelab("status", "--json", "-").json["servers"]}
        assert (states["broken-http"], states["sentiment-http"]) == ("healthy", "down")
        before = made_here()
        ran = wirelab("run", "tools.mcp.yaml", "--transport", "streamable-http")
        assert (ran.status, ran.err, made_here()) == (0, "", before)
        assert project in projects("network")
    finally:
        assert wirelab("down").status == 0
    assert made_here() == []
    assert project not in projects("network", "volume")


def test_with_nothing_up_a_run_starts_what_it_needs_and_stops_it():
    ran = wirelab("run", "tools.mcp.yaml", "--json", "-")
    assert [case["verdict"] for case in ran.json["cases"]] == ["passed"] * 5
    assert ran.err.startswith("Building and starting containers for this run")
    assert made_here() == []


def test_a_container_that_dies_is_one_error_with_its_log(monkeypatch):
    monkeypatch.setenv("BROKEN_FAULTS", "dies-at-launch")
    ran = wirelab("run", "tools.mcp.yaml", "--transport", "streamable-http", "--json", "-")
    [finding] = ran.json["findings"]
    assert (ran.status, finding["rule"], made_here()) == (3, "unreachable", [])
    assert "broken-http exited with status" in finding["message"]
    assert ran.json["cases"][0]["log"]
