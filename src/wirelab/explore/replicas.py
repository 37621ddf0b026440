"""Tells whether a problem that was found behind a balancer shows only because there are several replicas."""

from contextlib import suppress

from wirelab._util.errors import Unreachable
from wirelab.explore.shrinking import Confirmed
from wirelab.explore.trials import Trials
from wirelab.lab.replica_causes import likely_cause, only_with_several
from wirelab.oracles import rules

_TRIES = 3  # a race may not show at once


def blame_replicas(found: Confirmed, trials: Trials) -> list[str]:
    """Plays the calls again on one replica. If the problem is gone there, returns the lines that say so."""
    target, problem = trials.player.target, found.problem
    if target.endpoint.replicas == 1 or target.endpoint not in target.lab.servers:
        return []
    if not found.was_repeated or problem.rule in (rules.CRASH, rules.HANG):
        return []
    with suppress(Unreachable):
        if trials.is_broken:
            trials.restart()
        with target.lab.on_one_replica(target.endpoint):
            for _ in range(_TRIES):
                again = [*trials.run(found.trial.case, patient=True).problems, *trials.broken_rules()]
                if trials.is_broken or any(
                    (one.rule, one.operation.name) == (problem.rule, problem.operation.name) for one in again
                ):
                    return []
        statuses = {problem.result.reply.status}
        return only_with_several(likely_cause(target.endpoint, trials.player.session.revision, statuses, "", False))
    return []
