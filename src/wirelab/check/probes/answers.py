"""Calls the tools as a client that can be asked things, and answers in each way that a real one might."""

import contextlib
import re
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wirelab._util.text import one_line
from wirelab.check.probes.base import Probe, ProbeFamily, Stage
from wirelab.check.probes.calls import TOOL_TIMEOUT, paced, quoted
from wirelab.check.probes.liveness import NO_REPLY
from wirelab.check.probes.server import Json, Sample, Server
from wirelab.check.probes.trial import Trial, wants_capability
from wirelab.explore.tool_choice import allows, is_read_only
from wirelab.protocol import json_schema
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.revisions import Feature, has
from wirelab.protocol.rules.stateless import INPUT_REQUIRED
from wirelab.protocol.session import Reply
from wirelab.protocol.session.options import Answerer, Options
from wirelab.protocol.wire.codec import dig, objects
from wirelab.protocol.wire.content import text_of
from wirelab.protocol.wire.envelopes import ASKS
from wirelab.protocol.wire.frames import Frame

if TYPE_CHECKING:
    from wirelab.explore.operations import Operation

family = ProbeFamily("A client that answers")

MISHANDLED = family.rule(
    "answer-mishandled",
    "warn",
    "A tool handles each legal answer: a form that is accepted, declined or cancelled, any sampling result, any roots.",
    "Elicitation: Response Actions",
    "Look at `action` first. Only an accepted form has content, and then only its required fields for certain.",
)
REFUSAL_IGNORED = family.rule(
    "refusal-ignored",
    "warn",
    "A tool that asks for confirmation does not go ahead when the user declines or cancels.",
    "Elicitation: Response Actions",
    "Go ahead only if `action` is accept.",
)

CAPABLE: Json = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {"listChanged": True}}
_NO_FORMS: Json = {"elicitation": {"url": {}}, "sampling": {"tools": {}}, "roots": {}}
_FORM, _SAMPLING, _ROOTS = ASKS["elicitation"], ASKS["sampling"], ASKS["roots"]
_DECLINED, _CANCELLED, _ACCEPTED = "a declined question", "a cancelled question", "a valid answer"
_MOST_ASKING, _SLOWEST = 5, 2.0
_MOST_QUESTIONS = 10  # in one call; a server may insist on an answer for ever
_INTERNAL_ERROR = -32603
_PIXEL = "R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw=="
_ON_PURPOSE = re.compile(r"declin|cancel|reject|refus|denied|abort|dismiss|confirm|consent|approv", re.I)
_INVALID = re.compile(r"validat|schema|required (property|field)|field required|does not (match|fit)", re.I)
_HOLE = re.compile(r"\bundefined\b|\[object Object\]|(?<=[,:] )(None|null)(?=[.!]|$)")
_CONFIRMATION = re.compile(r"confirm|are you sure|proceed|really|cannot be undone", re.I)
_DONE = re.compile(r"\b(deleted|removed|dropped|erased|wiped|purged|sent|transferred|deployed|executed)\b", re.I)
_NOT_DONE = re.compile(rf"{_ON_PURPOSE.pattern}|\b(no|not|nothing|none|0|false|skipped|kept)\b|n't", re.I)
_NO = re.compile(r"no|cancel|abort|deny|reject|skip|keep", re.I)


def declining(method: str, _: Any) -> Any:
    """Refuses whatever a person would have to agree to, and offers no folder."""
    said = {"role": "assistant", "content": {"type": "text", "text": "Yes."}, "model": "wirelab"}
    return {_FORM: {"action": "decline"}, _SAMPLING: said, _ROOTS: {"roots": []}}.get(method)


def _cancelling(method: str, params: Any) -> Any:
    """A model may answer with an image, too."""
    image = {"content": {"type": "image", "data": _PIXEL, "mimeType": "image/gif"}}
    return {_FORM: {"action": "cancel"}, _SAMPLING: declining(_SAMPLING, params) | image}.get(method, {"roots": []})


def filled_form(tool: Json, schema: Any) -> Json:
    """The required fields alone. For a tool that may write, it says no wherever a form lets it."""
    from wirelab.explore.values import plain_arguments
    from wirelab.values.building import SCHEMA_ERRORS

    content: Json = {}
    with contextlib.suppress(*SCHEMA_ERRORS):
        content = plain_arguments(schema)
    for name, field in json_schema.properties(schema).items() if not is_read_only(tool) else ():
        titled = [each.get("const") for each in objects(dig(field, "oneOf"))]
        choices = dig(field, "enum") if isinstance(dig(field, "enum"), list) else titled
        if dig(field, "type") == "boolean":
            content[name] = False
        elif refusal := next((each for each in choices if _NO.fullmatch(str(each))), None):
            content[name] = refusal
    return content


def _accepting(tool: Json, folder: Path, method: str, params: Any) -> Any:
    if method == _ROOTS:
        return {"roots": [{"uri": folder.as_uri()}]}  # a name is optional
    # To accept a form with no fields is to consent.
    has_fields = bool(json_schema.properties(dig(params, "requestedSchema")))
    if method == _FORM and dig(params, "mode") != "url" and (has_fields or is_read_only(tool)):
        return {"action": "accept", "content": filled_form(tool, dig(params, "requestedSchema"))}
    return declining(method, params)


def _mistyped(method: str, params: Any) -> Any:
    """Empty lists are of the wrong type for nearly any field, and confirm nothing."""
    fields = json_schema.properties(dig(params, "requestedSchema"))
    return {"action": "accept", "content": {name: [] for name in fields}} if fields else declining(method, params)


@family.probes(Stage.BAD_INPUT)
def shared(server: Server) -> Iterator[Probe]:
    """Each stateless request says what its client can do, so on stdio no other process is needed."""
    if server.on_stdio and server.stateless:
        yield from _probes(server)


@family.probes(Stage.CLIENTS)
def apart(server: Server) -> Iterator[Probe]:
    if not (server.on_stdio and server.stateless):
        yield from _probes(server)


def _probes(server: Server) -> Iterator[Probe]:
    if server.settings.tools == "none" or "tools" not in server.lists:
        return
    picky = [each for each in server.samples if wants_capability(each.reply)]  # they say that they look at the client
    yield Probe("calls from a client that answers questions", _answering, True, "asking")
    if picky and has(server.revision, Feature.URL_ELICITATION):
        run = partial(_without_forms, picky[:_MOST_ASKING])
        yield Probe("calls from a client that opens URLs but shows no forms", run, True, "asking")


def call(trial: Trial, params: Json, answer: Answerer = declining) -> tuple[Reply, list[Frame]]:
    """One whole call, with the last messages of it. Some tools ask only as a task."""
    session, server = trial.session, trial.server
    as_task = any(each.name == params["name"] for each in server.task_samples)
    seen = len(session.transcript.frames)
    asked = count(1)

    def patiently(method: str, params: Any) -> Any:
        return answer(method, params) if next(asked) <= _MOST_QUESTIONS else None

    options = Options(server.long_wait, answer=patiently, patient=not as_task, task=as_task or None)
    reply = session.request("tools/call", params, options)
    return reply, [frame for frame in session.transcript.frames[seen:] if frame.kind == "message"][-4:]


def questions(reply: Reply) -> set[str]:
    return {str(dig(each, "method")) for each in reply.requests} & {*ASKS.values()}


def _answering(trial: Trial) -> None:
    """Every tool is called again: one that needs an answer may be listed, or may ask, only for such a client."""
    from wirelab.explore.first_calls import FirstCalls

    server = trial.server
    session = trial.connect_capable(CAPABLE)
    session.answer = declining
    session.listen()
    listed = objects(dig(session.list("tools", Options(timeout=server.long_wait)).result, "tools"))
    tried = [*server.samples, *server.task_samples]
    slow = {each.name for each in tried if each.reply.seconds > _SLOWEST and not each.reply.requests}
    slow |= {each.name for each in tried if each.reply.outcome in (Outcome.TIMEOUT, Outcome.DISCONNECTED)}
    tools = [each for each in listed if isinstance(each.get("name"), str) and allows(server.settings.tools, each)]
    calls = FirstCalls([each for each in tools if each["name"] not in slow], server)
    asking: dict[str, tuple[Sample, list[Frame]]] = {}

    def request(asked: "Operation", arguments: Json) -> tuple[Json, Reply]:
        arguments = arguments if asked.name in server.settings.samples else paced(asked.schema, arguments)
        if known := asking.get(asked.name):  # other arguments would only bring the same question
            return arguments, known[0].reply
        reply, frames = call(trial, {"name": asked.name, "arguments": arguments})
        if questions(reply):
            asking[asked.name] = Sample(asked.entry, arguments, reply), frames
        elif reply.outcome == Outcome.TIMEOUT:
            text = f"{quoted(asked.entry)} neither asked this client anything nor replied: {reply.describe()}"
            trial.report(TOOL_TIMEOUT, text, *frames, subject=asked.name)
        trial.left_running |= reply.outcome == Outcome.TIMEOUT
        return arguments, reply

    for operation in calls.operations:
        if not (trial.left_running or session.router.ended):
            calls.find(operation, request, server.settings.samples.get(operation.name))
    server.asking = [sample for sample, _ in asking.values()][:_MOST_ASKING]
    with tempfile.TemporaryDirectory(prefix="wirelab root ") as folder:
        for sample in server.asking:
            if not _answer_otherwise(trial, sample, asking[sample.name][1], Path(folder).resolve()):
                return
    if not session.stateless:
        trial.tell("notifications/roots/list_changed")
        trial.ask(server.heartbeat, {}, patient=True, owed=not trial.left_running)


def _answer_otherwise(trial: Trial, sample: Sample, frames: list[Frame], folder: Path) -> bool:
    """False if the connection is of no more use."""
    answers: dict[str, Answerer] = {_ACCEPTED: partial(_accepting, sample.tool, folder), _CANCELLED: _cancelling}
    if _FORM in questions(sample.reply):
        answers["an answer of the wrong types"] = _mistyped
    if not trial.server.stateless:
        answers["an error in place of an answer"] = lambda *_: None
    endings = {_DECLINED: (sample.reply, frames)}
    for what in (_DECLINED, *answers):
        reply, shown = endings[what] = endings.get(what) or call(trial, sample.params, answers[what])
        if reply.outcome == Outcome.DISCONNECTED and trial.server.on_stdio:
            trial.probe = replace(trial.probe, title=f"{what} in a call of {quoted(sample.tool)}")
            return False  # the engine reports the crash
        if reply.outcome == Outcome.TIMEOUT and len(reply.requests) > _MOST_QUESTIONS:
            trial.left_running = True
            trial.report(
                MISHANDLED, f"{quoted(sample.tool)} asks without end after {what}", *shown, subject=sample.name
            )
            return False
        if reply.outcome in (Outcome.TIMEOUT, Outcome.DISCONNECTED) and reply.requests:
            text = f"{quoted(sample.tool)} asked the client, got {what}, and never replied: {reply.describe()}"
            is_slow = trial.left_running = _may_be_at_work(trial, sample, what, reply, answers[_ACCEPTED])
            trial.report(TOOL_TIMEOUT if is_slow else NO_REPLY, text, *shown, cause="asking", subject=sample.name)
            return False
    if endings[_ACCEPTED][0].outcome == Outcome.OK:  # so its earlier refusal is no reason to say that it never worked
        server = trial.server
        server.samples = [each for each in server.samples if each.name != sample.name or each in server.working]
    for what in (_DECLINED, _CANCELLED, _ACCEPTED):
        _judge(trial, sample, what, {each: reply for each, (reply, _) in endings.items()}, endings[what][1])
    return True


def _may_be_at_work(trial: Trial, sample: Sample, what: str, reply: Reply, accepting: Answerer) -> bool:
    """A tool that has all that it wanted may be slow. After a refusal it hangs only if consent gets a reply in time."""
    if reply.outcome != Outcome.TIMEOUT or what not in (_ACCEPTED, _DECLINED):
        return False
    is_refused = what == _DECLINED and _FORM in questions(reply)  # sampling and roots are answered in full
    return not is_refused or call(trial, sample.params, accepting)[0].outcome == Outcome.TIMEOUT


def _said(reply: Reply) -> str:
    return text_of(reply.result) or str(dig(reply.error, "message") or "")


def _judge(trial: Trial, sample: Sample, what: str, endings: dict[str, Reply], frames: list[Frame]) -> None:
    reply, name = endings[what], sample.name
    said, asked = _said(reply), questions(reply)
    if trial.server.stateless and asked and reply.error and "requestState" in said:
        text = f"{quoted(sample.tool)} does not take the input that it asked for: {reply.describe()}"
        trial.report(INPUT_REQUIRED, text, *frames, subject=name)
    elif asked and _went_wrong(what, endings, is_read_only(sample.tool)):
        answer = what if _FORM in asked else f"a legal answer to {min(asked)}"
        ending = f"it said '{one_line(said, 100)}'" if reply.outcome == Outcome.OK else reply.describe()
        trial.report(MISHANDLED, f"{quoted(sample.tool)} went wrong after {answer}: {ending}", *frames, subject=name)
    elif reply.outcome == Outcome.OK and what != _ACCEPTED and _went_ahead(reply, said):
        text = f"{quoted(sample.tool)} asked for confirmation, got {what}, and said '{one_line(said, 100)}'"
        trial.report(REFUSAL_IGNORED, text, *frames, subject=name)


def _went_wrong(what: str, endings: dict[str, Reply], was_given_all: bool) -> bool:
    """Whether the ending after this answer is one that no author means."""
    from wirelab.oracles.error_texts import Sign, is_withheld, signature_in

    reply = endings[what]
    said, is_form = _said(reply), _FORM in questions(reply)
    if len(reply.requests) > _MOST_QUESTIONS:  # asking again and again after a refusal is the server's right
        return is_form and what == _ACCEPTED and was_given_all and _repeats_itself(reply)
    if reply.outcome == Outcome.OK:
        return is_form and what != _ACCEPTED and bool(_HOLE.search(said)) and not _ON_PURPOSE.search(said)
    if reply.outcome not in (Outcome.TOOL_ERROR, Outcome.RPC_ERROR, Outcome.HTTP_ERROR):
        return False
    if (found := signature_in(said, "")) and found[0] is not Sign.LEAK:
        return True
    if len({_said(endings[each]) for each in (_DECLINED, _CANCELLED, _ACCEPTED)}) == 1:
        return False  # an ending that is the same whatever the answer has some other cause
    is_internal = is_withheld(said) or dig(reply.error, "code") == _INTERNAL_ERROR or reply.status >= 500
    if not is_form:  # our made-up words may be what it cannot use
        return is_internal and endings[_DECLINED].outcome == Outcome.OK
    if what != _ACCEPTED and _INVALID.search(said):
        return True
    return is_internal and not _ON_PURPOSE.search(said)


def _repeats_itself(reply: Reply) -> bool:
    """A form that comes again unchanged says nothing of what was wrong with the answer."""
    return len({str(dig(each, "params", "message")) for each in reply.requests}) == 1


def _went_ahead(reply: Reply, said: str) -> bool:
    forms = [str(dig(each, "params")) for each in reply.requests if dig(each, "method") == _FORM]
    return any(map(_CONFIRMATION.search, forms)) and bool(_DONE.search(said)) and not _NOT_DONE.search(said)


def _without_forms(samples: list[Sample], trial: Trial) -> None:
    """The rules judge the questions."""
    if trial.server.stateless:
        trial.connect_capable(_NO_FORMS)
    else:  # the spare's client has declared forms
        trial.connect(answer=declining, capabilities=_NO_FORMS).listen()
    trial.left_running = any(call(trial, sample.params)[0].outcome == Outcome.TIMEOUT for sample in samples)
