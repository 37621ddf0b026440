"""Finds the JSON reports of `wirelab load`, and draws one or several as that command's HTML report."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from click import unstyle

from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab._util.files import decode_text
from wirelab.reports import console
from wirelab.reports.load import stored
from wirelab.reports.load.console import page, ratios_table
from wirelab.reports.record import RunRecord

_SIGN = re.compile(rb'"command":\s*"load"')
_HEAD_BYTES = 512


def find_reports(folder: Path) -> list[Path]:
    """In the folder and those directly beneath it, newest first."""
    found = {}
    for path in (*folder.glob("*.json"), *folder.glob("*/*.json")):
        with contextlib.suppress(OSError):
            if path.is_file() and _SIGN.search(_head_of(path)):
                found[path] = path.stat().st_mtime
    return sorted(found, key=lambda path: -found[path])


def read_report(path: Path) -> RunRecord:
    return _record(stored.read_report(path))


def parse_report(content: bytes, name: str) -> RunRecord:
    return _record(stored.parse_report(decode_text(content, name, limits.PLAYGROUND_REPORT_BYTES), name))


def page_of(records: Mapping[str, RunRecord]) -> str:
    """`records` are by the name of their file. The cases of several share each table and chart."""
    if len(records) == 1:
        return page(next(iter(records.values())))
    together, summaries = RunRecord("load"), []
    for name, record in records.items():
        summaries.append((name, record.started, unstyle(console.summary(record)), record.exit_status))
        ids = {case.id: f"{name}: {case.id}" for case in record.cases}
        together.cases += [replace(case, id=ids[case.id], scenario=f"{name}: {case.scenario}") for case in record.cases]
        together.findings += [replace(found, case=ids.get(found.case or "", name)) for found in record.findings]
        together.notes += [f"{name}: {note}" for note in record.notes]
    return page(together, "load_several.html", summaries=summaries, ratios=ratios_table(records))


def _record(report: stored.StoredReport) -> RunRecord:
    record = RunRecord("load", report.started, report.seconds, report.strict, report.notes, cases=[*report.cases])
    record.seen, record.gaps = report.seen, report.gaps
    record.findings = [replace(found, spec_url="") for found in report.findings]  # a file must not plant a link
    try:
        page(record)  # so that a file with a figure missing, or out of all range, costs no other its place
    except (ArithmeticError, LookupError, StopIteration, ValueError) as error:
        raise InputError(f"{report.name} has figures that cannot be drawn ({error!r})") from None
    return record


def _head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)
