"""Keeps the session of an `MCPClient`, and the lab that runs its server, for as long as the event loop needs them."""

import asyncio
import os
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypedDict, TypeVar
from urllib.parse import urlsplit

from wirelab._util.errors import InputError, Unreachable
from wirelab._util.text import printable
from wirelab.lab.finder import one_endpoint
from wirelab.lab.flags import ConnectionFlags
from wirelab.lab.opening import OpenTarget, find_target, open_target
from wirelab.lab.targets import checked_headers
from wirelab.protocol.revisions import TRANSPORTS
from wirelab.protocol.session import Session
from wirelab.protocol.transports.base import spawn
from wirelab.protocol.transports.http import origin

T = TypeVar("T")

# The event loop holds tasks weakly, and these must live to clean up after a client that was dropped unclosed.
_keepers: set["asyncio.Task[None]"] = set()


class EndpointInfo(TypedDict):
    transport: str
    hostname: str | None
    port: int | None
    url: str | None
    """Without its password and query, which may hold a key."""


def in_thread(function: Callable[..., T], *arguments: Any) -> "asyncio.Future[T]":
    """Runs blocking work on a thread of its own. In the loop's small pool, slow calls would hold up the others."""
    done: Future[T] = Future()
    done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            done.set_result(function(*arguments))
        except Exception as error:
            done.set_exception(error)

    spawn(run)
    waited = asyncio.wrap_future(done)
    waited.add_done_callback(lambda _: waited.cancelled() or waited.exception())  # or asyncio logs one nobody awaited
    return waited


class Link:
    def __init__(
        self,
        text: str | os.PathLike[str],
        transport: str | None,
        headers: Mapping[str, str],
        env: Mapping[str, str],
        certificates: Mapping[str, Any],
    ) -> None:
        if transport not in (None, *TRANSPORTS):
            raise ValueError(f"transport must be one of {', '.join(TRANSPORTS)}, not {transport!r}")
        self._flags = ConnectionFlags(
            [transport] if transport else [],
            headers=[f"{name}: {value}" for name, value in headers.items() if value is not None],
            env=[f"{name}={value}" for name, value in env.items()],
            **certificates,
        )
        self._near = Path.cwd() / "lab.yaml"  # the folder may change before the first use
        try:
            checked_headers(headers)
            _ = self._flags.tls  # read now, for the same reason
            self._target = one_endpoint(find_target(os.fspath(text), self._flags))
        except InputError as error:
            raise ValueError(printable(str(error))) from None
        self.label = self._target.label
        self._url = self._target.endpoints[0].url
        self._keeper: asyncio.Task[None] | None = None
        self._starting: asyncio.Future[OpenTarget]
        self._connecting: asyncio.Future[Session] | None = None

    def info(self) -> EndpointInfo:
        transport = self._target.endpoints[0].transport
        if not self._url or "${" in self._url:  # a lab server's port is known only once it runs
            return EndpointInfo(transport=transport, hostname=None, port=None, url=None)
        parts = urlsplit(self._url)
        _, hostname, port = origin(self._url)
        url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        return EndpointInfo(transport=transport, hostname=hostname, port=port, url=url)

    async def session(self, timeout: float) -> Session:
        """Gives the open session, which all tasks share, or opens one. Raises WirelabError or TimeoutError."""
        if not self._is_kept():
            self._starting, self._connecting = in_thread(self._start), None
            self._keeper = asyncio.create_task(_keep(self._starting))
            _keepers.add(self._keeper)
            self._keeper.add_done_callback(_keepers.discard)
        opened = await asyncio.shield(self._starting)
        last = self._last_session()
        if not self._connecting or (self._connecting.done() and (not last or last.router.ended)):
            self._connecting = in_thread(_connect, opened, timeout, last)
        try:
            return await asyncio.wait_for(asyncio.shield(self._connecting), timeout)
        except TimeoutError:
            await self.close()  # which ends the process that is still starting
            raise

    def forget(self, session: Session) -> None:
        """Has the next request open a new session. Those under way on this one still get their own refusals."""
        if self._last_session() is session:
            self._connecting = None

    async def close(self) -> None:
        if self._keeper and self._is_kept():
            keeper, self._keeper = self._keeper, None
            await asyncio.sleep(0)  # a task that is cancelled before it begins would not clean up
            keeper.cancel()
            await asyncio.wait([keeper])

    def _is_kept(self) -> bool:
        return bool(self._keeper and not self._keeper.done() and self._keeper.get_loop() is asyncio.get_running_loop())

    def _last_session(self) -> Session | None:
        connecting = self._connecting
        return connecting.result() if connecting and connecting.done() and not connecting.exception() else None

    def _start(self) -> OpenTarget:
        opened = open_target(self._target, self._flags, near=self._near)
        try:
            self._url = opened.connector().address.url
        except Unreachable:
            opened.close()
            raise
        return opened


def _connect(opened: OpenTarget, timeout: float, ended: Session | None) -> Session:
    if ended:
        ended.close()
    return opened.connector().connect(timeout=timeout, recording=False)


async def _keep(starting: "asyncio.Future[OpenTarget]") -> None:
    """Keeps the lab running until it is cancelled, which the end of the event loop does too."""
    try:
        await asyncio.wait([starting])
        if not starting.exception():
            await asyncio.Event().wait()
    finally:
        await asyncio.wait([starting])
        if not starting.exception():
            await in_thread(starting.result().close)
