"""A capture that takes a part of a text, or changes a value's type: many servers name a new id only in a sentence."""

import re
from typing import Any

from wirelab._util.source import Source, Where
from wirelab._util.templates import as_text
from wirelab.program.model import CaptureModel
from wirelab.values.paths import MISSING


class Part:
    def __init__(self, source: Source, where: Where, model: CaptureModel) -> None:
        try:
            self._pattern = re.compile(model.pattern or "(?s)(.*)")
        except (re.error, OverflowError, RecursionError) as error:
            raise source.error((*where, "pattern"), f"this is not a valid regular expression: {error}") from None
        if self._pattern.groups != 1:
            raise source.error((*where, "pattern"), "the pattern needs one group, in ( ), around what is captured")
        self._is_integer = model.type == "integer"
        self.wanted = (
            f"{'a whole number' if self._is_integer else 'text'}{f' at {model.pattern}' * bool(model.pattern)}"
        )

    def of(self, value: Any) -> Any:
        """Returns the captured part of the value, or MISSING if it has none."""
        found = self._pattern.search(as_text(value))
        if not found or found[1] is None:
            return MISSING
        if not self._is_integer:
            return found[1]
        return int(found[1]) if re.fullmatch(r"-?[0-9]{1,100}", found[1]) else MISSING
