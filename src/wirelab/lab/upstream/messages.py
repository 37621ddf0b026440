"""A request to an upstream API and its response, and the form in which a scenario sees them."""

import base64
import contextlib
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any
from urllib.parse import parse_qs

from wirelab._util import limits
from wirelab.protocol.wire.codec import NOT_JSON, decode, encode


@dataclass
class ApiResponse:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes | bytearray = b""
    is_truncated: bool = False  # the body passed through, but was too large to keep

    @classmethod
    def of_json(cls, status: int, value: Any) -> "ApiResponse":
        return cls(status, {"content-type": "application/json"}, encode(value))


@dataclass
class ApiRequest:
    method: str
    target: str  # the path and the query, as they were sent
    headers: dict[str, str]
    body: bytes = b""
    is_truncated: bool = False
    response: ApiResponse | None = None
    answered_by: str = "nobody"  # or route, recording, upstream or description
    is_json_of_a_route: bool = False  # the response, which is then held to the description
    began: float = field(default_factory=perf_counter)
    ended: float | None = None
    violation: Any = ...  # of the description, or None, once it has been held to that
    problem: str = ""  # why nobody could answer

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> dict[str, list[str]]:
        return parse_qs(self.target.partition("?")[2], keep_blank_values=True)

    @property
    def data(self) -> Any:
        """The body as JSON or as a form's fields, or else NOT_JSON."""
        if self.headers.get("content-type", "").startswith("application/x-www-form-urlencoded"):
            return _single_values(parse_qs(self.body.decode(errors="replace"), keep_blank_values=True))
        return json_in_body(self.body)

    def as_document(self) -> dict[str, Any]:
        """An entry of `$.upstream.NAME`."""
        document = {"method": self.method, "path": self.path, "query": _single_values(self.query), **_content(self)}
        if response := self.response:
            document["response"] = {"status": response.status, **_content(response)}
        document["began_ms"] = round(self.began * 1000, 3)  # only its distance from another's means anything
        document["open_ms"] = round(((self.ended or perf_counter()) - self.began) * 1000, 3)
        return document | {"answered_by": self.answered_by} | ({"problem": self.problem} if self.problem else {})


def json_in_body(body: bytes | bytearray) -> Any:
    with contextlib.suppress(limits.LimitExceeded):
        return decode(bytes(body))
    return NOT_JSON


def _single_values(fields: dict[str, list[str]]) -> dict[str, Any]:
    return {name: values if values[1:] else values[0] for name, values in fields.items()}


def _content(message: ApiRequest | ApiResponse) -> dict[str, Any]:
    content: dict[str, Any] = {"headers": message.headers}
    if message.is_truncated:
        return content | {"text": "", "truncated": True}
    try:
        content["text"] = message.body.decode()
    except UnicodeDecodeError:
        content |= {"text": message.body.decode(errors="replace"), "base64": base64.b64encode(message.body).decode()}
    if (value := json_in_body(message.body)) is not NOT_JSON:
        content["json"] = value
    return content
