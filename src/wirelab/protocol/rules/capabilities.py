"""Rules on using only what each side has declared."""

from collections.abc import Iterator
from typing import Any

from wirelab._util.text import one_line
from wirelab.protocol.revisions import Feature, is_stateless
from wirelab.protocol.rules.base import RuleFamily, Violation
from wirelab.protocol.rules.conversation import Conversation
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.envelopes import ASKS, LISTS, LOG_LEVEL
from wirelab.protocol.wire.frames import Frame

family = RuleFamily("Capabilities")

UNDECLARED_CAPABILITY = family.rule(
    "undeclared-capability",
    "fail",
    "Tools, resources, prompts and completions are declared if they are offered.",
    "Lifecycle: Capability Negotiation",
    "Add the capability: clients never ask for what is not declared.",
)
UNDECLARED_NOTIFICATION = family.rule(
    "undeclared-notification",
    "warn",
    "List changes are sent only if declared, and resource updates only to a subscriber.",
    "Lifecycle: Operation",
    "Declare `logging` or `listChanged`, keep subscriptions for each client, or stop sending the notification.",
)
# A MUST, but a warning: SDKs log for their users without declaring it, and clients take no harm.
UNDECLARED_LOGGING = family.variant(
    UNDECLARED_NOTIFICATION, "warn", "A server that sends log messages declares `logging`.", "Logging: Capabilities"
)
CLIENT_CAPABILITY = family.rule(
    "client-capability",
    "fail",
    "The server asks for sampling, elicitation or roots only if the client declared it.",
    "Lifecycle: Operation",
    "Look at the client's capabilities first; without the one you need, do without or return an error.",
)
CLIENT_CAPABILITY_ADVISED = family.variant(
    CLIENT_CAPABILITY,
    "warn",
    "Before 2025-06-18, the server should ask only for what the client declared.",
    "Lifecycle: Operation",
)
# A MUST, but a warning: no known client opens URLs and cannot show a form.
FORM_UNDECLARED = family.variant(
    CLIENT_CAPABILITY,
    "warn",
    "No form is sent to a client that declared elicitation by URL alone.",
    "Elicitation: Capabilities",
)
EARLY_REQUEST = family.rule(
    "early-request",
    "warn",
    "The server sends no request but `ping` before `notifications/initialized`.",
    "Lifecycle: Initialization",
    "Wait for notifications/initialized.",
)
LOG_LEVEL_IGNORED = family.rule(
    "log-level",
    "warn",
    "Log messages keep to the level that the client set.",
    "Logging: Setting Log Level",
    "Drop messages below the client's level.",
)

LOG_LEVELS = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]
_CAPABILITY_FOR = {method: capability for capability, method in ASKS.items()}


@family.judge
def judge(conversation: Conversation) -> Iterator[Violation]:
    yield from (early := list(_early_requests(conversation)))
    yield from _undeclared_questions(conversation, {violation.frames[-1] for violation in early})
    if conversation.initiated:
        yield from _levels(conversation)
        yield from _updates(conversation)
    declared = conversation.server_capabilities
    if declared is None:
        return
    for request, frame, result in conversation.results():
        kind = request.method.removesuffix("/list")
        if kind in LISTS and LISTS[kind][0] == request.method and result.get(kind) and kind not in declared:
            text = f"the server lists {kind} but does not declare the {kind} capability"
            yield UNDECLARED_CAPABILITY.broken(text, request.frame, frame, cause=kind)
    for request, frame, result in conversation.results("completion/complete"):
        is_needed = conversation.has(Feature.COMPLETIONS_CAPABILITY) and dig(result, "completion", "values")
        if is_needed and "completions" not in declared:
            text = "the server completes arguments but does not declare the completions capability"
            yield UNDECLARED_CAPABILITY.broken(text, request.frame, frame, cause="completions")
    for message in conversation.initiated:
        kind, _, event = message.method.removeprefix("notifications/").partition("/")
        if message.method == "notifications/message" and "logging" not in declared:
            text = "the server sent a log message without declaring logging"
            yield UNDECLARED_LOGGING.broken(text, message.frame, cause="logging")
        elif event == "list_changed" and not dig(declared, kind, "listChanged") and not conversation.stateless:
            text = f"the server sent {one_line(message.method)} without declaring listChanged"
            yield UNDECLARED_NOTIFICATION.broken(text, message.frame, cause="listChanged")


def _early_requests(conversation: Conversation) -> Iterator[Violation]:
    opening = False
    greeting = next((each for each in conversation.messages if each.sent and each.method == "initialize"), None)
    for message in conversation.messages:
        if message.sent:
            first = message is greeting and not is_stateless(conversation.revision)
            opening = first or (opening and message.method != "notifications/initialized")
        elif message.is_request and message.method != "ping" and opening:
            text = f"the server sent {one_line(message.method)} before the handshake was complete"
            yield EARLY_REQUEST.broken(text, message.frame)


def _undeclared_questions(conversation: Conversation, early: set[Frame]) -> Iterator[Violation]:
    rule = CLIENT_CAPABILITY if conversation.has(Feature.BINDING_CAPABILITIES) else CLIENT_CAPABILITY_ADVISED
    for question, message in conversation.questions():
        if message.frame in early:
            continue
        method, request = str(dig(question, "method")), None if message.is_request else message.partner
        declared = conversation.client_capabilities(request)
        if method in _CAPABILITY_FOR and isinstance(declared, dict):
            needed = _needed(_CAPABILITY_FOR[method], dig(question, "params"), declared)
            if dig(declared, *needed) is None:
                text = f"the server asked for {method}, though the client did not declare {'.'.join(needed)}"
                yield (FORM_UNDECLARED if needed[-1] == "form" else rule).broken(text, message.frame, cause=needed[-1])


def _needed(capability: str, params: Any, declared: dict[str, Any]) -> list[str]:
    """The path of the capability that a question needs."""
    if capability == "elicitation" and capability in declared:
        if dig(params, "mode") == "url":
            return [capability, "url"]
        if dig(declared, capability, "url") is not None:  # with no mode named, forms are meant
            return [capability, "form"]
    elif capability in declared and (dig(params, "tools") or dig(params, "toolChoice")):
        return [capability, "tools"]
    return [capability]


def _updates(conversation: Conversation) -> Iterator[Violation]:
    """An update may be for a part of what was subscribed to, so any subscription excuses it."""
    subscribed: set[str] = set()
    for message in [] if is_stateless(conversation.revision) else conversation.messages:
        if message.sent and message.method == "resources/subscribe":
            subscribed.add(str(message.param("uri")))
        elif not message.sent and message.partner and message.partner.method == "resources/unsubscribe":
            subscribed -= {str(message.partner.param("uri"))} if "result" in message.body else set()
        elif not message.sent and message.method == "notifications/resources/updated" and not subscribed:
            text = "the server sent notifications/resources/updated to a client with no subscription"
            yield UNDECLARED_NOTIFICATION.broken(text, message.frame, cause="updated")


def _levels(conversation: Conversation) -> Iterator[Violation]:
    """A message is held to the lowest level that was asked for by then, since the last one that was confirmed."""
    lowest: int | None = None
    for message in conversation.messages:
        request = message if message.sent else message.partner
        setting = bool(request and request.method == "logging/setLevel")
        level = request and (request.param("level") if setting else request.param("_meta", LOG_LEVEL))
        if level in LOG_LEVELS:
            rank = LOG_LEVELS.index(level)
            if setting and not message.sent and "result" in message.body:
                lowest = rank
            elif message.sent and (lowest is not None or not setting):
                lowest = rank if lowest is None else min(lowest, rank)
        elif lowest and message.method == "notifications/message" and message.param("level") in LOG_LEVELS[:lowest]:
            text = f"the server logged at {message.param('level')}, though the client asked for {LOG_LEVELS[lowest]}"
            yield LOG_LEVEL_IGNORED.broken(text, message.frame)
