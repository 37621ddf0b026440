"""Finds out whether a server is still there after its load.

The share of failed calls cannot tell: users pause after a broken connection, so a long outage costs few calls.
"""

from wirelab._util.errors import Unreachable
from wirelab._util.text import printable
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.revisions import STDIO
from wirelab.protocol.session import ConnectFailed
from wirelab.reports.load.record import LoadCase
from wirelab.reports.record import Finding
from wirelab.scenario.runner.matrix import Case

RULE = "server-gone"

_TRIES = 2  # one failure may be among those that --max-failures allows
_NO_ANSWER = (Outcome.DISCONNECTED, Outcome.TIMEOUT)
_NOBODY_BEHIND_PROXY = (502, 504)


def judge(case: Case, result: LoadCase) -> list[Finding]:
    """For a case that would pass. Connects once more if any of its calls failed."""
    had_failures = result.failures or any(trial.failures for trial in result.trials)
    if case.endpoint.transport == STDIO or not had_failures or not (why := _why_gone(case)):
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
