"""The `with` of the verbs whose arguments are Wirelab's own."""

from pathlib import Path
from typing import Annotated, Any

from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab._util.models import Field, Strict
from wirelab._util.source import Source
from wirelab._util.templates import TemplateError
from wirelab._util.validation import Model, validate


class ServiceArguments(Strict):
    replica: int | None = Field(None, ge=1)


class StubArguments(Strict):
    method: Annotated[str, Field(pattern=r"^[A-Za-z]+$")] | None = None
    path: str = "*"
    status: int = Field(200, ge=200, le=599)
    json_: Any = Field(None, alias="json")
    text: str | None = None
    headers: dict[str, str | int] = {}
    delay: float = Field(0, ge=0, le=limits.SECONDS)
    drop: bool = False

    @property
    def has_json(self) -> bool:
        return "json_" in self.model_fields_set

    def check(self) -> None:
        if self.has_json and self.text is not None:
            raise ValueError("a stub answers with `json` or with `text`, not both")
        if not self.path.startswith(("/", "*")) or "?" in self.path:
            raise ValueError("a stub's `path` begins with '/', and has no query")


def checked(model: type[Model], arguments: dict[str, Any] | None) -> Model:
    """Raises TemplateError for arguments that do not fit."""
    try:
        return validate(Source(Path(), data=arguments or {}), model)
    except InputError as error:
        raise TemplateError(str(error).partition("\n")[0]) from None
