"""Runs `wirelab fuzz` on the billing server, and the scenarios that it saves."""

import shlex
import sys

from tests.support import ROOT
from tests.support.cli import wirelab


def billing(*switches):
    return shlex.join([sys.executable, "-S", str(ROOT / "tests" / "servers" / "billing.py"), *switches])


def fuzz(target, tools, *flags):
    """The JSON report."""
    ran = wirelab("fuzz", target, "--tools", tools, "--seed", 1, "--json", "-", *flags)
    assert ran.out, ran.err
    return ran.json


def found(report):
    return [(one["rule"], one["subject"], one["level"]) for one in report["findings"]]


def replay(finding, target):
    """The exit status of a finding's scenario."""
    return wirelab("run", finding["scenario"], "--target", target, "--protocol", "2025-11-25").status


def assert_finds(bugs, server, tools, *flags):
    """One search with all the bugs on gives a finding for each, whose scenario fails only with that bug.

    `bugs` has the rule, the subject and the level by each switch, and `server` gives the command for some switches.
    """
    report = fuzz(server(*bugs), tools, "--save", "found", *flags)
    assert sorted(found(report)) == sorted(bugs.values()), [finding["message"] for finding in report["findings"]]
    unclaimed = list(zip(found(report), report["findings"], strict=True))
    for bug, wanted in bugs.items():
        its_own = next((pair for pair in unclaimed if pair[0] == wanted and replay(pair[1], server(bug)) == 1), None)
        assert its_own and replay(its_own[1], server()) == 0, bug
        unclaimed.remove(its_own)


def little(*words):
    return shlex.join([sys.executable, "-S", str(ROOT / "tests" / "servers" / "little_tools.py"), *words])
