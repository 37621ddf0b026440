"""TARGETs of the SDK-free demo server, which starts quickly and is correct unless a flag says otherwise."""

import contextlib
import shlex
import socket
import subprocess
import sys
import time

from tests.support import ROOT, free_port

_FROM_ANY_FOLDER = f"import sys; sys.path[0] = {str(ROOT)!r}; import services.broken.__main__"
COMMAND = [sys.executable, "-S", "-c", _FROM_ANY_FOLDER]
BROKEN = shlex.join(COMMAND)
HTTP_PATHS = {"sse": "sse", "streamable-http": "mcp"}


@contextlib.contextmanager
def broken_server(transport, *flags, port=None):
    if transport == "stdio":
        yield shlex.join([*COMMAND, *flags])
        return
    port = port or free_port()
    with subprocess.Popen([*COMMAND, "--transport", transport, "--port", str(port), *flags]) as process:
        try:
            while process.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.02)
            yield f"http://127.0.0.1:{port}/{HTTP_PATHS[transport]}"
        finally:
            process.kill()


@contextlib.contextmanager
def broken_targets():
    """By transport."""
    with contextlib.ExitStack() as servers:
        yield {transport: servers.enter_context(broken_server(transport)) for transport in ("stdio", *HTTP_PATHS)}
