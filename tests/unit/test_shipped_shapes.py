"""The message shapes that Wirelab ships, held to the SDK's models that they were derived from."""

import json

import pytest

from scripts.derive_shapes import derive
from wirelab.protocol.revisions import REVISIONS
from wirelab.protocol.wire import shapes

SHIPPED = json.loads(shapes.FILE.read_bytes())


def test_they_are_those_of_the_installed_sdk():
    assert derive() == SHIPPED, "run `python scripts/derive_shapes.py`"


def test_each_compiles_with_only_the_definitions_that_it_needs():
    for key in SHIPPED["messages"]:
        revision, role, method = key.split()
        assert shapes.flaws(role, method, revision, "not an object"), key


@pytest.mark.parametrize("revision", REVISIONS)
def test_each_revision_has_them(revision):
    assert shapes.is_known("result", "tools/call", revision)
    assert not shapes.is_known("result", "tools/invented", revision)


def test_a_property_that_is_named_like_an_annotation_is_still_judged():
    tool = {"name": "a", "inputSchema": {"type": "object"}, "title": 1, "description": 2}
    found = shapes.flaws("result", "tools/list", "2025-11-25", {"tools": [tool]})
    assert {flaw.path[-1] for flaw in found} == {"title", "description"}
