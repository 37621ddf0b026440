"""A command on the Test page: while it runs, and what came of it."""

import contextlib
from itertools import chain, count
from pathlib import Path
from time import monotonic

import streamlit as st

from wirelab._util.errors import BAD_INPUT, FAILED, INCOMPLETE, PASSED, UNREACHABLE, InputError
from wirelab._util.files import shown_path, write_file
from wirelab.playground.commands import REPORTS, CommandProcess
from wirelab.playground.views import escaped

_TITLES = {"gate": "Gate of", "run": "Scenarios on", "check": "Check of", "fuzz": "Fuzzing of"}
_UNAIMED = {"gate": "the lab", "run": "their own servers"}
_FORMATS = {"html": "HTML", "json": "JSON", "junit": "JUnit", "markdown": "Markdown"}
_TERMINAL = "wl-box wl-mono"
_VERDICTS = {PASSED: "PASSED", FAILED: "FAILED", UNREACHABLE: "FAILED", INCOMPLETE: "INCOMPLETE"}  # by exit status
_FRAME = """<iframe title="Report" sandbox="allow-same-origin" style="width: 100%; height: 0; border: 0"></iframe>"""
_SCRIPT = Path(__file__).with_name("report.js").read_text(encoding="utf-8")


def show(command: CommandProcess, chosen: str | None, keep_in: Path) -> None:
    """`chosen` describes the server in the sidebar. `keep_in` is the folder for the scenarios that `fuzz` wrote."""
    name, server = command.request.name, command.request.server
    st.space("xsmall")
    with st.container(horizontal=True, vertical_alignment="center", key="verdict"):
        with st.container(width="content"):
            gated = ", ".join(command.request.arguments) if name == "gate" else ""
            escaped.text(f"{_TITLES[name]} {server or gated or _UNAIMED.get(name)}", "wl-title")
        if command.reports and command.status in _VERDICTS:
            st.badge(_VERDICTS[command.status], color="green" if command.status == PASSED else "red")
    if server and server != chosen:
        escaped.text(f"This is not about the server in the sidebar{f', {chosen}' if chosen else ''}.", "wl-box wl-warn")
    escaped.text(command.line, _TERMINAL)
    if command.is_running:
        _follow(command)
        return
    if "html" not in command.reports:
        _no_verdict(command)
    else:
        if command.was_stopped and command.status not in _VERDICTS:
            escaped.text("Stopped before the end. This is what it had seen by then.", "wl-box wl-warn")
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption("Download the report as", width="content")
            for kind, content in command.reports.items():
                file_name = f"wirelab-{name}.{REPORTS[kind]}"
                st.download_button(_FORMATS[kind], content, file_name, key=f"{name} {kind}", on_click="ignore")
        show_report(command.reports["html"].decode(), name)
    if command.scenarios:
        _scenarios(command.scenarios, keep_in)
    if "html" in command.reports:
        with st.expander("Terminal output"):
            escaped.text(command.output.strip("\r\n"), f"{_TERMINAL} wl-terminal")


@st.fragment(run_every=0.5)
def _follow(command: CommandProcess) -> None:
    if not command.is_running:
        st.rerun()
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button("Stop", f"stop {command.request.name}", on_click=command.stop, disabled=command.was_stopped)
        escaped.text("Stopping…" if command.was_stopped else f"Running for {monotonic() - command.began:.0f} s…")
    if so_far := command.output + "\n".join(list(command.progress.values())):
        escaped.text(so_far.strip("\r\n"), _TERMINAL)


def _no_verdict(command: CommandProcess) -> None:
    if command.was_stopped:
        escaped.text("Stopped before the end, so there is no verdict.", "wl-box wl-warn")
        return
    cause = "the input is wrong" if command.status == BAD_INPUT else f"it ended with the status {command.status}"
    escaped.problem(f"There is no verdict: {cause}.")
    escaped.text(command.output.strip("\r\n"), _TERMINAL)


def _scenarios(scenarios: dict[str, bytes], folder: Path) -> None:
    st.subheader("A scenario for each finding", anchor=False)
    st.caption("Each shows its finding again, and passes once that is mended. Those not kept go at the next run.")
    for name, content in scenarios.items():
        with st.expander(escaped.label(name), expanded=len(scenarios) == 1):
            escaped.text(content.decode(), _TERMINAL)
            with st.container(horizontal=True, vertical_alignment="center"):
                st.download_button("Download", content, name, key=f"download {name}", on_click="ignore")
                _keep(content, folder, name)


def _keep(content: bytes, folder: Path, name: str) -> None:
    """Under the first name that is free. A file that is there is never replaced: the user may have edited it."""
    numbered = (name.replace(".mcp.yaml", f"-{number}.mcp.yaml") for number in count(2))
    paths = (folder / candidate for candidate in chain([name], numbered))
    path = next(path for path in paths if not path.exists() or _holds(path, content))
    try:
        if path.exists():
            escaped.text(f"Kept already, as {shown_path(path)}")
        elif st.button("Keep", f"keep {name}", help=escaped.label(shown_path(path))):
            write_file(path, content)
            st.rerun()  # the Scenarios tab offers it from now on
    except InputError as error:
        escaped.problem(str(error))


def _holds(path: Path, content: bytes) -> bool:
    with contextlib.suppress(OSError):
        return path.read_bytes() == content
    return False


def show_report(html: str, key: str) -> None:
    """Shows an HTML report within the page, so that findings, coverage and charts are drawn in one way only."""
    st.components.v2.component("wirelab_report", html=_FRAME, js=_SCRIPT)(data=html, key=f"report of {key}")
