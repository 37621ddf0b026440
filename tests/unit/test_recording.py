"""What a recording captures, asserts and leaves out."""

import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wirelab._util.templates import Template
from wirelab._util.yaml_file import read_yaml
from wirelab.program.recording.from_transcript import SessionReader
from wirelab.program.recording.hiding import Hider
from wirelab.program.recording.live import LiveRecording
from wirelab.program.recording.observation import Observation
from wirelab.program.recording.writer import DraftStep, SessionRecording
from wirelab.program.recording.yaml_text import mapping_lines
from wirelab.protocol.session import Reply
from wirelab.protocol.wire.codec import same_json
from wirelab.protocol.wire.frames import Frame, Transcript


def seen(tool, answer, **arguments):
    text = answer if isinstance(answer, str) else json.dumps(answer)
    frame = Frame("received", "message", message={"result": {"content": [{"type": "text", "text": text}]}})
    return Observation("call", tool, arguments, Reply("ok", frame))


def recorded_scenario(session):
    """The file for a whole session at once, where a live recording makes it a request at a time."""
    recording = SessionRecording(None, None, Hider())
    recording.add(session)
    return recording.file([*recording.steps.changed().values()])


def steps(*session):
    return [step.body for step in recorded_scenario(session).steps]


def test_a_live_recording_is_up_to_date_after_each_request():
    session = [seen("get_note", {"text": "a"}, title="a"), seen("get_note", {"text": "b"}, title="a")]
    session += [seen("list_notes", {"count": 0}), seen("create_note", {"id": "n-17"}), seen("get_note", "a", id="n-17")]
    session += [seen("note", "ok", text="hunter2-hunter2"), seen("login", "ok", password="hunter2-hunter2")]
    live = LiveRecording(None, None)
    for number, observation in enumerate(session, 1):
        live.add([observation])
        assert live.text() == recorded_scenario(session[:number]).text()
    assert "hunter2" not in live.text()


def test_a_live_recording_writes_each_step_at_most_twice(monkeypatch):
    written, text = [], DraftStep.text
    monkeypatch.setattr(DraftStep, "text", lambda step: written.append(step) or text(step))
    live = LiveRecording(None, None)
    for number in range(100):
        for one in (seen("create_note", {"id": f"n-{number}"}), seen("get_note", "a", id=f"n-{number}")):
            live.add([one])
            live.text()
    assert len(written) <= 400 and "${id_100}" in live.text()


def test_a_call_and_what_was_asked_during_it_may_come_in_different_batches():
    messages = [
        ("sent", {"id": 1, "method": "tools/call", "params": {"name": "greet"}}),
        ("received", {"id": 1, "method": "elicitation/create"}),
        ("sent", {"id": 1, "result": {"action": "decline"}}),
        ("received", {"id": 1, "result": {"content": []}}),
        ("sent", {"id": 2, "method": "ping"}),
    ]
    reader, found = SessionReader(), []
    for direction, message in messages:
        frame = Frame(direction, "message", b"{}", {"jsonrpc": "2.0", **message})
        found += reader.read(Transcript("stdio", "2025-11-25", frames=[frame]))
    assert [(one.subject, one.answers) for one in found] == [("greet", {"elicitation": [{"action": "decline"}]})]


def test_an_id_in_a_sentence_is_captured_with_the_type_that_it_is_sent_as():
    made, used = steps(seen("create_note", "Created note 17.", title="a"), seen("get_note", "Note 17: a", id=17))
    assert made["capture"] == {"id": {"path": "$.text", "pattern": r"Created note (\d+)\b", "type": "integer"}}
    assert used["with"] == {"id": "${id}"} and "17" not in json.dumps([made, used])


def test_equal_ids_of_different_things_are_told_apart():
    user, ticket, assign = steps(
        seen("create_user", {"id": 1}),
        seen("create_ticket", {"id": 1}),
        seen("assign", "ok", ticket_id=1, user_id=1, rank=1),
    )
    assert (user["capture"], ticket["capture"]) == ({"user_id": "$.json.id"}, {"ticket_id": "$.json.id"})
    assert assign["with"] == {"ticket_id": "${ticket_id}", "user_id": "${user_id}", "rank": 1}


def test_a_token_from_the_server_is_captured_and_the_clients_own_password_is_a_variable():
    login, use = steps(
        seen("login", {"token": "abc123def456"}, password="hunter2"), seen("me", "Ada", token="abc123def456")
    )
    assert (login["with"], use["with"]) == ({"password": "${env.PASSWORD}"}, {"token": "${token}"})
    assert "abc123" not in json.dumps([login, use])


@pytest.mark.parametrize(
    ("answer", "changing"),
    [
        ({"total": 3, "created_at": "2026-01-02T03:04:05Z"}, "2026"),
        ("Done in 12 ms, as job 6f1c2a9e-77b0-4c1d-9d55-0c2a3f6e8b11", "6f1c"),
        ({"key": "sk-abcdefghijklmnop1234"}, "sk-"),
        ({name: os.environ[name] for name in [*filter(os.environ.get, os.environ)][:5]}, "$.json."),
    ],
)
def test_what_will_differ_next_time_is_not_asserted(answer, changing):
    [step] = steps(seen("report", answer))
    assert step["volatile"] and step["match"] and changing not in json.dumps(step)


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text()
    | st.sampled_from(["no", "1e3", "a: b", "a #b", "${x}", "$${x}", "~", "<<", "- a", "12:30"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(JSON)
def test_any_argument_is_read_back_as_it_was(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "arguments.yaml"
    path.write_text("\n".join(mapping_lines({"with": {"x": value}})), encoding="utf-8")
    assert same_json(Template(read_yaml(path).data).render({}), {"with": {"x": value}})
