"""Capabilities"""

from collections.abc import Iterator

from wirelab.checks.rules.base import Rule, Violation
from wirelab.checks.rules.conversation import Conversation, Message
from wirelab.text import one_line
from wirelab.wire.codec import dig
from wirelab.wire.envelopes import ASKS, LISTS, LOG_LEVEL

UNDECLARED_CAPABILITY = Rule(
    "undeclared-capability",
    "fail",
    "Tools, resources and prompts are declared if they are offered.",
    "Lifecycle: Capability Negotiation",
    "Add the capability: clients never ask for what is not declared.",
)
UNDECLARED_NOTIFICATION = Rule(
    "undeclared-notification",
    "warn",
    "Log messages and list changes are sent only if declared.",
    "Logging: Capabilities; Tools: List Changed Notification",
    "Declare `logging` or `listChanged`, or stop sending the notification.",
)
CLIENT_CAPABILITY = Rule(
    "client-capability",
    "fail",
    "The server asks for sampling, elicitation or roots only if the client declared it.",
    "Lifecycle: Operation; Multi Round-Trip Requests",
    "Look at the client's capabilities first; without the one you need, do without or return an error.",
)
EARLY_REQUEST = Rule(
    "early-request",
    "warn",
    "The server sends no request but `ping` before `notifications/initialized`.",
    "Lifecycle: Initialization",
    "Wait for notifications/initialized.",
)
LOG_LEVEL_IGNORED = Rule(
    "log-level",
    "warn",
    "Log messages keep to the level that the client set.",
    "Logging: Setting Log Level",
    "Drop messages below the client's level.",
)

_LEVELS = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]
_CAPABILITY_FOR = {method: capability for capability, method in ASKS.items()}


def judge(conversation: Conversation) -> Iterator[Violation]:
    yield from _asking(conversation)
    yield from _levels(conversation)
    declared = conversation.server_capabilities
    if declared is None:
        return
    for request, frame, result in conversation.results():
        kind = request.method.removesuffix("/list")
        if LISTS.get(kind, ("",))[0] == request.method and result.get(kind) and kind not in declared:
            text = f"the server lists {kind} but does not declare the {kind} capability"
            yield UNDECLARED_CAPABILITY.broken(text, request.frame, frame, cause=kind)
    for message in conversation.received():
        kind, _, event = message.method.removeprefix("notifications/").partition("/")
        if message.method == "notifications/message" and "logging" not in declared:
            text = "the server sent a log message without declaring logging"
            yield UNDECLARED_NOTIFICATION.broken(text, message.frame, cause="logging")
        elif event == "list_changed" and not dig(declared, kind, "listChanged") and not conversation.stateless:
            text = f"the server sent {one_line(message.method)} without declaring listChanged"
            yield UNDECLARED_NOTIFICATION.broken(text, message.frame, cause="listChanged")


def _asking(conversation: Conversation) -> Iterator[Violation]:
    def undeclared(method: str, request: Message | None) -> bool:
        declared = conversation.client_capabilities(request)
        return method in _CAPABILITY_FOR and isinstance(declared, dict) and _CAPABILITY_FOR[method] not in declared

    def violation(method: str, message: Message) -> Violation:
        text = f"the server asked for {method}, though the client did not declare {_CAPABILITY_FOR[method]}"
        return CLIENT_CAPABILITY.broken(text, message.frame)

    opening = False
    for message in conversation.messages:
        if message.sent:
            first = message.method == "initialize" and message is conversation.messages[0]
            opening = first or (opening and message.method != "notifications/initialized")
        elif message.is_request and message.method != "ping" and opening:
            text = f"the server sent {one_line(message.method)} before the handshake was complete"
            yield EARLY_REQUEST.broken(text, message.frame)
        elif message.is_request and undeclared(message.method, None):
            yield violation(message.method, message)
        elif isinstance(asked := dig(message.body, "result", "inputRequests"), dict):
            methods = (str(dig(question, "method")) for question in asked.values())
            yield from (violation(method, message) for method in methods if undeclared(method, message.partner))


def _levels(conversation: Conversation) -> Iterator[Violation]:
    # With several levels in play, a message cannot be tied to one, so only the lowest is held against the server.
    asked = [message.param("_meta", LOG_LEVEL) for message in conversation.messages if message.sent]
    asked += [message.param("level") for message in conversation.messages if message.method == "logging/setLevel"]
    lowest = min((_LEVELS.index(level) for level in asked if level in _LEVELS), default=0)
    in_force = conversation.stateless
    for message in conversation.received():
        if message.partner and message.partner.method == "logging/setLevel" and "result" in message.body:
            in_force = True
        elif in_force and message.method == "notifications/message" and message.param("level") in _LEVELS[:lowest]:
            text = f"the server logged at {message.param('level')}, though the client asked for {_LEVELS[lowest]}"
            yield LOG_LEVEL_IGNORED.broken(text, message.frame)
