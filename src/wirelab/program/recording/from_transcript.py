"""What another client asked of a server, read from the transcript of its connection."""

import json
from dataclasses import replace
from typing import Any

from wirelab.program.recording.observation import Observation
from wirelab.program.verbs import METHODS
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.revisions import era, is_stateless
from wirelab.protocol.rules.conversation import Conversation, Message, id_key
from wirelab.protocol.session import Reply
from wirelab.protocol.session.reply import DENIALS
from wirelab.protocol.wire.codec import dig, objects
from wirelab.protocol.wire.envelopes import ASKS, LISTS
from wirelab.protocol.wire.frames import Frame, Transcript

_VERBS = {method: verb for verb, method in METHODS.items()}
_LISTED = {method: kind for kind, (method, _) in LISTS.items()}
_ASKED = {method: kind for kind, method in ASKS.items()}
# A replay opens its own connection, and cannot follow what happened between requests.
_HOUSEKEEPING = ("initialize", "server/", "ping", "logging/", "subscriptions/", "tasks/")
_SUBSCRIBING = ("resources/subscribe", "resources/unsubscribe")
_ENVELOPE_ERRORS = (-32020, -32021, -32022)

Answers = dict[str, list[Any]]


class SessionReader:
    """Reads one connection's frames, a batch at a time."""

    def __init__(self) -> None:
        self._open: list[Frame] = []  # of requests that await their reply, and of what the server asked meanwhile
        self._unfinished: dict[str, tuple[Any, Answers]] = {}  # what the server asked for in a result, by the request
        self._tools: dict[str, Any] = {}

    def read(self, batch: Transcript) -> list[Observation]:
        """The requests that these frames answer, and that a scenario can repeat."""
        messages = Conversation(replace(batch, frames=self._open + batch.frames)).messages
        answers, self._open = _answers_to_requests(messages)
        found = (
            self._observe(request, reply, answers.get(request, {}), batch.revision)
            for request in messages
            if request.sent
            and (reply := request.partner)
            and _is_repeatable(request, reply, is_stateless(batch.revision))
        )
        return [*filter(None, found)]

    def _observe(self, request: Message, reply: Message, answers: Answers, revision: str) -> Observation | None:
        verb, subject, arguments = _asked(request)
        key, result = json.dumps([verb, subject, arguments], sort_keys=True), reply.body.get("result")
        questions, given = self._unfinished.pop(key, (None, answers))
        responses = request.param("inputResponses")
        for name, response in responses.items() if isinstance(responses, dict) else ():
            _note_answer(given, dig(questions, name, "method"), response)
        if dig(result, "resultType") == "input_required":
            self._unfinished[key] = (dig(result, "inputRequests"), given)
            return None
        if verb == "list":
            self._tools |= {str(tool.get("name")): tool for tool in objects(dig(result, "tools"))}
            if request.param("cursor") is not None:
                return None
        outcome = "rpc-error" if result is None else "tool-error" if dig(result, "isError") is True else "ok"
        answered = Reply(Outcome(outcome), Frame("received", "message", message=reply.body), started=request.frame.at)
        return Observation(verb, subject, arguments, answered, given, self._tools.get(subject, {}), era(revision))


def _is_repeatable(request: Message, reply: Message, stateless: bool) -> bool:
    status = reply.frame.exchange.status if reply.frame.exchange else 200
    is_turned_away = status in DENIALS or (status >= 400 and not stateless)
    return not (
        not request.method
        or request.cancelled
        or request.method.startswith(_HOUSEKEEPING + _SUBSCRIBING)
        or is_turned_away
        or dig(reply.body, "error", "code") in _ENVELOPE_ERRORS
        or request.param("task") is not None
        or dig(reply.body, "result", "resultType") == "task"
    )


def _asked(request: Message) -> tuple[str, str, dict[str, Any]]:
    if request.method in _LISTED:
        return "list", _LISTED[request.method], {}
    verb = _VERBS.get(request.method)
    subject, arguments = request.param("uri" if verb == "read" else "name"), request.param("arguments") or {}
    if verb and subject and isinstance(subject, str) and isinstance(arguments, dict):
        return verb, subject, arguments
    params = request.param() if isinstance(request.param(), dict) else {}
    return "request", request.method, {key: value for key, value in params.items() if key != "_meta"}


def _answers_to_requests(messages: list[Message]) -> tuple[dict[Message, Answers], list[Frame]]:
    """What the client answered during each call, and the frames that the requests which are still open need.

    In the handshake era the server asks by requests of its own. Each belongs to the call that it interrupts.
    """
    running: list[Message] = []
    questions: dict[str, tuple[str, Message]] = {}
    answers: dict[Message, Answers] = {}
    owners: list[tuple[Frame, Message]] = []
    for message in messages:
        key = id_key(message.body.get("id"))
        if message.sent and message.is_request and not (message.cancelled or message.method.startswith(_HOUSEKEEPING)):
            owners.append((message.frame, message))
            running += [message] if message.method in _VERBS else []
        elif message.partner in running:
            running.remove(message.partner)
        elif message.is_request and not message.sent and running:
            beside = (call for call in reversed(running) if call.frame.exchange is message.frame.exchange)
            questions[key] = (message.method, next(beside, running[-1]))
            owners.append((message.frame, questions[key][1]))
        elif message.sent and "result" in message.body and key in questions:
            method, call = questions.pop(key)
            _note_answer(answers.setdefault(call, {}), method, message.body["result"])
            owners.append((message.frame, call))
    return answers, [*dict.fromkeys(frame for frame, request in owners if not request.partner)]


def _note_answer(answers: Answers, method: Any, answer: Any) -> None:
    kind = _ASKED.get(str(method))
    if kind == "roots":
        answers[kind] = objects(dig(answer, "roots"))
    elif kind and isinstance(answer, dict):
        answers.setdefault(kind, []).append({key: value for key, value in answer.items() if key != "_meta"})
