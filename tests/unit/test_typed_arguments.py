"""KEY=VALUE words take their types from the tool's schema."""

import pytest

from wirelab._util.errors import InputError
from wirelab.interactive.arguments import split_pairs, split_words, typed_arguments

OPTIONAL_NUMBER = {"anyOf": [{"type": "number"}, {"type": "null"}]}
NUMBERS = {"type": "array", "items": {"type": "integer"}}


def value_of(schema, *texts):
    root = {"properties": {"x": schema}, "$defs": {"Count": {"type": "integer"}}}
    return typed_arguments(split_pairs([f"x={text}" for text in texts]), root)["x"]


@pytest.mark.parametrize(
    ("schema", "texts", "value"),
    [
        ({"type": "string"}, ["0123"], "0123"),
        ({"type": "string"}, ["true"], "true"),
        ({"type": "string"}, ["a=b"], "a=b"),
        ({"type": "integer"}, ["0123"], 123),
        ({"$ref": "#/$defs/Count"}, ["7"], 7),
        ({"type": "boolean"}, ["No"], False),
        (OPTIONAL_NUMBER, ["null"], None),
        (OPTIONAL_NUMBER, [".5"], 0.5),
        ({"type": ["string", "number"]}, ["1.10"], "1.10"),
        ({"enum": [1, "2"]}, ["2"], "2"),
        ({"type": "object"}, ['{"a": 1}'], {"a": 1}),
        (NUMBERS, ["[1, 2]"], [1, 2]),
        (NUMBERS, ["1", "2"], [1, 2]),
        (NUMBERS, ["1"], [1]),
        ({}, ["12"], 12),
        ({}, ["twelve"], "twelve"),
    ],
)
def test_values(schema, texts, value):
    assert repr(value_of(schema, *texts)) == repr(value)


@pytest.mark.parametrize(
    ("schema", "texts", "said"),
    [
        ({"type": "integer"}, ["1.5"], "a whole number"),
        ({"type": "number"}, ["1e999"], "a number"),
        ({"type": "number"}, ["NaN"], "a number"),
        ({"type": "string"}, ["a", "b"], "more than once"),
        (NUMBERS, ["1", "b"], "each item of x"),
    ],
)
def test_misfits(schema, texts, said):
    with pytest.raises(InputError, match=said):
        value_of(schema, *texts)


def test_a_dot_reaches_into_an_object():
    schema = {"properties": {"to": {"properties": {"zip": {"type": "string"}}}}}
    assert typed_arguments({"to.zip": ["01"]}, schema, {"to": {"a": 1}}) == {"to": {"a": 1, "zip": "01"}}


def test_a_typed_line_is_split_as_a_person_means_it():
    line = r"""a="two words" b='it' c=it's d=C:\temp e=[1, 2] f={"g": "h i"} j="""
    assert split_words(line) == ["a=two words", "b=it", "c=it's", r"d=C:\temp", "e=[1, 2]", 'f={"g": "h i"}', "j="]
    with pytest.raises(InputError, match="not closed"):
        split_words('a="open')
