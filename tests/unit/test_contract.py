import pytest

from wirelab.contract import changes as contract

TEXT, WHOLE, NUMBER, NULL = ({"type": name} for name in ("string", "integer", "number", "null"))


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def server(capabilities=None, revisions=("2025-11-25",), **lists):
    return contract.snapshot(capabilities or {}, lists, list(revisions))


def kinds(side, old, new):
    def buried(schema):
        return server(tools=[{"name": "t", side: record(rows={"type": "array", "items": record(x=schema)})}])

    return {change.kind for change in contract.compare(buried(old), buried(new))}


@pytest.mark.parametrize(
    ("wide", "narrow"),
    [
        (NUMBER, WHOLE),
        ({}, TEXT),
        ({"anyOf": [TEXT, NULL]}, TEXT),
        ({"type": ["string", "integer"]}, WHOLE),
        (TEXT, {"enum": ["a"]}),
        ({"enum": ["a", "b"]}, {"const": "a"}),
        (TEXT, TEXT | {"maxLength": 9}),
        (TEXT | {"minLength": 1}, TEXT | {"minLength": 2}),
        (TEXT, TEXT | {"pattern": "^a"}),
        (TEXT, TEXT | {"format": "date"}),
        (NUMBER | {"minimum": 0}, NUMBER | {"exclusiveMinimum": 0}),
        (WHOLE | {"maximum": 10}, WHOLE | {"maximum": 9}),
        (WHOLE | {"multipleOf": 2}, WHOLE | {"multipleOf": 4}),
        ({"type": "array"}, {"type": "array", "uniqueItems": True}),
        ({"type": "array", "prefixItems": [NUMBER]}, {"type": "array", "prefixItems": [WHOLE]}),
        (record(a=TEXT), record(["a"], a=TEXT)),
        (record() | {"additionalProperties": NUMBER}, record() | {"additionalProperties": WHOLE}),
        ({"oneOf": [record(k={"const": "a"}), record(k={"const": "b"})]}, record(k={"const": "b"})),
        ({"allOf": [NUMBER]}, {"allOf": [NUMBER, {"minimum": 1}]}),
    ],
    ids=str,
)
def test_narrowing_breaks_input_and_widening_breaks_output(wide, narrow):
    assert "breaking" in kinds("inputSchema", wide, narrow)
    assert kinds("inputSchema", narrow, wide) == {"compatible"}
    assert "breaking" in kinds("outputSchema", narrow, wide)
    assert kinds("outputSchema", wide, narrow) == {"compatible"}


@pytest.mark.parametrize("side", ["inputSchema", "outputSchema"])
@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (TEXT, WHOLE, {"breaking"}),
        (record(a=TEXT), record(), {"breaking"}),
        (TEXT | {"pattern": "a"}, TEXT | {"pattern": "b"}, {"breaking"}),
        (record(), record(a=TEXT), {"compatible"}),
        (TEXT | {"default": "a"}, TEXT | {"default": "b"}, {"compatible"}),
        (TEXT | {"description": "a"}, TEXT | {"description": "b"}, {"description"}),
        ({"anyOf": [TEXT, NULL]}, {"type": ["null", "string"]}, set()),
        ({"enum": ["a", "b"]}, {"oneOf": [{"const": "b"}, {"const": "a"}]}, set()),
        (WHOLE | {"minimum": 1}, WHOLE | {"exclusiveMinimum": 0}, set()),
        (TEXT, TEXT | {"minLength": 0}, set()),
    ],
    ids=str,
)
def test_changes_that_read_the_same_on_both_sides(side, old, new, expected):
    assert kinds(side, old, new) == expected


def test_a_change_behind_a_recursive_reference_is_found_and_a_renamed_one_is_none():
    def tree(name, leaf):
        link = {"$ref": f"#/$defs/{name}"}
        schema = record(root=link) | {"$defs": {name: record(value=leaf, child=link)}}
        return server(tools=[{"name": "t", "inputSchema": schema}])

    assert contract.compare(tree("A", TEXT), tree("B", TEXT)) == []
    assert contract.compare(tree("A", TEXT), tree("A", WHOLE)) == [
        ("breaking", "tool t", "input root.value: type changed from string to integer", "")
    ]


def test_items_capabilities_and_eras():
    old = server(
        {"resources": {"subscribe": True}, "experimental": {}},
        ["2025-06-18", "2026-07-28"],
        tools=[{"name": "gone"}, {"name": "kept", "description": "Old", "outputSchema": record()}],
        resources=[{"uri": "a://b", "mimeType": "text/plain"}],
        prompts=[{"name": "p"}],
    )
    new = server(
        {"resources": {"subscribe": False}, "logging": {}},
        tools=[{"name": "kept", "description": "New"}, {"name": "fresh"}],
        resources=[{"uri": "a://b", "mimeType": "image/png"}],
        prompts=[{"name": "p", "arguments": [{"name": "a", "required": True}, {"name": "b"}]}],
    )
    assert [" | ".join(change[:3]) for change in contract.compare(old, new)] == [
        "breaking | capability resources.subscribe | was removed",
        "breaking | revisions | the stateless era changed from 2026-07-28 to none",
        "breaking | tool gone | was removed",
        "breaking | tool kept | outputSchema was removed",
        'breaking | resource a://b | mimeType changed from "text/plain" to "image/png"',
        "breaking | prompt p | input a: is new and required",
        "compatible | capability logging | was added",
        "compatible | revisions | the handshake era changed from 2025-06-18 to 2025-11-25",
        "compatible | tool fresh | was added",
        "compatible | prompt p | input b: is new and optional",
        'description | tool kept | description changed from "Old" to "New"',
    ]


def test_a_snapshot_does_not_depend_on_order_or_volatile_fields():
    one = server(tools=[{"name": "b", "inputSchema": record("xy")}, {"name": "a", "_meta": {"at": 1}}])
    other = server(tools=[{"name": "a"}, {"inputSchema": record("yx"), "name": "b"}])
    assert contract.dumps(one) == contract.dumps(other)


def test_a_schema_that_is_its_own_alternative_is_compared_and_a_long_union_is_compared_whole():
    def tool(*alternatives):
        schema = record(x={"$ref": "#/$defs/x"}) | {"$defs": {"x": {"anyOf": list(alternatives)}}}
        return server(tools=[{"name": "t", "inputSchema": schema}])

    loops, many = [{"$ref": "#/$defs/x"}] * 3, [{"const": number} for number in range(1200)]
    for kept, lost in (([*loops, TEXT], NULL), (many, {"const": -1})):
        assert [change.kind for change in contract.compare(tool(*kept, lost), tool(*kept))] == ["breaking"]
