"""The relay before one upstream API: it notes each request, and has it answered. Bodies stream through it.

It runs on threads of the command that needs it. Only `wirelab up`, whose lab outlives the command, gives it a process,
which takes the same orders over HTTP: a request with the control header is the lab's, so no path is reserved.
"""

import contextlib
import json
import socket
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import chain
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import h11

from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab.lab.listener import CHUNK, END, HOP_HEADERS, HttpListener, HttpRequest
from wirelab.lab.upstream.api import Api
from wirelab.lab.upstream.messages import ApiRequest, ApiResponse
from wirelab.lab.upstream.relays import CONTROL_HEADER
from wirelab.lab.upstream.routes import Route
from wirelab.protocol.transports.base import Disconnected, TimedOut, Tls, spawn
from wirelab.protocol.transports.http import HttpResponse, is_loopback, origin
from wirelab.protocol.transports.http_policy import http_client
from wirelab.protocol.transports.lean_client import LeanClient, LeanResponse

if TYPE_CHECKING:
    from wirelab.lab.upstream.fake_api import FakeApi
    from wirelab.lab.upstream.openapi import Description
    from wirelab.lab.upstream.recording import Recording

_NO_ANSWER, _BAD_GATEWAY = 501, 502
_HEAD_BYTES = 1024  # what a noted request is taken to cost, besides its body
_ABOUT_THE_BODY = ("content-length", "content-encoding")


@dataclass
class _SetRoute:
    route: Route
    label: Any  # the caller's name for it
    uses: int = 0


class Relay:
    def __init__(self, api: Api, port: int = 0) -> None:
        """Raises InputError for a description or a recording that cannot be read."""
        self.api = api
        self.description: Description | None = None
        self._fake: FakeApi | None = None
        self._recording: Recording | None = None
        if api.openapi:
            from wirelab.lab.upstream import fake_api, openapi

            import_module("openapi_core")  # it takes a second, which would count against the first request's time-out
            self.description = openapi.load_description(api.openapi)
            self._fake = fake_api.FakeApi(self.description, api.has_tenants)
        if api.recording:
            from wirelab.lab.upstream import recording

            self._recording = recording.Recording(Path(api.recording), api.records)
        self._client = http_client(api.url, Tls(api.authority)) if api.may_forward else None
        self._real_origin = f"{urlsplit(api.url).scheme}://{urlsplit(api.url).netloc.rpartition('@')[2]}"
        self._lock = threading.Lock()
        self.was_asked = self.was_asked_for_a_token = False
        self._routes: list[_SetRoute] = []  # the newest last
        self._requests: list[ApiRequest] = []
        self._request_bytes = self._response_bytes = 0
        self._released = threading.Event()  # ends the delays of the routes that there are now
        self.listener = HttpListener(port, HttpRequest)
        self.url = self.listener.origin

    def serve(self) -> None:
        self.listener.serve(self.handle)

    def close(self) -> None:
        self._released.set()
        self.listener.close()
        if self._client:
            self._client.close()
        self._save_recording()

    def _save_recording(self) -> None:
        if self._recording:
            self._recording.save(self._real_origin)

    def control(self, order: str, given: dict[str, Any]) -> Any:
        """Carries out one of the lab's orders: route, take, reset or begin. What it takes and gives is JSON."""
        if order == "route":
            self._routes.append(_SetRoute(Route.in_folder(given["route"], Path(given["folder"])), given["label"]))
            return {}
        with self._lock:
            requests, self._requests = self._requests, []
            if requests and self._request_bytes > limits.STUB_BYTES:
                requests[-1].is_truncated = True  # and those after it were not kept
            self._request_bytes = self._response_bytes = 0
        if order == "take":
            return {"requests": [self._document(request) for request in requests]}
        self._save_recording()
        if order == "begin" and self._fake:
            self._fake.forget()
        if order == "begin" and self._recording:
            self._recording.turn_to(given["scenario"])
        routes, self._routes = self._routes, []
        self._released.set()
        self._released = threading.Event()
        return {"unused": [entry.label for entry in routes if not entry.uses]}

    def _document(self, request: ApiRequest) -> dict[str, Any]:
        """It is held to the description only now, which keeps that off the request's path."""
        document = request.as_document()
        if not self.description or request.is_truncated:
            return document
        if not (found := self.description.find(request, urlsplit(self.api.url).path)):
            message = "the description has no such operation"
            return document | {"violation": {"place": "", "keyword": "operation", "value": None, "message": message}}
        operation, values = found
        document["operation"] = f"{operation.method} {operation.template}"
        if violation := operation.violation(request, values) if request.violation is ... else request.violation:
            document["violation"] = violation._asdict()
        is_success = request.is_json_of_a_route and request.response and request.response.status < 300
        if is_success and (violation := operation.violation(request, values, of_response=True)):
            document["response"]["violation"] = violation._asdict()
        return document

    def handle(self, client: HttpRequest) -> None:
        pieces = client.body_pieces()
        if (order := client.headers.get(CONTROL_HEADER)) and client.is_local:
            return self._obey(client, order, json.loads(b"".join(pieces)))
        if self._client and (client.method == "PRI" or client.headers.get("upgrade", "").lower() == "websocket"):
            return self._tunnel(client)
        body = bytearray()
        for piece in pieces:
            body += piece
            if len(body) > limits.STUB_BYTES:
                break
        request = ApiRequest(client.method, client.target, client.headers, bytes(body), len(body) > limits.STUB_BYTES)
        released, route = self._released, self._note(request)
        if route and route.forward:
            self._answer(request, pieces, None)
        if route:
            _drain(pieces)
            answer, request.response = (request.response, request.answered_by), None
            request.answered_by = "nobody"  # as long as it is held
            if route.stall:
                _send_half(client, (route.passes_on_the_answer and answer[0]) or route.response(self.url, request))
            _wait(client, released, route.delay)
            request.response, request.answered_by = answer
            if route.drop or route.stall or not (route.passes_on_the_answer and request.response):
                reached_at = f"http://{client.headers.get('host')}"
                response = None if route.drop or route.stall else route.response(reached_at, request)
                request.response, request.answered_by = response, "route"
                request.is_json_of_a_route, request.problem = route.gives_json, ""
        else:
            self._answer(request, pieces, client)
        request.ended = perf_counter()
        if request.response and client.http.our_state is h11.SEND_RESPONSE:
            _drain(pieces)
            client.status, client.response_headers = request.response.status, request.response.headers
            encoding = request.response.headers.get("content-encoding")
            client.answer(bytes(request.response.body), **({"content-encoding": encoding} if encoding else {}))
        return None

    def _obey(self, client: HttpRequest, order: str, given: dict[str, Any]) -> None:
        try:
            client.answer(json.dumps(self.control(order, given)).encode())
        except InputError as error:
            client.answer(json.dumps({"error": str(error)}).encode())

    def _note(self, request: ApiRequest) -> Route | None:
        """Keeps the request, and gives the newest route that matches it and is not used up."""
        self.was_asked = True
        self.was_asked_for_a_token |= b"grant_type" in request.body
        with self._lock:
            if self._request_bytes <= limits.STUB_BYTES:
                self._requests.append(request)
            self._request_bytes += len(request.body) + _HEAD_BYTES
            for entry in reversed(self._routes):
                if entry.uses != entry.route.times and entry.route.matches(request):
                    entry.uses += 1
                    return entry.route
        return None

    def _answer(self, request: ApiRequest, rest: Iterator[bytes], client: HttpRequest | None) -> None:
        """Gives the request the answer that it has without a route. The real API's is streamed to `client`."""
        if self._client:
            self._forward(request, rest, client)
        elif self._recording and (recorded := self._recording.answer(request)):
            request.response, request.answered_by = recorded, "recording"
        elif self._fake and (made_up := self._fake.answer(request, urlsplit(self.api.url).path)):
            request.response, request.answered_by = made_up, "description"
        else:
            _refuse(request, _NO_ANSWER, self._why_no_answer())

    def _why_no_answer(self) -> str:
        if self._recording:
            return "the recording has no such request; `wirelab run --update` records it"
        if self.api.is_stub:
            return "no `stub` step gives an answer to it"
        return f"generated calls do not go to {origin(self.api.url)[1]}, which is not `disposable`"

    def _forward(self, request: ApiRequest, rest: Iterator[bytes], client: HttpRequest | None) -> None:
        try:
            with contextlib.closing(self._send(request, rest)) as answer:
                if client:
                    client.on_client_left = answer.close
                status, headers = answer.head(perf_counter() + limits.SECONDS)
                request.response, request.answered_by = ApiResponse(status, headers, bytearray()), "upstream"
                if self._recording:  # a copy, as a route may yet replace the answer
                    self._recording.add(replace(request))
                self._pass_back(request, request.response, answer, client)
        except (Disconnected, TimedOut) as error:
            if not request.response and not (client and client.is_over):
                _refuse(request, _BAD_GATEWAY, f"{self._real_origin} did not answer: {error}")

    def _send(self, request: ApiRequest, rest: Iterator[bytes]) -> HttpResponse:
        assert self._client
        url, deadline = self._real_origin + request.target, perf_counter() + limits.SECONDS
        # A helper on this machine keeps the relay's Host, so that the links which it makes lead back here.
        own = ("content-encoding", "host") if is_loopback(url) else ("content-encoding",)
        headers = {name: value for name, value in request.headers.items() if name not in HOP_HEADERS or name in own}
        if not (request.is_truncated and isinstance(self._client, LeanClient)):
            return self._client.start(request.method, url, headers, request.body + b"".join(rest), deadline)
        length = request.headers.get("content-length")
        headers |= {"content-length": length} if length else {"transfer-encoding": "chunked"}
        connection = self._client.send(url, self._client.head(request.method, url, headers, 0), deadline)
        with contextlib.suppress(OSError):  # an API may refuse a large body before it has all been sent
            for piece in chain([request.body], rest, [b""]):
                connection.sendall(piece if length else b"%x\r\n%b\r\n" % (len(piece), piece))
        return LeanResponse(self._client, connection, reusable=False)

    def _pass_back(
        self, request: ApiRequest, kept: ApiResponse, answer: HttpResponse, client: HttpRequest | None
    ) -> None:
        assert isinstance(kept.body, bytearray)
        if not self.api.intercept:
            for name in kept.headers.keys() & {"location", "link"}:
                kept.headers[name] = kept.headers[name].replace(self._real_origin, self.url)
        head: dict[str, str] | None = {name: kept.headers[name] for name in _ABOUT_THE_BODY if name in kept.headers}
        if client:
            client.status, client.response_headers = kept.status, kept.headers
            if "content-length" not in kept.headers:  # it may be a stream, whose first event is a long time coming
                client.write(head=head)
                head = None
        while request.method != "HEAD" and (piece := answer.read(None)):
            self._response_bytes += len(piece)
            kept.is_truncated |= self._response_bytes > limits.STUB_BYTES and client is not None
            if not kept.is_truncated:
                kept.body += piece
            if client:
                client.write(h11.Data(piece), head=head)
                head = None
        if client:
            client.write(END, head=head)

    def _tunnel(self, client: HttpRequest) -> None:
        """Passes a WebSocket, or HTTP/2 such as gRPC's, through unwatched."""
        assert self._client
        fields = "".join(f"{name}: {value}\r\n" for name, value in client.headers.items())
        head = f"{client.method} {client.target} HTTP/{'2.0' if client.method == 'PRI' else '1.1'}\r\n{fields}\r\n"
        begun = head.encode(errors="surrogateescape") + client.http.trailing_data[0]
        with contextlib.suppress(Disconnected, TimedOut):
            direct = LeanClient(self.api.url, Tls(self.api.authority))
            with direct.send(self.api.url, begun, perf_counter() + limits.SECONDS) as far:
                spawn(_copy, client.connection, far)
                _copy(far, client.connection)


def _refuse(request: ApiRequest, status: int, problem: str) -> None:
    request.response, request.problem = ApiResponse.of_json(status, {"error": problem}), problem


def _send_half(client: HttpRequest, response: ApiResponse) -> None:
    client.status, client.response_headers = response.status, response.headers
    half = bytes(response.body[: len(response.body) // 2])
    client.write(h11.Data(half), head={"content-length": str(len(response.body) or 1)})


def _drain(pieces: Iterator[bytes]) -> None:
    for _ in pieces:
        pass


def _wait(client: HttpRequest, released: threading.Event, seconds: float) -> None:
    """Waits, unless the routes are removed meanwhile. A client that has left is noticed within a second."""
    until = perf_counter() + seconds
    while (left := until - perf_counter()) > 0 and not client.is_over and not released.wait(min(left, 1.0)):
        pass


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(CHUNK):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
