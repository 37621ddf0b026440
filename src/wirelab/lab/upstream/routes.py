"""A route: which requests a `stub` step answers, and how."""

import base64
import glob
import mimetypes
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import unquote

from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab._util.files import shown_path
from wirelab._util.models import Field, Strict
from wirelab._util.templates import as_text
from wirelab.lab.targets import checked_headers
from wirelab.lab.upstream.messages import ApiRequest, ApiResponse
from wirelab.lab.upstream.paging import is_credential
from wirelab.protocol.wire.codec import encode, same_json

_BODIES = {"json_": "application/json", "text": "text/plain; charset=utf-8", "base64": "", "file": ""}


class Condition(Strict):
    query: dict[str, Any] = Field({}, description="Parameters that the request has; null for one that it lacks")
    headers: dict[str, str | int | None] = Field({}, description="Headers that it has; null for one that it lacks")
    json_: Any = Field(None, alias="json", description="A part of its body")

    def holds(self, request: ApiRequest) -> bool:
        query = request.query
        return (
            all(query.get(name, []) == _texts(value) for name, value in self.query.items())
            and all(_texts(request.headers.get(name.lower())) == _texts(value) for name, value in self.headers.items())
            and (self.json_ is None or _is_part_of(self.json_, request.data))
        )


class Route(Strict):
    """The `with` of a `stub` step."""

    method: Annotated[str, Field(pattern=r"^[A-Za-z]+$")] | None = Field(None, description="Any, if left out")
    path: str = Field("*", description="As it is sent, without the query; * matches anything")
    when: Condition | None = Field(None, description="What else a request must have")
    times: int | None = Field(None, ge=1, description="Answers so many requests; then the route before it does again")
    status: int = Field(200, ge=200, le=599, description="Of the answer")
    json_: Any = Field(None, alias="json", description="The body, as JSON")
    text: str | None = Field(None, description="The body, as text")
    base64: str | None = Field(None, description="The body, as bytes")
    file: str | None = Field(None, description="The body, from a file beside the scenario")
    headers: dict[str, str | int] = Field({}, description="Of the answer")
    delay: float = Field(0, ge=0, le=limits.SECONDS, description="Seconds before the answer")
    drop: bool = Field(False, description="Closes the connection without an answer")
    stall: bool = Field(False, description="Sends half of the body, and closes the connection after the delay")
    forward: bool = Field(False, description="The upstream gets the request first")

    @classmethod
    def in_folder(cls, written: dict[str, Any], folder: Path) -> Self:
        """The route with its file read. Raises InputError for a file or a header that cannot be sent."""
        route = cls.model_validate(written)
        route.headers = checked_headers(route.headers)
        if route.file is not None:
            try:
                with (path := folder / route.file).open("rb") as file:
                    content = file.read(limits.STUB_BYTES + 1)
            except (OSError, ValueError) as error:
                raise InputError(f"{shown_path(path)} cannot be read: {getattr(error, 'strerror', error)}") from None
            if len(content) > limits.STUB_BYTES:
                raise InputError(f"{shown_path(path)} is past the limit of {limits.STUB_BYTES // limits.MIB} MiB")
            route.base64 = base64.b64encode(content).decode()
            if kind := mimetypes.guess_type(path.name)[0]:
                route.headers = {"content-type": kind, **route.headers}
        return route

    def check(self) -> None:
        if len(self._bodies()) > 1:
            raise ValueError("a stub answers with only one of `json`, `text`, `base64` and `file`")
        if not self.path.startswith(("/", "*")) or "?" in self.path:
            raise ValueError("a stub's `path` begins with '/', and has no query; put that under `when`")
        try:
            base64.b64decode("".join((self.base64 or "").split()), validate=True)
        except ValueError:
            raise ValueError("`base64` is not valid base64") from None

    def _bodies(self) -> list[str]:
        return [key for key in _BODIES if key in self.given() or (key == "json_" and key in self.model_fields_set)]

    def matches(self, request: ApiRequest) -> bool:
        pattern = "*".join(glob.escape(_plain(part)) for part in self.path.split("*"))
        return (
            (self.method or request.method).upper() == request.method
            and fnmatchcase(_plain(request.path), pattern)
            and (not self.when or self.when.holds(request))
        )

    @property
    def passes_on_the_answer(self) -> bool:
        """Whether it only delays the upstream's own answer."""
        return self.forward and not (self.drop or self._bodies() or "status" in self.model_fields_set)

    @property
    def gives_json(self) -> bool:
        return "json_" in self._bodies() or (self.file or "").endswith(".json")

    def response(self, origin: str, request: ApiRequest) -> ApiResponse:
        """`origin` takes the place of {origin} in its headers and its JSON, for a link to the next page."""
        kind = next(iter(self._bodies()), "text")
        body = (self.text or "").encode(errors="replace")
        if kind == "json_":
            body = encode(self.json_).replace(b"{origin}", encode(origin)[1:-1])
            fields = [*request.headers.items(), *((name, values[0]) for name, values in request.query.items())]
            key = next((value.rpartition(" ")[2] for name, value in fields if is_credential(name)), "")
            body = body.replace(b"{credential}", encode(key)[1:-1])
        headers = {"content-type": _BODIES[kind] or "application/octet-stream"}
        for name, value in self.headers.items():
            headers[name] = str(value).replace("{origin}", origin).replace("{port}", origin.rpartition(":")[2])
        return ApiResponse(self.status, headers, body or base64.b64decode(self.base64 or ""))


def _plain(path: str) -> str:
    """One spelling for all that mean the same path. An escaped slash is not a slash."""
    return "/".join(unquote(segment).replace("%", "%25").replace("/", "%2F") for segment in path.split("/"))


def _texts(value: Any) -> list[str]:
    return [] if value is None else [as_text(item) for item in (value if isinstance(value, list) else [value])]


def _is_part_of(part: Any, whole: Any) -> bool:
    if isinstance(part, dict):
        return isinstance(whole, dict) and all(_is_part_of(value, whole.get(key)) for key, value in part.items())
    return same_json(part, whole)
