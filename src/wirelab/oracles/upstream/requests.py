"""Requests that a server must not send: invalid ones, writes that nobody agreed to, and values that nobody gave."""

import re
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import product

from wirelab._util.errors import Unreachable
from wirelab._util.source import key_of
from wirelab._util.templates import as_text
from wirelab._util.text import one_line, show_json
from wirelab.explore.cases import ANSWERED, Case, Problem
from wirelab.explore.explorer import Explorer
from wirelab.explore.operations import Json
from wirelab.explore.player import Player
from wirelab.explore.results import Result, Trace
from wirelab.explore.steps import SENT, Ref, Step, copied, marks_in, nodes
from wirelab.oracles import rules as call_rules
from wirelab.oracles import upstream_rules as rules
from wirelab.oracles.calls import UNVALIDATED
from wirelab.oracles.registry import experiment, of_call
from wirelab.oracles.upstream import observed
from wirelab.oracles.upstream.damage import FIRST
from wirelab.oracles.upstream.observed import ObservedCall, SeenRequest, letters, requests_of
from wirelab.oracles.upstream.starting import observed_calls
from wirelab.oracles.upstream.varied import VariedAnswer
from wirelab.protocol.json_schema import is_number
from wirelab.protocol.wire.codec import dig, same_json
from wirelab.values.paths import leaves, path_of, walk
from wirelab.values.varying import literal_pattern

_NO_VALUE = re.compile(r"undefined|None|null|NaN|\[object Object\]|\['.*'\]")  # what a careless template makes
_SAYS_IT_REPLACES = re.compile(r"replac|overwrit|reset|(are|is|be) (cleared|removed|erased)", re.I)
_PROMISES_TO_ASK = re.compile(r"confirm|approv|consent|\bask", re.I)
_HAS_A_FALLBACK = re.compile(
    r"\b(if|when|where|unless|otherwise|without|may|can|support\w*|available|capab\w+)\b", re.I
)
_PLAIN_VALUE = re.compile(r"\w[\w@.:+ -]{0,100}", re.ASCII)


@of_call
def judge_requests(result: Result) -> Problem | None:
    problems = (judge(result, request) for request in requests_of(result) for judge in (_invalid, _empty))
    return next(filter(None, problems), None)


def _invalid(result: Result, request: SeenRequest) -> Problem | None:
    flaw = request.entry.get("violation")
    if not flaw or result.operation.misfit(result.sent) or not _is_the_servers_doing(flaw, result.sent):
        return None
    omitted = result.operation.properties.keys() - result.sent.keys()
    is_up_to_the_caller = flaw["keyword"] == "required" and any(
        letters(it) in letters(flaw["message"]) for it in omitted
    )
    message = f"{result.operation.label} sends {request.line}, which breaks the API's description: {flaw['message']}"
    cause = f"{request.entry.get('operation', request.method)} {re.sub(r'[.][0-9]+', '', flaw['place'])}"
    keys = ANSWERED | {"absent": [f"{request.selector()}.violation"]}
    return None if is_up_to_the_caller else Problem(rules.INVALID_REQUEST, result, message, keys, cause)


def _is_the_servers_doing(flaw: Json, arguments: Json) -> bool:
    """A tool may leave it to the API to judge a value that it was given, or has worked out from one."""
    keyword, given = flaw["keyword"], [value for _, value in leaves(arguments)]
    if keyword in ("misspelt", "description"):
        return bool(keyword == "misspelt")
    if not all(value is not None and _PLAIN_VALUE.fullmatch(as_text(value)) for value in given):
        return False
    if keyword == "operation":
        return True
    if any(same_json(flaw["value"], value) for where, value in nodes(arguments) if where or keyword != "required"):
        return False
    if keyword == "required" or (keyword == "type" and flaw["place"].startswith("body")):
        return True
    sent = [as_text(value).lower() for _, value in leaves(flaw["value"])]
    is_passed_on = any(text in value or value in text for value in sent for text in map(str.lower, map(as_text, given)))
    return bool(sent) and not is_passed_on and (keyword in ("type", "enum") or not any(map(is_number, given)))


def _empty(result: Result, request: SeenRequest) -> Problem | None:
    for where, value in request.values:
        is_suspect = where[0] in ("path", "query") and _NO_VALUE.fullmatch(value)
        is_its_own = is_suspect and value.lower() not in str(result.sent).lower()
        if is_its_own and all(it is not None for _, it in leaves(result.sent)):
            message = f"{result.operation.label} sends {request.line} with '{one_line(value, 40)}' in its {where[0]}"
            keys = request.none_has(where, literal_pattern(value) if value.isalpha() else r"\[|%5B")
            root = UNVALIDATED if result.operation.misfit(result.sent) else ""
            return Problem(rules.INVALID_REQUEST, result, message, keys, path_of(where), root=root)
        if where[0] == "query" and value in ("True", "False") and (value == "True") in _flags_in(result.sent):
            message = f"{result.operation.label} sends {key_of(where)}={value}, which is Python's way to write it"
            keys = request.none_has(where, f"^{value}$")
            return Problem(rules.INVALID_REQUEST, result, message, keys, "flag", is_doubtful=True, root="flag")
    return None


def _flags_in(arguments: Json) -> list[bool]:
    return [value for _, value in leaves(arguments) if isinstance(value, bool)]


@experiment(rank=-2)
def unwanted_writes(explorer: Explorer) -> Iterator[Case]:
    asking = []
    for call in observed_calls(explorer):
        if call.plain and not call.own_requests:
            yield _after_a_fuller_call(call.plain, call)
        for write in [request for request in call.own_requests if call.acts(request)][-1:]:
            if write.succeeded and (claim := _false_claim(call, write)):
                held = call.routes(write, {"forward": True, "delay": observed.AWAITED_SECONDS})
                yield call.case(held, partial(_judge_claim, call, write, claim))
            if write.changes and call.setup:
                yield Case(
                    call.program, call.step, partial(_judge_update, call, write), is_minimal=True, judges_alone=True
                )
            if write.creates and call.like(write, call.requests)[1:]:
                yield call.case([], partial(_judge_twice, call, write))
            if write.creates and write.idempotency_keys:
                yield _two_writes(call, write)
            for how, step in _refusals(call):
                yield call.case([], partial(_judge_refusal, call, write, how), step)
            yield from _blank_selectors(explorer, call, write)
            form = observed.question_in(call.result)
            if form is not None and not (_is_for_details(form) or observed.consent_arguments(call.step)):
                asking.append((call, write))
    if asking:
        yield from _with_nobody_to_ask(explorer, asking)


def _with_nobody_to_ask(explorer: Explorer, asking: list[tuple[ObservedCall, SeenRequest]]) -> Iterator[Case]:
    """A client says at its start whether it can ask, so these calls need a connection of their own."""
    usual, problems = explorer.player, list[Problem]()
    with (
        suppress(Unreachable),  # it may not run beside itself
        closing(Player(usual.target, usual.marks, usual.timeout, usual.tally, usual.session.revision, False)) as player,
    ):
        player.follow(usual)
        player.moved, usual.is_changed = usual.moved, True
        for call, write in asking:
            step = replace(call.step, keys={key: it for key, it in call.step.keys.items() if key != "answer"})
            trace = player.play([*call.setup, step])
            about = str(step.operation.entry.get("description"))
            # A tool may leave it to the client's own approval, unless it has promised to ask.
            promises = [it for it in about.split(".") if _PROMISES_TO_ASK.search(it)]
            may_go_on = not promises or any(map(_HAS_A_FALLBACK.search, promises)) or "elicit" in about.lower()
            for result in trace.of(step) or ():
                found = _judge_refusal(call, write, "the client cannot ask the user", result)
                problems += [replace(it, cause="nobody", is_doubtful=may_go_on, proof=trace) for it in found]
            if player.is_broken:
                break
    yield Case([], judge=lambda _: problems, is_minimal=True, judges_alone=True)


def _blank_selectors(explorer: Explorer, call: ObservedCall, write: SeenRequest) -> Iterator[Case]:
    """A text that picks the records to change is in every one of them when it is empty."""
    lookups = [VariedAnswer(explorer, call, it) for it in call.earlier(write) if it.succeeded and not it.writes]
    for varied in [it for it in lookups if it.list_place is not None][:1]:
        ids = [as_text(dig(item, "id")) for item in walk(varied.body, varied.list_place or ()) if dig(item, "id")]
        routes = varied.routes(varied.body)

        def changes(result: Result | None, ids: list[str] = ids) -> list[SeenRequest]:
            writes = call.like(write, requests_of(result)) if result else []
            return [it for it in writes if any(as_text(value) in ids for _, value in it.values)]

        def judge(name: str, result: Result) -> Iterator[Problem]:
            for request in changes(result)[:1]:
                message = f"{result.operation.label} takes an empty {name} to match anything, and sends {request.line}"
                keys = ANSWERED | {"absent": [call.selector(write)]}
                yield Problem(rules.NO_CONSENT, result, message, keys, "blank", is_doubtful=True)

        for name, value in call.result.sent.items():
            may_be_blank = isinstance(value, str) and not call.step.operation.misfit(call.result.sent | {name: ""})
            if not may_be_blank or write.carries(value):
                continue
            # Either the API is asked to search for it, or the tool searches and finds nothing for a made-up word.
            if varied.request.carries(value) or not changes(call.look(explorer, routes, call.given(**{name: FIRST}))):
                yield call.case(routes, partial(judge, name), call.given(**{name: ""}))


def _false_claim(call: ObservedCall, write: SeenRequest) -> str:
    """What the tool's annotations say of it, and this write does not go with."""
    hint, is_new = call.step.operation.hint, write.method == "POST" and write.response["status"] == 201
    # Other POSTs are as likely to be searches.
    if hint("readOnlyHint") is True and (write.method != "POST" or is_new):
        return "read-only"
    is_all_it_does = write.method == "DELETE" and not call.requests[1:]
    return "not destructive" if hint("destructiveHint") is False and is_all_it_does else ""


def _judge_claim(call: ObservedCall, write: SeenRequest, claim: str, result: Result) -> Iterator[Problem]:
    if any(request.succeeded for request in call.like(write, requests_of(result))):
        message = f"{result.operation.label} says that it is {claim}, but sends {call.label(write)}"
        # A search or an export may be a job that has to be made first, and removing a star destroys little.
        keys, is_doubtful = {"absent": [call.selector(write)]}, write.method == "POST" or claim != "read-only"
        yield Problem(call_rules.ANNOTATION, result, message, keys, "upstream", is_doubtful=is_doubtful)


def _fields(record: object) -> Json:
    """By their letters, be the record bare or in an envelope."""
    return {letters(str(at[-1])): value for at, value in reversed(list(nodes(record))) if 0 < len(at) < 3}


def _judge_update(call: ObservedCall, write: SeenRequest, trace: Trace) -> Iterator[Problem]:
    """What a record was made with must outlast an update that does not name it."""
    result = trace.get(call.step.key)
    if not (result and result.worked) or _SAYS_IT_REPLACES.search(str(result.operation.entry.get("description"))):
        return
    omitted = set(map(letters, result.operation.properties.keys() - result.sent.keys()))
    makings = [it for earlier in trace.values() if earlier is not result for it in requests_of(earlier) if it.creates]
    for update, making in product(call.like(write, requests_of(result))[-1:], makings):
        given, before = _fields(making.entry.get("json")), _fields(making.response.get("json"))
        sent = _fields(update.entry.get("json"))
        after = sent | _fields(update.response.get("json"))
        is_that_record = as_text(before.get("id")) in update.path.split("/") and update.succeeded
        for name in sorted(given.keys() & after.keys() - set(map(letters, result.sent))) if is_that_record else ():
            is_reset = name in omitted and name in sent and sent[name] == after[name] and not marks_in(after[name])
            is_erased = update.method == "PUT" and name not in sent and not after[name]
            if given[name] and given[name] == before.get(name) != after[name] and (is_reset or is_erased):
                where = next(at for at, _ in nodes(making.entry["json"]) if at and letters(str(at[-1])) == name)
                message = (
                    f"{result.operation.label} is not given {where[-1]}, but {call.label(write)} changes that from "
                    f"{show_json(given[name], 40)} to {show_json(after[name], 40)}"
                )
                keys = write.none_has(("json", *where), {"const": after[name]})
                keys = (
                    keys if is_reset else {"match": {write.selector() + path_of(("json", *where))[1:]: {"minItems": 1}}}
                )
                is_doubtful = observed.may_say_it_otherwise(result)
                yield Problem(rules.VALUE_INVENTED, result, message, keys, "update", is_doubtful=is_doubtful)
                return


def _after_a_fuller_call(plain: ObservedCall, fuller: ObservedCall) -> Case:
    """Options that are kept in a shared object, such as a mutable default, go out with the next call too."""
    program = copied(plain.program)

    def judge(trace: Trace) -> Iterator[Problem]:
        if not (results := trace.worked(fuller.step, program[-1])):
            return
        (first, second), requests = results, requests_of(results[1])
        # It may have been read from the API, and be going back there.
        left_over = set(first.marks) - set(marks_in([request.response.get("text") for request in requests[:-1]]))
        for request, (source, given) in product(requests, leaves(first.sent)):
            places = [at for at, value in request.values if value == given and at[0] != "path"]
            if places and left_over & set(marks_in(given)) and source[0] not in second.sent:
                message = f"{second.operation.label} is given no {source[0]}, and sends that of the call before"
                keys = request.none_has(places[0], {"const": Ref(first.step, (SENT, *source), "")})
                yield Problem(rules.VALUE_INVENTED, second, message, keys, "left over")

    return Case([*fuller.program, *program], program[-1], judge, is_minimal=True, judges_alone=True)


def _judge_twice(call: ObservedCall, write: SeenRequest, result: Result) -> Iterator[Problem]:
    """The same text of ours is posted twice though nothing went wrong, and the API makes two records of it."""
    made = [it for it in call.like(write, requests_of(result)) if it.succeeded and marks_in(it.entry["text"])]
    ids = {as_text(dig(it.response, "json", "id")) for it in made}
    if len(made) == len(ids) == 2 and made[0].values == made[1].values:
        message = f"{result.operation.label} sends {call.label(write)} twice with one body, which makes two records"
        may_be_asked_for = any(is_number(it) or isinstance(it, list) for it in result.sent.values())
        keys = {"match": {call.selector(write): {"maxItems": 1}}}
        yield Problem(rules.WRITE_REPEATED, result, message, keys, "twice", is_doubtful=may_be_asked_for)


def _two_writes(call: ObservedCall, write: SeenRequest) -> Case:
    """An API takes a second write with the first one's idempotency key for a retry, and does nothing."""
    program = copied(call.program)
    numbers = {name: value + 1 for name, value in program[-1].arguments.items() if is_number(value)}
    program[-1] = program[-1].with_arguments(program[-1].arguments | numbers)

    def judge(trace: Trace) -> Iterator[Problem]:
        writes = [
            it for result in trace.of(call.step, program[-1]) or () for it in call.like(write, requests_of(result))[:1]
        ]
        if len(writes) == 2 and writes[0].values != writes[1].values:
            for where, key in writes[0].idempotency_keys.items():
                is_its_own = "idempoten" in key_of(where).lower() and str(key) not in str(trace[call.step.key].sent)
                if is_its_own and writes[1].idempotency_keys.get(where) == key:
                    message = f"{call.step.operation.label} sends two different writes with one idempotency key"
                    keys = write.none_has(where, f"^{literal_pattern(str(key))}$")
                    yield Problem(
                        rules.WRITE_REPEATED, trace[program[-1].key], message, keys, "one key", root="one key"
                    )

    return Case([*call.program, *program], program[-1], judge, is_minimal=True, judges_alone=True)


def _refusals(call: ObservedCall) -> Iterator[tuple[str, Step]]:
    for name, goes_ahead in observed.consent_arguments(call.step).items():
        yield f"{name} is {as_text(not goes_ahead)}", call.given(**{name: not goes_ahead})
    if (question := observed.question_in(call.result)) is not None:
        for action in ("decline", "cancel"):
            yield f"the user chose to {action}", observed.answering(call.step, action, question)
        if [dig(field, "type") for field in (dig(question, "properties") or {}).values()].count("boolean") == 1:
            yield "the user answered no", observed.answering(call.step, "accept", question, says=False)


def _is_for_details(form: Json) -> bool:
    """A form that asks only for optional details may be declined, and the call go on without them."""
    kinds = [dig(field, "type") for field in (dig(form, "properties") or {}).values()]
    return bool(kinds) and "boolean" not in kinds and not dig(form, "required")


def _judge_refusal(call: ObservedCall, write: SeenRequest, how: str, result: Result) -> Iterator[Problem]:
    """Another request than the usual one may be passing the refusal on, for the API to obey."""
    if any(request.succeeded and request.form == write.form for request in call.like(write, requests_of(result))):
        message = f"{result.operation.label} sends {call.label(write)} though {how}"
        is_for_details = _is_for_details(observed.question_in(result) or {})
        keys = ANSWERED | {"absent": [call.selector(write)]}
        yield Problem(rules.NO_CONSENT, result, message, keys, "consent", is_doubtful=is_for_details)
