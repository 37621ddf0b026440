"""wirelab proxy"""

import contextlib
import sys
from pathlib import Path

import click

from wirelab._util.errors import FAILED, INCOMPLETE, PASSED, UNREACHABLE, InputError
from wirelab._util.parallel import uninterrupted
from wirelab._util.text import count
from wirelab.cli.completion import complete_target
from wirelab.cli.options import ConnectionFlags, connection_options
from wirelab.cli.output import announce, check_writable, say_all
from wirelab.interactive.saving import Saver
from wirelab.lab.connector import Connector
from wirelab.lab.listener import HttpListener
from wirelab.lab.opening import open_target
from wirelab.protocol.revisions import STDIO
from wirelab.proxy.client_request import ClientRequest
from wirelab.proxy.faults import Faults
from wirelab.proxy.gateway import Gateway
from wirelab.proxy.monitor import Monitor
from wirelab.proxy.pass_through import PassThrough
from wirelab.proxy.stdio_server import StdioServer


@click.command("proxy")
@click.argument("target", shell_complete=complete_target)
@click.option(
    "--listen", "port", type=click.IntRange(0, 65535), metavar="PORT", help="Serve HTTP on 127.0.0.1; 0 picks a port."
)
@click.option("--record", type=click.Path(path_type=Path), metavar="FILE", help="Write the session as a scenario.")
@click.option("--delay", multiple=True, metavar="REPLY=SECONDS", help="Hold this reply back.")
@click.option("--drop", multiple=True, metavar="REPLY", help="Never pass this reply on.")
@click.option("--repeat", multiple=True, metavar="REPLY", help="Pass this reply on twice.")
@click.option("--cut", multiple=True, metavar="REPLY", help="Pass half of this reply on, and drop the connection.")
@connection_options
def command(target: str, port: int | None, record: Path | None, flags: ConnectionFlags, **chosen: list[str]) -> int:
    """Sit between a client and TARGET, and show the traffic and the findings on standard error.

    Without --listen the proxy is a stdio server, for the client to start. A REPLY is N, the Nth reply, or METHOD:N,
    such as tools/call:2.
    """
    if flags.protocols:
        raise InputError("the proxy takes no --protocol: its client chooses the revision")
    faults = Faults(chosen)
    with contextlib.ExitStack() as stack:
        listener = None if port is None else stack.enter_context(contextlib.closing(HttpListener(port, ClientRequest)))
        opened = stack.enter_context(open_target(target, flags))
        saver = Saver(record, target, opened) if record else None
        check_writable(str(record or ""))
        connector = opened.connector()
        monitor = Monitor(faults, _show, flags.trace, saver.save if saver else None)
        try:
            with contextlib.suppress(KeyboardInterrupt):  # the usual way to end it
                _serve(listener, connector, monitor)
        finally:
            with uninterrupted():  # a client sends SIGTERM soon after it has closed our stdin
                monitor.close()
                _summarize(monitor, faults, saver)
    if any(finding.level == "fail" for finding in monitor.findings.values()):
        return FAILED
    if monitor.requests and not monitor.replies:
        return UNREACHABLE
    return INCOMPLETE if monitor.is_full else PASSED


def _serve(listener: HttpListener[ClientRequest] | None, connector: Connector, monitor: Monitor) -> None:
    if listener is None:
        if sys.stdin.isatty():
            announce("The proxy is a stdio server, for a client to start. To have it serve HTTP, give --listen PORT.")
        StdioServer(connector, monitor).serve()
        return
    front = (Gateway if connector.address.transport == STDIO else PassThrough)(connector, monitor)
    with contextlib.closing(front):
        announce(f"Point the client at {listener.origin}{front.path}. Ctrl-C ends the proxy.")
        listener.serve(front.handle)


def _show(lines: list[str]) -> None:
    with contextlib.suppress(OSError):  # a client may close our stderr, and still want its traffic
        say_all(lines, err=True)


def _summarize(monitor: Monitor, faults: Faults, saver: Saver | None) -> None:
    for fault in faults.waiting.values():
        monitor.say(f"warning: {fault} never fired")
    rules = ", ".join(dict.fromkeys(finding.rule for finding in monitor.findings.values()))
    verdict = f"Findings: {rules}." if rules else "No findings."
    monitor.say(f"The server answered {monitor.replies:,} of {count(monitor.requests, 'request')}. {verdict}")
    for line in saver.advice() if saver else ():
        monitor.say(line)
