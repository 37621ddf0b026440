"""The worked example: its suite passes on both databases, and catches each planted bug at the right step."""

import json
import shlex
from pathlib import Path

import pytest

from tests.support import ROOT, missing
from tests.support.cli import wirelab
from tests.support.docs import example
from tests.support.labs import assert_passed, play, puppet
from wirelab.lab.containers import docker

# The scenario and the step that fail, and what the failure says.
CAUGHT_BY = {
    "wrong-unit": ("billing/payment", "The charge is in cents", 'got {"amount": 12.0'),
    "hidden-failure": ("billing/refusals", "The caller is told of the failure", "wanted tool-error, got ok"),
    "no-commit": ("billing/storage", "The row is committed", "$.json"),
    "no-tenant-filter": ("billing/tenants", "Each lists only its own", "seeded_by_"),
}


def require_engine():
    if docker("compose", "ls").returncode:
        missing("no Docker engine with Compose answers; on Debian, .ci/docker-engine starts one")


def run_suite(backend, *flags):
    if backend == "compose":
        require_engine()
    return wirelab("run", ROOT / "scenarios/billing", "--backend", backend, "--json", "-", *flags)


@pytest.mark.parametrize("backend", ["process", "compose"])
def test_the_suite_passes_and_calls_every_tool(backend):
    ran = run_suite(backend, "--min-coverage", "100", "--strict")
    assert ran.status == 0, ran.err
    assert [case["verdict"] for case in ran.json["cases"]] == ["passed"] * 10


@pytest.mark.parametrize(("backend", "bug"), [*(("process", bug) for bug in CAUGHT_BY), ("compose", "no-commit")])
def test_a_planted_bug_is_caught(backend, bug):
    scenario, step, words = CAUGHT_BY[bug]
    ran = run_suite(backend, "--env", f"BILLING_BUG={bug}", "--protocol", "2026-07-28", "--name", scenario)
    assert ran.status == 1, ran.err
    first = ran.json["findings"][0]
    assert first["title"].startswith(step)
    assert words in first["message"]


def test_the_commands_of_the_manual(monkeypatch):
    monkeypatch.chdir(ROOT)
    commands = [shlex.split(line)[1:] for line in example("billing").splitlines()]
    commands[2] += ["--seed", "1"]
    healthy, planted, fuzzed = (wirelab(*words, "--backend", "process", "--json", "-") for words in commands)
    assert (healthy.status, planted.status) == (0, 1)
    failures = [finding["rule"] for finding in fuzzed.json["findings"] if finding["level"] == "fail"]
    assert failures == ["upstream-write-repeated"]


def test_postgresql_as_a_helper_is_waited_for_and_leaves_no_volume(empty_folder):
    require_engine()
    url, image = "postgresql://postgres:lab-only@127.0.0.1:${port}/postgres", "postgres:15"
    lab = {
        "helpers": {"db": {"url": url, "image": image, "env": {"POSTGRES_PASSWORD": "lab-only"}}},
        "hooks": {"ask": {"image": image, "command": ["psql", "${helpers.db.url}", "-Atc", "select 6 * 7"]}},
        "servers": {"mine": puppet()},
    }
    Path("lab.yaml").write_text(json.dumps(lab))
    before = docker("volume", "ls", "--quiet", "--filter", "dangling=true").stdout.split()
    assert_passed(play("- {hook: ask, timeout: 120, expect: {$.json: 42}}", "--protocol", "2025-11-25"))
    assert set(docker("volume", "ls", "--quiet", "--filter", "dangling=true").stdout.split()) <= set(before)
