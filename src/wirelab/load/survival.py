"""Finds out whether a server is still there after its load.

The share of failed calls cannot tell: users wait on a hung call, and pause after a broken connection, so a long outage
costs few calls.
"""

from collections.abc import Callable, Iterable
from contextlib import closing

from wirelab._util.errors import Unreachable
from wirelab._util.text import printable
from wirelab.load.failures import FailureGroup
from wirelab.load.tally import TallyMeter
from wirelab.load.virtual_user import VirtualUser
from wirelab.program.runner.matrix import MatrixCase
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.revisions import STDIO
from wirelab.protocol.session import ConnectFailed
from wirelab.reports.load.record import LoadCase
from wirelab.reports.record import Finding

RULE = "server-gone"

_TRIES = 2  # one failure may be among those that --max-failures allows
_PLAYS = 3  # and a server that hangs on one call in twenty must not be taken for gone
_NO_ANSWER = (Outcome.DISCONNECTED, Outcome.TIMEOUT)
_NOBODY_BEHIND_PROXY = (502, 504)


def judge(
    case: MatrixCase, result: LoadCase, problems: Iterable[FailureGroup], announce: Callable[[str], None]
) -> list[Finding]:
    """For a case that would pass. Connects once more if any of its calls failed, and plays again if any hung."""
    had_failures = result.failures or any(trial.failures for trial in result.trials)
    if case.endpoint.transport == STDIO or not had_failures:
        return []
    why = _why_gone(case)
    if not why and _hangs(problems):
        announce(
            f"Calls timed out, so {printable(case.id)} is played up to {_PLAYS} more times, to see if it is stuck."
        )
        why = _why_hung(case)
    if not why:
        return []
    if result.trials:  # a search overloads the server on purpose
        return [Finding(RULE, "warn", f"the server did not survive the search, so its capacity may be higher: {why}")]
    return [Finding(RULE, "fail", f"the server no longer answers after the test, which no threshold allows: {why}")]


def _why_gone(case: MatrixCase) -> str:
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


def _why_hung(case: MatrixCase) -> str:
    """A server that is stuck, on a lock for instance, may still greet each new client."""
    meter, scenario = TallyMeter(), case.job.scenario
    # Rows from all over the table, as a few of them may be all that hangs.
    numbers = [1 + (len(scenario.rows) - 1) * play // (_PLAYS - 1) for play in range(_PLAYS)]
    for plays, number in enumerate(numbers, 1):
        connector = case.job.lab.connector(case.endpoint, case.identity)
        user = VirtualUser(scenario.by_row([number])[0], connector, case.revision, meter)
        with closing(user.connections):
            user.iterate()
        passed = {number for number, step in meter.tally.steps.items() if step.calls > step.failures}
        stuck = [
            hang for hang in _hangs(meter.tally.problems.values()) if hang.count >= plays and hang.step not in passed
        ]
        if not stuck:
            return ""
    what = f"'{scenario.steps[step - 1].title}'" if (step := stuck[0].step) else "tools/list"
    return printable(f"{what} timed out {_PLAYS} times in a row")


def _hangs(problems: Iterable[FailureGroup]) -> list[FailureGroup]:
    return [problem for problem in problems if problem.timed_out and problem.is_failure]
