"""Holds a step's reply to what the step asks for: first its outcome, then its assertions, then its golden file."""

from wirelab._util.templates import TemplateError
from wirelab.program.loader import Scenario
from wirelab.program.matching import Failure, SchemaError
from wirelab.program.runner.attempts import Attempt
from wirelab.program.runner.connections import Connections
from wirelab.program.runner.documents import outcome_met
from wirelab.program.runner.goldens import Goldens
from wirelab.program.steps import ScenarioStep, wanted_outcomes
from wirelab.protocol.outcomes import Outcome
from wirelab.values.paths import PathError

_REFUSALS = (Outcome.TOOL_ERROR, Outcome.RPC_ERROR)
_OK = ["ok"]
VARIABLE = "variable"


class StepJudge:
    def __init__(self, scenario: Scenario, connections: Connections, goldens: Goldens) -> None:
        self._scenario, self._connections, self._goldens = scenario, connections, goldens

    def judge(self, step: ScenarioStep, attempt: Attempt, is_last: bool = True) -> None:
        """Fills in the attempt's outcome, failures and captures. Only a last try may write a golden file."""
        scope, reply = attempt.scope, attempt.reply
        try:
            if step.model.may_refuse and reply.outcome in _REFUSALS:
                attempt.outcome, attempt.refused = reply.outcome, True
                return
            wanted = _OK if step.model.outcome == "ok" else wanted_outcomes(step.outcome.render(scope))
            if wanted is _OK and reply.outcome is Outcome.OK:  # the usual case, kept short for load
                attempt.outcome = "ok"
            elif failure := self._judge_outcome(step, attempt, wanted):
                attempt.failures.append(failure)
                return
            attempt.failures += step.assertions.check(attempt.document, scope)
            if step.assertions.captures:
                attempt.captured, failures = step.assertions.capture(attempt.document, scope)
                attempt.failures += failures
            if step.golden and not attempt.failures:
                path = self._scenario.source.path.parent / step.golden.render(scope)
                revision, changing = self._connections.revision, self._scenario.changing
                attempt.failures += self._goldens.check(step, attempt, path, revision, changing, may_write=is_last)
        except (TemplateError, PathError, SchemaError) as error:
            attempt.failures.append(unusable(step, error))

    def _judge_outcome(self, step: ScenarioStep, attempt: Attempt, wanted: list[str]) -> Failure | None:
        reply = attempt.reply
        attempt.outcome = outcome_met(reply, wanted) or ""
        hint = ""
        if attempt.outcome == "silence":
            identity = step.connection.render(attempt.scope) or step.identity.render(attempt.scope)
            check = self._connections.of(identity).still_answers()
            if check.outcome not in (Outcome.OK, Outcome.RPC_ERROR):
                attempt.outcome = "timeout" if "timeout" in wanted else ""
                hint = f"no reply came, but the connection no longer works: {check.describe()}"
        if attempt.outcome:
            return None
        if reply.outcome == Outcome.UNFIRED:
            return Failure("fault", "fault", step.line, ("the fault to fire", ""), ("no fault", ""), reply.detail)
        if reply.requests and not step.answer:
            hint = f"{reply.describe()}; the step has no `answer` to the server's {reply.requests[-1]['method']}"
        got = "no valid reply" if reply.outcome == Outcome.INVALID else str(reply.outcome)
        if reply.outcome == Outcome.TOOL_ERROR and not step.kind.connects:  # it was no tool that failed
            got, hint = "error", reply.detail
        return Failure(
            "outcome", "outcome", step.outcome_line, (" or ".join(wanted), ""), (got, ""), hint or reply.describe()
        )


def unusable(step: ScenarioStep, error: Exception) -> Failure:
    """The failure of a step whose variables, paths or schemas do not fit."""
    return Failure(VARIABLE, "variable", step.line, ("a value that fits", ""), ("one that does not", ""), str(error))
