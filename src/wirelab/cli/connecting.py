"""From a TARGET on the command line to a running server, for commands that need no scenario."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any

from wirelab._util.errors import InputError, Unreachable
from wirelab.cli.options import ConnectionFlags
from wirelab.cli.output import say_all
from wirelab.lab.finding import one_endpoint
from wirelab.lab.lab import Lab
from wirelab.lab.nearby import better_address
from wirelab.lab.targets import Target
from wirelab.protocol.session import ConnectFailed, Session
from wirelab.protocol.transports.http import lean_will_do
from wirelab.protocol.wire.frames import Frame
from wirelab.reports.record import record_frame
from wirelab.reports.trace import frame_lines


@contextmanager
def started(text: str, flags: ConnectionFlags, every_transport: bool = False) -> Iterator[tuple[Lab, Target]]:
    """The target's servers, started if need be. `lab.connector` connects to them."""
    settings = flags.lab_settings
    target = flags.finder.target(text, flags.transports)
    if not target.endpoints:
        raise InputError(f"the server '{target.label}' does not have the chosen transport")
    is_in_lab = any(endpoint.location for endpoint in target.endpoints) and not text.startswith("docker:")
    target = target if every_transport else one_endpoint(target)
    with Lab(flags.finder.lab() if is_in_lab or flags.identity else None, settings) as lab:
        lab.start(target.endpoints, [flags.identity or target.identity])
        yield lab, target


@contextmanager
def connected(text: str, flags: ConnectionFlags, **settings: Any) -> Iterator[Session]:
    """One open session. `settings` are those of Session."""
    revision = flags.one_revision
    with started(text, flags) as (lab, target), open_session(lab, target, flags, revision, **settings) as session:
        yield session


def open_session(lab: Lab, target: Target, flags: ConnectionFlags, revision: str | None, **settings: Any) -> Session:
    """With the first of the target's endpoints."""
    endpoint = target.endpoints[0]
    connector = lab.connector(endpoint, flags.identity or target.identity)
    settings.setdefault("lean", lean_will_do(connector.address.url))
    if flags.trace:
        settings.setdefault("on_frame", live_trace())
    try:
        return connector.connect(revision, **settings)
    except Unreachable as error:
        error.log = error.log or lab.log(endpoint)
        if isinstance(error, ConnectFailed) and (better := better_address(connector, error)):
            # What was found takes the place of the general advice.
            raise Unreachable(f"{str(error).partition('; check the URL')[0]}\n  {better}", error.log) from None
        raise


def live_trace() -> Callable[[Frame], None]:
    began = perf_counter()
    return lambda frame: say_all(frame_lines(record_frame(frame, began)), err=True)
