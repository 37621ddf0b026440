import jsonschema_rs
import pytest

from wirelab._util.secret_names import is_secret_name
from wirelab.explore.first_calls import with_free_text
from wirelab.explore.operations import Operation
from wirelab.explore.results import Result
from wirelab.explore.steps import Ref, Step
from wirelab.explore.values import plain_arguments
from wirelab.protocol.session import Reply

NODE = {"type": "object", "properties": {"next": {"anyOf": [{"$ref": "#/$defs/Node"}, {"type": "null"}]}}}
DEFS = {"Node": NODE | {"required": ["next"]}, "Colour": {"enum": ["red", "blue"]}}


def tool(argument):
    return {"type": "object", "properties": {"x": argument}, "required": ["x"], "$defs": DEFS}


@pytest.mark.parametrize(
    "argument",
    [
        {},
        {"type": "string", "minLength": 20},
        {"type": "string", "maxLength": 2},
        *({"type": "string", "format": name} for name in ("date-time", "date", "time", "email", "uri", "uuid", "ipv4")),
        {"type": "string", "pattern": r"^[A-Z]{3}-\d{2,4}(\.(json|txt))?$"},
        {"type": "string", "pattern": r"^[^a-z\s]+$", "minLength": 9},
        {"type": "integer", "exclusiveMinimum": 10, "multipleOf": 7},
        {"type": "integer", "maximum": -3},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        {"type": ["null", "boolean"]},
        {"type": "array", "items": {"type": "integer"}, "minItems": 3, "uniqueItems": True},
        {"type": "array", "prefixItems": [{"type": "string"}, {"type": "number"}], "items": False},
        {"type": "object", "additionalProperties": {"type": "integer"}, "minProperties": 2},
        {"allOf": [{"type": "integer", "minimum": 5}, {"minimum": 8}]},
        {"oneOf": [{"type": "null"}, {"const": 4}]},
        {"$ref": "#/$defs/Colour"},
        {"$ref": "#/$defs/Node"},
    ],
    ids=str,
)
def test_a_sample_fits_its_schema(argument):
    schema = tool(argument)
    jsonschema_rs.validator_for(schema, validate_formats=True).validate(plain_arguments(schema))


def test_only_required_arguments_are_given_and_defaults_are_preferred():
    schema = {"properties": {"a": {"default": 9}, "b": {"type": "string"}, "from_timezone": {"type": "string"}}}
    assert plain_arguments(schema | {"required": ["a", "from_timezone"]}) == {"a": 9, "from_timezone": "UTC"}


def test_text_goes_wherever_free_text_fits():
    schema = tool({"type": "array", "items": {"type": "string"}})
    schema["properties"] |= {"note": {"type": "string"}, "colour": {"type": "string", "enum": ["red"]}}
    step = Step(Operation("call", "tool", schema))
    assert with_free_text(Result(step, {"x": ["a"]}, Reply()), "é") == {"x": ["é"]}
    assert with_free_text(Result(step, {}, Reply()), "é") == {"note": "é"}


@pytest.mark.parametrize(
    "schema",
    [
        None,
        [],
        {"required": None},
        {"$ref": "#"},
        tool({"type": "string", "minLength": "3"}),
        {"anyOf": [{"$ref": "#"}]},
    ],
    ids=str,
)
def test_a_wrong_schema_gives_no_arguments(schema):
    assert plain_arguments(schema) == {}


def test_a_reference_is_spelt_without_the_steps_before_it():
    steps = []
    for _ in range(15):
        steps.append(Step(Operation("call", "write"), after=tuple(steps[-12:])))
    assert len(repr(Ref(steps[-1], (), 1))) < 200


def test_a_made_up_key_of_a_map_is_not_named_like_a_secret():
    schema = {"type": "object", "properties": {"labels": {"type": "object"}}, "required": ["labels"]}
    (name,) = plain_arguments(schema)["labels"]
    assert not is_secret_name(name)
