"""The built-in balancer, which stands in for nginx on the process backend and keeps the same contract (nginx.conf).

Usage: balancer PORT none|session|cookie POOL_FILE REPLICA_PORT...
"""

import asyncio
import contextlib
import re
import sys
from collections.abc import Sequence
from itertools import count
from pathlib import Path

import h11

from wirelab._util import limits

Headers = list[tuple[bytes, bytes]]

_SESSION = b"mcp-session-id"
_HOP_BY_HOP = {b"connection", b"keep-alive", b"transfer-encoding", b"te", b"upgrade", b"expect"}
_TAGGED_SESSION = re.compile(rb"r(\d+)\.(.+)")
_NO_SUCH_TASK = (400, 404)
_COOKIE = re.compile(rb"\bmcp_replica=(\d+)")


class Peer:
    """One side of an HTTP connection."""

    def __init__(
        self, role: type[h11.CLIENT] | type[h11.SERVER], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.http = h11.Connection(role, max_incomplete_event_size=limits.HTTP_HEAD_BYTES)
        self.reader, self.writer = reader, writer

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            if self.http.they_are_waiting_for_100_continue:
                await self.send(h11.InformationalResponse(status_code=100, headers=[]))
            self.http.receive_data(await self.reader.read(65536))
        return event

    async def send(self, *events: h11.Event) -> None:
        self.writer.write(b"".join(self.http.send(event) or b"" for event in events))
        await self.writer.drain()

    async def ask(self, head: h11.Request, body: bytes) -> h11.Response | None:
        """Sends a request, and returns the head of its response, or None if the connection broke."""
        with contextlib.suppress(OSError, h11.ProtocolError):
            await self.send(head, h11.Data(data=body), h11.EndOfMessage())
            while isinstance(event := await self.receive(), h11.InformationalResponse):
                pass
            return event if isinstance(event, h11.Response) else None
        return None

    async def refuse(self, status: int) -> None:
        await self.send(h11.Response(status_code=status, headers=[("content-length", "0")]), h11.EndOfMessage())

    async def until_it_hangs_up(self) -> None:
        with contextlib.suppress(OSError):
            while data := await self.reader.read(65536):
                self.http.receive_data(data)


class Balancer:
    def __init__(self, affinity: str, pool_file: Path, ports: Sequence[int]) -> None:
        self._affinity, self._pool_file = affinity, pool_file
        self._ports = dict(enumerate(ports, 1))
        self._turns = count()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client = Peer(h11.SERVER, reader, writer)
        with contextlib.suppress(OSError, h11.ProtocolError), contextlib.closing(writer):
            try:
                while isinstance(request := await client.receive(), h11.Request):
                    await self._answer(client, request)
                    client.http.start_next_cycle()  # raises unless the connection can be used again
            except h11.RemoteProtocolError:
                await client.refuse(400)

    async def _answer(self, client: Peer, request: h11.Request) -> None:
        body = bytearray()
        while isinstance(event := await client.receive(), h11.Data):
            body += event.data
            if len(body) > limits.FRAME_BYTES:
                return await client.refuse(413)
        # A client cancels a stateless call by hanging up, so that must reach the replica.
        tasks = [
            asyncio.create_task(work) for work in (self._forward(client, request, body), client.until_it_hangs_up())
        ]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        return None

    async def _forward(self, client: Peer, request: h11.Request, body: bytearray) -> None:
        pinned, headers = self._pinned(request)
        headers = [pair for pair in headers if pair[0] not in _HOP_BY_HOP and pair[0] != b"content-length"]
        headers += [(b"x-forwarded-for", b"127.0.0.1"), (b"x-forwarded-proto", b"http"), (b"connection", b"close")]
        if body or request.method == b"POST":
            headers.append((b"content-length", b"%d" % len(body)))
        # A task lives on the replica that made up its id, so they are asked in turn until one does not refuse.
        seeks_task = self._affinity == "session" and dict(headers).get(b"mcp-method", b"").startswith(b"tasks/")
        with contextlib.ExitStack() as closing, contextlib.suppress(OSError, h11.ProtocolError):
            answered = None
            for number in self._candidates(pinned):
                try:
                    replica = Peer(h11.CLIENT, *await asyncio.open_connection("127.0.0.1", self._ports[number]))
                except OSError:
                    continue  # nothing was sent, so another replica can take it
                closing.callback(replica.writer.close)
                head = h11.Request(method=request.method, target=request.target, headers=headers)
                if response := await replica.ask(head, bytes(body)):
                    answered = replica, response, number
                    if not (seeks_task and response.status_code in _NO_SUCH_TASK):
                        break
                elif request.method != b"GET":
                    break  # it may have run, so it is not sent again
            if answered:
                await self._pass_back(client, *answered)
        if client.http.our_state is h11.SEND_RESPONSE:
            await client.refuse(502)

    async def _pass_back(self, client: Peer, replica: Peer, response: h11.Response, number: int) -> None:
        headers = self._tagged([pair for pair in response.headers if pair[0] not in _HOP_BY_HOP], number)
        await client.send(h11.Response(status_code=response.status_code, headers=headers, reason=response.reason))
        while isinstance(event := await replica.receive(), h11.Data):
            await client.send(event)
        await client.send(h11.EndOfMessage())

    def _pinned(self, request: h11.Request) -> tuple[int | None, Headers]:
        """The replica that the request's session lives on, and the headers without the tag that says so."""
        headers, found = list(request.headers), None
        for index, (name, value) in enumerate(headers):
            if self._affinity == "session" and name == _SESSION and (found := _TAGGED_SESSION.fullmatch(value)):
                headers[index] = (name, found[2])
            elif self._affinity == "cookie" and name == b"cookie":
                found = _COOKIE.search(value)
        return int(found[1]) if found else None, headers

    def _tagged(self, headers: Headers, number: int) -> Headers:
        if self._affinity == "session":
            return [(name, b"r%d.%b" % (number, value) if name == _SESSION else value) for name, value in headers]
        if self._affinity == "cookie":
            return [*headers, (b"set-cookie", b"mcp_replica=%d; Path=/; HttpOnly" % number)]
        return headers

    def _candidates(self, pinned: int | None) -> list[int]:
        """The replicas to try, in order."""
        kind, _, which = (self._pool_file.read_text() if self._pool_file.exists() else "").partition("_")
        first = pinned if pinned in self._ports else int(which) if kind == "only" else None
        if first:
            return [first, *(number for number in self._ports if number != first)]
        numbers = [number for number in self._ports if str(number) != which]
        turn = next(self._turns) % len(numbers)
        return numbers[turn:] + numbers[:turn]


async def main(port: str, affinity: str, pool_file: str, *replica_ports: str) -> None:
    balancer = Balancer(affinity, Path(pool_file), [*map(int, replica_ports)])
    await (await asyncio.start_server(balancer.serve, "127.0.0.1", int(port), backlog=4096)).serve_forever()


if __name__ == "__main__":
    limits.allow_many_files()
    asyncio.run(main(*sys.argv[1:]))
