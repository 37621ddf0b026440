"""The rules on unusable content, secrets and tasks, each on a breach and on the nearest conversation that is legal."""

import base64
import json

import pytest

from tests.support.crooked_rules import RULE_MODULES
from tests.unit.test_rule_twins import CACHE, LOG, STATELESS, TASKS, TOKEN, Talk, found, text
from wirelab._util import secrets
from wirelab.check.registry import TRANSCRIPT_RULES
from wirelab.protocol.rules import judge
from wirelab.protocol.rules.registry import families_in
from wirelab.protocol.wire.envelopes import RELATED_TASK

KEY = "sk-" + "a1b2c3d4" * 4
OFFER, NAMED = {"tasks": {"requests": {"tools": {"call": {}}}}}, {"_meta": {RELATED_TASK: {"taskId": "a"}}}
TIMES = dict.fromkeys(("createdAt", "lastUpdatedAt"), "2026-01-02T03:04:05.678+01:00")
JPEG = b"\xff\xd8\xff\xe0\x00\x04ab\xff\xc0\x00\x11\x08"


@pytest.fixture(autouse=True)
def no_secrets():
    yield
    secrets.forget_all()


def png(side=1, size=0):
    return b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + side.to_bytes(4) * 2 + bytes(size)


def media(data, media_type="image/png", kind="image"):
    return Talk().call({"type": kind, "data": base64.b64encode(data).decode(), "mimeType": media_type})


def said(words, given="", **result):
    asked = Talk().ask("tools/call", {"name": "t", "arguments": {"a": given}})
    return asked.answer({"content": [text(words)], **result})


def uploaded(media_type):
    asked = Talk().ask("tools/call", {"name": "t", "arguments": {"type": media_type}})
    return asked.answer({"content": [{"type": "image", "data": "dGV4dA==", "mimeType": "image/png"}]})


def refusal(words, given=""):
    return said(words, given, isError=True)


def started_with(name):
    secrets.remember_if_likely(name, "correct-horse-battery")
    return said("It is correct-horse-battery.")


def read(content, media_type="application/json"):
    item = {"uri": "a:b", "mimeType": media_type, "text": content}
    return Talk().ask("resources/read", {"uri": "a:b"}).answer({"contents": [item]})


def tools(count, description="T"):
    listed = [{"name": f"t{n}", "description": description, "inputSchema": {"type": "object"}} for n in range(count)]
    return Talk().ask("tools/list").answer({"tools": listed, **CACHE})


def argument(schema):
    return Talk().tool(arguments={"a": schema})


def state(status="working", **more):
    return {"taskId": "a", "status": status, **TIMES, "ttl": None, "ttlMs": None, **more}


def begun(talk=None, asked=True, meta=None, **fields):
    talk = talk or Talk(server=OFFER, client={"elicitation": {}})
    talk.ask("tools/call", {"name": "t", **({"task": {}} if asked else {})}, meta)
    return talk.answer({"resultType": "task", **state(**fields)} if talk.stateless else {"task": state(**fields)})


def extension(**fields):
    return begun(Talk(STATELESS, TASKS, TASKS | {"roots": {}, "elicitation": {}}), **fields)


def polled(talk, *statuses, **more):
    for status in statuses:
        talk.ask("tasks/get", {"taskId": "a"}).answer(state(status, **more))
    return talk


def fetched(talk, **result):
    return talk.ask("tasks/result", {"taskId": "a"}).answer({"content": [], **NAMED, **result})


def crossing(asked_first):
    """A status that was asked for before the news of the end may be the older of the two."""
    talk = begun()
    news = ("notifications/tasks/status", state("completed"))
    if asked_first:
        return talk.ask("tasks/get", {"taskId": "a"}).note(*news).answer(state())
    return polled(talk.note(*news), "working")


def asking(meta):
    talk = polled(begun(), "input_required").ask("tasks/result", {"taskId": "a"})
    return talk.question("elicitation/create", {"message": "?", "requestedSchema": FORM, **meta})


def two_questions(key):
    talk = polled(extension(), "input_required", inputRequests={"k": {"method": "roots/list"}})
    form = {"method": "elicitation/create", "params": {"message": "?", "requestedSchema": FORM}}
    return polled(talk, "input_required", inputRequests={key: form})


FORM, ERROR = {"type": "object", "properties": {}}, {"code": -32603, "message": "No"}
TOOL_ERROR = {"content": [text("No")], "isError": True}
TWINS = [
    ("too-large warn", lambda v: said("a" * v), 101_000, 100_000),
    ("too-large warn", lambda v: said("a" * 200_000, "a" * v), 1, 100_000),
    ("too-large warn", tools, 129, 128),
    ("too-large warn", lambda v: tools(1, "a" * v), 8_001, 8_000),
    (
        "invisible-text warn",
        lambda v: tools(1, v),
        "Adds.\U000e0049\U000e0067",
        "🏴\U000e0067\U000e0062\U000e0073\U000e007f",
    ),
    ("invisible-text warn", lambda v: tools(1, v), "ig\u200dnore", "👩\u200d💻 می\u200cخواهم"),
    ("invisible-text warn", lambda v: tools(1, v), "❤\ufe0f\ufe01", "❤\ufe0f\n\tשלום\u200f"),
    ("invisible-text warn", lambda v: argument({"type": "string", "description": v}), "a\x1b[8mb", "a b"),
    ("media-mislabelled warn", lambda v: media(png(), v), "image/jpeg", "image/png"),
    ("media-mislabelled warn", media, base64.b64encode(png()), png()),
    ("media-mislabelled warn", media, b"", png()),
    ("media-mislabelled warn", uploaded, "any", "image/png"),
    ("media-mislabelled warn", lambda v: media(b"RIFF1234WAVE", v, "audio"), "audio/mpeg", "audio/x-wav"),
    ("media-mislabelled warn", lambda v: media(b"fLaC", v, "audio"), "application/octet-stream", "audio/flac"),
    ("media-mislabelled warn", read, "{'a': 1}", '{"a": 1}'),
    ("image-portability warn", lambda v: media(*v), (b"<svg/>", "image/svg+xml"), (b"GIF89a", "image/gif")),
    ("image-portability warn", lambda v: media(png(v)), 8_001, 8_000),
    ("image-portability warn", lambda v: media(JPEG + v.to_bytes(2) + b"\0\1", "image/jpeg"), 8_001, 8_000),
    ("image-portability warn", lambda v: media(png(size=v)), 4_000_000, 200_000),
    ("text-unusable warn", said, "cut \ud83d", "whole \U0001f600"),
    ("text-unusable warn", lambda v: said("\x1b[31mred", v), "red", "\x1b[31m"),
    ("text-unusable warn", said, "PK\x03\x04\x00", "one \ufffd"),
    ("text-unusable warn", lambda v: said(base64.b64encode(png(size=v)).decode()), 3000, 30),
    ("text-unusable warn", said, json.dumps('{"a": 1}'), json.dumps("{a}")),
    ("text-unusable warn", lambda v: said(json.dumps({"content": [text("a")], **v})), {}, {"type": "doc"}),
    ("data-unusable warn", lambda v: said('{"n": 1}', structuredContent={"n": v}), 2, 1),
    ("data-unusable warn", lambda v: said("a", structuredContent={"rows": [{v: 2**60}]}), "userId", "product"),
    ("schema-portability warn", lambda v: argument({"type": "string", "enum": ["a", v]}), "", " "),
    ("schema-portability warn", lambda v: argument({"enum": [*range(v)]}), 1001, 1000),
    ("schema-portability warn", argument, True, {}),
    (
        "schema-portability warn",
        lambda v: argument({"items": v, "$defs": {"b": {}}}),
        {"$ref": "#"},
        {"$ref": "#/properties/a/$defs/b"},
    ),
    ("secret-leaked warn", lambda v: refusal(f"{KEY} is not valid", v), "", KEY),
    ("secret-leaked warn", lambda v: said(KEY, isError=v), True, False),  # a tool may be meant to make keys
    ("secret-leaked warn", refusal, "Client(api_key='9f8e7d6c5b')", "Set api_key='your-key-1234'"),
    ("secret-leaked warn", refusal, "GET /a?key=9f8e7d6c5b failed", "page_token=9f8e7d6c5b has expired"),
    ("secret-leaked warn", lambda v: Talk().calling().fail(-32603, f"postgres://shop:{v}@db"), "hunter2", "***"),
    ("secret-leaked fail", started_with, "API_KEY", "PROJECT"),
    (
        "secret-leaked warn",
        lambda v: Talk(server={"logging": {}}).note(LOG[0], {**LOG[1], "data": v}),
        {"k": KEY},
        "sk-",
    ),
    ("task-fields fail", lambda v: begun(createdAt=v), "02/01/2026", "2026-01-02T03:04:05Z"),
    ("task-fields fail", lambda v: begun(ttl=v), "60000", 60000),
    ("task-fields fail", lambda v: polled(begun(), v), "running", "working"),
    ("task-fields fail", lambda v: polled(begun(), "working", taskId=v), "b", "a"),
    ("task-fields fail", lambda v: begun(begun(), taskId=v), "a", "b"),
    ("task-fields fail", lambda v: polled(extension(), "failed", error=v), None, ERROR),
    ("task-fields fail", two_questions, "k", "l"),
    ("task-status fail", lambda v: v(status="completed"), begun, extension),
    ("task-status fail", lambda v: polled(begun(), v, "working"), "failed", "input_required"),
    ("task-status fail", crossing, False, True),
    ("task-status fail", lambda v: polled(extension(), "cancelled", v, error=ERROR), "working", "failed"),
    ("task-status fail", lambda v: polled(extension(), v, error=ERROR, result=TOOL_ERROR), "failed", "completed"),
    ("task-status warn", lambda v: fetched(polled(begun(), v), **TOOL_ERROR), "completed", "failed"),
    ("task-result fail", lambda v: polled(fetched(begun()), v), "working", "completed"),
    ("task-unnamed fail", lambda v: fetched(begun(), **v), {"_meta": {}}, {}),
    ("task-unnamed fail", asking, {}, NAMED),
    ("task-unagreed fail", lambda v: begun(asked=v), False, True),
    ("task-unagreed fail", lambda v: begun(Talk(server=v)), {}, OFFER),
    ("task-unagreed fail", lambda v: Talk().calling().answer({"task": state(), **v}), {}, {"content": []}),
    ("task-fields fail", lambda v: polled(Talk(server=v), "open"), OFFER, {}),  # a method of the server's own
    ("task-unagreed warn", lambda v: Talk(server=v).tool(execution={"taskSupport": "required"}), {}, OFFER),
    ("progress-token fail", lambda v: polled(begun(meta=TOKEN), v).progress(1), "completed", "working"),
    # A task's result is held to the rules of any other.
    ("message-shape fail", lambda v: fetched(begun(), content=v), "a", [text("a")]),
    ("message-shape fail", lambda v: polled(extension(), "completed", result={"content": v}), "a", [text("a")]),
]


@pytest.mark.parametrize(("rule", "make", "breach", "legal"), TWINS, ids=[twin[0].replace(" ", "-") for twin in TWINS])
def test_a_breach_is_named_and_its_legal_twin_is_not(rule, make, breach, legal):
    assert found(make(legal)) == []
    secrets.forget_all()
    assert found(make(breach)) == [rule]


def test_every_rule_has_twins():
    rules = {rule for name in RULE_MODULES for rule in families_in(f"{TRANSCRIPT_RULES}.{name}")[0].rules}
    seen = {each.rule for _, make, breach, _ in TWINS for each in judge(make(breach).transcript)}
    assert rules <= seen


def test_a_secret_that_is_found_is_kept_out_of_the_report():
    assert found(refusal(f"Billing(api_key='{KEY}')")) == ["secret-leaked warn"]
    assert secrets.redact(f"api_key='{KEY}'") == "api_key='[redacted]'"
