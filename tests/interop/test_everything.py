"""A scenario on npm's server-everything, which judges our client: none of its code is ours, or the Python SDK's."""

import shlex
from pathlib import Path

import pytest

from tests.support.cli import wirelab
from tests.support.labs import rules, verdicts
from tests.support.node_tools import node_tool

SCENARIO = Path(__file__).with_name("everything.yaml")


@pytest.fixture
def run(empty_folder):
    target = shlex.join([*node_tool("mcp-server-everything"), "stdio"])
    return lambda scenario, *flags: wirelab("run", scenario, "--target", target, "--json", "-", *flags)


def test_it_passes_in_the_one_era_that_the_server_speaks(run):
    ran = run(SCENARIO)
    assert (ran.status, rules(ran.json)) == (0, []), ran.err
    assert verdicts(ran.json) == {"stdio,2025-11-25": "passed"}


def test_a_wrong_expectation_fails(run):
    Path("wrong.yaml").write_bytes(SCENARIO.read_bytes().replace(b"humidity: 82", b"humidity: 83"))
    ran = run("wrong.yaml")
    assert (ran.status, rules(ran.json)) == (1, ["expect"])
