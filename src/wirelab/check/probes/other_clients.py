"""Probes what one client's calls and settings do to another client. Only over HTTP can there be two."""

import contextlib
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from time import sleep
from typing import Any

from wirelab._util.text import one_line
from wirelab.check.probes import answers
from wirelab.check.probes.base import Probe, ProbeFamily, Stage
from wirelab.check.probes.calls import quoted, with_text
from wirelab.check.probes.server import Sample, Server
from wirelab.check.probes.trial import Trial, confirmed, heard, hears_soon, new_mark, start, succeeded
from wirelab.explore.tool_choice import is_read_only
from wirelab.protocol import json_schema
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.session import Session
from wirelab.protocol.wire.codec import dig, objects
from wirelab.protocol.wire.envelopes import ASKS
from wirelab.protocol.wire.frames import Frame

family = ProbeFamily("A second client")

WRONG_CLIENT = family.rule(
    "wrong-client",
    "fail",
    "A question goes to the client whose call it is for, and only that client's answer counts.",
    "Elicitation: Security Considerations",
    "Ask through the request's own context, never a shared server object, and keep open questions by session.",
)
CANCELLED_BY_OTHER = family.variant(
    WRONG_CLIENT,
    "fail",
    "One client's cancellation does not end another's request that has the same id.",
    "Cancellation: Behavior Requirements",
    "Keep running requests by session and id.",
)
STATE_SHARED = family.rule(
    "state-shared",
    "warn",
    "A client's log messages, log level, subscriptions and session data are its own.",
    "",
    "Keep them with the session, not in a global, and log through the request's context.",
)

_MOST_TOOLS = 12  # each is called several times, and one that logs or changes something is enough
_SETTLE = 0.2  # for a message on another stream than the reply's
_LOG, _UPDATE = "notifications/message", "notifications/resources/updated"
_OF_SESSION = re.compile(r"\b(this|current|your|per|caller's|client's)[ -](session|connection|client)\b", re.I)


@family.probes(Stage.LAST)
def apart(server: Server) -> Iterator[Probe]:
    if server.on_stdio or server.one_client_only:
        return
    if quick := server.quick[:_MOST_TOOLS]:
        yield Probe("calls while other clients listen", partial(_overheard, quick), True, "two clients")
    if server.stateless:
        return
    # Roots are often asked for in the background, during whichever call is running.
    for sample in [each for each in server.asking if answers.questions(each.reply) - {ASKS["roots"]}][:2]:
        run = confirmed(WRONG_CLIENT, partial(_question, sample))
        yield Probe(f"a question of {quoted(sample.tool)} beside other clients", run, True, "asking", tool=sample.name)
    if slow := server.slow:
        run = confirmed(CANCELLED_BY_OTHER, partial(_cancelled_by_other, slow))
        yield Probe("another client cancelling the same id", run, True, "two clients", tool=slow.name)


def _three_clients(trial: Trial, **how: Any) -> tuple[Session, list[Session]]:
    """The caller, and bystanders before and after it: a global keeps either the first client or the last."""
    sessions = [trial.connect(**how) for _ in range(3)]
    for session in sessions:
        session.listen()
    trial.session = sessions[1]
    return sessions[1], sessions[::2]


def _overheard(samples: list[Sample], trial: Trial) -> None:
    """The rules also see progress and updates that reach a bystander."""
    server = trial.server
    caller, others = _three_clients(trial)
    for session in others if server.stateless and server.declares("tools", "listChanged") else ():
        session.subscribe("tools")
    has_levels = server.declares("logging") and not server.stateless
    for session in [*others, caller] if has_levels else ():
        trial.ask("logging/setLevel", {"level": "debug"}, session=session)
    can_subscribe = server.declares("resources", "subscribe") and not server.stateless
    uris = [{"uri": each.get("uri")} for each in server.lists.get("resources", [])[:5] if can_subscribe]

    def ask_about_each(session: Session, *verbs: str) -> None:
        for uri, verb in product(uris, verbs):
            trial.ask(f"resources/{verb}", uri, session=session)

    ask_about_each(caller, "subscribe")
    effects: dict[str, Sample] = {}
    marks, began = {}, [len(each.transcript.frames) for each in others]
    for sample in samples:
        marks[mark := new_mark()], seen = sample, len(caller.transcript.frames)
        trial.call_tool(with_text(server, sample, mark) | {"_meta": {"progressToken": mark}})
        effects |= {each.message["method"]: sample for each in heard(caller, _LOG, _UPDATE, since=seen)}
    sleep(_SETTLE)
    for frame in [each for session in others for each in heard(session, _LOG)]:
        if source := next((sample for mark, sample in marks.items() if mark.encode() in frame.data), None):
            text = f"what one client sent to {quoted(source.tool)} reached another client in a log message"
            trial.report(STATE_SHARED, text, frame, cause="log", subject=source.name)
            break
    else:
        strays = [each for session, at in zip(others, began, strict=True) for each in heard(session, _LOG, since=at)]
        if strays and not heard(caller, _LOG) and _sets_off(trial, samples, others):
            trial.report(STATE_SHARED, "the log of one client's calls goes to another client", strays[0], cause="log")
    _session_data(trial, marks, others[1])
    _session_tools(trial, others[1])

    if has_levels and _LOG in effects:
        # It opens no stream, on which a message that was under way would seem to ignore its level.
        level = partial(trial.ask, "logging/setLevel", session=trial.connect())
        hush, undo = partial(level, {"level": "emergency"}), partial(level, {"level": "debug"})
        _silenced(trial, effects[_LOG], _LOG, "set its own log level", hush, undo)
    if _UPDATE in effects:
        unsubscribe = partial(ask_about_each, others[1], "subscribe", "unsubscribe")
        subscribe = partial(ask_about_each, caller, "subscribe")
        _silenced(trial, effects[_UPDATE], _UPDATE, "unsubscribed", unsubscribe, subscribe)


def _sets_off(trial: Trial, samples: list[Sample], others: list[Session]) -> bool:
    """Whether the calls, made again, bring the others a log message again, and the caller none."""
    before = sum(len(heard(each, _LOG)) for each in others)
    for sample in samples:
        trial.call_tool(with_text(trial.server, sample, new_mark()))
    sleep(_SETTLE)
    return sum(len(heard(each, _LOG)) for each in others) > before and not heard(trial.session, _LOG)


def _silenced(
    trial: Trial, sample: Sample, method: str, deed: str, disturb: Callable[[], Any], restore: Callable[[], Any]
) -> None:
    """Reports notifications that stop whenever the other client acts, and come back whenever that is undone."""

    def notifies() -> bool:
        seen = len(trial.session.transcript.frames)
        trial.call_tool(with_text(trial.server, sample, new_mark()))
        return hears_soon(trial.session, method, seen, _SETTLE)

    for _ in range(2):
        if not notifies():
            return
        disturb()
        last = trial.owed[-1]
        if notifies():
            return
        restore()
    if notifies():
        text = f"a client no longer got {method} from {quoted(sample.tool)} once another client had {deed}"
        trial.report(STATE_SHARED, text, last, cause=method, subject=method)


def _session_data(trial: Trial, marks: dict[str, Sample], other: Session) -> None:
    """Shared data is no fault, unless a tool says that it keeps it for the session."""
    own = {mark: each for mark, each in marks.items() if _OF_SESSION.search(str(each.tool.get("description")))}
    readers = [each for each in marks.values() if not each.arguments and each not in own.values()]
    readers += [each for each in own.values() if not each.arguments and is_read_only(each.tool)]
    for reader in readers if own and not trial.server.stateless else ():
        read = trial.call_tool(reader.params, session=other)
        for writer in [
            each for mark, each in own.items() if read.reply.frame and mark.encode() in read.reply.frame.data
        ]:
            text = f"{quoted(writer.tool)} says that it is for one session, but another sees its data"
            trial.report(STATE_SHARED, f"{text} in {quoted(reader.tool)}", read, cause="data", subject=writer.name)
            return


def _session_tools(trial: Trial, other: Session) -> None:
    """Likewise for a tool that says that it changes the session's tools."""
    server = trial.server
    said = ((each, str(each.tool.get("description"))) for each in server.working)
    own = [each for each, text in said if _OF_SESSION.search(text) and re.search(r"\b(?<!his )tools?\b", text, re.I)]
    if own and not server.stateless and not is_read_only(own[0].tool):
        call = trial.ask("tools/list", {}, session=other, patient=True)
        first = {str(each.get("name")) for each in server.lists["tools"]}
        if new := {str(each.get("name")) for each in objects(dig(call.reply.result, "tools"))} - first:
            text = (
                f"{quoted(own[0].tool)} says that it is for one session, but another now has '{one_line(min(new), 80)}'"
            )
            trial.report(STATE_SHARED, text, call, cause="tools", subject=own[0].name)


def _question(sample: Sample, trial: Trial) -> None:
    """While the caller is being asked, a bystander answers with the same id."""
    caller, others = _three_clients(trial, answer=answers.declining, capabilities=answers.CAPABLE)
    plain = trial.connect()  # the last to come declares nothing, which must not change what the caller can do
    mark, seen = new_mark(), [len(each.transcript.frames) for each in others]
    forged: list[Frame] = []

    def answer(method: str, params: Any) -> Any:
        fields = json_schema.properties(dig(params, "requestedSchema"))
        texts = {name: mark for name, field in fields.items() if not json_schema.misfit(field, mark)}
        if texts and not forged and (asked := heard(caller, method)):
            content = answers.filled_form(sample.tool, dig(params, "requestedSchema")) | texts
            result = {"action": "accept", "content": content}
            others[1].tell({"jsonrpc": "2.0", "id": asked[-1].message.get("id"), "result": result})
            forged.extend(others[1].transcript.messages("sent")[-1:])
            sleep(_SETTLE)
        return answers.declining(method, params)

    reply, frames = answers.call(trial, sample.params, answer)
    methods = (ASKS["elicitation"], ASKS["sampling"])
    strays = [
        each
        for session, at in zip([*others, plain], [*seen, 0], strict=True)
        for each in heard(session, *methods, since=at)
    ]
    # A server may have a question of its own for each client that connects.
    expected = [_form_of(each) for each in sample.reply.requests]
    if strays := [each for each in strays if _form_of(each.message) in expected]:
        trial.explains_all = True
        trial.report(
            WRONG_CLIENT, f"a question of {quoted(sample.tool)} went to another client", *frames[:1], strays[0]
        )
    elif reply.frame and mark.encode() in reply.frame.data:
        text = f"{quoted(sample.tool)} took another client's answer to its question"
        trial.report(WRONG_CLIENT, text, *forged, reply.frame, cause="answer")
    elif reply.frame and not answers.questions(reply):
        with contextlib.closing(trial.connect(answer=answers.declining, capabilities=answers.CAPABLE)) as last:
            trial.session = last
            last.listen()
            if answers.questions(answers.call(trial, sample.params)[0]):
                text = f"{quoted(sample.tool)} stopped asking one client once another, with no capabilities, had come"
                trial.report(STATE_SHARED, text, *frames, cause="capabilities")


def _form_of(question: Any) -> tuple[Any, Any]:
    return dig(question, "method"), dig(question, "params", "requestedSchema")


def _cancelled_by_other(slow: Sample, trial: Trial) -> None:
    caller, other = trial.connect(), trial.connect()
    if trial.server.streamable and not caller.session_id:
        return  # with no session, the server cannot tell whose request is meant
    call = trial.prepare("tools/call", slow.params, request_id=950, session=caller, patient=True, owed=False)
    call.timeout = min(call.timeout, slow.reply.seconds * 2 + trial.server.patience)
    thread = start(call)
    sleep(slow.reply.seconds / 4)
    other.notify("notifications/cancelled", {"requestId": 950})
    thread.join()
    if call.reply.outcome != Outcome.OK and succeeded(trial.call_tool(slow.params, session=caller, owed=False)):
        text = f"a call of {quoted(slow.tool)} was lost when another client cancelled its id: {call.reply.describe()}"
        trial.report(CANCELLED_BY_OTHER, text, call, *other.transcript.messages("sent")[-1:], cause="cancel")
