"""One tenant makes and reads things. Then the same calls are made as another, as both at once, and with no token.

The owner's data is known by the marks that only the owner has sent, and each tenant's upstream credentials by what its
requests carry on a new server, before any other has called.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from wirelab._util.source import key_of
from wirelab._util.text import one_line
from wirelab.explore.cases import Case, Problem
from wirelab.explore.explorer import Explorer
from wirelab.explore.model import repeated
from wirelab.explore.operations import Json
from wirelab.explore.results import Result, Trace
from wirelab.explore.steps import SENT, Ref, Step, command, copied, marks_in, together, with_setup
from wirelab.lab.identities import ANONYMOUS
from wirelab.lab.upstream.paging import names_the_caller
from wirelab.oracles import upstream_rules as rules
from wirelab.oracles.registry import experiment
from wirelab.oracles.upstream.observed import requests_of, result_lacks
from wirelab.protocol.revisions import STDIO
from wirelab.values.paths import leaves, path_of
from wirelab.values.varying import is_opaque, names_an_id

Credential = tuple[str, str, str, str]  # the API, `headers` or `query`, the name and the value

_ANY_OUTCOME = {"outcome": ["ok", "error", "http-error"]}
_OVERLAP_SECONDS = 0.1  # for which each upstream answer is held, so that both calls are under way


def _as(identity: str, step: Step) -> Step:
    return replace(step, keys=step.keys | {"as": identity})


def _program_as(identity: str, steps: list[Step]) -> list[Step]:
    return [_as(identity, step) if step.operation.is_request else step for step in steps]


@experiment(rank=-2)
def other_tenants(explorer: Explorer) -> Iterator[Case]:
    target, model = explorer.target, explorer.model
    tenants = {name: identity.tenant for name, identity in target.lab.identities.items() if identity.tenant}
    if target.endpoint.transport == STDIO or not (owner := target.identity):
        return
    other = next((name for name, tenant in tenants.items() if tenant != tenants.get(owner, tenant)), None)
    calls = list(model.working.values())
    own = _own_credentials(explorer, calls, owner, other) if other else set()
    makers = [step for step in calls if step.operation.writes and not step.setup and marks_in(step.arguments)]
    for step in calls:
        # What a list or a search could show of the owner's has to be there first.
        before = [*step.setup, *(maker for maker in makers[:5] if not step.setup and not step.operation.writes)]
        before = _program_as(owner, with_setup(before))
        looks = [_as(owner, step)] if not step.operation.writes else []
        for caller in filter(None, (other, ANONYMOUS)):
            theirs = _as(caller, repeated(step) if looks else step)
            judge = partial(_judge, theirs, caller, own, bool(other))
            yield Case([*before, *looks, theirs], theirs, judge, is_minimal=True, judges_alone=True)
        if other and looks:
            yield from _cached(explorer, [*before, *looks], other)
        if other and target.lab.relays.running:
            yield _overlapping(explorer, [*before, _as(owner, step)], other, own)


def _credentials(result: Result) -> list[Credential]:
    return [
        (request.api, place, name, str(value))
        for request in requests_of(result)
        for place in ("headers", "query")
        for name, value in request.entry[place].items()
        if names_the_caller(name)
    ]


def _own_credentials(explorer: Explorer, calls: list[Step], owner: str, other: str) -> set[Credential]:
    """What the owner's requests carry, and the other's do not."""
    seen = []
    for identity in (other, owner) if explorer.target.lab.relays.running else ():
        explorer.refresh(always=True)
        trace = explorer.player.play(_program_as(identity, with_setup(calls)))
        seen.append({credential for result in trace.new for credential in _credentials(result)})
    return seen[1] - seen[0] if seen else set()


def _shown(result: Result, others: list[Result]) -> Json | None:
    """If the result shows a text that only the others have sent, the assertion that it does not."""
    unknown = set(marks_in(result.text)) - set(marks_in(result.sent))
    for earlier in others:
        for _, value in leaves(earlier.sent):
            if isinstance(value, str) and unknown & set(earlier.marks) & set(marks_in(value)):
                return result_lacks(next(mark for mark in marks_in(value) if mark in unknown))
    # A search for a name that both know shows whose record it has found only by the record's id.
    for earlier in (each for each in others if each.operation.writes and not result.operation.writes):
        for where, value in leaves(earlier.data, ("json",)) if any(map(result.shows, earlier.marks)) else ():
            is_id = isinstance(value, str) and names_an_id(key_of(where)) and is_opaque(value)
            if is_id and result.shows(value) and value not in str(result.sent):
                holds_it = {"contains": {"pattern": Ref(earlier.step, where, "")}}
                return _ANY_OUTCOME | {"match": {"$.result.content[*].text": {"not": holds_it}}}
    return None


def _judge(step: Step, caller: str, own: set[Credential], has_tenants: bool, trace: Trace) -> Iterator[Problem]:
    if not (result := trace.get(step.key)):
        return
    label, earlier = step.operation.label, [each for each in trace.values() if each is not result]
    who = "a caller with no token" if caller == ANONYMOUS else f"'{caller}'"
    cause = "no token" if caller == ANONYMOUS else "another tenant"
    # A server with no tenants may show anyone what is public.
    if has_tenants and (keys := _shown(result, earlier)):
        message = f"{label} shows {who} what another tenant has stored: {one_line(result.text, 100)}"
        yield Problem(rules.TENANT_LEAK, result, message, keys, cause)
    elif borrowed := next((credential for credential in _credentials(result) if credential in own), None):
        api, place, name, _ = borrowed
        message = f"when {who} calls {label}, its request to '{api}' has another tenant's {name}"
        source = next((each for each in earlier if borrowed in _credentials(each)), None)
        theirs = source and Ref(source.step, ("upstream", api, 0, place, name), "")
        path = f"{path_of(('upstream', api))}[*]{path_of((place, name))[1:]}"
        keys = _ANY_OUTCOME | {"match": {path: {"not": {"contains": {"const": theirs}}}}} if theirs else None
        yield Problem(rules.TENANT_LEAK, result, message, keys, f"{cause}: credentials", root=f"{cause} {name}")
    elif result.worked and step.operation.writes and _changes_what_is_not_its_own(result, caller):
        # Some APIs say that they have removed whatever they do not have.
        is_removal = caller != ANONYMOUS and requests_of(result)[-1].method == "DELETE"
        message = f"{label} lets {who} {'write' if caller == ANONYMOUS else 'change what another tenant has made'}"
        yield Problem(
            rules.TENANT_LEAK, result, message, {"outcome": ["error", "http-error"]}, cause, is_doubtful=is_removal
        )


def _changes_what_is_not_its_own(result: Result, caller: str) -> bool:
    """An API that is made from a description takes any id, and so shows nothing by taking this one."""
    writes = [it for it in requests_of(result) if it.writes and it.succeeded]
    if caller == ANONYMOUS:
        return bool(writes)
    made = [ref for ref in result.step.refs.values() if ref.step.operation.writes and ref.where[0] != SENT]
    named = [str(value) for where, value in leaves(result.sent) if result.step.refs.get(where) in made]
    # Tenants may number their things alike, so the other may have one of its own with a short id.
    real = (it for it in writes if it.entry["answered_by"] == "upstream")
    return any(len(name) > 7 and name in request.path for request in real for name in named)


def _cached(explorer: Explorer, steps: list[Step], other: str) -> Iterator[Case]:
    """Data that no call has made bears no mark. It is the owner's if the other gets something else on a new server."""
    ours, theirs = steps[-1], _as(other, repeated(steps[-1]))
    results = explorer.play(Case([*steps, theirs], judges_alone=True)).worked(ours, theirs)
    if not results or not explorer.target.lab.relays.running or requests_of(results[1]) or marks_in(results[0].text):
        return
    if results[0].text != results[1].text or marks_in(results[0].sent) or not explorer.can_refresh:
        return
    explorer.refresh(always=True)
    alone = _as(other, ours.again(arguments=results[0].sent, after=()))
    first = explorer.player.play([alone]).get(alone.key)
    private = [word for word in re.findall(r"\w+", results[0].text) if first and word not in first.text]
    private = [word for word in private if len(word) > 3 and word.isalpha()]

    def judge(trace: Trace) -> Iterator[Problem]:
        explorer.player.is_changed = True  # its cache is
        if (result := trace.get(theirs.key)) and result.shows(private[0]):
            message = f"{ours.operation.label} gives '{other}' the answer that it has cached for another tenant"
            yield Problem(rules.TENANT_LEAK, result, message, result_lacks(private[0]), "another tenant")

    if private and first and requests_of(first):
        explorer.refresh(always=True)
        yield Case([*steps, theirs], theirs, judge, is_minimal=True, judges_alone=True)


def _overlapping(explorer: Explorer, ours: list[Step], other: str, own: set[Credential]) -> Case:
    """The owner's call by itself, and then both tenants' calls at once, each on things of its own."""
    second, theirs = copied(ours), _program_as(other, copied(ours))
    pair = together(second[-1], theirs[-1])
    slow = [
        command("stub", api, {"forward": True, "delay": _OVERLAP_SECONDS}) for api in explorer.target.lab.relays.running
    ]
    label = ours[-1].operation.label

    def judge(trace: Trace) -> Iterator[Problem]:
        if not (results := trace.of(ours[-1], *pair)):
            return
        for result, strangers in ((results[1], theirs), (results[2], second)):
            if keys := _shown(result, [trace[step.key] for step in strangers if step.key in trace]):
                message = f"when two tenants call {label} at once, one is shown what the other has stored"
                yield Problem(rules.TENANT_LEAK, result, message, keys, "at once")
                return
        alone, both = _credentials(results[0]), _credentials(results[1])
        for credential in sorted(own & set(alone)) if len(both) == 2 * len(alone) else ():
            if (times := alone.count(credential)) != both.count(credential):
                api, place, name, _ = credential
                message = f"when two tenants call {label} at once, a request of one has the other's {name}"
                path = f"{path_of(('upstream', api))}[*]{path_of((place, name))[1:]}"
                value = Ref(ours[-1], ("upstream", api, 0, place, name), "")
                wanted = {"contains": {"const": value}, "minContains": times, "maxContains": times}
                keys = _ANY_OUTCOME | {"match": {path: wanted}}
                yield Problem(
                    rules.TENANT_LEAK, results[2], message, keys, "at once: credentials", root=f"at once {name}"
                )

    return Case([*ours, *second[:-1], *theirs[:-1], *slow, *pair], pair[1], judge, is_minimal=True, judges_alone=True)
