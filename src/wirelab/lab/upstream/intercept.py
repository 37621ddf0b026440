"""A forward proxy, for a server whose API's address is fixed in its code. It hands that API's requests to its relay.

TLS ends here, under an authority that is made for the run. Its key is never kept, and only the server is told of it.
"""

import os
import ssl
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

import h11
import trustme

from wirelab._util.text import one_line
from wirelab.lab.containers import AUTHORITY_FILE
from wirelab.lab.listener import HttpListener, HttpRequest
from wirelab.lab.upstream.relay import Relay
from wirelab.protocol.transports.base import spawn
from wirelab.protocol.transports.http import origin

_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
# OpenSSL, Go and httpx read the first. The others are those of requests, Node, curl, Deno and the AWS SDKs.
_AUTHORITY_VARIABLES = "SSL_CERT_FILE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS CURL_CA_BUNDLE DENO_CERT AWS_CA_BUNDLE"


class Interceptor:
    def __init__(self, folder: Path, announce: Callable[[str], None]) -> None:
        self.relays: dict[tuple[str, int], Relay] = {}  # by their APIs' hosts and ports
        self._announce = announce
        self._refused: set[str] = set()
        self._authority = trustme.CA(organization_name="Wirelab", organization_unit_name="Throw-away authority")
        self._file = folder / AUTHORITY_FILE
        usual = ssl.get_default_verify_paths().cafile  # most of the variables replace these, and do not add to them
        self._file.write_bytes(self._authority.cert_pem.bytes() + (Path(usual).read_bytes() if usual else b""))
        self.listener = HttpListener(0, HttpRequest)
        spawn(self.listener.serve, self._handle)

    def variables(self, url: str) -> dict[str, str]:
        """What leads a server here. `url` is the proxy's address as that server reaches it."""
        direct = ",".join(filter(None, ["localhost,127.0.0.1,::1", urlsplit(url).hostname, os.environ.get("NO_PROXY")]))
        return {
            **dict.fromkeys(_PROXY_VARIABLES, url),
            **dict.fromkeys(("NO_PROXY", "no_proxy"), direct),
            **dict.fromkeys(_AUTHORITY_VARIABLES.split(), str(self._file)),
            "NODE_USE_ENV_PROXY": "1",
        }

    def _handle(self, client: HttpRequest) -> None:
        try:
            _, host, port = origin(f"https://{client.target}" if client.method == "CONNECT" else client.target)
        except ValueError:
            return client.refuse(400, "this is a proxy, and the request names no host")
        if not (relay := self.relays.get((host, port))):
            cause = f"the server asked for {one_line(host)}:{port}, which is no helper with `intercept: true`"
            if host not in self._refused:
                self._refused.add(host)
                self._announce(f"warning: {cause}; add one, or name the host in NO_PROXY")
            return client.refuse(403, cause)
        if client.method != "CONNECT":
            client.target = "/" + client.target.partition("://")[2].partition("/")[2]
            return relay.handle(client)
        client.write(h11.Response(status_code=200, headers=[]))
        connection = client.connection.dup()
        if relay.api.url.startswith("https:"):
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._authority.issue_cert(host).configure_cert(context)
            connection = context.wrap_socket(connection, server_side=True)
        return self.listener.serve_connection(connection, relay.handle)
