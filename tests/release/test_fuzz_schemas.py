"""`wirelab fuzz` on JSON Schema 2020-12 as pydantic and zod write it, and on schemas that are wrong."""

import json
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Literal
from uuid import UUID

import jsonschema_rs
import pytest
from pydantic import BaseModel, Field, ValidationError

from tests.support.fuzzing import billing, fuzz

pytestmark = pytest.mark.usefixtures("empty_folder")


class Colour(Enum):
    RED = "red"
    BLUE = "blue"


class Card(BaseModel):
    kind: Literal["card"]
    digits: Annotated[str, Field(pattern=r"^\d{4}$")]


class Cash(BaseModel):
    kind: Literal["cash"]
    amount: Annotated[float, Field(gt=0, le=500, multiple_of=0.5)]


class Node(BaseModel):
    label: str
    children: list["Node"] = []


class Order(BaseModel):
    payment: Annotated[Card | Cash, Field(discriminator="kind")]
    point: tuple[int, float]
    colours: Annotated[set[Colour], Field(min_length=2)]
    stock: dict[str, int]
    tree: Node
    price: Decimal
    key: UUID
    day: date
    moment: datetime
    hour: time
    span: timedelta
    note: Annotated[str, Field(max_length=5)] | None = None


ZOD = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "properties": {
        "n": {"type": "integer", "minimum": -9007199254740991, "maximum": 9007199254740991},
        "pair": {"type": "array", "prefixItems": [{"type": "string"}, {"const": 1}], "items": False},
        "map": {"type": "object", "propertyNames": {"type": "string"}, "additionalProperties": {"type": "boolean"}},
        "either": {"anyOf": [{"type": "string", "pattern": "^\\p{Lu}(?<rest>[a-z]+)$"}, {"type": "null"}]},
        "both": {"allOf": [{"properties": {"a": {"type": "number"}}}, {"required": ["a"], "type": "object"}]},
        "anything": {},
        "self": {"$ref": "#"},
    },
    "required": ["n", "pair", "map", "either", "both"],
    "additionalProperties": False,
}
WRONG = [
    True,
    False,
    None,
    [],
    {"type": []},
    {"type": "text"},
    {"type": 7},
    {"$ref": "#/nowhere"},
    {"$ref": "#/properties/limit"},
    {"enum": []},
    {"enum": [{"a": 1}, [2], None]},
    {"anyOf": []},
    {"type": "integer", "minimum": 5, "maximum": 1},
    {"type": "integer", "minimum": "1", "exclusiveMinimum": True},
    {"type": "integer", "minimum": 1e300},
    {"type": "number", "multipleOf": 0},
    {"type": "string", "pattern": "("},
    {"type": "string", "pattern": "[]|[^]"},
    {"type": "string", "minLength": 10**9},
    {"type": "string", "maxLength": "5", "format": [], "description": 7, "examples": {}, "default": {"a": 1}},
    {"type": "array", "items": [], "minItems": 40},
    {"type": "array", "maxItems": 0},
    {"type": "object", "properties": [], "required": "a"},
]


def sent_to(schemas):
    hints = {"annotations": {"readOnlyHint": True}}  # in place, no other tool is sent everything
    tools = [{"name": name, "inputSchema": schema, **hints} for name, schema in schemas.items()]
    Path("tools.json").write_text(json.dumps(tools))
    report = fuzz(billing("tools=tools.json", "log=calls"), "all", "--in-place")
    assert [one["name"] for one in report["tools"] if not one["calls"]] == []
    return [json.loads(line) for line in Path("calls").read_text().splitlines()]


def test_each_branch_and_bound_of_a_pydantic_model_is_sent():
    calls, orders = sent_to({"order": Order.model_json_schema()}), []
    Order.model_validate(calls[0][1])
    for _, arguments in calls:
        try:
            orders.append(Order.model_validate(arguments))
        except ValidationError:
            continue
    assert 100 < len(orders) < len(calls)
    assert {0.5, 500} <= {one.payment.amount for one in orders if one.payment.kind == "cash"}
    assert {"0000", "9999"} <= {one.payment.digits for one in orders if one.payment.kind == "card"}
    assert {0, 5} <= {len(one.note) for one in orders if one.note is not None}
    assert date(2024, 2, 29) in {one.day for one in orders}
    assert any(one.tree.children for one in orders) and any(not one.stock for one in orders)


def test_the_first_call_fits_what_zod_writes():
    calls = [arguments for _, arguments in sent_to({"zod": ZOD})]
    valid = [one for one in calls if jsonschema_rs.is_valid(ZOD, one)]
    assert valid[0] is calls[0] and len(valid) < len(calls)
    assert any(one["either"] is None for one in valid) and any("self" in one for one in valid)


@pytest.mark.parametrize("required", [[], ["limit"]])
def test_a_wrong_schema_does_not_stop_the_search(required):
    schemas = ({"type": "object", "properties": {"limit": one}, "required": required} for one in WRONG)
    sent_to({f"{('list', 'save')[number % 2]}_{number}": one for number, one in enumerate(schemas)})
