"""Rules that hold only in the stateless revisions."""

from collections.abc import Iterator

from wirelab._util.text import one_line, show_json
from wirelab.protocol.revisions import NEWEST_STATELESS, STATELESS_REVISIONS
from wirelab.protocol.rules.base import RuleFamily, Violation
from wirelab.protocol.rules.conversation import Conversation, Message, id_key
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.envelopes import LISTS, LOG_LEVEL, PROTOCOL_VERSION, SUBSCRIPTION_ID

family = RuleFamily("The stateless revision")

RESULT_FIELDS = family.rule(
    "result-fields",
    "fail",
    "Every result has `resultType`; discovery, lists and reads also have `ttlMs` and one `cacheScope`.",
    "Base protocol: Result Responses",
    "Add the fields in one place, for every method. `ttlMs: 0` and `cacheScope: private` are always safe.",
)
RESERVED_CODE = family.rule(
    "reserved-code",
    "fail",
    "No error has a retired code, or an undefined one from -32020 to -32099.",
    "Base protocol: Error Codes",
    "Use -32602 for a missing resource, and codes outside -32768..-32000 for your own errors.",
)
SERVER_REQUEST = family.rule(
    "server-request",
    "fail",
    "The server sends no requests.",
    "Message Patterns",
    "Return an input_required result instead, and send no pings.",
)
UNASKED_LOG = family.rule(
    "unasked-log",
    "fail",
    "Log messages go only to a request that set a log level.",
    "Logging: Per-request log level",
    "Log only when the request's _meta has io.modelcontextprotocol/logLevel.",
)
INPUT_REQUIRED = family.rule(
    "input-required",
    "fail",
    "`input_required` answers only calls, prompts and reads, and has `inputRequests` or `requestState`.",
    "Multi Round-Trip Requests: Server Requirements (Basic Workflow)",
    "Say what input is needed, or return a complete result.",
)
SUBSCRIPTION = family.rule(
    "subscription",
    "fail",
    "A subscription is acknowledged first, and then carries only chosen notifications, each with its id.",
    "Subscriptions",
    "Acknowledge, filter by params.notifications, and put the request's id in _meta as subscriptionId.",
)

_CACHED = {"server/discover", "resources/read", *(method for method, _ in LISTS.values())}
_MAY_ASK = ("tools/call", "prompts/get", "resources/read")
_ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
_CHOSEN_BY = {
    "notifications/tools/list_changed": "toolsListChanged",
    "notifications/prompts/list_changed": "promptsListChanged",
    "notifications/resources/list_changed": "resourcesListChanged",
    "notifications/resources/updated": "resourceSubscriptions",
}


@family.judge
def judge(conversation: Conversation) -> Iterator[Violation]:
    if conversation.stateless:
        yield from _results(conversation)
        yield from _messages(conversation)
        yield from _subscriptions(conversation)


def _results(conversation: Conversation) -> Iterator[Violation]:
    scopes: dict[str, object] = {}
    for request, frame, result in conversation.results():
        if request.param("_meta", PROTOCOL_VERSION) not in STATELESS_REVISIONS or request.method == "initialize":
            continue
        method = one_line(request.method)
        if result.get("resultType") == "input_required":
            if request.method not in _MAY_ASK:
                yield INPUT_REQUIRED.broken(f"{method} was answered with input_required", request.frame, frame)
            elif not result.get("inputRequests") and "requestState" not in result:
                yield INPUT_REQUIRED.broken("input_required came with neither inputRequests nor requestState", frame)
            continue
        needed = ("resultType", "ttlMs", "cacheScope") if request.method in _CACHED else ("resultType",)
        if lacking := [field for field in needed if field not in result]:
            text = f"the {method} result lacks {' and '.join(lacking)}, which {NEWEST_STATELESS} requires"
            yield RESULT_FIELDS.broken(text, request.frame, frame)
        elif request.param("cursor") is None:
            scopes[method] = result.get("cacheScope")
        elif scopes.get(method, result.get("cacheScope")) != result.get("cacheScope"):
            yield RESULT_FIELDS.broken(f"the pages of {method} differ in cacheScope", frame, cause="scope")


def _messages(conversation: Conversation) -> Iterator[Violation]:
    logs_wanted = False
    for message in conversation.messages:
        code = dig(message.body, "error", "code")
        if message.sent:
            logs_wanted = logs_wanted or message.param("_meta", LOG_LEVEL) is not None
        elif message.is_request:
            text = f"the server sent the request {one_line(message.method)}, which {NEWEST_STATELESS} forbids"
            yield SERVER_REQUEST.broken(text, message.frame)
        elif message.method == "notifications/message" and not logs_wanted:
            yield UNASKED_LOG.broken("the server sent a log message, though no request set a log level", message.frame)
        elif type(code) is int and (code == -32002 or -32099 <= code <= -32023):
            yield RESERVED_CODE.broken(
                f"an error has the code {code}, which {NEWEST_STATELESS} does not allow", message.frame
            )


def _subscriptions(conversation: Conversation) -> Iterator[Violation]:
    listens: dict[str, Message] = {}
    acknowledged: set[str] = set()
    for message in conversation.messages:
        method, frame = message.method, message.frame
        if message.sent and method == "subscriptions/listen":
            listens[id_key(message.body.get("id"))] = message
        elif not message.sent and (method == _ACKNOWLEDGED or method in _CHOSEN_BY) and listens:
            tag = message.param("_meta", SUBSCRIPTION_ID)
            if (listen := listens.get(id_key(tag))) is None:
                has = "no subscriptionId" if tag is None else f"the subscriptionId {show_json(tag)} of no subscription"
                yield SUBSCRIPTION.broken(f"{method} has {has}", frame)
            elif method == _ACKNOWLEDGED:
                acknowledged.add(id_key(tag))
            elif id_key(tag) not in acknowledged:
                yield SUBSCRIPTION.broken(f"{method} came before the acknowledgement", listen.frame, frame)
            elif not listen.param("notifications", _CHOSEN_BY[method]):
                yield SUBSCRIPTION.broken(f"{method} came to a listener that did not choose it", listen.frame, frame)
