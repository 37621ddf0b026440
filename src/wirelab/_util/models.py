"""The base of every file format's model: typed fields, validated by pydantic-core.

Models are written as pydantic's are, and have the few of its methods that we use. They go to its core directly because
importing the rest of pydantic, and building models with it, would be a third of a short run.
"""

from dataclasses import dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Literal, Self, Union, get_args, get_origin

from pydantic_core import SchemaValidator

_SCALARS = {str: "str", int: "int", float: "float", bool: "bool", Any: "any"}


@dataclass(eq=False)
class FieldInfo:
    default: Any  # or ... if it is required
    alias: str | None  # its key in a file, where that cannot be its name
    description: str
    bounds: dict[str, Any]
    annotation: Any = None


def Field(default: Any = ..., *, alias: str | None = None, description: str = "", **bounds: Any) -> Any:
    """Describes a field or, within Annotated, a type. `bounds` are ge, gt, le, min_length and pattern."""
    return FieldInfo(default, alias, description, bounds)


class Strict:
    """A part of a file: no unknown keys, and no value taken for another type.

    An instance holds only the values that were given. The defaults are its class's, so nothing may change one in place.
    """

    model_fields: ClassVar[dict[str, FieldInfo]] = {}

    def __init_subclass__(cls) -> None:
        cls.model_fields = {name: field for base in cls.__bases__ for name, field in vars(base)["model_fields"].items()}
        for name, annotation in cls.__annotations__.items():
            written = vars(cls).get(name, ...)
            field = cls.model_fields[name] = written if isinstance(written, FieldInfo) else Field(written)
            field.annotation = annotation
            setattr(cls, name, field.default)

    def __init__(self, **values: Any) -> None:
        """Takes values that are known to fit, by their fields' names."""
        self.__dict__ = values

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"

    @classmethod
    def prepare(cls, data: Any) -> Any:
        """A model may rewrite its data here, before it is validated."""
        return data

    def check(self) -> None:
        """A model may raise ValueError here, for values that do not go together."""

    @classmethod
    def model_validate(cls, data: Any) -> Self:
        """Raises pydantic_core.ValidationError."""
        model: type = cls
        validated: Self = _validator(model).validate_python(data, strict=True)
        return validated

    @classmethod
    def model_json_schema(cls) -> dict[str, Any]:
        from pydantic.json_schema import GenerateJsonSchema

        return GenerateJsonSchema(by_alias=True).generate(_schema_of(cls, {}))

    @property
    def model_fields_set(self) -> set[str]:
        return set(vars(self))

    def given(self) -> dict[str, Any]:
        """The values that the file gave, other than null, in the order of the fields."""
        return {name: value for name in self.model_fields if (value := vars(self).get(name)) is not None}


class Versioned(Strict):
    """A whole file."""

    format: Literal[1] = 1


@cache
def _validator(model: type[Strict]) -> SchemaValidator:
    return SchemaValidator(_schema_of(model, {}))


def _schema_of(annotation: Any, bounds: dict[str, Any]) -> Any:
    """Translates a type into a core schema."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _schema_of(parts[0], parts[1].bounds | bounds)
    if origin in (Union, UnionType):
        choices = [_schema_of(part, bounds) for part in parts if part is not NoneType]
        schema = {"type": "union", "choices": choices} if choices[1:] else choices[0]
        return {"type": "nullable", "schema": schema} if NoneType in parts else schema
    if origin is Literal:
        return {"type": "literal", "expected": list(parts)}
    if origin is list:
        return {"type": "list", "items_schema": _schema_of(parts[0], {}), **bounds}
    if origin is dict:
        return {"type": "dict", "keys_schema": _schema_of(parts[0], {}), "values_schema": _schema_of(parts[1], {})}
    return {"type": _SCALARS[annotation], **bounds} if annotation in _SCALARS else _schema_of_model(annotation)


@cache
def _schema_of_model(model: type[Strict]) -> dict[str, Any]:
    def build(values: dict[str, Any]) -> Strict:
        (built := model(**values)).check()
        return built

    fields = {name: _schema_of_field(name, field) for name, field in model.model_fields.items()}
    schema = {"type": "typed-dict", "cls": model, "fields": fields, "extra_behavior": "forbid"}
    schema = {"type": "function-before", "function": {"type": "no-info", "function": model.prepare}, "schema": schema}
    after = {"type": "no-info", "function": build}
    return {"type": "function-after", "function": after, "schema": schema, "ref": model.__name__}


def _schema_of_field(name: str, field: FieldInfo) -> dict[str, Any]:
    for_editors = {"description": field.description} if field.description else {}
    return {
        "type": "typed-dict-field",
        "schema": _schema_of(field.annotation, field.bounds),
        "required": field.default is ...,
        "validation_alias": field.alias or name,
        "metadata": {"pydantic_js_updates": for_editors | ({} if field.default is ... else {"default": field.default})},
    }
