"""Runs `check` on services/broken. It goes round the command line, so that several can run at once."""

import shlex
import sys
from contextlib import contextmanager

from tests.support import ROOT
from tests.support.demo_servers import running
from wirelab.check.engine import CheckPlan, check
from wirelab.check.probes.server import CheckSettings
from wirelab.cli.options import ConnectionFlags
from wirelab.explore.tool_choice import parse_choice
from wirelab.lab.opening import open_target

HANDSHAKE, STATELESS = "2025-11-25", "2026-07-28"
_FROM_ANY_FOLDER = f"import sys; sys.path.append({str(ROOT)!r}); import services.broken.__main__"


@contextmanager
def broken(transport, *faults, flags=()):
    """The target that reaches services/broken with these faults."""
    options = ["--transport", transport, *flags, *(f"--fault={name}" for name in faults)]
    # Without `site` it starts in half the time, but only the standard library is at hand.
    arguments = [*([] if "--issuer" in flags else ["-S"]), "-c", _FROM_ANY_FOLDER, *options]
    if transport == "stdio":
        yield shlex.join([sys.executable, *arguments])
    else:
        with running(*arguments) as server:
            yield server.origin + ("/sse" if transport == "sse" else "/mcp")


def examine(target, tools="none", revisions=(), **flags):
    given = ConnectionFlags(**flags)
    with open_target(target, given, every_transport=True) as opened:
        lab, found = opened.lab, opened.target
        return check(
            lab, found, CheckPlan(CheckSettings(parse_choice(tools)), revisions=revisions, identity=given.identity)
        )


def named(record):
    """The rule of each finding. A rule that is named twice means that two causes were seen."""
    return sorted(finding.rule for finding in record.findings)


SIZED = shlex.join([sys.executable, "-S", str(ROOT / "tests" / "servers" / "sized.py")])
