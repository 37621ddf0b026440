"""When a URL is not an MCP endpoint, looks beside it for the one that was meant."""

from dataclasses import replace
from urllib.parse import urlsplit

from wirelab._util.errors import Unreachable
from wirelab._util.parallel import side_by_side
from wirelab.lab.connector import Connector
from wirelab.lab.targets import implied_transport
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.revisions import SSE, STREAMABLE_HTTP
from wirelab.protocol.session import ConnectFailed
from wirelab.protocol.session.reply import DENIALS

_PATIENCE = 2.0


def better_address(connector: Connector, failure: ConnectFailed) -> str:
    """Gives a sentence that names an address which works, or nothing. Only the same origin is tried."""
    address, status = connector.address, failure.reply.status
    was_answered = any(frame.exchange and frame.exchange.status for frame in failure.transcript.frames)
    is_mcp = failure.reply.outcome == Outcome.RPC_ERROR and status < 400
    if not was_answered or is_mcp or status in DENIALS or status >= 502:
        return ""
    parts = urlsplit(address.url)
    path = parts.path.rstrip("/")
    folders = (path, path.rpartition("/")[0], "")
    paths = [f"{folder}/{last}" for folder in folders for last in ("mcp", "sse")]
    urls = [parts._replace(path=other).geturl() for other in (*paths, f"{path}/", path or "/")]
    guesses = [(address.url, STREAMABLE_HTTP), (address.url, SSE), *((url, implied_transport(url)) for url in urls)]
    guesses = [guess for guess in dict.fromkeys(guesses) if guess != (address.url, address.transport)]

    def works(guess: tuple[str, str]) -> bool:
        other = replace(connector, address=replace(address, url=guess[0], transport=guess[1]), timeout=_PATIENCE)
        try:
            other.connect().close()
        except Unreachable:
            return False
        return True

    for (url, transport), found in zip(guesses, side_by_side(works, guesses), strict=True):
        if found and url == address.url:
            return f"This URL speaks {transport}: use --transport {transport}"
        if found:
            return f"The server answers {transport} at {url}"
    return ""
