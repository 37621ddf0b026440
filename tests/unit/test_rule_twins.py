"""Each rule that reads a transcript, on a breach and on the nearest conversation that is legal."""

import json
from itertools import permutations

import pytest

from tests.support.crooked_rules import RULE_MODULES
from wirelab.check.registry import TRANSCRIPT_RULES
from wirelab.protocol.outcomes import Cause
from wirelab.protocol.revisions import is_stateless
from wirelab.protocol.rules import judge
from wirelab.protocol.rules.registry import families_in
from wirelab.protocol.wire import envelopes
from wirelab.protocol.wire.content import json_in
from wirelab.protocol.wire.frames import Exchange, Frame, Transcript

FIRST, BATCHING, JUNE, HANDSHAKE, STATELESS = "2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"
INFO, HTTP = {"name": "s", "version": "1"}, "streamable-http"
CACHE = {"ttlMs": 0, "cacheScope": "private"}
TOKEN, LEVEL, TAG = {"progressToken": "p"}, {envelopes.LOG_LEVEL: "info"}, {envelopes.SUBSCRIPTION_ID: 2}
TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
LOG = "notifications/message", {"level": "info", "data": "x"}
CHANGED = "notifications/tools/list_changed"
ACKNOWLEDGED = "notifications/subscriptions/acknowledged", {"_meta": TAG, "notifications": {}}


class Talk:
    """Builds a conversation, which begins with a sound greeting. Each method gives the builder back."""

    def __init__(self, revision=HANDSHAKE, server=None, client=None, transport="stdio", greeting=None, ready=True):
        self.transcript, self.client, self.exchange = Transcript(transport, revision), client or {}, None
        self.stateless, self.number = is_stateless(revision), 0
        declared = {"capabilities": {"tools": {}, "resources": {}, "prompts": {}, **(server or {})}}
        if self.stateless:
            found = {"supportedVersions": [revision], "_meta": {envelopes.SERVER_INFO: INFO}, **CACHE}
            self.ask("server/discover").answer(declared | found | (greeting or {}))
        else:
            self.ask("initialize", envelopes.initialize_params(revision, self.client))
            self.answer(declared | {"protocolVersion": revision, "serverInfo": INFO})
            if ready:
                self.add("sent", {"method": "notifications/initialized"})

    def add(self, direction, body, kind="message", **more):
        body = {"jsonrpc": "2.0", **body} if isinstance(body, dict) else body
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        at = len(self.transcript.frames) / 1000
        self.transcript.frames.append(Frame(direction, kind, data, json_in(data), self.exchange, at=at, **more))
        return self

    def hear(self, body, **more):
        return self.add("received", body, **more)

    def on(self, number, method="POST", status=200, kind="text/event-stream", body=b"", session="a", **headers):
        """What follows belongs to this HTTP exchange."""
        sent, got = {"mcp-session-id": session}, {"content-type": kind, **headers}
        self.exchange = Exchange(number, method, "http://127.0.0.1/mcp", sent, b"", status, got, body)
        return self

    def head(self):
        return self.hear(b"", kind="http")

    def ask(self, method, params=None, meta=None):
        self.number += 1
        meta = (envelopes.stateless_meta(self.client) if self.stateless else {}) | (meta or {})
        return self.add("sent", {"id": self.number, "method": method, "params": {**(params or {}), "_meta": meta}})

    def answer(self, result, **more):
        return self.hear(
            {"id": self.number, "result": ({"resultType": "complete"} if self.stateless else {}) | result}, **more
        )

    def fail(self, code, message="No", **error):
        return self.hear({"id": self.number, "error": {"code": code, "message": message, **error}})

    def note(self, method, params=None, **more):
        return self.hear({"method": method, "params": params or {}}, **more)

    def calling(self, meta=None):
        return self.ask("tools/call", {"name": "t"}, meta)

    def call(self, *content, **result):
        return self.calling().answer({"content": list(content), **result})

    def tool(self, name="t", arguments=None, **more):
        schema = {"type": "object", "properties": arguments or {}}
        tool = {"name": name, "description": "T", "inputSchema": schema, **more}
        return self.ask("tools/list").answer({"tools": [tool], **CACHE})

    def prompt(self, content, **arguments):
        self.ask("prompts/get", {"name": "p", "arguments": arguments})
        return self.answer({"messages": [{"role": "user", "content": content}]})

    def resource(self, uri):
        return self.ask("resources/list").answer({"resources": [{"uri": uri, "name": "r"}]})

    def question(self, method, params=None, id="q"):
        return self.hear({"id": id, "method": method, "params": params or {}})

    def form(self, **fields):
        return self.question(
            "elicitation/create", {"message": "?", "requestedSchema": {"type": "object", "properties": fields}}
        )

    def sample(self, *contents):
        messages = [{"role": "user", "content": content} for content in contents]
        return self.question("sampling/createMessage", {"messages": messages, "maxTokens": 1})

    def progress(self, *values, token="p", total=10):
        for value in values:
            self.note("notifications/progress", {"progressToken": token, "progress": value, "total": total})
        return self

    def listen(self):
        return self.ask("subscriptions/listen", {"notifications": {"toolsListChanged": True}})


def text(value):
    return {"type": "text", "text": value}


def image(data="iVBORw0KGgo=", kind="image", media_type="image/png"):
    return {"type": kind, "data": data, "mimeType": media_type}


def embedded(uri="a:b", **more):
    return {"type": "resource", "resource": {"uri": uri, "text": "x", **more}}


def by_url(url="https://example.com/login", **more):
    return {"mode": "url", "url": url, "message": "Log in", "elicitationId": "e", **more}


def line(inner, talk=None):
    return (talk or Talk()).ask("ping").hear(b'{"jsonrpc":"2.0","id":2,"result":{"a":%b}}' % inner)


def asking(keys):
    questions = b",".join(b'"%c":{"method":"roots/list"}' % key for key in keys)
    result = b'{"resultType":"input_required","inputRequests":{%b}}' % questions
    return Talk(STATELESS, client={"roots": {}}).calling().hear(b'{"jsonrpc":"2.0","id":2,"result":%b}' % result)


def fanning_out(levels):
    chain = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(levels)} | {f"d{levels}": {}}
    return Talk().tool(outputSchema={"type": "object", "properties": {"a": {"$ref": "#/$defs/d0"}}, "$defs": chain})


def given_up(method, cause):
    return Talk().ask(method, {"cursor": "c"}).hear(b"it did not end", kind="note", cause=cause)


def copied(times):
    talk = Talk(server={"logging": {}}, transport=HTTP)
    for number in range(times):
        talk.on(number + 5).note(*LOG).on(1, "GET").note(*LOG)
    return talk


def rich(revision=HANDSHAKE):
    return Talk(revision, client={"elicitation": {"form": {}, "url": {}}, "sampling": {"tools": {}}, "roots": {}})


def web(revision=HANDSHAKE, **more):
    return Talk(revision, transport=HTTP, **more)


USE = {"type": "tool_use", "id": "u", "name": "t", "input": {}}
USED = {"type": "tool_result", "toolUseId": "u", "content": []}
SUM = {"type": "object", "properties": {"sum": {"type": "number"}}}
DRAFT_7_ONLY = {"a": {"deprecated": "yes"}}
TASK = {"taskId": "a", "status": "working", "ttl": None, "ttlMs": None}
TASK |= dict.fromkeys(("createdAt", "lastUpdatedAt"), "2026-01-02T03:04:05Z")
WITH_TASKS = {"tasks": {"requests": {"tools": {"call": {}}}}}
CHOICE = {"type": "array", "items": {"type": "string", "enum": ["a"]}}
PAGE = b"<pre>Error: no<br> &nbsp; &nbsp;at run (/srv/app.js:9:5)<br></pre>"
PARENT = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
BATCH = [{"jsonrpc": "2.0", "id": "q", "method": "ping"}]

# The rule with its level; how to make a conversation from a value; a value that breaks the rule; one that does not.
TWINS = [
    ("stdout-noise fail", lambda v: Talk().hear(v), b'{"level":"info"}', {"method": "notifications/own"}),
    ("line-framing fail", lambda v: line(v), b'1}}{"b":{"c":1', b'"one\\ntwo"'),
    ("not-jsonrpc fail", line, b"NaN", b'"NaN"'),
    ("not-jsonrpc fail", lambda v: Talk(v).hear(BATCH), JUNE, BATCHING),
    ("not-utf8 fail", line, '"é"'.encode("latin-1"), b'"\\u00e9"'),
    ("sse-framing fail", lambda v: web().on(2).hear(v, kind="event"), b'reply: {"jsonrpc":"2.0"}', b"heartbeat: {}"),
    ("duplicate-key warn", line, b'1,"a":2', b'{"a" :2,"b":"\\"a\\":"}'),
    ("duplicate-key fail", asking, b"aa", b"ab"),
    ("reply-id fail", lambda v: Talk().ask("ping").hear({"id": v, "result": {}}), "2", 2.0),
    (
        "duplicate-reply fail",
        lambda v: v(Talk().ask("ping").answer({})).answer({}),
        lambda t: t,
        lambda t: t.ask("ping"),
    ),
    (
        "notification-answered fail",
        lambda v: Talk().add("sent", v).hear({"id": None, "error": {"code": -32600, "message": "No"}}),
        {"method": "notifications/own"},
        {"method": 42},
    ),
    (
        "notification-answered fail",
        lambda v: web().on(2, status=v).add("sent", {"id": "q", "result": {}}).head(),
        200,
        400,
    ),
    ("envelope fail", lambda v: Talk().ask("ping").fail(v), "-1", -1),
    ("request-id fail", lambda v: Talk().question("ping", id=7).question("ping", id=v), 7, "7"),
    ("stray-cancel fail", lambda v: Talk().question("ping").note("notifications/cancelled", {"requestId": v}), 1, "q"),
    (
        "stray-cancel fail",
        lambda v: Talk(STATELESS).listen().calling().note("notifications/cancelled", {"requestId": v}),
        3,
        2,
    ),
    ("traceback-leaked warn", lambda v: Talk().call(text("Traceback (most recent call last)"), isError=v), True, False),
    (
        "traceback-leaked warn",
        lambda v: (
            Talk()
            .ask("tools/call", {"name": "t", "arguments": {v: "1 / 0"}})
            .answer({"content": [text("Traceback (most recent call last)")], "isError": True})
        ),
        "title",
        "script",
    ),
    ("traceback-leaked warn", lambda v: web().on(2, status=400, body=v).head(), PAGE, b"<p>Closed at 10:30:00<br>"),
    ("message-shape fail", lambda v: Talk().call(**v), {"isError": "false"}, {"isOwn": "false"}),
    ("message-shape fail", lambda v: Talk(v).call(image("AAAA", "audio", "audio/flac")), FIRST, BATCHING),
    (
        "message-shape fail",
        lambda v: Talk(v).call({"type": "resource_link", "uri": "a:b", "name": "b"}),
        BATCHING,
        JUNE,
    ),
    ("null-field fail", lambda v: Talk().call(**v), {"isError": None}, {"structuredContent": {"title": None}}),
    ("output-schema fail", lambda v: Talk().tool(outputSchema=SUM).call(text("No"), isError=v), False, True),
    (
        "output-schema fail",
        lambda v: Talk(v).tool(outputSchema=SUM).call(text("1"), structuredContent={"sum": "1"}),
        JUNE,
        BATCHING,
    ),
    ("structured-only warn", lambda v: Talk().call(structuredContent={"result": v}), [1], []),
    ("says-nothing warn", lambda v: Talk().call(text(v)), "[object Object]", "Avoid [object Object]"),
    ("not-base64 fail", lambda v: Talk().call(image(v)), "AA-_", "iVBORw0K\r\nGgo+/AAA"),
    ("media-type fail", lambda v: Talk().prompt(image(media_type=v)), "png", "image/png; x=y"),
    ("media-type fail", lambda v: v(Talk(), embedded()), Talk.prompt, Talk.call),
    ("media-type warn", lambda v: Talk().call(image("AAAA", "audio", v)), "wav", "audio/x.own"),
    ("resource-uri fail", lambda v: Talk().resource(v), "file:///my notes", "file:///my%20notes?a=[1]#b"),
    ("resource-uri fail", lambda v: Talk().prompt(embedded("1", mimeType="a/b"), uri=v), "2", "1"),
    ("tool-schema fail", lambda v: Talk(v).tool(arguments=DRAFT_7_ONLY), HANDSHAKE, JUNE),
    ("tool-schema fail", lambda v: Talk(v).tool(outputSchema={"type": "string"}), HANDSHAKE, STATELESS),
    ("tool-schema fail", fanning_out, 40, 4),
    ("schema-contradicts warn", lambda v: Talk().tool(arguments={"a": {"type": "integer", "default": v}}), "5", None),
    ("schema-portability warn", lambda v: Talk().tool(arguments={"a": {"type": "array", **v}}), {}, {"items": {}}),
    ("tool-name warn", lambda v: Talk().tool(v), "a b", "a-b_C"),
    ("tool-name warn", lambda v: Talk().tool("a" * v), 65, 64),
    ("tool-description warn", lambda v: Talk().tool(description=v), "", "."),
    (
        "header-annotation fail",
        lambda v: Talk(STATELESS).tool(arguments={"a": {"type": v, "x-mcp-header": "A"}}),
        ["number"],
        ["integer", "null"],
    ),
    (
        "header-annotation fail",
        lambda v: Talk(STATELESS).tool(arguments={"a": {v: {"b": {"x-mcp-header": "A"}}}}),
        "$defs",
        "properties",
    ),
    (
        "undeclared-capability fail",
        lambda v: Talk(v).ask("completion/complete").answer({"completion": {"values": ["a"]}}),
        BATCHING,
        FIRST,
    ),
    ("undeclared-notification warn", lambda v: Talk(server={"tools": v}).note(CHANGED), {}, {"listChanged": True}),
    ("undeclared-notification warn", lambda v: Talk(server=v).note(*LOG), {}, {"logging": {}}),
    ("client-capability fail", lambda v: Talk(JUNE, client=v).question("roots/list"), {}, {"roots": {}}),
    ("client-capability warn", lambda v: Talk(BATCHING, client=v).question("roots/list"), {}, {"roots": {}}),
    ("client-capability warn", lambda v: Talk(client={"elicitation": v}).form(), {"url": {}}, {}),
    ("early-request warn", lambda v: Talk(client={"roots": {}}, ready=False).question(v), "roots/list", "ping"),
    (
        "log-level warn",
        lambda v: v(Talk(server={"logging": {}}).ask("logging/setLevel", {"level": "error"})).note(*LOG),
        lambda t: t.answer({}),
        lambda t: t,
    ),
    (
        "progress-token fail",
        lambda v: Talk(server=WITH_TASKS).ask("tools/call", {"name": "t", "task": {}}, TOKEN).answer(v).progress(1),
        {"content": []},
        {"task": TASK},
    ),
    ("progress-order fail", lambda v: Talk().calling(TOKEN).progress(1, v), 1, 1.001),
    ("progress-total warn", lambda v: Talk().calling(TOKEN).progress(v), 11, 10),
    ("cursor-loop fail", lambda v: given_up("tools/list", v), Cause.ENDLESS_PAGES, None),
    ("cursor-loop warn", lambda v: given_up("resources/list", v), Cause.ENDLESS_PAGES, None),
    ("result-fields fail", lambda v: Talk(STATELESS).ask(v).hear({"id": 2, "result": {}}), "own/method", "initialize"),
    ("result-fields fail", lambda v: Talk(STATELESS).ask("tools/list").answer({"tools": [], **v}), {"ttlMs": 0}, CACHE),
    ("result-fields fail", lambda v: Talk(STATELESS, TASKS, v).call(resultType="task", **TASK), {}, TASKS),
    ("result-fields fail", lambda v: Talk(STATELESS, v, TASKS).call(resultType="task", **TASK), {}, TASKS),
    (
        "stateless-error fail",
        lambda v: Talk(STATELESS).calling().fail(-32021, data=v),
        {},
        {"requiredCapabilities": {}},
    ),
    (
        "stateless-error fail",
        lambda v: web(STATELESS).on(2, kind=v).calling().fail(-32021, data={"requiredCapabilities": {}}),
        "application/json",
        "text/event-stream",
    ),
    ("reserved-code fail", lambda v: Talk(STATELESS).calling().fail(v), -32023, -32019),
    ("server-request fail", lambda v: Talk(v).question("ping"), STATELESS, HANDSHAKE),
    (
        "unasked-log fail",
        lambda v: v(Talk(STATELESS, {"logging": {}}).calling(LEVEL)).note(*LOG),
        lambda t: t.answer({"content": []}),
        lambda t: t,
    ),
    (
        "unasked-log fail",
        lambda v: web(STATELESS, server={"logging": {}}).on(2).calling(LEVEL).on(3).calling(v).note(*LOG),
        {},
        LEVEL,
    ),
    (
        "input-required fail",
        lambda v: Talk(STATELESS).calling().answer({"resultType": "input_required", **v}),
        {},
        {"requestState": ""},
    ),
    (
        "subscription fail",
        lambda v: v(Talk(STATELESS)).note(CHANGED, {"_meta": TAG}),
        lambda t: t,
        lambda t: t.listen().note(*ACKNOWLEDGED),
    ),
    (
        "wrong-stream fail",
        lambda v: web(STATELESS).on(2).calling(TOKEN).on(3).calling({"progressToken": 3}).progress(1, token=v),
        "p",
        3,
    ),
    ("wrong-stream fail", copied, 2, 1),
    ("redirect warn", lambda v: web().on(2, status=v).head(), 307, 404),
    (
        "response-type fail",
        lambda v: web().on(2, kind=v, body=b"{}").ask("ping").head(),
        "text/plain",
        "Application/JSON; a=b",
    ),
    ("session-id fail", lambda v: web().on(2, **{"mcp-session-id": v}).head(), "a b", "!~"),
    (
        "event-id fail",
        lambda v: (
            web().on(2).hear(b"", kind="event", event_id="1").on(3, session=v).hear(b"", kind="event", event_id="1")
        ),
        "a",
        "b",
    ),
    (
        "sse-endpoint warn",
        lambda v: Talk(transport="sse").on(1, "GET").hear(b"endpoint: " + v, kind="event"),
        b"//localhost/m",
        b"//127.0.0.1:80/m",
    ),
    ("meta-key fail", lambda v: Talk().tool(_meta={v: 1}), "1st.example/a", "com.example-1/a_b.c"),
    (
        "meta-key fail",
        lambda v: Talk().call(text("a"), **v),
        {"_meta": {"a b": 1}},
        {"structuredContent": {"_meta": {"a b": 1}}},
    ),
    ("meta-key warn", lambda v: Talk().tool(_meta={v: {}}), "_fastmcp", "fastmcp"),
    ("meta-key fail", lambda v: Talk(STATELESS, {"extensions": {v: {}}}), "tasks", "a/tasks"),
    ("trace-context fail", lambda v: Talk(STATELESS).call(_meta={"traceparent": v}), PARENT.upper(), PARENT),
    ("trace-context fail", lambda v: Talk(STATELESS).call(_meta={"baggage": v}), "a", "a=1;p, b = 2"),
    ("server-info warn", lambda v: Talk(STATELESS, greeting=v), {"_meta": {}}, {}),
    ("elicitation-request fail", lambda v: rich(v).form(a=CHOICE), JUNE, HANDSHAKE),
    (
        "elicitation-request fail",
        lambda v: rich().question("elicitation/create", by_url(v)),
        "https:/login",
        "app://login",
    ),
    ("elicitation-request fail", lambda v: Talk().calling().fail(-32042, data={"elicitations": v}), [], [by_url()]),
    ("secret-in-form warn", lambda v: rich().form(**{v: {"type": "string"}}), "db_password", "password_hint"),
    ("sampling-messages fail", lambda v: rich().sample(USE, v), text("a"), [USED]),
    ("sampling-messages fail", lambda v: rich().sample([USE, text("a")], v), [USED, text("b")], USED),
]


def found(talk):
    return sorted({f"{each.rule.id} {each.rule.level}" for each in judge(talk.transcript)})


@pytest.mark.parametrize(("rule", "make", "breach", "legal"), TWINS, ids=[twin[0].replace(" ", "-") for twin in TWINS])
def test_a_breach_is_named_and_its_legal_twin_is_not(rule, make, breach, legal):
    assert (found(make(breach)), found(make(legal))) == ([rule], [])


@pytest.mark.parametrize("order", sorted({"".join(order) for order in permutations("PPGG")}))
@pytest.mark.parametrize(
    ("send", "wanted"),
    [
        (lambda talk, stream, count: talk.progress(count), ["wrong-stream fail"]),
        (lambda talk, stream, count: talk.note(*LOG), ["wrong-stream fail"]),
        (lambda talk, stream, count: talk.progress(count + 2 * (stream == "G")), []),
        (lambda talk, stream, count: talk.note(LOG[0], LOG[1] | {"data": stream}), []),
    ],
)
def test_it_does_not_matter_which_of_two_streams_is_read_first(order, send, wanted):
    talk = web(server={"logging": {}})
    streams = {"G": talk.on(1, "GET").exchange, "P": talk.on(2).calling(TOKEN).exchange}
    for index, stream in enumerate(order, 1):
        talk.exchange = streams[stream]
        send(talk, stream, order[:index].count(stream))
    assert found(talk) == wanted


def test_every_rule_has_twins():
    rules = {rule for family in families_in(TRANSCRIPT_RULES) for rule in family.rules}
    rules -= {rule for name in RULE_MODULES for rule in families_in(f"{TRANSCRIPT_RULES}.{name}")[0].rules}
    seen = {each.rule for _, make, breach, _ in TWINS for each in judge(make(breach).transcript)}
    # Only a probe finds a bad endpoint event, or an error's wrong status.
    assert sorted(rule.id for rule in rules - seen) == ["sse-endpoint", "stateless-error"]
