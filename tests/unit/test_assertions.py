"""Each kind of assertion passes what it should and fails what it should."""

from pathlib import Path

import pytest

from wirelab._util.source import Source
from wirelab._util.templates import Template, TemplateError
from wirelab.program.matching import Assertions

DOCUMENT = {"json": {"one": 1, "yes": True, "none": None, "text": "12", "list": [{"n": 1}], "it's": 2, "nested": [[0]]}}


def assertions(expect=None, match=None, absent=(), capture=None):
    return Assertions(Source(Path("x")), (), expect or {}, match or {}, absent, capture)


def failures(scope=None, **kinds):
    return [failure.message for failure in assertions(**kinds).check(DOCUMENT, scope or {})]


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("$.json.one", 1),
        ("$.json.one", 1.0),
        ("$.json.none", None),
        ("$.json.list[-1].n", 1),
        ("$.json.list[*].n", [1]),
        ("$.json.list[?@.n > 1]", []),
        ("$['json']['yes']", True),
    ],
)
def test_expect_passes(path, value):
    assert failures(expect={path: value}) == []


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("$.json.one", True, "wanted true (boolean), got 1 (integer)"),
        ("$.json.yes", 1, "wanted 1 (integer), got true (boolean)"),
        ("$.json.nested", [[False]], "they first differ at $.json.nested[0][0]: false against 0"),
        ("$.json.text", 12, 'wanted 12 (integer), got "12" (string)'),
        ("$.json.nome", None, "got nothing; $.json has no 'nome'. Did you mean 'none'?"),
        ("$.json.list[0]", {}, "they first differ at $.json.list[0].n: nothing against 1"),
        ("$.json.list[*].n", 1, "a path that can select several values always gives a list"),
        ("$.json.text[0]", "1", 'got nothing; $.json.text is "12"'),
    ],
)
def test_expect_fails(path, value, message):
    [failure] = failures(expect={path: value})
    assert message in failure


@pytest.mark.parametrize(
    ("path", "passing", "failing"),
    [
        ("$.json.one", {"minimum": 1}, {"minimum": 2}),
        ("$.json.text", {"pattern": "^1"}, {"minimum": 0}),
        ("$.json.one", {"type": "integer"}, {"pattern": "1"}),
        ("$.json.none", {"type": "null"}, {"required": []}),
        ("$.json", {"properties": {"text": {"maxLength": 2}}}, {"properties": {"text": {"maximum": 99}}}),
        ("$.json.list[*].n", {"items": {"const": 1}}, {"contains": {"const": True}}),
        ("$.json.text", {"format": "regex"}, {"format": "date"}),
    ],
)
def test_match(path, passing, failing):
    assert failures(match={path: passing}) == []
    assert len(failures(match={path: failing})) == 1


@pytest.mark.parametrize("path", ["$.json.nothing", "$.json.list[*].nothing", "$.json.text[0:1]"])
def test_match_fails_on_a_path_that_selects_nothing(path):
    assert "got nothing" in failures(match={path: {}})[0]


def test_absent():
    assert failures(absent=["$.json.nothing", "$..nothing"]) == []
    assert failures(absent=["$.json.none"]) == ["$.json.none: wanted nothing, got null (null)"]


def test_capture_takes_exactly_one_value():
    paths = {"one": "$..n", "many": "$.json.*", "none": "$.json.nothing"}
    captured, failed = assertions(capture=paths).capture(DOCUMENT, {})
    assert captured == {"one": (("json", "list", 0, "n"), 1)}
    assert [failure.got[0] for failure in failed] == ["7 values", "nothing"]


def test_all_failures_are_reported_together():
    assert len(failures(expect={"$.json.one": 2}, match={"$.json.one": {"const": 2}}, absent=["$.json"])) == 3


def test_a_variable_cannot_leave_its_quotes_in_a_path():
    assert failures({"key": "it's"}, expect={"$.json['${key}']": 2}) == []
    assert failures({"key": "one','yes"}, absent=["$.json['${key}']"]) == []


@pytest.mark.parametrize(
    ("written", "rendered"),
    [
        ("${n}", 1),
        ({"${text}": ["${list}"]}, {"${n}": [[1]]}),
        ("#${n} ${yes} ${none}", "#1 true null"),
        ("$${n} costs $5", "${n} costs $5"),
        ("${text}!", "${n}!"),
    ],
)
def test_variables_keep_their_type_and_are_never_rescanned(written, rendered):
    scope = {"n": 1, "yes": True, "none": None, "list": [1], "text": "${n}"}
    assert Template(written).render(scope) == rendered


def test_a_list_does_not_fit_inside_text():
    with pytest.raises(TemplateError, match="holds an array"):
        Template("a ${list}").render({"list": [1]})
