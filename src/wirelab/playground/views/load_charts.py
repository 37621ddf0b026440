"""The Load reports tab: the choice of reports, and their tables and charts."""

from functools import partial
from pathlib import Path

import streamlit as st

from wirelab._util.errors import InputError
from wirelab._util.files import shown_path
from wirelab.playground.load_reports import find_reports, page_of, parse_report, read_report
from wirelab.playground.views import kept, report, safe
from wirelab.reports.record import RunRecord


def show(is_in_view: bool) -> None:
    left, right = st.columns(2, gap="large")
    # Even out of view, or Streamlit would forget the uploads.
    uploads = right.file_uploader("Others", type="json", accept_multiple_files=True)
    if not is_in_view:
        return
    with left:
        readers = [(name, partial(read_report, path)) for name, path in _choose_files().items()]
    readers += [(upload.name, partial(parse_report, upload.getvalue(), upload.name)) for upload in uploads]
    records: dict[str, RunRecord] = {}
    for name, read in readers:
        try:
            records[f"{name} ({len(records) + 1})" if name in records else name] = read()
        except InputError as error:
            safe.text(str(error), "wl-box wl-bad")
    if records:
        report.show(page_of(records), "load")
    elif not readers:
        st.info("Choose or upload a report, such as that of `wirelab load SCENARIO --json load.json`.")


def _choose_files() -> dict[str, Path]:
    """The newest is chosen at first. After that only the user changes the choice."""
    found = {shown_path(path): path for path in find_reports(Path.cwd())}
    names: list[str] = []
    if found:
        names = kept.multiselect(
            "Reports in this folder", list(found), "reports", list(found)[:1], format_func=safe.option
        )
    st.button("Look for new reports")  # a click runs the page again
    return {name: found[name] for name in names if name in found}
