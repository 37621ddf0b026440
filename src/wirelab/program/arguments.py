"""The `with` of the verbs whose arguments are Wirelab's own."""

from pathlib import Path
from typing import Any

from wirelab._util.errors import InputError
from wirelab._util.models import Field, Strict
from wirelab._util.source import Source
from wirelab._util.templates import TemplateError
from wirelab._util.validation import Model, validate


class ServiceArguments(Strict):
    replica: int | None = Field(None, ge=1)


def checked(model: type[Model], arguments: dict[str, Any] | None) -> Model:
    """Raises TemplateError for arguments that do not fit."""
    try:
        return validate(Source(Path(), data=arguments or {}), model)
    except InputError as error:
        raise TemplateError(str(error).partition("\n")[0]) from None
