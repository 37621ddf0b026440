"""Rules that hold only in the stateless revisions."""

from collections import defaultdict
from collections.abc import Iterator

from wirelab._util.text import one_line, show_json
from wirelab.protocol.outcomes import MISSING_CAPABILITY
from wirelab.protocol.revisions import STATELESS_REVISIONS
from wirelab.protocol.rules.base import RuleFamily, Violation
from wirelab.protocol.rules.conversation import Conversation, Message, id_key
from wirelab.protocol.rules.http import TWO_STREAMS
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.envelopes import LISTS, LOG_LEVEL, PROTOCOL_VERSION, SUBSCRIPTION_ID

family = RuleFamily("The stateless revision")

RESULT_FIELDS = family.rule(
    "result-fields",
    "fail",
    "Every result has `resultType`.",
    "Base protocol: Result Responses",
    "Add the fields in one place, for every method. `ttlMs: 0` and `cacheScope: private` are always safe.",
)
CACHE_HINTS = family.variant(
    RESULT_FIELDS, "fail", "Discovery, lists and reads have `ttlMs`, and one `cacheScope` on all pages.", "Caching"
)
RESULT_TYPE = family.variant(
    RESULT_FIELDS,
    "fail",
    "`resultType` is `complete`, `input_required`, or a value of an extension that both sides declared.",
    "Base protocol: ResultType",
    "Use an extension only if the request's clientCapabilities.extensions names it, and declare it in server/discover.",
)
STATELESS_ERROR = family.rule(
    "stateless-error",
    "fail",
    "In 2026-07-28, errors have the code and the HTTP status that it prescribes.",
    "Streamable HTTP: Protocol Version Header",
    "Use the code and status that are named: clients tell the eras apart by them.",
)
CAPABILITY_ERROR = family.variant(
    STATELESS_ERROR,
    "fail",
    "The error -32021 lists `data.requiredCapabilities`, and comes with HTTP 400.",
    "Base protocol: _meta",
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
    "Log messages go only to a request that set a log level, on its own stream and before its reply.",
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
UNRELATED = family.variant(
    TWO_STREAMS,
    "fail",
    "A request's stream carries only notifications about that request.",
    "Streamable HTTP: Receiving Messages",
)

_CACHED = {"server/discover", "resources/read", *(method for method, _ in LISTS.values())}
MAY_ASK = ("tools/call", "prompts/get", "resources/read")
_LISTEN = "subscriptions/listen"
_ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
_CHOSEN_BY = {
    "notifications/tools/list_changed": "toolsListChanged",
    "notifications/prompts/list_changed": "promptsListChanged",
    "notifications/resources/list_changed": "resourcesListChanged",
    "notifications/resources/updated": "resourceSubscriptions",
}


@family.reply_judge
def _replies(conversation: Conversation) -> Iterator[Violation]:
    if conversation.stateless:
        yield from _results(conversation)
        yield from _messages(conversation)


@family.judge
def _notifications(conversation: Conversation) -> Iterator[Violation]:
    if conversation.stateless:
        yield from _subscriptions(conversation)
        yield from _streams(conversation)


def _results(conversation: Conversation) -> Iterator[Violation]:
    scopes: dict[str, object] = {}
    for request, frame, result in conversation.results():
        if request.param("_meta", PROTOCOL_VERSION) not in STATELESS_REVISIONS or request.method == "initialize":
            continue
        method = one_line(request.method)
        if result.get("resultType") == "input_required":
            if request.method not in MAY_ASK:
                yield INPUT_REQUIRED.broken(f"{method} was answered with input_required", request.frame, frame)
            elif result.get("inputRequests") is None and "requestState" not in result:
                yield INPUT_REQUIRED.broken("input_required came with neither inputRequests nor requestState", frame)
            continue
        if isinstance(kind := result.get("resultType"), str) and kind != "complete":
            if not _share_an_extension(conversation, request):
                text = (
                    f"the {method} result has the resultType {show_json(kind, 60)}, which no agreed extension defines"
                )
                yield RESULT_TYPE.broken(text, request.frame, frame, cause="type", subject=method, tool=request.tool)
            continue
        needed = ("resultType", "ttlMs", "cacheScope") if request.method in _CACHED else ("resultType",)
        if lacking := [field for field in needed if field not in result]:
            text = f"the {method} result lacks {' and '.join(lacking)}, which {conversation.revision} requires"
            yield (RESULT_FIELDS if "resultType" in lacking else CACHE_HINTS).broken(
                text, request.frame, frame, subject=method
            )
        elif request.param("cursor") is None:
            scopes[method] = result.get("cacheScope")
        elif scopes.get(method, result.get("cacheScope")) != result.get("cacheScope"):
            yield CACHE_HINTS.broken(f"the pages of {method} differ in cacheScope", frame, cause="scope")


def _share_an_extension(conversation: Conversation, request: Message) -> bool:
    """If the server's capabilities were not asked for, the client's alone decide."""
    ours, declared = dig(conversation.client_capabilities(request), "extensions"), conversation.server_capabilities
    theirs = ours if declared is None else declared.get("extensions")
    return isinstance(ours, dict) and isinstance(theirs, dict) and bool(ours.keys() & theirs.keys())


def _messages(conversation: Conversation) -> Iterator[Violation]:
    for message in conversation.received:
        code = dig(message.body, "error", "code")
        if message.is_request:
            text = f"the server sent the request {one_line(message.method)}, which {conversation.revision} forbids"
            yield SERVER_REQUEST.broken(text, message.frame, subject=message.method)
        elif code == MISSING_CAPABILITY:
            yield from _capability_error(message)
        elif type(code) is int and (code == -32002 or -32099 <= code <= -32023):
            text = f"an error has the code {code}, which {conversation.revision} does not allow"
            yield RESERVED_CODE.broken(text, message.frame, subject=str(code))


def _capability_error(reply: Message) -> Iterator[Violation]:
    exchange = reply.frame.exchange
    # A stream that had begun before the need arose has no status left to give.
    if exchange and exchange.status != 400 and exchange.content_type != "text/event-stream":
        text = f"the error -32021 came with HTTP {exchange.status}, not 400"
        yield CAPABILITY_ERROR.broken(text, reply.frame, cause="status")
    if not isinstance(dig(reply.body, "error", "data", "requiredCapabilities"), dict):
        yield CAPABILITY_ERROR.broken("the error -32021 lacks data.requiredCapabilities", reply.frame, cause="-32021")


def _streams(conversation: Conversation) -> Iterator[Violation]:
    """Holds each notification to the requests that are open on its stream: one over HTTP, and any number on stdio."""
    running: dict[object, set[Message]] = defaultdict(set)
    tokens = set()
    for message in conversation.messages:
        frame, requests = message.frame, running[message.frame.exchange]
        if message.sent:
            tokens.add(repr(message.param("_meta", "progressToken")))
            if "id" in message.body:
                requests.add(message)
        elif message.partner:
            requests.discard(message.partner)
        elif message.method == "notifications/message":
            if not any(each.param("_meta", LOG_LEVEL) and each.method != _LISTEN for each in requests):
                yield UNASKED_LOG.broken("a log message came outside any request that set a log level", frame)
        elif frame.exchange and requests:
            token = repr(message.param("progressToken"))
            if message.method == "notifications/progress" and token in tokens:
                if all(repr(each.param("_meta", "progressToken")) != token for each in requests):
                    yield UNRELATED.broken("progress came on the stream of another request", frame)
            elif message.param("_meta", SUBSCRIPTION_ID) is not None and all(
                each.method != _LISTEN for each in requests
            ):
                text = f"a subscription's {one_line(message.method)} came on the stream of another request"
                yield UNRELATED.broken(text, frame)


def _subscriptions(conversation: Conversation) -> Iterator[Violation]:
    listens: dict[str, Message] = {}
    acknowledged: set[str] = set()
    for message in conversation.messages:
        method, frame = message.method, message.frame
        if message.sent and method == _LISTEN:
            listens[id_key(message.body.get("id"))] = message
        elif not message.sent and (method == _ACKNOWLEDGED or method in _CHOSEN_BY):
            tag = message.param("_meta", SUBSCRIPTION_ID)
            if (listen := listens.get(id_key(tag))) is None:
                has = "no subscriptionId" if tag is None else f"the subscriptionId {show_json(tag)} of no subscription"
                why = f"has {has}" if listens else "came to a client that has opened no subscription"
                yield SUBSCRIPTION.broken(f"{method} {why}", frame)
            elif method == _ACKNOWLEDGED:
                acknowledged.add(id_key(tag))
            elif id_key(tag) not in acknowledged:
                yield SUBSCRIPTION.broken(f"{method} came before the acknowledgement", listen.frame, frame)
            elif not listen.param("notifications", _CHOSEN_BY[method]):
                yield SUBSCRIPTION.broken(f"{method} came to a listener that did not choose it", listen.frame, frame)
