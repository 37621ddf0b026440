"""A command on the Test page: while it runs, and what came of it."""

from pathlib import Path

import streamlit as st

from wirelab._util.errors import BAD_INPUT, InputError
from wirelab._util.files import shown_path, write_file
from wirelab.playground.commands import REPORTS, Command
from wirelab.playground.views import report, safe

_TITLES = {"run": "Scenarios on", "check": "Check of", "fuzz": "Fuzzing of"}
_FORMATS = {"html": "HTML", "json": "JSON", "junit": "JUnit", "markdown": "Markdown"}
_TERMINAL = "wl-box wl-mono"


def show(command: Command, chosen: str | None, keep_in: Path) -> None:
    """`chosen` describes the server in the sidebar. `keep_in` is the folder for the scenarios that `fuzz` wrote."""
    name, server = command.request.name, command.request.server
    st.space("xsmall")
    safe.text(f"{_TITLES[name]} {server or 'their own servers'}", "wl-title")
    if server and server != chosen:
        safe.text(f"This is not about the server in the sidebar{f', {chosen}' if chosen else ''}.", "wl-box wl-warn")
    safe.text(command.line, _TERMINAL)
    if command.is_running:
        _follow(command)
        return
    if "html" not in command.reports:
        _no_verdict(command)
    else:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption("Download the report as", width="content")
            for kind, content in command.reports.items():
                file_name = f"wirelab-{name}.{REPORTS[kind]}"
                st.download_button(_FORMATS[kind], content, file_name, key=f"{name} {kind}", on_click="ignore")
        report.show(command.reports["html"].decode(), name)
    if command.scenarios:
        _scenarios(command.scenarios, keep_in)
    if "html" in command.reports:
        with st.expander("Terminal output"):
            safe.text(command.output, f"{_TERMINAL} wl-terminal")


@st.fragment(run_every=0.5)
def _follow(command: Command) -> None:
    if not command.is_running:
        st.rerun()
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button("Stop", f"stop {command.request.name}", on_click=command.stop, disabled=command.was_stopped)
        safe.text("Stopping…" if command.was_stopped else f"Running for {command.seconds:.0f} s…")
    if command.output:
        safe.text(command.output, _TERMINAL)


def _no_verdict(command: Command) -> None:
    if command.was_stopped:
        safe.text("Stopped before the end, so there is no verdict.", "wl-box wl-warn")
        return
    cause = "the input is wrong" if command.status == BAD_INPUT else f"it ended with the status {command.status}"
    safe.problem(f"There is no verdict: {cause}.")
    safe.text(command.output, _TERMINAL)


def _scenarios(scenarios: dict[str, bytes], folder: Path) -> None:
    st.subheader("A scenario for each finding", anchor=False)
    st.caption("Each shows its finding again, and passes once that is mended. Those not kept go at the next run.")
    for name, content in scenarios.items():
        with st.expander(safe.label(name), expanded=len(scenarios) == 1):
            safe.text(content.decode(), _TERMINAL)
            with st.container(horizontal=True, vertical_alignment="center"):
                st.download_button("Download", content, name, key=f"download {name}", on_click="ignore")
                _keep(content, folder / name)


def _keep(content: bytes, path: Path) -> None:
    """A file that is there is never replaced: the user may have edited it."""
    try:
        if not path.exists() and st.button("Keep", f"keep {path.name}", help=safe.label(shown_path(path))):
            write_file(path, content)
            st.rerun()  # the Scenarios tab offers it from now on
    except InputError as error:
        safe.problem(str(error))
    if path.is_file():
        is_same = path.read_bytes() == content
        safe.text(f"Kept as {shown_path(path)}" if is_same else f"{shown_path(path)} is there, with other content.")
