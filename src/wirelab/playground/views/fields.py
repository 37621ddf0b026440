"""The fields of a form, for a call's arguments or for a server's question."""

from dataclasses import dataclass
from typing import Any

import streamlit as st

from wirelab._util import limits
from wirelab._util.text import printable
from wirelab.playground.forms import Entered, Field, arguments_from, fields_of
from wirelab.playground.views import kept, safe

_FIELDS_IN_A_ROW = 3


@dataclass(frozen=True)
class Form:
    schema: Any
    key: str
    with_defaults: bool = False

    @property
    def fields(self) -> list[Field]:
        return fields_of(self.schema)[: limits.PLAYGROUND_FIELDS]

    def values(self) -> dict[str, Any]:
        """What the fields hold now, even in a callback. Raises InputError for text of the wrong type."""
        fields = self.fields
        entered = {one.name: kept.value(self._key(one), one.at_first(self.with_defaults)) for one in fields}
        return arguments_from(fields, entered, self.schema)

    def show(self) -> None:
        columns: list[Any] = []
        for field in self.fields:
            if field.is_tall:
                place, columns = st.container(), []
            else:
                columns = columns or list(st.columns(_FIELDS_IN_A_ROW))
                place = columns.pop(0)
            with place, st.container(gap="xxsmall"):
                safe.text(safe.option(field.name) + " *" * field.is_required, "wl-label")
                _input(field, self._key(field), field.at_first(self.with_defaults))
                if field.description:
                    safe.text(field.description, "wl-muted")

    def _key(self, field: Field) -> str:
        """A field whose options have changed is another field."""
        return f"{self.key} {field.name!a} {hash(repr((field.options, field.is_multiple)))}"


def _input(field: Field, key: str, usual: Entered) -> None:
    # Streamlit's own label is Markdown, and a screen reader would spell out whatever escapes it.
    name, shown = safe.name(field.name), {"placeholder": printable(field.hint), "label_visibility": "collapsed"}
    if not field.options:
        assert isinstance(usual, str)
        (kept.text_area if field.is_tall else kept.text_input)(name, key, printable(usual), **shown)
        return
    labels = [safe.option(option.label) for option in field.options]
    # Streamlit tells options apart by their labels.
    labels = [f"{label} (#{at + 1})" if labels.count(label) > 1 else label for at, label in enumerate(labels)]
    if isinstance(usual, list):
        kept.multiselect(name, range(len(labels)), key, usual, format_func=labels.__getitem__, **shown)
    else:
        kept.selectbox(name, range(len(labels)), key, usual, format_func=labels.__getitem__, **shown)
