"""The rows of an `each`: written in place, or read from a CSV, JSON or YAML file."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab._util.files import read_text
from wirelab._util.source import Source, Where
from wirelab._util.templates import Scope, Template
from wirelab._util.text import count, show_json
from wirelab._util.yaml_file import read_yaml
from wirelab.protocol.json_schema import is_number
from wirelab.protocol.wire.codec import NOT_JSON, decode

# What a spreadsheet shows as a number. With a leading zero or more digits than it keeps, it is a code.
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]{1,17})?(?:E[+-][0-9]{2})?")
_FORMULA_ERRORS = {"#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"}
_GROUPED = re.compile(r"-?[1-9][0-9]{0,2}(?:[,.' \xa0\u202f][0-9]{3})+(?:[.,][0-9]+)?")
_NO_VALUE = re.compile(r"n/?a|nan|-?inf(?:inity)?|null|none|[-–—?]", re.I)
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.I)
_BOOLEANS = {"true": True, "false": False}
_AS_TEXT = ":text"
_BETWEEN_ITEMS = re.compile(r"[\s,]*")


@dataclass(frozen=True, slots=True)
class Row:
    cells: dict[str, Any]
    source: Source
    line: int
    template: Template | None = None  # only a row that is written in place can use variables

    def render(self, scope: Scope) -> dict[str, Any]:
        return self.template.render(scope) if self.template else self.cells

    def describe(self, scope: Scope) -> str:
        cells = {name: scope.get(name, written) for name, written in self.cells.items()}
        return f"in row  {show_json(cells)}  {self.source.location(self.line)}"


def rows_in_place(source: Source, where: Where, rows: Sequence[dict[str, Any]]) -> list[Row]:
    return [Row(row, source, source.line((*where, index)), Template(row)) for index, row in enumerate(rows)]


def read_rows(path: Path) -> list[Row]:
    """Raises InputError, with the file and line, for a file that is not a list of rows."""
    if path.suffix.lower() not in _READERS:
        raise InputError(f"rows come from a file that ends in {', '.join(_READERS)}, which {path.name} does not")
    rows: list[Row] = []
    for source, line, cells in _READERS[path.suffix.lower()](path):
        if not isinstance(cells, dict):
            raise source.error(line, "a row must be a mapping of names to values")
        if len(rows) == limits.ROWS:
            raise source.error(line, f"the file has more than the limit of {limits.ROWS:,} rows")
        rows.append(Row(cells, source, line))
    if not rows:
        raise Source(path, quotable=False).error(1, "the file has no rows, so nothing would be tested")
    return rows


Found = Iterator[tuple[Source, int, Any]]


def _yaml_rows(path: Path) -> Found:
    source = read_yaml(path)
    if not isinstance(source.data, list):
        raise source.error((), "the file must be a list of rows")
    return ((source, source.line((index,)), row) for index, row in enumerate(source.data))


def _json_rows(path: Path) -> Found:
    source, text = _opened(path)
    try:
        json.loads(text)
        data = decode(text)  # which also holds it to the limits
    except json.JSONDecodeError as error:
        raise source.error(error.lineno, f"this is not valid JSON: {error.msg}") from None
    except (RecursionError, ValueError, limits.LimitExceeded):
        raise source.error(1, "the file has deeper nesting or a longer number than Wirelab takes") from None
    if not isinstance(data, list):
        raise source.error(1, "JSON has no NaN or Infinity" if data is NOT_JSON else "the file must be a list of rows")
    # A second pass, for the line on which each row begins.
    scanner, line, counted, end = json.JSONDecoder(object_pairs_hook=list), 1, 0, text.index("[") + 1
    for row in data:
        start = _BETWEEN_ITEMS.match(text, end).end()  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, start), start
        pairs, end = scanner.raw_decode(text, start)
        if isinstance(row, dict) and len(pairs) > len(row):
            raise source.error(line, "this row has a key twice")
        yield source, line, row


def _csv_rows(path: Path) -> Found:
    source, text = _opened(path)
    delimiter, records = _records(source, text)
    if not records:
        return
    (header_line, header), *body = records
    header = [name.strip() for name in header]
    while not header[-1]:
        header.pop()
    names = [name.removesuffix(_AS_TEXT) for name in header]
    if "" in names or len(set(names)) < len(names):
        raise source.error(header_line, "the first row must give each column a name of its own")
    for line, cells in body:
        if len(cells) < len(names) or any(cell.strip() for cell in cells[len(names) :]):
            cause = (
                f"this row has {count(len(cells), 'cell')}, but line {header_line} names {count(len(names), 'column')}"
            )
            raise source.error(line, f"{cause}; the names must come first, and a cell with '{delimiter}' needs quotes")
    columns = [
        [cells[index] for _, cells in body]
        if name.endswith(_AS_TEXT)
        else _typed(source, name, [(line, cells[index]) for line, cells in body], delimiter)
        for index, name in enumerate(header)
    ]
    if len(body) > 2 and _ends_in_totals(columns):
        raise source.error(body[-1][0], "this row adds up those above it; remove it or, if it is a case, move it up")
    for (line, _), values in zip(body, zip(*columns, strict=True), strict=True):
        yield source, line, dict(zip(names, values, strict=True))


def _ends_in_totals(columns: list[list[Any]]) -> bool:
    """Whether the last row is a sheet's footer: its label says so, and a number in it is its column's sum."""
    has_label = any(isinstance(column[-1], str) and _TOTAL.fullmatch(column[-1].strip()) for column in columns)
    numbers = ([cell for cell in column if is_number(cell)] for column in columns if is_number(column[-1]))
    telling = (column for column in numbers if column[-1] and column != [1, 2, 3])  # those add up by chance
    return has_label and any(math.isclose(sum(column[:-1]), column[-1], abs_tol=0.005) for column in telling)


def _records(source: Source, text: str) -> tuple[str, list[tuple[int, list[str]]]]:
    """The delimiter, and each record that is not empty with the line on which it begins."""
    lines = (line for line in source.text_lines if line.strip(",;\t ") and not re.match('"?sep=', line))
    header = next(lines, "")
    if hint := re.match(r'"?sep=(.)"?[,;\t]*$', source.text_lines[0]):  # Excel's
        delimiter, text = hint[1], text[hint.end() :]
    else:
        delimiter = max(",;\t", key=header.count)
    # Spaces after a delimiter are data, unless the file shows that they are its layout.
    is_spaced = f"{delimiter} " in header or bool(
        re.search(rf'{re.escape(delimiter)} +"[^"{re.escape(delimiter)}\n]', text)
    )
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=is_spaced, strict=True)
    records: list[tuple[int, list[str]]] = []
    line = 1
    try:
        for cells in reader:
            # A sheet's empty rows have no quotes. With them, a row tests empty text.
            if any(cell.strip() for cell in cells) or (records and '"' in source.text_lines[line - 1]):
                records.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        too_long = f"a cell has more than the limit of {limits.CELL_CHARACTERS:,} characters"
        raise source.error(line, too_long if "limit" in str(error) else f"this is not valid CSV: {error}") from None
    return delimiter, records


def _typed(source: Source, name: str, cells: list[tuple[int, str]], delimiter: str) -> list[Any]:
    """A column of only numbers, or only true and false, has that type, and null where it is empty. Others are text."""
    texts = [cell.strip() for _, cell in cells]
    filled = [text for text in texts if text]
    for line, cell in cells:
        if cell in _FORMULA_ERRORS:
            raise source.error(line, f"{cell} is a spreadsheet's error; mend it, or name the column '{name}{_AS_TEXT}'")
    if filled and all(text.lower() in _BOOLEANS for text in filled):
        return [_BOOLEANS.get(text.lower()) for text in texts]
    # Where the semicolon parts the cells, the comma is the decimal mark.
    plain = [text.replace(",", ".") if delimiter == ";" else text for text in texts]
    values = [text for text in plain if text and not _NO_VALUE.fullmatch(text)]
    if not (values and all(_NUMBER.fullmatch(text) or _GROUPED.fullmatch(text) for text in values)):
        return [cell for _, cell in cells]
    for (line, _), text, number in zip(cells, texts, plain, strict=True):
        if _NO_VALUE.fullmatch(text):  # or it would turn every number of its column into text
            advice = f"leave the cell empty for null, or name the column '{name}{_AS_TEXT}'"
            raise source.error(line, f"'{text}' stands among numbers; {advice}")
        if text and (not _NUMBER.fullmatch(number) or (delimiter == ";" and _GROUPED.fullmatch(text))):
            if text.count(".") == 3:  # an IP address
                return [cell for _, cell in cells]
            advice = f"save the column without a thousands separator, or name it '{name}{_AS_TEXT}'"
            raise source.error(line, f"'{text}' can be read in more than one way; {advice}")
    return [json.loads(text) if text else None for text in plain]


def _opened(path: Path) -> tuple[Source, str]:
    source = Source(path)
    source.take_text(read_text(path))
    return source, "\n".join(source.text_lines)


_READERS: dict[str, Callable[[Path], Found]] = {
    ".csv": _csv_rows,
    ".tsv": _csv_rows,
    ".json": _json_rows,
    ".yaml": _yaml_rows,
    ".yml": _yaml_rows,
}
