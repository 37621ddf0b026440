"""Takes one switch of services/broken through every way that Wirelab has of talking to a server.

All of it runs in the calling process, which must have no other use for its current folder or its standard output.
"""

import asyncio
import contextlib
import gc
import os
import re
import signal
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

from mcp import MCPError

from services.broken.faults import AUTH_FAULTS, AUTH_ODDITIES, ODDITIES, SWITCHES
from tests.support.broken_server import broken_server
from tests.support.cli import wirelab
from tests.support.projects import run_pytest
from wirelab import MCPClient, MCPConnectionError, MCPTimeoutError
from wirelab._util import limits
from wirelab._util.errors import WirelabError
from wirelab.check.engine import CheckPlan, check
from wirelab.check.probes.server import CheckSettings
from wirelab.lab.flags import ConnectionFlags
from wirelab.lab.opening import open_target
from wirelab.load.tally import TallyMeter
from wirelab.load.virtual_user import PAUSE_AFTER_BREAK, VirtualUser, watch_for_strays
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
_NEED_SOMETHING_TO_SEE = ("pytest", "fuzz", "init")
_WARM_ITERATIONS = 3  # after the first, in which a session lists the tools and no verdict is remembered yet


@dataclass
class Verdict:
    status: int  # an exit status, or the one that the command would have had
    failures: set[str] = field(default_factory=set)  # rules
    warnings: set[str] = field(default_factory=set)
    cases: dict[str, bool] = field(default_factory=dict)  # whether each that could apply passed, by revision
    first_step_rules: set[str] = field(default_factory=set)
    repeated: set[str] = field(default_factory=set)  # the rules that `load` still saw broken once it was warm
    said: str = ""

    @property
    def is_blank(self):
        return not (self.status or self.warnings)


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
    commands |= {"fuzz": _fuzz, "init": _init}
    verdicts = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), contextlib.ExitStack() as server:
        Path(FILE).write_text(SCENARIO, encoding="utf-8")
        os.environ["BROKEN_LOCK"] = str(Path(folder, "lock"))
        target = None
        for name, command in commands.items():
            # Where an ordinary session shows nothing of a fault, these have nothing to agree or disagree on.
            if name in _NEED_SOMETHING_TO_SEE and switch not in ODDITIES and verdicts["run"].is_blank:
                continue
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
    return _verdict_in(ran.json) if ran.out else Verdict(ran.status, said=ran.err)


def _verdict_in(report):
    findings, cases = report["findings"], report["cases"]
    return Verdict(
        report["exit_status"],
        *({finding["rule"] for finding in findings if finding["level"] == level} for level in ("fail", "warn")),
        {case["revision"]: case["verdict"] == "passed" for case in cases if case["verdict"] != "unsupported"},
        {finding["rule"] for finding in findings if finding.get("step") == 1},
        said="\n".join(f"{finding['rule']}: {finding['message']}" for finding in findings),
    )


def _run(target, headers):
    return _reported("run", FILE, "--target", target, "--no-rerun", *_flags(headers))


def _check(target, headers):
    """Goes round the command line, which would spend a third of the time on writing out every frame."""
    flags = _connection_flags(headers)
    with open_target(target, flags, every_transport=True) as opened:
        record = check(opened.lab, opened.target, CheckPlan(CheckSettings("all", timeout=flags.timeout)))
    for case in record.cases:
        case.frames = case.steps = []
    return _verdict_in(record.as_json())


def _fuzz(target, headers):
    return _reported("fuzz", target, "--tools", "add", "--seed", 0, "--in-place", *_flags(headers))


def _init(target, headers):
    """The status is that of running what it wrote. Its warnings name the rules that it saw broken."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        ran = wirelab("init", target, "--tools", "add", "--in-place", *_flags(headers))
        if ran.status:
            return Verdict(ran.status, said=ran.err)
        played = _reported("run", "scenarios", "--target", target, "--no-rerun", *_flags(headers))
    return replace(played, warnings=set(re.findall(r"\[([a-z\d-]+)\]$", ran.err, re.M)))


def _connection_flags(headers):
    return ConnectionFlags(headers=[f"{name}: {value}" for name, value in headers.items()], timeout=TIMEOUT_SECONDS)


def _pytest(target, headers):
    lean = ("-pno:cacheprovider", "-pno:unraisableexception")  # the second collects garbage five times over
    ran = run_pytest(FILE, *lean, f"--wirelab-target={target}", *_flags(headers, "--wirelab-"))
    return Verdict(int(ran.status), said=ran.out)


def _load_under_locust(target, headers):
    return _reported("load", FILE, "--target", target, "--users", 1, "--duration", 0.5, *_flags(headers))


def _load(target, headers):
    """What one user of `wirelab load` does, less the second that Locust takes to start."""
    scenario, meter = load_scenario(Path(FILE)), TallyMeter()
    repeated = set()
    with open_target(target, _connection_flags(headers)) as opened:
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
                if player.iterate() == PAUSE_AFTER_BREAK:
                    continue
                for _ in range(_WARM_ITERATIONS):
                    before = {key: problem.count for key, problem in meter.tally.problems.items()}
                    player.iterate()
                repeated |= {each.rule for key, each in meter.tally.problems.items() if each.count > before.get(key, 0)}
    problems = [problem for problem in meter.tally.problems.values() if problem.is_failure]
    rules, said = {problem.rule for problem in problems}, "\n".join(problem.example for problem in problems)
    return Verdict(int(bool(problems)), rules, repeated=repeated, said=said)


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
