"""JSON-RPC: bytes to messages, messages to handlers, and replies to bytes."""

import contextlib
import json
import threading
from typing import Any

from services.broken import methods, tools
from services.broken.exchange import Cancelled, Exchange, Json, Peer, RpcError, Send
from services.broken.faults import die_if, on

_LONG_METHODS = ("tools/call", "subscriptions/listen")
_NOTIFICATIONS = ("notifications/initialized", "notifications/cancelled", "notifications/roots/list_changed")
_one_at_a_time = threading.Lock()


def decode(data: bytes) -> Any:
    if len(data) > 65536:
        die_if("large-request-fatal")
    try:
        return json.loads(data.decode("latin-1" if on("not-utf8") else "utf-8"))
    except (ValueError, RecursionError) as error:
        die_if("bad-bytes-fatal" if isinstance(error, UnicodeError) else "bad-line-fatal")
        raise RpcError(-32700, "Parse error") from None


def encode(message: Any) -> bytes:
    text = json.dumps(message, ensure_ascii=False, indent=2 if on("pretty-json") else None)
    if on("duplicate-keys"):
        text = text.replace('"isError": false', '"isError": true, "isError": false')
    return text.encode("latin-1", "replace") if on("latin1-output") else text.encode("utf-8", "backslashreplace")


def error_reply(error: RpcError, request_id: object = None) -> Json:
    reply: Json = {"jsonrpc": "2.0", "id": None if on("error-loses-id") else request_id, "error": error.body}
    if request_id is None and not on("null-id-on-parse-error"):
        del reply["id"]
    if on("no-jsonrpc-field"):
        del reply["jsonrpc"]
    if on("error-code-is-text"):
        error.body["code"] = str(error.body["code"])
    return reply


def receive(message: Any, peer: Peer, send: Send, *, wait: bool = False) -> None:
    """Act on one decoded message. Long requests get a thread, unless the caller has one to `wait` in."""
    if not isinstance(message, dict):
        die_if("non-object-fatal")
        if isinstance(message, list) and message and peer.revision == "2025-03-26" and not on("no-batches"):
            _batch(message, peer, send)
        else:
            send(error_reply(RpcError(-32600, "A message is a JSON object")))
        return
    request_id = message["id"] if type(message.get("id")) in (str, int) else None
    if "method" not in message and ("result" in message or "error" in message):
        if request_id in peer.questions:
            if not on("answer-never-read"):
                peer.questions[request_id].put(message)
        else:
            die_if("stray-response-fatal")
            if on("answers-response") and request_id is not None:
                send(error_reply(RpcError(-32600, "Invalid request"), request_id))
    elif not _well_formed(message):
        send(error_reply(RpcError(-32600, "Invalid request"), request_id))
    elif request_id is None or (request_id == 0 and on("id-zero-ignored")):
        _notification(message, peer, send)
    elif not (on("drops-when-busy") and any(running.method == "tools/call" for running in list(peer.running.values()))):
        exchange = peer.running[request_id] = Exchange(message, peer, send)
        if exchange.method in _LONG_METHODS and not wait:
            threading.Thread(target=_answer, args=(exchange,), daemon=True).start()
        else:
            _answer(exchange)


def _well_formed(message: Json) -> bool:
    return (
        (message.get("jsonrpc") == "2.0" or on("jsonrpc-unchecked"))
        and isinstance(message.get("method"), str)
        and isinstance(message.get("params", {}), dict)
        and type(message.get("id", 0)) in ((int,) if on("string-id-refused") else (str, int))
    )


def _batch(messages: list[Any], peer: Peer, send: Send) -> None:
    replies: list[Json] = []
    for message in messages:
        receive(message, peer, lambda sent: send(sent) if "method" in sent else replies.append(sent), wait=True)
    if replies:
        send(replies)


def _notification(message: Json, peer: Peer, send: Send) -> None:
    if on("answers-notification"):
        send({"jsonrpc": "2.0", "id": None, "result": {}})
    if message["method"] not in _NOTIFICATIONS:
        die_if("unknown-notification-fatal")
        if on("answers-unknown-notification"):
            send({"jsonrpc": "2.0", "id": None, "error": {"code": -32601, "message": "Method not found"}})
    request_id = message.get("params", {}).get("requestId")
    if message["method"] == "notifications/cancelled" and type(request_id) in (str, int) and request_id in peer.running:
        die_if("crash-on-cancel")
        if on("cancel-stops-all"):
            peer.cancel_all()
        elif (exchange := peer.running.get(request_id)) and not on(
            "cancel-ignored" if exchange.stateless else "old-cancel-ignored"
        ):
            exchange.cancelled.set()


def _answer(exchange: Exchange) -> None:
    blocking = on("one-call-blocks-all") and exchange.method != "subscriptions/listen"
    try:
        with _one_at_a_time if blocking else contextlib.nullcontext():
            reply: Json = {"jsonrpc": "2.0", "id": _reply_id(exchange.id), "result": methods.result_of(exchange)}
    except RpcError as error:
        reply = error_reply(error, _reply_id(exchange.id))
    except Cancelled:
        if exchange.stateless or not on("confirms-cancel"):
            return
        reply = error_reply(RpcError(-32800, "Request cancelled"), exchange.id)
    finally:
        exchange.peer.running.pop(exchange.id, None)
    if on("result-and-error"):
        reply.setdefault("error", None)
    exchange.send(reply)
    if on("duplicate-reply") and exchange.method == "tools/list":
        exchange.send(reply)
    if on("progress-after-reply") and exchange.method == "tools/call":
        tools.report_progress(exchange, 1000, 1000)


def _reply_id(request_id: str | int) -> str | int:
    if on("id-changes-type") and isinstance(request_id, str) and request_id.isdecimal():
        return int(request_id)
    if on("id-truncated") and isinstance(request_id, int):
        return (request_id + 2**31) % 2**32 - 2**31
    return request_id
