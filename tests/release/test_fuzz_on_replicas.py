"""`wirelab fuzz` through a balancer says which of its findings come from having several replicas."""

import pytest

from tests.support.cli import wirelab
from tests.support.deployed import STATELESS, replica, write_deployed
from tests.support.fuzzing import found, fuzz

# `divide` is broken everywhere. `get_note` trusts a shared index, but a note is in the memory of one copy.
SERVER = """
import json, os, sys, uuid
import replica

usual, notes = replica.result_of, {}
TOOLS = {"create_note": "text", "get_note": "note_id", "divide": "by"}


def call(name, given):
    if name == "create_note":
        notes[key := uuid.uuid4().hex] = given
        open(key, "w").close()
        return {"note_id": key}
    return 1 / 0 if name == "divide" else {"text": notes[given]} if given in os.listdir() else None


def result_of(method, params):
    if method == "tools/list":
        schemas = {
            name: {"type": "object", "properties": {key: {"type": "string"}}, "required": [key]}
            for name, key in TOOLS.items()
        }
        return {"tools": [{"name": name, "description": name, "inputSchema": one} for name, one in schemas.items()]}
    if method != "tools/call":
        return usual(method, params)
    try:
        given = params.get("arguments", {}).get(TOOLS.get(params["name"]))
        value = call(params["name"], given) if isinstance(given, str) else None
        text = json.dumps(value) if value else "There is no such note."
    except (KeyError, ZeroDivisionError) as error:
        value, text = None, f"Traceback (most recent call last):\\n{type(error).__name__}: it went wrong"
    return {"content": [{"type": "text", "text": text}], "isError": not value}


replica.result_of = result_of
replica.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), replica.Handler).serve_forever()
"""


def test_state_in_one_replica_is_told_from_a_bug_that_all_have(empty_folder):
    (empty_folder / "notes.py").write_text(SERVER)
    write_deployed(servers={"mine": replica(replicas=2, command="${python} -S notes.py ${port}")})
    findings = fuzz("mine", "all", "--protocol", STATELESS)["findings"]
    failures = [one for one in findings if one["rule"] == "unhandled-exception"]
    blamed = {(one["tool"], "only with several replicas" in " ".join(one["details"])) for one in failures}
    assert blamed == {("get_note", True), ("divide", False)}, findings


def test_a_lost_session_is_named_and_no_other_era_takes_its_place(empty_folder):
    write_deployed(servers={"mine": replica(replicas=2)})
    ran = wirelab("fuzz", "mine", "--tools", "whoami")
    assert (ran.status, "balance: sticky" in ran.out) == (3, True), ran.out


@pytest.mark.parametrize("command", ["fuzz", "check"])
def test_a_call_that_meets_a_rate_limit_is_sent_again(command, empty_folder):
    write_deployed(servers={"mine": replica()})
    flags = command, "mine", "--tools", "whoami", "--protocol", STATELESS, "--json", "-"
    usual, limited = (wirelab(*flags, *more).json for more in ([], ["-e", "THROTTLED=yes"]))
    for key in ("exit_status", "gaps", "tools"):
        assert limited.get(key) == usual.get(key)
    assert found(limited) == found(usual)
