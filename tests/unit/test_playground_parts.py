"""The playground's parts that need no browser."""

import pytest

from tests.support.labs import puppet, write_lab
from tests.support.llm_cli import in_a_lab
from wirelab._util.errors import InputError
from wirelab.cli.options import ConnectionFlags
from wirelab.playground import command_lines
from wirelab.playground.bench import Bench, Choice
from wirelab.playground.forms import arguments_from, fields_of
from wirelab.playground.models import Models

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


@pytest.mark.parametrize("typed", ["python server.py", "server.py", "docker:image", "--help", "file:///server.py"])
def test_only_a_server_on_offer_can_be_a_command(empty_folder, typed):
    write_lab(mine=puppet())
    with Bench([], ConnectionFlags(backend="process"), Models()) as bench:
        for use in (
            bench.connect,
            lambda choice: command_lines.run(bench, [], choice),
            lambda choice: command_lines.check(bench, choice, "none", "safe"),
            lambda choice: command_lines.fuzz(bench, choice, "all", 1, None, []),
        ):
            with pytest.raises(InputError, match="A command cannot be started from here"):
                use(Choice(typed))


def test_a_base_url_gets_no_other_providers_key(tmp_path, monkeypatch):
    with in_a_lab(tmp_path, monkeypatch) as standin:
        models = Models("ollama", "small", "http://127.0.0.1:1")
        assert models.settings("ollama", "").base_url == "http://127.0.0.1:1/v1"
        assert models.settings("openai", "").base_url == standin.address("openai")
