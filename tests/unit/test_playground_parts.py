"""The playground's parts that need no browser."""

from contextlib import closing

import pytest
from streamlit.proto.WidgetStates_pb2 import WidgetStates
from streamlit.runtime.state import SafeSessionState, SessionState

from tests.support.labs import puppet, write_lab
from tests.support.llm_cli import in_a_lab
from wirelab._util.errors import InputError
from wirelab.cli.options import ConnectionFlags
from wirelab.playground.clicks import keep_clicks
from wirelab.playground.views.forms import arguments_from, fields_of
from wirelab.playground.views.sidebar import short_labels
from wirelab.playground.views.state import BrowserTabs
from wirelab.playground.workspace import ModelMenu, ServerChoice, Workspace

SCHEMA = {
    "properties": {
        "name": {"type": "string"},
        "days": {"anyOf": [{"type": "integer", "minimum": 1}, {"type": "null"}]},
        "unit": {"$ref": "#/$defs/Unit"},
        "urgent": {"type": "boolean"},
        "tags": {"type": "array", "items": {"type": "string"}},
    },
    "required": ["name"],
    "$defs": {"Unit": {"enum": ["C", "F"]}},
}
UNTOUCHED = {"name": "", "days": "", "unit": None, "urgent": None, "tags": ""}


@pytest.mark.parametrize(
    ("entered", "arguments"),
    [
        ({}, {"name": ""}),
        ({"name": " 007", "days": " 3 "}, {"name": " 007", "days": 3}),
        ({"unit": 0, "urgent": 1, "tags": '["a"]'}, {"name": "", "unit": "C", "urgent": False, "tags": ["a"]}),
    ],
)
def test_a_form_gives_each_argument_its_type(entered, arguments):
    assert arguments_from(fields_of(SCHEMA), UNTOUCHED | entered, SCHEMA) == arguments


def test_nothing_is_chosen_for_the_person_but_a_required_default():
    choices = {"items": {"anyOf": [{"const": "a", "title": "A"}, {"const": "b"}]}, "type": "array", "default": ["b"]}
    properties = {"unit": {"enum": ["C", "F"], "default": "F"}, "sure": {"type": "boolean"}, "tags": choices}
    schema = {"properties": properties, "required": ["unit", "sure"]}
    fields = fields_of(schema)
    assert arguments_from(fields, {one.name: one.at_first() for one in fields}, schema) == {"unit": "F"}
    entered = {one.name: one.at_first(with_defaults=True) for one in fields}
    assert arguments_from(fields, entered, schema) == {"unit": "F", "tags": ["b"]}
    assert [option.label for option in fields[2].options] == ["A (a)", "b"]


def test_a_tabs_state_goes_back_only_to_its_own_browser_and_is_left_when_the_tab_has_gone():
    with closing(BrowserTabs()) as tabs:
        mine, left = tabs.take("my cookie", None), []
        mine.values["token"], mine.on_leave = "typed", lambda: left.append(True)
        copied = tabs.take("my cookie", mine.id)
        assert (copied is mine, copied.values) == (False, mine.values)
        tabs.tidy(1e9)
        mine.is_shown = lambda: False
        assert tabs.take("another cookie", mine.id).values == {}
        tabs.tidy(1e9 + 1)
        assert (tabs.take("my cookie", mine.id) is mine, left) == (True, [])
        tabs.tidy(2e9)
        assert left == [True]


@pytest.mark.parametrize("typed", ["python server.py", "server.py", "docker:image", "--help", "file:///server.py"])
def test_only_a_server_on_offer_can_be_a_command(empty_folder, typed):
    write_lab(mine=puppet())
    with Workspace([], ConnectionFlags(backend="process"), ModelMenu()) as workspace:
        for use in (workspace.open, workspace.command_flags):
            with pytest.raises(InputError, match="A command cannot be started from here"):
                use(ServerChoice(typed))


def test_a_base_url_gets_no_other_providers_key(tmp_path, monkeypatch):
    with in_a_lab(tmp_path, monkeypatch) as standin:
        models = ModelMenu("ollama", "small", "http://127.0.0.1:1")
        assert models.settings("ollama", "").base_url == "http://127.0.0.1:1/v1"
        assert models.settings("openai", "").base_url == standin.address("openai")


@pytest.mark.parametrize(
    "targets",
    [
        [f"/a/long/way/to/the/python -m services.broken --fault {name}" for name in ("a", "b", "c", "d")],
        [f"python /a/long/way/to/the/{build}/of/the/{name}.py" for build in ("old", "new") for name in ("a", "b")],
        [f"http://127.0.0.1:8000/mcp?{'x' * 200}={number}" for number in range(4)],
        ["npx -y @scope/a-server-with-a-long-name", "npx -y @scope/a-server-with-a-long-name --read-only"],
    ],
)
def test_long_targets_differ_within_the_width_of_the_box(targets):
    labels = short_labels(["mine", *targets])
    assert (len({label[:28] for label in labels.values()}), labels["mine"]) == (len(labels), "mine")


def test_a_run_takes_in_its_click_though_a_newer_run_is_asked_for(monkeypatch):
    def newer_run():
        raise InterruptedError

    state = SafeSessionState(SessionState(), newer_run)
    with pytest.raises(InterruptedError):  # once Streamlit no longer does this, clicks.py can go
        state.on_script_will_rerun(WidgetStates())

    monkeypatch.setattr(SafeSessionState, "on_script_will_rerun", SafeSessionState.on_script_will_rerun)
    keep_clicks()
    state.on_script_will_rerun(WidgetStates())
    with pytest.raises(InterruptedError):  # the page itself can still be given up
        state["anything"]
