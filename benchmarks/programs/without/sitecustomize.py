"""On PYTHONPATH, this makes the Locust processes of `wirelab load` do without the fast path that $WITHOUT names."""

import os
import sys

if "wirelab.load.locust_main" in sys.orig_argv:
    import locust  # noqa: F401 - first, as it patches the standard library

    from unittest.mock import patch  # isort: skip

    from wirelab.program.runner.documents import document_of
    from wirelab.protocol.transports.http_policy import httpx_settings
    from wirelab.protocol.transports.lean_client import LeanClient

    def through_httpx(url: str, _: object) -> object:
        from wirelab.protocol.transports.httpx_client import HttpxClient

        return HttpxClient(httpx_settings(url), LeanClient(url))

    place, stand_in = {
        "shortcut": ("wirelab.load.player.is_plain", lambda step: False),
        "green socket": ("wirelab.load.green_socket.GreenSocket", staticmethod(lambda connection: connection)),
        "partial documents": ("wirelab.load.shortcut.document_of", lambda reply, _: document_of(reply)),
        "lean client": ("wirelab.protocol.transports.response.http_client", through_httpx),
    }[os.environ["WITHOUT"]]
    patch(place, stand_in).start()
