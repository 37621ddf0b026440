"""Servers whose memory is not where one would look first.

memory_servers.py worker           on stdio; its tool leaks in a process that starts at the first call
memory_servers.py proxy PORT TO    passes each connection on to the port TO
"""

import json
import socket
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor

kept = []


def leak(text):
    time.sleep(0.005)
    kept.append(b"x" * 50_000)
    return text


def worker():
    import puppet  # found beside this file only when it is run

    pool = ProcessPoolExecutor(1)
    for request in map(json.loads, sys.stdin):
        if request["method"] == "tools/call":
            text = pool.submit(leak, request["params"]["arguments"]["text"]).result()
            puppet.send({"id": request["id"], "result": puppet.text(text)})
        elif "id" in request:
            puppet.send({"id": request["id"], **puppet.answer(request["method"], request.get("params"), False)})


def proxy(port, to):
    def pump(source, sink):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)

    listener = socket.create_server(("127.0.0.1", int(port)))
    while True:
        ends = listener.accept()[0], socket.create_connection(("127.0.0.1", int(to)))
        for end in ends:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for pair in (ends, ends[::-1]):
            threading.Thread(target=pump, args=pair, daemon=True).start()


if __name__ == "__main__":
    {"worker": worker, "proxy": proxy}[sys.argv[1]](*sys.argv[2:])
