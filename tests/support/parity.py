"""Takes one switch of services/broken through every way that Wirelab has of talking to a server.

All of it runs in the calling process, which must have no other use for its current folder or its standard output.
"""

import asyncio
import contextlib
import gc
import os
import signal
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from mcp import MCPError

from services.broken.faults import AUTH_FAULTS, AUTH_ODDITIES, ODDITIES, SWITCHES
from tests.support.broken_server import broken_server
from tests.support.cli import wirelab
from tests.support.projects import run_pytest
from wirelab import MCPClient, MCPConnectionError, MCPTimeoutError
from wirelab._util import limits
from wirelab._util.errors import WirelabError
from wirelab.lab.flags import ConnectionFlags
from wirelab.lab.opening import open_target
from wirelab.load.tally import TallyMeter
from wirelab.load.virtual_user import VirtualUser, watch_for_strays
from wirelab.program.loader import load_scenario

FILE = "flow.mcp.yaml"
# It asserts no value, so only the protocol can fail it. `call` and MCPClient make its first call.
SCENARIO = """\
scenario: An ordinary session
steps:
  - {call: add, with: {a: 2, b: 3}}
  - {list: tools}
  - {call: echo, with: {text: café}}
  - {call: slow, with: {seconds: 0, label: x}, progress: true}
  - {read: "broken://pixel"}
  - {prompt: greet, with: {name: Ada}}
  - {prompt: greet, outcome: rpc-error}
"""
TIMEOUT_SECONDS = 8
STUCK_SECONDS = 180  # then a command is interrupted, as by Ctrl-C
INTERRUPTED = 130
TOKEN = "Bearer secret"


@dataclass
class Verdict:
    status: int  # an exit status, or the one that the command would have had
    failures: set[str] = field(default_factory=set)  # rules
    warnings: set[str] = field(default_factory=set)
    cases: dict[str, bool] = field(default_factory=dict)  # whether each that could apply passed, by revision
    first_step_failed: bool = False
    said: str = ""


def prepare_worker():
    limits.START_SECONDS = 2 * TIMEOUT_SECONDS  # some switches never write a byte
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    gc.freeze()


def transport_of(switch):
    """HTTP if it can, as one process then serves every connection."""
    return next(one for one in ("streamable-http", "stdio", "sse") if one in SWITCHES[switch].transports)


def verdicts_on(switch):
    """Each command's verdict, by its name. Each gets a server of its own, unless the last one passed."""
    transport = "stdio" if switch == "dies-at-launch" else transport_of(switch)
    headers = {"Authorization": TOKEN} if switch in AUTH_FAULTS | AUTH_ODDITIES else {}
    headers |= {"X-Tenant": "acme"} if switch == "tenant-header" else {}
    load = _load_under_locust if switch in ODDITIES else _load
    commands = {"run": _run, "pytest": _pytest, "load": load, "call": _call, "client": _client, "check": _check}
    verdicts = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), contextlib.ExitStack() as server:
        Path(FILE).write_text(SCENARIO, encoding="utf-8")
        os.environ["BROKEN_LOCK"] = str(Path(folder, "lock"))
        target = None
        for name, command in commands.items():
            target = target or server.enter_context(broken_server(transport, "--fault", switch))
            signal.alarm(STUCK_SECONDS)
            try:
                verdicts[name] = command(target, headers)
            except KeyboardInterrupt:
                verdicts[name] = Verdict(INTERRUPTED)
            finally:
                signal.alarm(0)
            if verdicts[name].status or switch in ODDITIES:
                target = server.close()
    return verdicts


def _flags(headers, prefix="--"):
    given = [f"{prefix}header={name}: {value}" for name, value in headers.items()]
    return [f"{prefix}timeout={TIMEOUT_SECONDS}", *given]


def _reported(*arguments):
    ran = wirelab(*arguments, "--json", "-")
    if not ran.out:
        return Verdict(ran.status, said=ran.err)
    findings, cases = ran.json["findings"], ran.json["cases"]
    return Verdict(
        ran.status,
        *({finding["rule"] for finding in findings if finding["level"] == level} for level in ("fail", "warn")),
        {case["revision"]: case["verdict"] == "passed" for case in cases if case["verdict"] != "unsupported"},
        any(finding["rule"] == "outcome" and finding.get("step") == 1 for finding in findings),
        "\n".join(f"{finding['rule']}: {finding['message']}" for finding in findings),
    )


def _run(target, headers):
    return _reported("run", FILE, "--target", target, "--no-rerun", *_flags(headers))


def _check(target, headers):
    return _reported("check", target, "--tools", "all", *_flags(headers))


def _pytest(target, headers):
    lean = ("-pno:cacheprovider", "-pno:unraisableexception")  # the second collects garbage five times over
    ran = run_pytest(FILE, *lean, f"--wirelab-target={target}", *_flags(headers, "--wirelab-"))
    return Verdict(int(ran.status), said=ran.out)


def _load_under_locust(target, headers):
    return _reported("load", FILE, "--target", target, "--users", 1, "--duration", 1, *_flags(headers))


def _load(target, headers):
    """What one user of `wirelab load` does, less the second that Locust takes to start."""
    scenario, meter = load_scenario(Path(FILE)), TallyMeter()
    flags = ConnectionFlags(headers=[f"{name}: {value}" for name, value in headers.items()], timeout=TIMEOUT_SECONDS)
    with open_target(target, flags) as opened:
        try:
            discovery = opened.discover()
            if discovery.error:
                raise discovery.error
        except WirelabError as error:
            return Verdict(error.exit_status, said=str(error))
        for revision in discovery.revisions:
            connector = opened.connector()
            watch_for_strays(connector, meter, scenario)
            player = VirtualUser(scenario, connector, revision, meter)
            with contextlib.closing(player.connections):
                player.iterate()
    problems = [problem for problem in meter.tally.problems.values() if problem.is_failure]
    return Verdict(int(bool(problems)), {one.rule for one in problems}, said="\n".join(one.example for one in problems))


def _call(target, headers):
    ran = wirelab("call", target, "add", "a=2", "b=3", *_flags(headers))
    return Verdict(ran.status, said=ran.out + ran.err)


def _client(target, headers):
    """An exception that the manual does not name is left to fail the test."""

    async def add():
        async with MCPClient(target, TIMEOUT_SECONDS, max_retries=1, headers=headers or None) as client:
            return await client.invoke_tool("add", {"a": 2, "b": 3})

    try:
        result = asyncio.run(add())
    except (MCPConnectionError, MCPTimeoutError, MCPError) as error:
        return Verdict(3 if isinstance(error, MCPConnectionError) else 1, said=str(error))
    return Verdict(int(result.error_code != 0), said=result.content)
