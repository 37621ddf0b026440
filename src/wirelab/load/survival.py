"""Finds out whether a server is still there after its load.

The share of failed calls cannot tell: users wait on a hung call, and pause after a broken connection, so a long outage
costs few calls.
"""

from collections.abc import Iterable
from contextlib import closing

from wirelab._util.errors import Unreachable
from wirelab._util.text import printable
from wirelab.load.meters import TallyMeter
from wirelab.load.player import Player
from wirelab.load.problems import Problem
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.revisions import STDIO
from wirelab.protocol.session import ConnectFailed
from wirelab.reports.load.record import LoadCase
from wirelab.reports.record import Finding
from wirelab.scenario.runner.matrix import Case

RULE = "server-gone"

_TRIES = 2  # one failure may be among those that --max-failures allows
_PLAYS = 3  # and a server that hangs on one call in twenty must not be taken for gone
_NO_ANSWER = (Outcome.DISCONNECTED, Outcome.TIMEOUT)
_NOBODY_BEHIND_PROXY = (502, 504)


def judge(case: Case, result: LoadCase, problems: Iterable[Problem]) -> list[Finding]:
    """For a case that would pass. Connects once more if any of its calls failed, and plays again if any hung."""
    had_failures = result.failures or any(trial.failures for trial in result.trials)
    if case.endpoint.transport == STDIO or not had_failures:
        return []
    why = _why_gone(case) or (_why_hung(case) if _hangs(problems) else "")
    if not why:
        return []
    if result.trials:  # a search overloads the server on purpose
        return [Finding(RULE, "warn", f"the server did not survive the search, so its capacity may be higher: {why}")]
    return [Finding(RULE, "fail", f"the server no longer answers after the test, which no threshold allows: {why}")]


def _why_gone(case: Case) -> str:
    why = ""
    for _ in range(_TRIES):
        try:
            case.job.lab.connector(case.endpoint, case.identity).connect(case.revision).close()
            return ""
        except Unreachable as error:
            reply = error.reply if isinstance(error, ConnectFailed) else None
            if not (reply and (reply.outcome in _NO_ANSWER or reply.status in _NOBODY_BEHIND_PROXY)):
                return ""
            why = printable(str(error))
    return why


def _why_hung(case: Case) -> str:
    """A server whose tool is stuck, on a lock for instance, still greets each new client."""
    meter, scenario = TallyMeter(), case.job.scenario
    player = Player(scenario, case.job.lab.connector(case.endpoint, case.identity), case.revision, meter)
    with closing(player.connections):
        for plays in range(1, _PLAYS + 1):
            player.iterate()
            steps = meter.tally.steps
            never_passed = {number for number, step in steps.items() if step.failures == step.calls >= plays}
            hung = {one.step for one in _hangs(meter.tally.problems.values()) if one.count >= plays}
            if not (stuck := never_passed & hung):
                return ""
    return printable(f"'{scenario.steps[min(stuck) - 1].title}' timed out {_PLAYS} times in a row")


def _hangs(problems: Iterable[Problem]) -> list[Problem]:
    return [problem for problem in problems if problem.timed_out and not problem.known]
