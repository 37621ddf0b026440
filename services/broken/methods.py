"""The result of each method, in both eras."""

import os
import signal
from collections.abc import Callable

from services.broken import catalog, tools
from services.broken.exchange import (
    HANDSHAKE_REVISIONS,
    LOG_LEVELS,
    META,
    STATELESS_REVISION,
    Cancelled,
    Exchange,
    Json,
    RpcError,
)
from services.broken.faults import die_if, on

SERVER_INFO = {"name": "broken", "version": "1.0.0"}
REVISIONS = [STATELESS_REVISION, *reversed(HANDSHAKE_REVISIONS)]
_CACHED = ("server/discover", "resources/read")


def result_of(exchange: Exchange) -> Json:
    if on("aborts") and exchange.method == "initialize":
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))  # not SIGABRT, which may leave a core file
    if on("params-required") and "params" not in exchange.request:
        raise RpcError(-32602, "params is required")
    if on("meta-refused") and any(not key.startswith((META, "progressToken")) for key in exchange.meta):
        raise RpcError(-32602, "Unrecognized key in _meta")
    if exchange.stateless and any(map(on, ("old-revision", "own-issuer", "audio-too-early", "aborts"))):
        raise RpcError(-32601, f"Method not found: {exchange.method}")
    if exchange.stateless:
        return _stateless_result(exchange)
    handler = _handler(exchange.method, _HANDSHAKE)
    if exchange.peer.revision is None and exchange.method not in ("initialize", "ping"):
        die_if("uninitialized-fatal")
        raise RpcError(-32600, "Send initialize first")
    return handler(exchange)


def is_known(method: str) -> bool:
    return method in _HANDSHAKE


def unsupported_revision(requested: object) -> RpcError:
    return RpcError(-32022, "Unsupported protocol version", {"requested": str(requested), "supported": REVISIONS})


def _stateless_result(exchange: Exchange) -> Json:
    revision = exchange.meta.get(META + "protocolVersion", STATELESS_REVISION)
    is_trusted = on("stateless-any-revision") or (on("checks-revision-once") and exchange.peer.discovered)
    if revision != STATELESS_REVISION and not is_trusted:
        raise unsupported_revision(revision)
    if not isinstance(exchange.meta.get(META + "clientCapabilities"), dict) and not on("meta-unchecked"):
        raise RpcError(-32602, f"_meta lacks {META}clientCapabilities")
    if on("needs-discover") and not exchange.peer.discovered and exchange.method != "server/discover":
        raise RpcError(-32600, "Call server/discover first")
    result: Json = {"resultType": "complete", "_meta": {META + "serverInfo": SERVER_INFO}}
    if on("anonymous-discover"):
        del result["_meta"]
    elif on("bad-traceparent"):
        result["_meta"]["traceparent"] = "42"
    if on("defers") and exchange.method in ("resources/read", "prompts/get") and "requestState" not in exchange.params:
        return {"resultType": "input_required", "requestState": "again"}
    if on("serves-dropped-methods") and exchange.method == "ping":
        return result
    result |= _handler(exchange.method, _STATELESS)(exchange)
    cached = exchange.method in _CACHED or exchange.method.endswith("/list")
    if cached and not (on("no-cache-hints") and exchange.method == "resources/read"):
        varies = on("cache-scope-varies") and "cursor" in exchange.params
        result |= {"ttlMs": 0, "cacheScope": "public" if varies else "private"}
    if on("half-migrated") and exchange.method == "tools/list":
        del result["resultType"]
    return result


def _handler(method: str, era: dict[str, Callable[[Exchange], Json]]) -> Callable[[Exchange], Json]:
    removed = (
        (on("no-ping") and method == "ping")
        or (on("no-discover") and method == "server/discover")
        or (on("advertises-unserved-revision") and method == "initialize")
        or (on("declared-not-implemented") and method.startswith("prompts/"))
        or (on("subscribe-not-implemented") and method.endswith("subscribe"))
    )
    if method in era and not removed:
        return era[method]
    if on("unknown-method-ignored"):
        raise Cancelled
    if on("unknown-method-succeeds"):
        return lambda _: {}
    raise RpcError(
        -32603 if on("unknown-method-wrong-code") and era is _HANDSHAKE else -32601, f"Method not found: {method}"
    )


def _capabilities(exchange: Exchange) -> Json:
    declared: Json = {"tools": {}, "resources": {"subscribe": True}, "prompts": {}, "logging": {}, "completions": {}}
    if exchange.stateless:
        declared["tools"] = {"listChanged": True}
    elif on("listing-changes-list"):
        declared["prompts"] = {"listChanged": True}
    if on("undeclared-tools"):
        del declared["tools"]
    if on("undeclared-completions"):
        del declared["completions"]
    if on("undeclared-logging"):
        del declared["logging"]
    return declared


def _initialize(exchange: Exchange) -> Json:
    peer, offered, capabilities = (
        exchange.peer,
        exchange.params.get("protocolVersion"),
        exchange.params.get("capabilities"),
    )
    if peer.revision:
        die_if("second-initialize-fatal")
        raise RpcError(-32600, "Already initialized")
    if not isinstance(offered, str) or not isinstance(capabilities, dict):
        raise RpcError(-32602, "initialize takes protocolVersion and capabilities")
    if on("initialize-refused"):
        raise RpcError(-32603, "The database is not configured")
    if on("strict-initialize") and set(capabilities) - {"roots", "sampling", "elicitation"}:
        raise RpcError(-32602, "Unrecognized key in capabilities")
    if on("refuses-unknown-revision") and offered not in HANDSHAKE_REVISIONS:
        raise RpcError(-32603, "Unsupported protocol version")
    if on("lists-revisions-in-error") and offered not in HANDSHAKE_REVISIONS:
        raise RpcError(-32602, "Unsupported protocol version", {"supported": list(HANDSHAKE_REVISIONS)})
    if on("old-revision") and offered != "2025-06-18":
        raise RpcError(-32602, "Unsupported protocol version", {"supported": ["2025-06-18"], "requested": offered})
    if on("early-request"):
        exchange.send({"jsonrpc": "2.0", "id": "early", "method": "roots/list"})
    revision = offered if offered in HANDSHAKE_REVISIONS or on("claims-any-revision") else HANDSHAKE_REVISIONS[-1]
    if on("claims-old-revisions"):
        revision = min(offered, HANDSHAKE_REVISIONS[-1])
    if on("never-echoes-revision"):
        revision = "2025-06-18" if offered > "2025-06-18" else "2025-03-26"
    if on("invents-revision"):
        revision = "1.0"
    revision = "2025-03-26" if on("own-issuer") else "2024-11-05" if on("audio-too-early") else revision
    peer.revision, peer.capabilities = revision, capabilities
    result = {"protocolVersion": revision, "capabilities": _capabilities(exchange)}
    return result if on("no-server-info") else result | {"serverInfo": SERVER_INFO}


def _discover(exchange: Exchange) -> Json:
    exchange.peer.discovered = True
    return {
        "supportedVersions": REVISIONS[:1] if on("version-header-optional") else REVISIONS,
        "capabilities": _capabilities(exchange),
    }


def _text_param(exchange: Exchange, name: str) -> str:
    value = exchange.params.get(name)
    if not isinstance(value, str):
        raise RpcError(-32602, f"{exchange.method} takes {name}, a string")
    return value


def _read(exchange: Exchange) -> Json:
    uri = _text_param(exchange, "uri")
    if (
        on("needs-roots")
        and exchange.stateless
        and uri != "broken://pixel"
        and "roots" not in exchange.client_capabilities
    ):
        raise RpcError(-32021, "Reading needs roots", {"requiredCapabilities": {"roots": {}}})
    if found := catalog.contents(uri):
        return {"contents": [found]}
    if on("stateless-missing-empty" if exchange.stateless else "missing-resource-empty"):
        return {"contents": []}
    code = -32602 if exchange.stateless and not on("retired-error-code") else -32002
    raise RpcError(
        -32603 if on("missing-resource-wrong-code") and not exchange.stateless else code,
        "Resource not found",
        {"uri": uri},
    )


def _list_prompts(exchange: Exchange) -> Json:
    if on("listing-changes-list") and not exchange.stateless:
        exchange.notify("notifications/prompts/list_changed", {})
    return catalog.page(exchange, "prompts", catalog.PROMPTS)


def _prompt(exchange: Exchange) -> Json:
    name, arguments = _text_param(exchange, "name"), exchange.params.get("arguments")
    if name != "greet":
        if on("unknown-prompt-succeeds"):
            return {"messages": []}
        shown = name.encode("ascii", "replace").decode() if on("text-replaced") else name
        raise RpcError(-32602, f"Unknown prompt: {shown}")
    if on("prompt-unchecked") and not arguments:
        arguments = {"name": "whoever you are"}
    if not isinstance(arguments, dict) or not isinstance(arguments.get("name"), str):
        raise RpcError(-32602, "Missing argument: name")
    content = {"type": "text", "text": f"Say hello to {arguments['name']}."}
    if on("bad-media-type"):
        content = {"type": "image", "mimeType": "png", "data": catalog.pixel()}
    return {"messages": [{"role": "system" if on("system-role") else "user", "content": content}]}


def _complete(exchange: Exchange) -> Json:
    if not isinstance(exchange.params.get("argument"), dict) and not on("completion-unchecked"):
        raise RpcError(-32602, "completion/complete takes argument, an object")
    return {"completion": {"values": ["world"] * (101 if on("too-many-completions") else 1)}}


def _set_level(exchange: Exchange) -> Json:
    level = _text_param(exchange, "level")
    if level not in LOG_LEVELS or (level == "notice" and on("log-level-refused")):
        raise RpcError(-32602, f"Unknown level: {level}")
    exchange.peer.log_level = level
    return {}


def _subscribe(exchange: Exchange) -> Json:
    _text_param(exchange, "uri")
    return {}


def _listen(exchange: Exchange) -> Json:
    chosen = exchange.params.get("notifications")
    if not isinstance(chosen, dict):
        raise RpcError(-32602, "subscriptions/listen takes notifications, an object")
    tag = {} if on("listen-untagged") else {"_meta": {META + "subscriptionId": exchange.id}}
    honoured = {key: chosen[key] for key in ("toolsListChanged", "resourceSubscriptions") if key in chosen}
    if on("listen-unacknowledged"):
        exchange.notify("notifications/tools/list_changed", tag)
    else:
        exchange.notify("notifications/subscriptions/acknowledged", tag | {"notifications": honoured})
    if on("listen-unfiltered"):
        exchange.notify("notifications/prompts/list_changed", tag)
    exchange.pause(None)
    raise Cancelled


_COMMON: dict[str, Callable[[Exchange], Json]] = {
    "tools/list": lambda exchange: catalog.page(exchange, "tools", catalog.listed_tools(exchange)),
    "tools/call": tools.call,
    "resources/list": lambda exchange: catalog.page(exchange, "resources", catalog.resources()),
    "resources/templates/list": lambda exchange: catalog.page(exchange, "resourceTemplates", catalog.TEMPLATES),
    "resources/read": _read,
    "prompts/list": _list_prompts,
    "prompts/get": _prompt,
    "completion/complete": _complete,
}
_HANDSHAKE = _COMMON | {
    "initialize": _initialize,
    "ping": lambda _: {"status": "pong"} if on("ping-not-empty") else {},
    "logging/setLevel": _set_level,
    "resources/subscribe": _subscribe,
    "resources/unsubscribe": _subscribe,
}
_STATELESS = _COMMON | {"server/discover": _discover, "subscriptions/listen": _listen}
