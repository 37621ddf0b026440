"""python -m services.broken: the command line."""

import argparse
import contextlib
import os

from services.broken import faults


def main() -> None:
    parser = argparse.ArgumentParser("python -m services.broken", description="An MCP server with faults to order.")
    parser.add_argument("--transport", choices=faults.ALL, default="stdio")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--fault", action="append", default=[], metavar="NAME", help="repeatable; also BROKEN_FAULTS")
    parser.add_argument("--token", default=os.environ.get("BROKEN_TOKEN"), help="require this bearer token")
    parser.add_argument("--issuer", metavar="URL", help="require a JWT from this authorization server")
    parser.add_argument("--list", action="store_true", help="list the faults and exit")
    options = parser.parse_args()
    if options.list:
        for name, fault in faults.SWITCHES.items():
            print(f"{name:30}{','.join(fault.transports):27}{fault.effect}")
        return

    names = [*options.fault, *os.environ.get("BROKEN_FAULTS", "").replace(",", " ").split()]
    for name in names:
        if name not in faults.SWITCHES:
            parser.error(f"no fault is named {name!r}; see --list")
        # BROKEN_FAULTS is shared by the containers of all three transports, so there a misfit is passed over.
        if options.transport in faults.SWITCHES[name].transports:
            faults.switch_on(name)
        elif name in options.fault:
            parser.error(f"{name} applies only to {', '.join(faults.SWITCHES[name].transports)}")
    faults.die_if("dies-at-launch")
    with contextlib.suppress(KeyboardInterrupt):
        _serve(options)


def _serve(options: argparse.Namespace) -> None:
    # Imported late: http.server alone would double the time that stdio takes to start.
    if options.transport == "stdio":
        from services.broken import stdio

        stdio.serve()
        return
    from services.broken import auth, sse, streamable, web

    handler = sse.SseHandler if options.transport == "sse" else streamable.StreamableHandler
    with web.Server((options.host, options.port), handler) as server:
        if options.token or options.issuer:
            server.auth = auth.Auth(options.token, options.issuer)
        elif any(map(faults.on, faults.AUTH_FAULTS | faults.AUTH_ODDITIES)):
            server.auth = auth.Auth("secret", None)
        server.serve_forever()


main()
