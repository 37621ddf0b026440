"""A schema whose references fan out is refused at a limit, and one that is merely large or recursive is not."""

import pytest

from wirelab.protocol.json_schema import TOO_COSTLY, flatten, is_too_costly, misfit

TEXT = {"type": "string"}


def chain(link, levels=40, reference="#/$defs/d{}"):
    """Each level is `link` applied to a reference to the next."""
    links = [link({"$ref": reference.format(n + 1)}) for n in range(levels)]
    defs = {f"d{n}": {"$anchor": f"d{n}", **each} for n, each in enumerate([*links, TEXT])}
    return {"$ref": "#/$defs/d0", "$defs": defs}


def nested(value, levels=40):
    return nested({"a": value}, levels - 1) if levels else value


@pytest.mark.parametrize(("keyword", "reference"), [("allOf", "#/$defs/d{}"), ("anyOf", "#d{}")])
def test_references_that_fan_out_on_one_value(keyword, reference):
    bomb = chain(lambda following: {keyword: [following] * 2}, reference=reference)
    assert is_too_costly(bomb)
    assert misfit(bomb, "a") == misfit(bomb, None) == TOO_COSTLY
    assert keyword not in flatten(bomb, bomb)


def test_references_that_fan_out_with_the_depth_of_the_value():
    bomb = chain(lambda following: {"allOf": [{"properties": {"a": following}}] * 2})
    assert misfit(bomb, nested("a")) == TOO_COSTLY
    assert misfit(bomb, nested({}, 3)) is None


def test_their_harmless_twins_are_evaluated():
    short = chain(lambda following: {"allOf": [following] * 2}, levels=8)
    assert (misfit(short, "a"), flatten(short, short)["type"]) == (None, "string")
    assert "string" in misfit(short, 1)
    wide = chain(lambda following: {"properties": {"a": following, "b": following}})
    assert not is_too_costly(wide)
    assert (misfit(wide, nested("a")), "string" in misfit(wide, nested(1))) == (None, True)
    tree = {"anyOf": [TEXT, {"type": "array", "items": {"$ref": "#"}}]}
    assert misfit(tree, [["a"] * 100] * 100) is None
