"""Turns a TARGET into an address, running the lab's server for as long as the client needs it."""

import asyncio
import os
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TypedDict
from urllib.parse import urlsplit

from wirelab._util.errors import InputError, Unreachable, WirelabError
from wirelab._util.text import printable
from wirelab.client.attempt import Failure, last_lines
from wirelab.client.host import in_background
from wirelab.lab.connector import Connector
from wirelab.lab.finding import one_endpoint
from wirelab.lab.flags import ConnectionFlags
from wirelab.lab.opening import find_target, open_target
from wirelab.lab.targets import checked_headers
from wirelab.protocol.revisions import SSE, STDIO, STREAMABLE_HTTP
from wirelab.protocol.transports.http import origin


class EndpointInfo(TypedDict):
    transport: str
    hostname: str | None
    port: int | None
    url: str | None
    """Without its password and query, which may hold a key."""


class Endpoint:
    def __init__(
        self,
        text: str | os.PathLike[str],
        transport: str | None,
        headers: Mapping[str, str],
        env: Mapping[str, str],
        ca: Path | None = None,
        cert: Path | None = None,
        key: Path | None = None,
    ) -> None:
        if transport not in (None, STDIO, SSE, STREAMABLE_HTTP):
            raise ValueError(f"transport must be {STDIO}, {SSE} or {STREAMABLE_HTTP}, not {transport!r}")
        self._flags = ConnectionFlags(
            [transport] if transport else [],
            headers=[f"{name}: {value}" for name, value in headers.items() if value is not None],
            env=[f"{name}={value}" for name, value in env.items()],
            ca=ca,
            cert=cert,
            key=key,
        )
        self._near = Path.cwd() / "lab.yaml"  # the folder may change before the first use
        try:
            checked_headers(headers)
            _ = self._flags.tls  # read now, as the folder may change
            self._target = one_endpoint(find_target(os.fspath(text), self._flags))
            self._endpoint = self._target.endpoints[0]
        except InputError as error:
            raise ValueError(printable(str(error))) from None
        self.label = self._target.label
        self._url = self._endpoint.url
        self._keeper: asyncio.Task[None] | None = None
        self._started: asyncio.Future[Connector | Failure]

    def info(self) -> EndpointInfo:
        transport = self._endpoint.transport
        # A lab server's port is known only once it runs.
        if not self._url or "${" in self._url:
            return EndpointInfo(transport=transport, hostname=None, port=None, url=None)
        parts = urlsplit(self._url)
        _, hostname, port = origin(self._url)
        url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        return EndpointInfo(transport=transport, hostname=hostname, port=port, url=url)

    async def connector(self) -> Connector:
        loop = asyncio.get_running_loop()
        if self._keeper is None or self._keeper.done() or self._keeper.get_loop() is not loop:
            self._started = loop.create_future()
            self._keeper = in_background(self._keep(self._started))
            self._keeper.add_done_callback(partial(_give_up, self._started))
        outcome = await asyncio.shield(self._started)
        if isinstance(outcome, Failure):
            raise outcome
        self._url = outcome.address.url
        return outcome

    async def release(self) -> None:
        keeper, self._keeper = self._keeper, None
        if keeper and not keeper.done() and keeper.get_loop() is asyncio.get_running_loop():
            keeper.cancel()
            await asyncio.wait([keeper])

    async def _keep(self, started: "asyncio.Future[Connector | Failure]") -> None:
        """Keeps the lab running until it is cancelled, which the end of the event loop does too."""
        stack = ExitStack()
        starting = asyncio.get_running_loop().run_in_executor(None, self._start, stack)
        try:
            started.set_result(await asyncio.shield(starting))
            if not isinstance(started.result(), Failure):
                await asyncio.Event().wait()
        finally:
            await asyncio.wait([starting])
            await asyncio.to_thread(stack.close)

    def _start(self, stack: ExitStack) -> Connector | Failure:
        try:
            return stack.enter_context(open_target(self._target, self._flags, near=self._near)).connector()
        except (WirelabError, OSError) as error:
            stack.close()
            log = last_lines(error.log) if isinstance(error, Unreachable) else ""
            return Failure(f"{error}. Its log ends:\n{log}" if log else str(error), passing=False)


def _give_up(started: "asyncio.Future[Connector | Failure]", _: object) -> None:
    if not started.done():
        started.set_result(Failure("the client was closed", passing=False))
