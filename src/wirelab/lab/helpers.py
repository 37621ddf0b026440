"""What stands around a server: talking to the built-in stub, and running a hook."""

import base64
import contextlib
import os
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from wirelab._util import limits, secrets
from wirelab._util.errors import Unreachable
from wirelab.lab.targets import checked_headers
from wirelab.protocol.transports import processes
from wirelab.protocol.transports.base import CONTAINER_NAME, Address, Disconnected, TimedOut
from wirelab.protocol.transports.response import fetch
from wirelab.protocol.wire.codec import NOT_JSON, decode, encode

_CONTROL_HEADER = "x-wirelab-stub"
_CONTROL_SECONDS = 30.0


@dataclass(frozen=True)
class Stub:
    """A running stub. Each method raises Unreachable if it has gone."""

    name: str
    url: str

    def set_route(
        self,
        method: str | None,
        path: str,
        status: int = 200,
        headers: Mapping[str, str] | None = None,
        body: bytes = b"",
        delay: float = 0.0,
        drop: bool = False,
    ) -> None:
        """Sets the answer to a method, or to any, at a path in which `*` matches anything. The newest match wins."""
        route = {"method": method and method.upper(), "path": path, "status": status, "delay": delay, "drop": drop}
        self._control(
            "route", {**route, "headers": checked_headers(headers or {}), "body": base64.b64encode(body).decode()}
        )

    def reset(self) -> None:
        """Forgets the routes and the requests."""
        self._control("reset")

    def take_requests(self) -> list[dict[str, Any]]:
        """Those since the last time: method, path, query, headers, text and, if the body is JSON, json."""
        taken = self._control("take")
        if taken["overflowed"]:
            limit = limits.STUB_BYTES // limits.MIB
            raise Unreachable(f"the stub '{self.name}' was sent more than the limit of {limit} MiB in one step")
        return [_described(request) for request in taken["requests"]]

    def _control(self, order: str, body: Any = None) -> Any:
        try:
            return decode(
                fetch("POST", self.url, {_CONTROL_HEADER: order}, encode(body), timeout=_CONTROL_SECONDS).body
            )
        except (Disconnected, TimedOut) as error:
            raise Unreachable(f"the stub '{self.name}' does not answer: {error}") from None


def _described(request: Mapping[str, Any]) -> dict[str, Any]:
    parts, body = urlsplit(request["target"]), base64.b64decode(request["body"])
    # The server's key for its upstream must not reach a report. Its request ids and API versions are no secrets.
    secrets.remember_headers({name: text for name, text in request["headers"].items() if secrets.is_secret_name(name)})
    secrets.remember_url(request["target"])
    query = parse_qs(parts.query, keep_blank_values=True)
    described = {
        "method": request["method"],
        "path": unquote(parts.path),
        "query": {name: values if values[1:] else values[0] for name, values in query.items()},
        "headers": request["headers"],
        "text": body.decode(errors="replace"),
    }
    with contextlib.suppress(limits.LimitExceeded):
        if (value := decode(body)) is not NOT_JSON:
            described["json"] = value
    return described


@dataclass(frozen=True)
class HookResult:
    status: int | None  # None if it was stopped for taking too long
    stdout: bytes
    stderr: str  # its end


def run_hook(name: str, address: Address, stdin: bytes, timeout: float) -> HookResult:
    """Runs a hook to its end, and ends whatever it leaves running. Raises Unreachable if it cannot be started."""
    container = f"wirelab-hook-{os.urandom(6).hex()}"
    command = [container if word == CONTAINER_NAME else word for word in address.command]
    # Files, unlike pipes, are never kept open by a child that the hook leaves behind.
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        given.write(stdin)
        given.seek(0)
        try:
            process = processes.launch(
                command, address.env, address.cwd, address.wrapper, stdin=given, stdout=out, stderr=err
            )
        except Disconnected as error:
            raise Unreachable(f"the hook '{name}': {error}") from None
        status = None
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                status = process.wait(timeout)
        finally:
            processes.end_tree(process.pid, processes.tree(process.pid) if status is None else [], grace=0)
            process.wait()
            if status is None and container in command:
                processes.remove_container(container)
        if out.seek(0, os.SEEK_END) > limits.FRAME_BYTES:
            raise Unreachable(f"the hook '{name}' wrote more than the limit of {limits.FRAME_BYTES // limits.MIB} MiB")
        out.seek(0)
        err.seek(max(0, err.seek(0, os.SEEK_END) - limits.KEPT_LOG_BYTES))
        return HookResult(status, out.read(), err.read().decode(errors="replace"))
