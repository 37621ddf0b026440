"""Reads a JSON report of `wirelab load` back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab._util.files import read_text, shown_path
from wirelab._util.text import one_line
from wirelab.reports.load.record import LoadCase
from wirelab.reports.record import Finding, Gap


@dataclass
class StoredReport:
    format: Literal[1]
    command: Literal["load"]
    cases: list[LoadCase]
    started: str = ""
    name: str = ""  # of its file
    seconds: float = 0.0
    strict: bool = False
    notes: list[str] = field(default_factory=list)
    seen: list[str] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def read_report(path: Path) -> StoredReport:
    return parse_report(read_text(path, limits.PLAYGROUND_REPORT_BYTES), shown_path(path))


def parse_report(text: str, name: str) -> StoredReport:
    try:
        report = TypeAdapter(StoredReport).validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        cause = one_line(": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]])))
        raise InputError(f"{name} is not a report of `wirelab load --json` ({cause})") from None
    report.name = name
    return report
