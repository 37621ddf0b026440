"""How a request ended."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from wirelab._util.errors import Unreachable
from wirelab._util.text import one_line, show_json
from wirelab.protocol.outcomes import METHOD_NOT_FOUND, Cause, Outcome
from wirelab.protocol.transports.base import Disconnected
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.content import text_of
from wirelab.protocol.wire.frames import Exchange, Frame, Transcript

if TYPE_CHECKING:
    from wirelab.protocol.session.state import SessionState

DENIALS = (401, 403)
WANTS_CREDENTIALS = "it wants credentials: use `wirelab login`, --header or --as"


@dataclass(slots=True, eq=False)
class Reply:
    """The ending of one request, with all that came for it."""

    outcome: Outcome = Outcome.TIMEOUT
    frame: Frame | None = None  # the reply itself
    exchange: Exchange | None = None
    notifications: list[Frame] = field(default_factory=list)
    requests: list[Any] = field(default_factory=list)  # what the server asked of us, in either era's way
    cause: Cause | None = None  # why no reply came
    detail: str = ""  # the same in words
    started: float = 0.0
    seconds: float = 0.0  # from the first byte sent to the final reply
    calls: int = 1  # more for pages and rounds of input
    repeated: "Reply | None" = None  # to the second copy that a `repeat` fault sent
    request: Any = None  # the message that was sent
    task: dict[str, Any] | None = None  # if the call ran as one: its last state, with all its `statuses`
    session: "SessionState | None" = None  # that sent the request, if that was well formed

    @property
    def result(self) -> Any:
        return dig(self.frame.message, "result") if self.frame else None

    @property
    def error(self) -> Any:
        return dig(self.frame.message, "error") if self.frame else None

    @property
    def status(self) -> int:
        """The HTTP status, or 0."""
        return self.exchange.status if self.exchange else 0

    @property
    def ended_session(self) -> str | None:
        """The id of the request's session, if the server answered that it has ended."""
        exchange = self.exchange
        if exchange is None or exchange.status != 404 or exchange.method != "POST":
            return None
        # Some servers answer an unknown method with 404 in either era.
        return None if dig(self.error, "code") == METHOD_NOT_FOUND else exchange.request_headers.get("mcp-session-id")

    def describe(self) -> str:
        """What happened, as a clause."""
        if self.outcome == Outcome.OK:
            return "the server replied with a result"
        if self.outcome == Outcome.TOOL_ERROR:
            return f"the tool reported an error: {one_line(text_of(self.result))}"
        if self.outcome == Outcome.RPC_ERROR:
            return f"the server replied with {describe_error(self.error)}"
        if self.outcome == Outcome.HTTP_ERROR and self.exchange:
            return describe_status(self.exchange, self.error)
        return self.detail

    def end(self, outcome: Outcome, detail: str = "", cause: Cause | None = None) -> Self:
        self.outcome, self.detail, self.cause = outcome, detail, cause
        return self

    def lost(self, error: Disconnected) -> Self:
        return self.end(Outcome.DISCONNECTED, str(error), error.cause)


class ConnectFailed(Unreachable):
    """No conversation could begin. `reply` is how the attempt ended, and `transcript` shows it."""

    def __init__(self, problem: str, reply: Reply, transcript: Transcript, log: str = "", advice: str = "") -> None:
        super().__init__(problem + advice, log)
        self.problem = problem  # the message, less its advice on URLs and flags
        self.reply = reply
        self.transcript = transcript


class RevisionRefused(ConnectFailed):
    """The server answered, but does not speak the revision that was asked for."""


def describe_error(error: Any) -> str:
    if isinstance(dig(error, "message"), str):
        return f"error {show_json(dig(error, 'code'))}: {one_line(error['message'])}"
    return f"the error {show_json(error)}"


def describe_status(exchange: Exchange, error: Any = None) -> str:
    status, headers = exchange.status, exchange.response_headers
    from http import HTTPStatus

    phrase = f" {HTTPStatus(status).phrase}" if status in list(HTTPStatus) else ""
    sentence = f"the server answered HTTP {status}{phrase}"
    if 300 <= status < 400:
        where = one_line(headers.get("location", ""))
        return (
            f"{sentence} to '{where}'; a redirect is followed only on the same origin, and for a POST only a 307 or 308"
        )
    if error is not None:
        return f"{sentence} with {describe_error(error)}"
    if exchange.content_type == "text/html":
        return f"{sentence} with an HTML page, not MCP"
    if exchange.body.strip():
        kind = f" as {one_line(exchange.content_type or 'no content type')}, not MCP" if status < 300 else ""
        return f"{sentence}{kind}: {one_line(exchange.body)}"
    return sentence
