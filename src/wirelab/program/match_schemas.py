"""The JSON Schemas under `match`, made strict: as standard, a misspelt or misplaced keyword would pass anything."""

import json
from functools import lru_cache
from typing import Any

import jsonschema_rs

from wirelab._util.errors import suggestion
from wirelab._util.source import Where

_IMPLIED_TYPES = {
    "number": "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf",
    "string": "pattern minLength maxLength format",
    "array": "items prefixItems contains minContains maxContains minItems maxItems uniqueItems unevaluatedItems",
    "object": "properties patternProperties additionalProperties propertyNames required minProperties maxProperties "
    "dependentRequired dependentSchemas unevaluatedProperties",
}
_TYPE_OF = {keyword: kind for kind, keywords in _IMPLIED_TYPES.items() for keyword in keywords.split()}
_HOLD_A_SCHEMA = {"items", "contains", "additionalProperties", "propertyNames", "not", "if", "then", "else"} | {
    "unevaluatedItems",
    "unevaluatedProperties",
}
_HOLD_A_LIST = {"allOf", "anyOf", "oneOf", "prefixItems"}
_HOLD_A_MAPPING = {"properties", "patternProperties", "dependentSchemas", "$defs"}
_OTHERS = {"type", "const", "enum", "$ref", "$comment", "title", "description"}
_KEYWORDS = sorted({*_TYPE_OF, *_HOLD_A_SCHEMA, *_HOLD_A_LIST, *_HOLD_A_MAPPING, *_OTHERS})


class SchemaError(Exception):
    def __init__(self, cause: str, where: Where = ()) -> None:
        super().__init__(cause)
        self.where = where


def strict_validator(schema: Any) -> jsonschema_rs.Validator:
    return _validator(json.dumps(schema))


@lru_cache(maxsize=1024)
def _validator(text: str) -> jsonschema_rs.Validator:
    schema = tightened(json.loads(text))
    try:
        return jsonschema_rs.Draft202012Validator(schema, validate_formats=True, ignore_unknown_formats=False)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        cause = getattr(error, "message", str(error))
        raise SchemaError(
            f"this is not a valid JSON Schema: {cause}", tuple(getattr(error, "instance_path", ()))
        ) from None


def tightened(schema: Any, where: Where = ()) -> Any:
    """The schema with the types that its keywords imply. Raises SchemaError for a keyword that JSON Schema lacks."""
    if isinstance(schema, bool) and where:
        return schema
    if not isinstance(schema, dict):
        raise SchemaError("`match` takes a JSON Schema, such as {const: 1}; for an exact value use `expect`", where)
    tight = {keyword: _tighten_inside(keyword, value, (*where, keyword)) for keyword, value in schema.items()}
    implied = sorted({_TYPE_OF[keyword] for keyword in schema if keyword in _TYPE_OF})
    if "type" not in schema and len(implied) > 1:
        raise SchemaError(
            f"these keywords are for different types ({', '.join(implied)}); add `type` or `anyOf`", where
        )
    if "type" not in schema and implied:
        tight["type"] = implied[0]
    return tight


def _tighten_inside(keyword: str, value: Any, where: Where) -> Any:
    if keyword not in _KEYWORDS:
        raise SchemaError(f"unknown JSON Schema keyword '{keyword}'.{suggestion(keyword, _KEYWORDS)}", where)
    if keyword == "$ref" and not str(value).startswith("#"):
        raise SchemaError("a $ref must stay inside the schema: Wirelab fetches nothing", where)
    if keyword == "contains" and not isinstance(value, dict | bool):
        raise SchemaError("`contains` takes a schema for a list's items; for a part of a text use `pattern`", where)
    if keyword in _HOLD_A_SCHEMA:
        return tightened(value, where)
    if keyword in _HOLD_A_LIST and isinstance(value, list):
        return [tightened(item, (*where, index)) for index, item in enumerate(value)]
    if keyword in _HOLD_A_MAPPING and isinstance(value, dict):
        return {name: tightened(item, (*where, name)) for name, item in value.items()}
    return value
