"""Load reports as a table and charts, several side by side."""

from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st

from wirelab._util.errors import InputError
from wirelab._util.files import shown_path
from wirelab.playground.load_reports import Case, Report, find_reports, parse_report, read_report
from wirelab.playground.views import safe

_HEAD = ("Case", "Verdict", "Calls", "Failures", "Calls a second", "p50 ms", "p95 ms", "p99 ms", "max ms")
_BY_CASE = {"field": "case", "type": "nominal", "title": None, "sort": None}
# No red or green, which would read as verdicts.
_PALETTE = ["#3d82e0", "#e69f00", "#a15ee0", "#56b4e9", "#8c6d31", "#cc79a7", "#17a2a2", "#8a8a8a"]
_COLOUR = {**_BY_CASE, "legend": None, "scale": {"range": _PALETTE}}
_SHOWN_FINDINGS = 20


def show(is_in_view: bool) -> None:
    reports = _chosen_reports()  # even out of view, or Streamlit would forget the uploads
    if not is_in_view:
        return
    if not reports:
        st.info("Choose or upload a report, such as that of `wirelab load SCENARIO --json load.json`.")
        return
    cases = {
        safe.option(f"{name}: {case.id}" if len(reports) > 1 else case.id): case
        for name, report in reports.items()
        for case in report.cases
    }
    safe.table(_HEAD, [_row(label, case) for label, case in cases.items()], safe.VERDICT_STYLES)
    for report in reports.values():
        for finding in report.findings[:_SHOWN_FINDINGS]:
            text = ": ".join(filter(None, [finding.case, finding.message]))
            safe.text(text, f"wl-box {'wl-bad' if finding.level == 'fail' else 'wl-warn'}")

    measured = {label: case for label, case in cases.items() if case.calls}
    totals = [
        {"case": label, "rate": case.calls_per_second, "p95": case.latency_ms.p95} for label, case in measured.items()
    ]
    points = [
        {"case": label, "seconds": point.seconds, "rate": point.calls_per_second, "p95": point.latency_ms.p95}
        for label, case in measured.items()
        for point in case.timeline
    ]
    titles = {"rate": "Calls a second", "p95": "Latency p95, ms"}
    for column, (key, title) in zip(st.columns(2, gap="large"), titles.items(), strict=True):
        with column:
            st.markdown(f"**{title}**")
            figure = {"field": key, "type": "quantitative", "title": None}
            names = {**_BY_CASE, "axis": {"labelLimit": 320}}
            _chart(totals, {"type": "bar"}, 70 + 32 * len(totals), x=figure, y=names, color=_COLOUR)
            time = {"field": "seconds", "type": "quantitative"}
            _chart(points, {"type": "line", "point": True}, 280, x=time, y=figure, color=_COLOUR)


def _chosen_reports() -> dict[str, Report]:
    left, right = st.columns(2, gap="large")
    found = {shown_path(path): path for path in find_reports(Path.cwd())}
    names = left.multiselect("Reports in this folder", list(found), list(found)[:1], format_func=safe.option)
    uploads = right.file_uploader("Others", type="json", accept_multiple_files=True)
    readers = [(name, partial(read_report, found[name])) for name in names]
    readers += [(upload.name, partial(parse_report, upload.getvalue(), upload.name)) for upload in uploads]
    reports: dict[str, Report] = {}
    for name, read in readers:
        try:
            reports[f"{name} ({len(reports) + 1})" if name in reports else name] = read()
        except InputError as error:
            safe.problem(str(error))
    return reports


def _row(label: str, case: Case) -> list[str]:
    latencies = ["-" if value is None else f"{value:,.2f}" for _, value in case.latency_ms]
    return [label, case.verdict, f"{case.calls:,}", f"{case.failures:,}", f"{case.calls_per_second:,.1f}", *latencies]


def _chart(rows: list[dict[str, Any]], mark: dict[str, Any], height: int, **encoding: Any) -> None:
    if rows:
        st.vega_lite_chart(rows, {"mark": {**mark, "tooltip": True}, "encoding": encoding}, height=height)
