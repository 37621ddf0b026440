"""A call that works, the requests that it makes, and the routes that answer one of them in its place."""

import base64
import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from wirelab._util.source import Where
from wirelab._util.templates import as_text
from wirelab._util.text import one_line
from wirelab.explore.cases import ANSWERED, Case, Problem
from wirelab.explore.explorer import Explorer
from wirelab.explore.operations import Json
from wirelab.explore.results import Result
from wirelab.explore.steps import MARK, Step, command, nodes, with_setup
from wirelab.explore.values import plain_arguments
from wirelab.lab.upstream.messages import ApiRequest
from wirelab.oracles.records import names_a_dry_run
from wirelab.protocol.wire.codec import dig, objects
from wirelab.values.paths import leaves, path_of
from wirelab.values.schemas import types_of
from wirelab.values.varying import names_an_id, without_values, words_of

if TYPE_CHECKING:
    from wirelab.lab.upstream.openapi import ApiOperation

# An answer is held so long to tell a call's own request from one in the background, which has none by the reply.
AWAITED_SECONDS = 0.5
_CONFIRMS = re.compile(r"^(?!skip|auto|require|send|ask|no).*(confirm|i_?am_?sure|acknowledge|approved?$)", re.I)
# Letters that English does not have, or the commonest words of other languages that are written in ASCII.
_NOT_ENGLISH = re.compile(
    r"[^\W\x00-\x7f]|\b(der|das|und|eine[nr]?|alle|les|une|los|las|una|para|uma|het|een|della|yang|untuk)\b"
)
_ADMISSIONS = re.compile(
    r"error|fail|unavailable|not (?:be )?(?:found|exist|available|reach)|no such|could ?n[o']t|unable|warn|partial"
    r"|incomplete|stale|cached|timed? ?out|missing|skipped|unreachable|unhealthy|degraded|offline"
    r"|(?:success|ok|found|healthy|reachable|connected|available)\W+false"
    r"|unauthori|forbidden|too many|bad (?:gateway|request)"
    r"|(?:status|http|code|answered|returned|responded|with)\W{1,4}[45]\d\d\b"  # a bare 404 may be an id
)
_IDEMPOTENCY_KEY = re.compile(r"idempoten|request.?id|client.?token|dedup|nonce", re.I)
_VARYING_SEGMENT = re.compile(r"(?!v\d+$).*\d.*")


@dataclass(frozen=True, eq=False)
class SeenRequest:
    api: str
    entry: Json  # as `$.upstream` has it

    @property
    def method(self) -> str:
        return str(self.entry["method"])

    @property
    def path(self) -> str:
        return str(self.entry["path"])

    @property
    def line(self) -> str:
        return one_line(f"{self.method} {self.path}")

    @property
    def response(self) -> Json:
        return dict(self.entry.get("response", {}))

    @property
    def succeeded(self) -> bool:
        return bool(200 <= self.response.get("status", 0) < 300)

    @property
    def is_stubbed(self) -> bool:
        """Whether a route has answered it, in place of the API."""
        return bool(self.entry["answered_by"] == "route")

    @property
    def is_login(self) -> bool:
        return "grant_type" in self.entry["text"] or dig(self.response, "json", "access_token") is not None

    @property
    def creates(self) -> bool:
        """Whether sending it again would do it again. A POST that searches gives a list, and no id of its own."""
        answer = self.response.get("json")
        keys = [str(where) for where, _ in leaves(answer) if 0 < len(where) < 3 and isinstance(where[0], str)]
        has_id = any(names_an_id(key) and not re.search("request|trace", key, re.I) for key in keys)
        is_list = isinstance(answer, dict) and any(objects(value) for value in answer.values()) and "id" not in answer
        return self.method == "POST" and (self.response.get("status") in (201, 202, 204) or (has_id and not is_list))

    @property
    def writes(self) -> bool:
        return not self.is_login and (self.creates or self.method in ("PUT", "PATCH", "DELETE"))

    @property
    def changes(self) -> bool:
        """Whether it gives new values to the fields of a record that is there."""
        is_to_a_record = self.method == "POST" and unquote(self.path).endswith(f"/{dig(self.response, 'json', 'id')}")
        return self.method in ("PATCH", "PUT") or is_to_a_record

    @property
    def values(self) -> list[tuple[Where, Any]]:
        """What it carries, each by its place in the entry, decoded."""
        segments = [(("path",), unquote(segment)) for segment in self.path.split("/")]
        body = {"json": self.entry["json"]} if "json" in self.entry else {"text": unquote(self.entry["text"])}
        return [*segments, *leaves({"query": self.entry["query"], **body})]

    def carries(self, text: str) -> bool:
        return text.lower() in unquote(str([self.values, self.entry["query"], self.entry["headers"]])).lower()

    def carries_in_base64(self, text: str) -> bool:
        """As an API takes a file or an e-mail. Inside a longer text, a word is spelt in one of three ways."""
        spellings = (base64.b64encode(b" " * shift + text.encode(errors="replace")).decode() for shift in range(3))
        cores = (it[(0, 2, 3)[shift] :].rstrip("=")[:-1] for shift, it in enumerate(spellings))
        return any(len(core) > 3 and core in self.entry["text"] for core in cores)

    @property
    def idempotency_keys(self) -> dict[Where, object]:
        fields = leaves({key: self.entry.get(key) for key in ("headers", "query", "json")})
        return {where: value for where, value in fields if _IDEMPOTENCY_KEY.search(str(where[-1]))}

    @property
    def form(self) -> object:
        """What is the same for each request that does the same, whatever its ids and names."""
        headers = self.entry["headers"]
        media = [headers.get(name, "").partition(";")[0] for name in ("content-type", "accept")]
        return self.method, sorted(headers), media, [(where, form_of(value)) for where, value in self.values]

    def selector(self) -> str:
        """The JSONPath of a step's requests with its method."""
        return f"{path_of(('upstream', self.api))}[?@.method == '{self.method}']"

    def has(self, where: Where, values: list[Any]) -> Json:
        """The assertion that such a request has one of these values at that place."""
        return {"match": {f"{self.selector()}{path_of(where)[1:]}": {"contains": {"enum": values}}}}

    def any_has(self, schema: Json) -> Json:
        return {"match": {f"{path_of(('upstream', self.api))}[*]['path','query','json']..*": {"contains": schema}}}

    def none_has(self, where: Where, value: str | Json) -> Json:
        """The assertion that no request has this at that place: a pattern, or a schema. A fix may send none at all."""
        schema = {"type": "string", "pattern": value} if isinstance(value, str) else value
        for part in reversed(where):
            member = {"type": "object", "required": [part], "properties": {part: schema}}
            schema = {"type": "array", "contains": schema} if isinstance(part, int) else member
        return ANSWERED | {"match": {path_of(("upstream", self.api)): {"not": {"contains": schema}}}}


def form_of(value: Any) -> str:
    """A value less the ids and names that are others in each call."""
    return re.sub(r"wlq\w+|wirelab[ab]|[\w-]*\d[\w-]*", "", as_text(value))


def letters(name: str) -> str:
    """The same for `page_size` and `pageSize`."""
    return "".join(words_of(name))


def requests_of(result: Result) -> list[SeenRequest]:
    seen = (SeenRequest(api, entry) for api, entries in result.upstream.items() for entry in entries)
    return [request for request in seen if not request.is_login]


@dataclass(frozen=True, eq=False)
class ObservedCall:
    step: Step
    result: Result
    requests: list[SeenRequest]
    setup: list[Step]  # what it needs, each thing with all its optional fields if the call still works so
    plain: "ObservedCall | None" = None  # the same with fewer arguments, if this is a further version

    @property
    def own_requests(self) -> list[SeenRequest]:
        """Those that its plain version does not make."""
        known = {self.plain.label(request) for request in self.plain.requests} if self.plain else set()
        return [request for request in self.requests if self.label(request) not in known]

    @property
    def program(self) -> list[Step]:
        return [*self.setup, self.step]

    def pattern(self, request: SeenRequest) -> str:
        """Its path, with a `*` for each segment that is another the next time."""
        given = {as_text(value) for _, value in leaves(self.result.sent)}
        segments = request.path.split("/")
        template = str(request.entry.get("operation", "")).rstrip("/").split("/")[1:]
        named = [""] * (len(segments) - len(template)) + template
        return "/".join(
            "*" if "{" in name or (not name and _varies(unquote(segment), given)) else segment
            for segment, name in zip(segments, named, strict=False)
        )

    def label(self, request: SeenRequest) -> str:
        return one_line(f"{request.method} {self.pattern(request)}")

    def like(self, request: SeenRequest, among: Iterable[SeenRequest]) -> list[SeenRequest]:
        """Those that a route for this request would answer."""
        same = (other for other in among if (other.api, other.method) == (request.api, request.method))
        return [other for other in same if fnmatchcase(other.path, self.pattern(request))]

    def selector(self, request: SeenRequest) -> str:
        """The JSONPath of those, in a scenario."""
        pattern = re.sub(r"[^\w/*-]", ".", self.pattern(request)).replace("*", ".*")
        return f"{request.selector()[:-1]} && match(@.path, '{pattern}')]"

    def earlier(self, request: SeenRequest) -> list[SeenRequest]:
        return self.requests[: self.requests.index(request)]

    def tries(self, request: SeenRequest, result: Result) -> list[SeenRequest]:
        """Another result's requests to its path, from the one that takes its place."""
        return self.like(request, requests_of(result))[len(self.like(request, self.earlier(request))) :]

    def routes(self, request: SeenRequest, *answers: Json) -> list[Step]:
        """Steps that give the answers in turn, from this request on. Earlier ones to its path still reach the API."""
        earlier = len(self.like(request, self.earlier(request)))
        in_turn = [{"forward": True, "times": earlier}, *answers] if earlier else answers
        where = {"method": request.method, "path": self.pattern(request)}
        return [command("stub", request.api, where | answer) for answer in reversed(in_turn)]

    def case(
        self, routes: Sequence[Step], judge: Callable[[Result], Iterable[Problem]] | None, step: Step | None = None
    ) -> Case:
        """The call, or another version of it, after what it needs and the routes. `judge` is given its result."""
        step = step or self.step
        steps = [*with_setup([*self.setup, step])[:-1], *routes, step]
        judged = (lambda trace: judge(trace[step.key]) if step.key in trace else ()) if judge else None
        return Case(steps, step, judged, is_minimal=True, judges_alone=True)

    def look(self, explorer: Explorer, routes: Sequence[Step] = (), step: Step | None = None) -> Result | None:
        return explorer.play(self.case(routes, None, step)).get(self.step.key)

    def acts(self, request: SeenRequest) -> bool:
        """Whether it is there for its effect. A writing tool's last POST is, even one that gives no id."""
        is_last_post = request.method == "POST" and request is self.requests[-1] and self.step.operation.writes
        return request.writes or (
            is_last_post and not any(objects(it) for _, it in nodes(request.response.get("json")))
        )

    def writes_less(self, result: Result) -> bool:
        """Whether its last write is still made, but lacks some of what it usually holds."""
        usual = [request for request in self.requests if request.writes][-1:]
        made = [other for request in usual for other in self.like(request, requests_of(result)) if other.succeeded]
        held = [sum(value not in (None, "") for _, value in request.values) for request in (*usual, *made[-1:])]
        return bool(made) and held[1] < held[0]

    def admits_trouble(self, result: Result) -> bool:
        """Whether a result speaks of a failure, in words that the usual one does not have."""
        return bool(set(_ADMISSIONS.findall(result.text.lower())) - set(_ADMISSIONS.findall(self.result.text.lower())))

    def given(self, **arguments: Any) -> Step:
        return self.step.with_arguments(self.step.arguments | arguments)


def _varies(segment: str, given: set[str]) -> bool:
    is_given = any(segment in text.split("/") for text in given)
    return bool(segment and (is_given or _VARYING_SEGMENT.fullmatch(segment) or MARK.search(segment)))


def may_say_it_otherwise(result: Result) -> bool:
    """Whether the tool speaks another language, so that it proves nothing if the English words are missing."""
    given = str([result.sent, *(request.response for request in requests_of(result))])
    said = str(result.data) if result.data else result.text  # with JSON's escapes undone
    own = (word for word in re.findall(r"\w+", said) if word not in given)
    return bool(_NOT_ENGLISH.search(" ".join([str(result.operation.entry.get("description")), *own])))


def consent_arguments(step: Step) -> dict[str, bool]:
    """The flags by which a caller confirms, or asks for a dry run, each with the value that lets the call go ahead."""
    schema = step.operation.schema
    flags = [name for name, member in step.operation.properties.items() if "boolean" in types_of(member, schema)]
    return {name: not names_a_dry_run(name) for name in flags if _CONFIRMS.search(name) or names_a_dry_run(name)}


def question_in(result: Result) -> Json | None:
    """The form that the server asked the user to fill in."""
    asked = (request for request in result.reply.requests if request.get("method") == "elicitation/create")
    return next((dig(request, "params", "requestedSchema") or {} for request in asked), None)


def answering(step: Step, action: str, question: Json, says: bool = True) -> Step:
    content = plain_arguments(question, dig(question, "properties") or ())
    content = {name: says if isinstance(value, bool) else value for name, value in content.items()}
    answer = {"action": action, "content": content} if action == "accept" else {"action": action}
    return replace(step, keys=step.keys | {"answer": {"elicitation": answer}})


def described(explorer: Explorer, request: SeenRequest) -> "ApiOperation | None":
    if "operation" not in request.entry:
        return None
    from wirelab.lab.upstream.openapi import load_description

    api = explorer.target.lab.relays.running[request.api].api
    found = load_description(api.openapi).find(ApiRequest(request.method, request.path, {}), urlsplit(api.url).path)
    return found[0] if found else None


def result_lacks(text: str) -> Json:
    """Unlike `text_lacks`, it does not look into the requests and the API's answers."""
    found = f"..[?search(@, {json.dumps(text, ensure_ascii=False)})]"
    return {"outcome": ["ok", "error", "http-error"], "absent": [f"$.result{found}", f"$.json{found}"]}


def shared_cause(result: Result) -> str:
    """Tools that go wrong in the same words share the code that does, such as one HTTP client."""
    return without_values(MARK.sub("", result.text.replace(result.operation.name, "")))[:120] or " "
