"""Makes each request of each call fail in turn, and sees what the caller is told, what is sent again, and what is left.

A server that retries pauses first, and such pauses add up. So one fault is first given to all calls at once, and only a
call that looks wrong there is played again by itself and judged. A silent API takes longest, and is left to copies of
the server that wait beside the search.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby, islice
from time import monotonic

from wirelab._util import limits
from wirelab._util.text import one_line
from wirelab.explore.cases import ANSWERED, Case, Problem
from wirelab.explore.explorer import Explorer
from wirelab.explore.results import Result, Trace
from wirelab.explore.steps import Step, command, copied, together
from wirelab.lab.upstream.made_up import MadeUpValues
from wirelab.oracles import upstream_rules as rules
from wirelab.oracles.registry import experiment
from wirelab.oracles.upstream.failures import (
    ENDLESS_TRIES,
    FAULTS,
    LONG_PAUSE,
    SAID,
    SILENCE,
    STALL,
    THROTTLED,
    UpstreamFault,
    Victim,
    is_as_full,
    judge_failure,
    with_reason,
)
from wirelab.oracles.upstream.observed import (
    AWAITED_SECONDS,
    ObservedCall,
    SeenRequest,
    described,
    may_say_it_otherwise,
    requests_of,
    shared_cause,
)
from wirelab.oracles.upstream.starting import observed_calls
from wirelab.protocol.outcomes import Outcome

_MOST_REQUESTS = 4  # of one call that are made to fail
_CLIENTS_WAIT = 60.0  # seconds, after which the official SDKs' clients give a call up
_PATIENCE = 6  # time-outs that a call is given when its API is silent, which by default is those 60 s
_LEAST_PATIENCE = 1.5  # time-outs that it is given even if --duration ends first: more than a server's usual 10 s
_PAUSES_ON_PURPOSE = re.compile(
    r"circuit|breaker|back.?off|consecutive|rate.?limit|cool|(again|retry) (in|after)|temporar", re.I
)


@experiment(rank=-3)  # before all others, so that the wait for a silent API overlaps them
def failing_requests(explorer: Explorer) -> Iterator[Case]:
    calls = [call for call in observed_calls(explorer) if call.own_requests]
    victims = [_victim(explorer, call, request) for call in calls for request in _worth_failing(call)]
    for batch in _batches(_one_of_each_call(victims))[:1]:  # each further one would cost a copy of the server
        # A time-out that ends with the headers lets a body hang, and having none at all shows in either way.
        faults = [STALL if number and it.request.method == "GET" else SILENCE for number, it in enumerate(batch)]
        explorer.in_background(partial(_wait_out, dict(zip(batch, faults, strict=True))))
    yield from _revoked_token(explorer)
    retries_slowly = False
    for fault in FAULTS:
        fault = fault._replace(tries=1) if retries_slowly else fault
        batches = _batches([it for it in victims if it.request.creates or not fault.is_after_the_work])
        for batch in batches if fault.is_for_all else _batches(_one_of_each_call(victims))[:1]:
            waiting = []
            for victim, result, again in _played_at_once(explorer, batch, fault, explorer.player.timeout):
                retries_slowly |= result.is_lost and len(victim.tries(result)) > len(batch)
                waiting += [victim] if fault is THROTTLED and result.worked and result.reply.seconds > 1 else []
                sharers = sum(bool(victim.call.like(victim.request, other.call.requests)) for other in batch)
                problem = next(judge_failure(victim, fault, result, sharers), None)
                known = explorer.suspects.get(problem.key) if problem else None
                if problem and not (known and known.problem.is_doubtful <= problem.is_doubtful):
                    held = {"delay": AWAITED_SECONDS} if problem.rule is rules.ERROR_HIDDEN else {}
                    yield victim.call.case(victim.routes(fault, **held), partial(judge_failure, victim, fault))
                if again and _stays_broken(victim, again):
                    yield from _recovery_cases(explorer, victim, fault)
            if waiting:
                explorer.in_background(partial(_wait_out, dict.fromkeys(waiting, LONG_PAUSE)))


def _one_of_each_call(victims: Sequence[Victim]) -> list[Victim]:
    """Its write, unless what leads up to that would meet the fault of another call; else its first request."""
    by_call = [list(its) for _, its in groupby(victims, lambda it: it.call)]
    chosen = []
    for its in by_call:
        write = max(its, key=lambda it: it.request.creates)
        chosen.append(its[0] if any(others[0].disturbs(write) for others in by_call if others is not its) else write)
    return chosen


def _revoked_token(explorer: Explorer) -> Iterator[Case]:
    """A server that gets its tokens from the API must ask for a new one when the old one is refused."""
    relays = explorer.target.lab.relays.running
    logs_in = (
        call
        for call in observed_calls(explorer)
        if (relay := relays[call.requests[0].api].local) and relay.was_asked_for_a_token
    )
    for call in islice(logs_in, 1):
        request, again = call.requests[0], call.step.again()
        routes = call.routes(request, {"status": 401, "json": {"error": "invalid_token"}})
        judge = partial(_judge_revoked, request.api, call.step, again)
        yield Case([*call.setup, *routes, call.step, again], again, judge, is_minimal=True, judges_alone=True)


def _judge_revoked(api: str, step: Step, again: Step, trace: Trace) -> Iterator[Problem]:
    results = trace.of(step, again) or []
    requests = [SeenRequest(api, entry) for result in results for entry in result.upstream.get(api, ())]
    if requests[1:] and all(request.is_stubbed for request in requests):
        message = f"{step.operation.label} goes on with a token that gets 401, and never asks for a new one"
        # It may do so when the token's own time is up.
        yield Problem(rules.NO_RECOVERY, results[1], message, None, "token", is_doubtful=True, root="token")


def _victim(explorer: Explorer, call: ObservedCall, request: SeenRequest) -> Victim:
    operation = described(explorer, request)
    if not (operation and (schema := operation.refusal(400))):
        return Victim(call, request, None)
    error = with_reason(MadeUpValues(operation.root, is_for_an_error=True).value(schema, given={"error": {}}))
    return Victim(call, request, error if SAID in str(error) else None)


def _worth_failing(call: ObservedCall) -> list[SeenRequest]:
    """The first two to each path, such as two pages."""
    worked = [request for request in call.own_requests if request.succeeded]
    return [it for number, it in enumerate(worked) if len(call.like(it, worked[:number])) < 2][:_MOST_REQUESTS]


def _batches(victims: Sequence[Victim]) -> list[list[Victim]]:
    batches: list[list[Victim]] = []
    for victim in victims:
        apart = (it for it in batches if not any(victim.disturbs(other) or other.disturbs(victim) for other in it))
        fitting = (it for it in apart if all(other.call is not victim.call for other in it))
        if batch := next((it for it in fitting if len(it) < limits.PARALLEL_COPIES), None):
            batch.append(victim)
        else:
            batches.append([victim])
    return batches


def _programs(batch: dict[Victim, UpstreamFault], timeout: float) -> list[list[Step]]:
    """For each victim, what its call needs, its routes, and the call, in a group with the others."""
    copies = [copied(victim.call.program) for victim in batch]
    calls = together(*(replace(steps[-1], keys=steps[-1].keys | {"timeout": timeout}) for steps in copies))
    return [[*steps[:-1], *it.routes(batch[it]), call] for it, steps, call in zip(batch, copies, calls, strict=True)]


def _in_phases(programs: list[list[Step]]) -> list[Step]:
    steps = [step for program in programs for step in program]
    # The newest route wins, and one for /tasks/* would also take the request that /tasks/*/comments is meant for.
    depths = {
        step: step.arguments["path"].count("/") for step in steps if "path" in step.arguments and _is_a_stub(step)
    }
    return sorted(steps, key=lambda step: (bool(step.group), _is_a_stub(step), depths.get(step, 0)))


def _is_a_stub(step: Step) -> bool:
    return step.operation.verb == "stub"


def _healing(victims: Sequence[Victim]) -> list[Step]:
    return [command("stub", api, {"forward": True}) for api in dict.fromkeys(it.request.api for it in victims)]


def _played_at_once(
    explorer: Explorer, batch: Sequence[Victim], fault: UpstreamFault, timeout: float
) -> Iterator[tuple[Victim, Result, Result | None]]:
    """Each call under the fault, and again when that is over."""
    programs = _programs(dict.fromkeys(batch, fault), timeout)
    again = together(*(program[-1].again() for program in programs)) if fault.tries > 1 else []
    trace = explorer.play(Case([*_in_phases(programs), *_healing(batch), *again], judges_alone=True))
    for number, (victim, program) in enumerate(zip(batch, programs, strict=True)):
        if result := trace.get(program[-1].key):
            yield victim, result, trace.get(again[number].key) if again else None


def _wait_out(batch: dict[Victim, UpstreamFault], explorer: Explorer) -> None:
    timeout, left = explorer.player.timeout, round(explorer.deadline - monotonic())
    seconds = min(_PATIENCE * timeout, max(_LEAST_PATIENCE * timeout, left))
    programs = _programs(batch, seconds)

    def judge(trace: Trace) -> Iterator[Problem]:
        for (victim, fault), program in zip(batch.items(), programs, strict=True):
            proof = Trace()
            proof.update({step.key: trace[step.key] for step in program if step.key in trace})
            if not (result := proof.get(program[-1].key)):
                continue
            # A server that takes one call at a time may have sent this request late, but then after half the time.
            waits = [it.entry["open_ms"] for it in victim.tries(result) if it.entry["answered_by"] == "nobody"]
            is_paused = fault is LONG_PAUSE and any(it.is_stubbed for it in victim.tries(result))
            if result.reply.outcome == Outcome.TIMEOUT and (is_paused or max([0, *waits]) > 600 * seconds):
                message = f"{result.operation.label} has not answered {seconds:g} s after {victim.label} {fault.name}"
                root, is_short = "pause" if fault is LONG_PAUSE else "silence", seconds < _CLIENTS_WAIT
                details = ("it may have a longer time-out: it is given 60 s unless --duration or --timeout is short",)
                problem = Problem(rules.ENDLESS_WAIT, result, message, ANSWERED, root, root=root, proof=proof)
                yield replace(problem, is_doubtful=True, details=details) if is_short else problem
            elif (
                not result.is_lost
                and fault is not LONG_PAUSE
                and sum(other.label == victim.label for other in batch) == 1
            ):
                yield from (replace(problem, proof=proof) for problem in judge_failure(victim, fault, result))

    explorer.play(Case(_in_phases(programs), judge=judge, judges_alone=True))


def _stays_broken(victim: Victim, again: Result) -> bool:
    """Whether a call still fails, though the API has refused none of its requests."""
    own = [it for request in victim.call.requests for it in victim.call.like(request, requests_of(again))]
    is_wrong = not again.worked or (not own and not is_as_full(victim.call.result, again))
    return is_wrong and all(request.succeeded for request in own) and not _PAUSES_ON_PURPOSE.search(again.text)


def _recovery_cases(explorer: Explorer, victim: Victim, fault: UpstreamFault) -> Iterator[Case]:
    """After one failure, and after enough of them to use up a pool of connections."""
    step = victim.call.step
    # A write gets a thing of its own, as the first may have been changed or removed after all.
    *needed, again = copied(victim.call.program) if step.operation.writes else [step.again()]

    def judge(trace: Trace) -> Iterator[Problem]:
        if (results := trace.of(step, again)) and results[0].refused and _stays_broken(victim, results[1]):
            explorer.player.is_changed = True  # only a restart mends it, even if the tool only reads
            said = one_line(results[1].text or results[1].reply.describe(), 100)
            message = f"{step.operation.label} keeps failing after {victim.label} {fault.name}: {said}"
            root, may_pause = shared_cause(results[1]), may_say_it_otherwise(results[1])
            yield Problem(rules.NO_RECOVERY, results[1], message, {}, root=root, is_doubtful=may_pause)

    for copies in (1, ENDLESS_TRIES) if all(key[0] != rules.NO_RECOVERY.id for key in explorer.suspects) else ():
        explorer.player.is_changed = True
        routes = victim.call.routes(victim.request, fault.answer)
        steps = [*victim.call.setup, *needed, *routes, replace(step, copies=copies), *_healing([victim]), again]
        yield Case(steps, again, judge, fresh=True, is_minimal=True, judges_alone=True)
        explorer.refresh()
