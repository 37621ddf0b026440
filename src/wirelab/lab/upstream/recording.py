"""A real API's answers in a HAR file, less their secrets, to be given again offline.

Each scenario is one of the file's pages. Its requests get its own answers first, in the order in which they came.
"""

import base64
import json
import re
import threading
from collections import Counter
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

from wirelab._util import limits, secrets
from wirelab._util.errors import InputError
from wirelab._util.files import read_text, shown_path, write_file
from wirelab._util.secret_names import names_a_secret
from wirelab.lab.upstream.messages import ApiRequest, ApiResponse, json_in_body
from wirelab.lab.upstream.paging import is_credential
from wirelab.values.paths import leaves

_SAVING = threading.Lock()  # copies of a lab share the file
_RUN_ID = re.compile(r"r[0-9a-f]{12}")  # ${run.id}, which is new in each execution
# A HAR file holds a body as it is once decoded, and cookies are credentials.
_NOT_KEPT = ("content-encoding", "content-length", "transfer-encoding", "set-cookie", "cookie", "connection", "date")
_FIELD = re.compile(r'"([\w-]+)"\s*:\s*"([^"\\]{8,})"|(?:^|[?&])([\w-]+)=([^&"\s>]{8,})')


class _Entry(NamedTuple):
    page: str
    key: tuple[str, str, str]  # what a request must share with it
    sent: str  # its target and body
    response: ApiResponse
    written: dict[str, Any]


class Recording:
    def __init__(self, path: Path, records: bool) -> None:
        """Raises InputError for a file that cannot be replayed."""
        self._path = path
        if not (records or path.exists()):
            raise InputError(f"the recording {shown_path(path)} does not exist; `wirelab run --update` makes it")
        self._entries = _read(path) if path.exists() else []
        self._new: list[ApiRequest] = []
        self.turn_to("")

    def turn_to(self, page: str) -> None:
        """Begins a case of this scenario."""
        self._page, self._served, self._run_ids = page, Counter[int](), dict[str, str]()

    def answer(self, request: ApiRequest) -> ApiResponse | None:
        key, body = _key(request.method, request.target), _RUN_ID.sub("", request.body.decode(errors="replace"))
        fitting = [(number, entry) for number, entry in enumerate(self._entries) if entry.key == key]
        fitting = [pair for pair in fitting if pair[1].page == self._page] or fitting
        fitting = [pair for pair in fitting if _RUN_ID.sub("", pair[1].sent.partition(" ")[2]) == body] or fitting
        if not fitting:
            return None
        number, entry = next((pair for pair in fitting if not self._served[pair[0]]), fitting[-1])
        self._served[number] += 1
        now = _RUN_ID.findall(f"{request.target} {request.body.decode(errors='replace')}")
        self._run_ids |= zip(_RUN_ID.findall(entry.sent), now, strict=False)
        text = _RUN_ID.sub(lambda found: self._run_ids.get(found[0], found[0]), entry.response.body.decode("latin-1"))
        return ApiResponse(entry.response.status, entry.response.headers, text.encode("latin-1"))

    def add(self, request: ApiRequest) -> None:
        self._new.append(request)

    def save(self, origin: str) -> None:
        """Replaces the page by the requests that were added since the last time, if any were. Raises InputError."""
        added, self._new = self._new, []
        new = [(request, request.response) for request in added if request.response]
        if any(request.is_truncated or response.is_truncated for request, response in new):
            raise InputError(f"a step's bodies pass the limit of {limits.STUB_BYTES // limits.MIB} MiB for a recording")
        if not new:
            return
        for request, response in new:  # all of them first, as a later request may send what an answer held
            _remember_secrets(request, response)
        now = datetime.now(UTC).isoformat(timespec="seconds")
        with _SAVING:
            kept = [it.written for it in (_read(self._path) if self._path.exists() else ()) if it.page != self._page]
            self._write([*kept, *(_as_har(self._page, now, origin, *pair) for pair in new)], now)

    def _write(self, entries: list[dict[str, Any]], now: str) -> None:
        titles = dict.fromkeys(entry.get("pageref", "") for entry in entries)
        log = {"version": "1.2", "creator": {"name": "Wirelab", "version": version("mcp-wirelab")}}
        listed = [{"id": title, "title": title, "startedDateTime": now, "pageTimings": {}} for title in titles]
        har = secrets.redact_data({"log": log | {"pages": listed, "entries": entries}})
        write_file(self._path, json.dumps(har, indent=2, ensure_ascii=False) + "\n")


def _key(method: str, target: str) -> tuple[str, str, str]:
    """Credentials are no part of it, as a replay has other ones, or none."""
    path, _, query = secrets.redact(_RUN_ID.sub("", target)).partition("?")
    pairs = [pair for pair in parse_qsl(query, keep_blank_values=True) if not is_credential(pair[0])]
    return method, re.sub(r"\$\{env\.\w+\}", secrets.REDACTED, path), urlencode(sorted(pairs))


def _remember_secrets(request: ApiRequest, response: ApiResponse) -> None:
    for message in (request, response):
        secrets.remember_headers({name: text for name, text in message.headers.items() if is_credential(name)})
        text = " ".join([request.target, *message.headers.values(), f"&{message.body.decode(errors='replace')}"])
        fields = [([field[1] or field[3]], field[2] or field[4]) for field in _FIELD.finditer(text)]
        for where, value in leaves(json_in_body(message.body)):
            fields += [([key for key in where if isinstance(key, str)], value)] if isinstance(value, str) else []
        for names, value in fields:
            if names and _is_secret(names, value):
                secrets.remember(value, is_given=False)  # it may be a tool's job to hand it over


def _is_secret(names: list[str], value: str) -> bool:
    """`names` are those of the field and of the objects around it, the outermost first."""
    if not is_credential(names[-1]):
        return names[-1] == "value" and len(value) >= 8 and any(map(names_a_secret, names))
    if len(value) < 8:  # a short word or number would be replaced wherever else it stands
        return names_a_secret(names[-1]) and not (value.isalpha() or value.isdigit())
    return names[-1] != "key" or len(value) >= 20  # a short `key` is a record's, as PROJ-1234


def _as_har(page: str, now: str, origin: str, request: ApiRequest, response: ApiResponse) -> dict[str, Any]:
    def parts(message: ApiRequest | ApiResponse) -> tuple[dict[str, Any], dict[str, Any]]:
        kept = {name: text for name, text in message.headers.items() if name not in _NOT_KEPT}
        headers = [{"name": name, "value": text} for name, text in kept.items() if not is_credential(name)]
        content = {"mimeType": kept.get("content-type", ""), "size": len(message.body)}
        try:
            content["text"] = message.body.decode()
        except UnicodeDecodeError:
            clean = secrets.redact(message.body.decode("latin-1")).encode("latin-1")
            content |= {"text": base64.b64encode(clean).decode(), "encoding": "base64"}
        return {
            "httpVersion": "HTTP/1.1",
            "headers": headers,
            "cookies": [],
            "headersSize": -1,
            "bodySize": -1,
        }, content

    (asked, posted), (answered, content) = parts(request), parts(response)
    pairs = [pair for pair in parse_qsl(request.target.partition("?")[2], True) if not is_credential(pair[0])]
    asked = {"method": request.method, "url": f"{origin}{request.path}?{urlencode(pairs)}".rstrip("?"), **asked}
    asked["queryString"] = [{"name": name, "value": value} for name, value in pairs]
    return {
        "pageref": page,
        "startedDateTime": now,
        "time": 0,
        "request": asked | ({"postData": posted} if request.body else {}),
        "response": {"status": response.status, "statusText": "", "redirectURL": "", **answered, "content": content},
        "cache": {},
        "timings": {"send": 0, "wait": 0, "receive": 0},
    }


def _read(path: Path) -> list[_Entry]:
    entries, place = [], "log.entries"
    try:
        for number, written in enumerate(json.loads(read_text(path, limits.RECORDING_BYTES))["log"]["entries"]):
            place = f"log.entries[{number}]"
            request, response = written["request"], written["response"]
            if not 200 <= int(response["status"]) <= 599:
                continue  # a browser notes requests that got no answer
            url, content = urlsplit(request["url"]), response["content"]
            if not (url.scheme and re.fullmatch("[A-Z]+", request["method"])):
                raise InputError(f"{shown_path(path)}: {place} needs a whole URL, and a method in capitals")
            target, text = f"{url.path or '/'}?{url.query}", content.get("text", "")
            body = base64.b64decode(text) if content.get("encoding") == "base64" else text.encode(errors="replace")
            headers = {header["name"].lower(): str(header["value"]) for header in response["headers"]}
            headers = {name: text for name, text in headers.items() if name not in _NOT_KEPT and name[:1] != ":"}
            sent = f"{target} {request.get('postData', {}).get('text', '')}"
            answer = ApiResponse(int(response["status"]), headers, body)
            entries.append(
                _Entry(str(written.get("pageref", "")), _key(request["method"], target), sent, answer, written)
            )
    except json.JSONDecodeError as error:
        raise InputError(f"the recording is not valid JSON: {error.msg}\n  {shown_path(path)}:{error.lineno}") from None
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        flaw = f"lacks {error}" if isinstance(error, KeyError) else "has a value of the wrong kind"
        raise InputError(f"{shown_path(path)} is not a HAR file: {place} {flaw}") from None
    return entries
