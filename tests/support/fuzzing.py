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


def little(*words):
    return shlex.join([sys.executable, "-S", str(ROOT / "tests" / "servers" / "little_tools.py"), *words])
