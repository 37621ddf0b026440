"""What we believe of each revision, held against the specification's own schemas."""

import json

import jsonschema_rs
import pytest

from tests.support import SHARED
from wirelab.program.runner.views import FIELD_FEATURES
from wirelab.protocol.revisions import REVISIONS, has, is_stateless
from wirelab.protocol.wire import envelopes
from wirelab.protocol.wire.shapes import flaws

SCHEMAS = SHARED / "mcp-schemas"
pytestmark = pytest.mark.skipif(not SCHEMAS.is_dir(), reason="the specification's schemas are not beside the project")


def spec(revision):
    schema = json.loads((SCHEMAS / f"{revision}.json").read_text(encoding="utf-8"))
    return schema, "$defs" if "$defs" in schema else "definitions"


def spec_accepts(revision, name, value):
    schema, home = spec(revision)
    return jsonschema_rs.validator_for({**schema, "$ref": f"#/{home}/{name}"}).is_valid(value)


@pytest.mark.parametrize("revision", REVISIONS)
def test_the_fields_that_the_comparison_leaves_out(revision):
    schema, home = spec(revision)
    types = [schema[home].get(name, {}) for name in ("Tool", "CallToolResult", "Annotations")]
    fields = {field for one in types for field in one.get("properties", ())}
    assert {
        name for name, feature in FIELD_FEATURES.items() if has(revision, feature)
    } == fields & FIELD_FEATURES.keys()


@pytest.mark.parametrize("revision", REVISIONS)
@pytest.mark.parametrize(
    "result",
    [
        {"content": []},
        {"content": [{"type": "text", "text": "a"}], "isError": True, "more": 1},
        {"content": [{"type": "resource", "resource": {"uri": "a:b", "text": ""}}]},
        {},
        {"content": "text"},
        {"content": [], "isError": "false"},
        {"content": [{"type": "text", "text": 1}]},
        {"content": [{"type": "image", "data": ""}]},
        {"content": [{"type": "video"}]},
    ],
)
def test_we_judge_a_tools_result_as_the_spec_does(revision, result):
    result = result | ({"resultType": "complete"} if is_stateless(revision) else {})
    assert (not flaws("result", "tools/call", revision, result)) == spec_accepts(revision, "CallToolResult", result)


@pytest.mark.parametrize("revision", REVISIONS)
def test_our_first_request_is_well_formed(revision):
    if is_stateless(revision):
        request = envelopes.request(1, "server/discover", envelopes.with_meta(None, envelopes.stateless_meta({})))
    else:
        request = envelopes.request(1, "initialize", envelopes.initialize_params(revision, {}))
    assert spec_accepts(revision, "DiscoverRequest" if is_stateless(revision) else "InitializeRequest", request)
