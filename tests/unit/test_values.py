"""Paths, schema alternatives and values that vary."""

import pytest

from wirelab.values.paths import json_path, path_of
from wirelab.values.schemas import branches, choices
from wirelab.values.varying import changes_by_itself, without_clocks, without_values


@pytest.mark.parametrize("key", ["plain", "a-b", "it's", 'say "x"', "back\\slash", "größe", "", "line\nbreak", "\x7f"])
def test_a_written_path_selects_its_place(key):
    assert json_path(path_of((key, 0))).value({key: [7]}) == 7


def test_branches_keep_their_order_and_have_one_type():
    schema = {"anyOf": [{"oneOf": [{"type": ["string", "null"]}, False]}, {"type": "integer"}]}
    assert [branch["type"] for branch in branches(schema, schema)] == ["string", "null", "integer"]


def test_a_schema_that_is_its_own_alternative_gives_the_others():
    schema = {"$ref": "#/$defs/a", "$defs": {"a": {"anyOf": [{"$ref": "#/$defs/a"}, {"const": 1}]}}}
    assert set(choices(schema, schema)) == {1}


def test_clocks_go_and_data_stays():
    assert without_clocks("3 at 2027-01-01T07:00:01.5, 1798786801000 in 12 ms") == "3 at ,  in "
    assert without_clocks("due 2027-01-01, 5 seats") == "due 2027-01-01, 5 seats"


def test_one_fault_reads_the_same_for_any_input():
    assert without_values("KeyError: 'a' in row 3") == without_values("KeyError: 'bb' in row 41")
    assert without_values("can't add") != without_values("can't divide")


def test_fields_that_change_by_themselves():
    assert all(map(changes_by_itself, ["updatedAt", "views", "elapsed_ms"]))
    assert not any(map(changes_by_itself, ["id", "title"]))
