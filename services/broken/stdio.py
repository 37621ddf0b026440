"""The stdio transport."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

from services.broken import rpc, tools
from services.broken.exchange import Peer, RpcError
from services.broken.faults import die, die_if, on, used_up

_writing = threading.Lock()
_held = bytearray()


def serve() -> None:
    if on("locks"):
        _take_lock()
    if on("log-at-start"):
        _write(b"Server started, listening on stdio\n")
    if on("json-log"):
        _write(b'{"level":"info","msg":"server started"}\n')
    if on("leaves-child"):
        os.spawnv(os.P_NOWAIT, sys.executable, [sys.executable, "-Sc", "__import__('time').sleep(60)"])
    peer = Peer()
    for line in _lsp_bodies() if on("lsp-framing") else _lines():
        if not line.strip():
            die_if("blank-line-fatal")
        elif not (on("crlf-refused") and line.endswith(b"\r")):
            try:
                rpc.receive(rpc.decode(line), peer, _send)
            except RpcError as error:
                if on("bad-line-hangs"):
                    time.sleep(600)
                if not on("bad-line-ignored"):
                    _send(rpc.error_reply(error))
    _finish(peer)


def _take_lock() -> None:
    """Held until the process ends, as a file database's is."""
    if sys.platform == "win32":
        sys.exit("this needs flock, which Windows lacks")
    import fcntl
    import tempfile

    path = os.environ.get("BROKEN_LOCK") or os.path.join(tempfile.gettempdir(), f"broken-{os.getppid()}.lock")
    try:
        fcntl.flock(os.open(path, os.O_CREAT | os.O_RDWR), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        die("the database is locked")


def _finish(peer: Peer) -> None:
    # Give calls that were piped in with the EOF right behind them a moment to answer.
    deadline = time.monotonic() + 0.2
    while peer.running and time.monotonic() < deadline:
        time.sleep(0.005)
    peer.cancel_all()
    time.sleep(0.005)
    _write(bytes(_held) + (b"Shutting down\n" if on("log-at-exit") else b""))
    die_if("crash-on-eof")
    if on("ignores-eof") or (on("orphan") and tools.has_run):
        time.sleep(600)
    if on("slow-threads") and sys.platform == "linux":
        import ctypes

        threading.Timer(0.3, os._exit, [0]).start()
        ctypes.CDLL(None).pthread_exit(None)


def _lines() -> Iterator[bytes]:
    pending = b""
    while chunk := os.read(sys.stdin.fileno(), 1 << 20):
        if on("unicode-line-breaks"):
            chunk = chunk.replace("\u2028".encode(), b"\n")
        *lines, pending = (pending + chunk).split(b"\n")
        if on("chunk-is-message"):
            pending = b""
        yield from lines[:1] if on("first-line-only") else lines


def _lsp_bodies() -> Iterator[bytes]:
    length = 0
    for line in sys.stdin.buffer:
        if line.lower().startswith(b"content-length:"):
            length = int(line.partition(b":")[2])
        elif not line.strip() and length:
            yield sys.stdin.buffer.read(length)


def _send(message: Any) -> None:
    data = rpc.encode(message)
    if on("lsp-framing"):
        _write(b"Content-Length: %d\r\n\r\n%b" % (len(data), data))
    elif on("unflushed"):
        _held.extend(data + b"\n")
    else:
        _write(data if on("no-newline") else data + b"\n")


def _write(data: bytes) -> None:
    stream = sys.stderr if on("replies-on-stderr") else sys.stdout
    with _writing:
        try:
            if used_up("late-newline"):
                os.write(stream.fileno(), data[:-1])
                time.sleep(1)
                data = data[-1:]
            if used_up("logs-replies"):
                os.write(sys.stderr.fileno(), data)
                time.sleep(1)
            stream.buffer.write(data)
            stream.buffer.flush()
        except BrokenPipeError:
            os._exit(0)
