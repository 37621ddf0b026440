"""Has the lab's issuer sign a token for an identity's `claims`."""

from collections.abc import Mapping
from typing import Any

from wirelab._util import secrets
from wirelab._util.errors import Unreachable
from wirelab._util.text import one_line
from wirelab.protocol.session.reply import describe_status
from wirelab.protocol.transports.base import Address, Disconnected, TimedOut
from wirelab.protocol.transports.response import fetch
from wirelab.protocol.wire.codec import dig, encode
from wirelab.protocol.wire.content import json_in


def lab_token(
    issuer_url: str, server: Address, identity: Mapping[str, Any], timeout: float
) -> tuple[str, float | None]:
    """A token for the server, and its lifetime in seconds. Raises Unreachable."""

    def post(path: str, body: bytes = b"") -> Any:
        url = f"{issuer_url.rstrip('/')}/lab/{path}"
        try:
            answer = fetch("POST", url, {"content-type": "application/json"}, body, timeout=timeout, tls=server.tls)
        except (Disconnected, TimedOut) as error:
            raise Unreachable(f"{one_line(url)}: {str(error) or 'no answer came in time'}") from None
        if answer.status >= 300:
            raise Unreachable(f"at {one_line(url)}, {describe_status(answer)}")
        return json_in(answer.body)

    if identity.get("rotate"):
        post("rotate")
    wanted = {key: identity[key] for key in ("claims", "expires_in", "not_before", "sign") if key in identity}
    answer = post("token", encode({**wanted, "resource": server.url.partition("#")[0]}))
    token, lifetime = dig(answer, "access_token"), dig(answer, "expires_in")
    if not isinstance(token, str):
        raise Unreachable(f"the issuer at {one_line(issuer_url)} answered with no token")
    secrets.remember(token)
    return token, lifetime if isinstance(lifetime, int | float) else None
