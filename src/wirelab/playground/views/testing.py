"""The Test page: the gate, scenarios, checks, fuzzing and load reports."""

import contextlib
from functools import partial
from pathlib import Path

import streamlit as st

from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab._util.files import shown_path
from wirelab._util.yaml_file import read_yaml
from wirelab.gate.plan import STAGES
from wirelab.playground.commands import CommandLine
from wirelab.playground.connection import CallSettings, ConnectionAttempt
from wirelab.playground.load_reports import find_reports, page_of, parse_report, read_report
from wirelab.playground.views import escaped, outcome, state
from wirelab.playground.workspace import ServerChoice, Workspace
from wirelab.program.loader import find_files, scenario_name
from wirelab.protocol.wire.codec import dig
from wirelab.reports.record import RunRecord

_BY_NAME = "by name"
_OWN, _SIDEBAR = "Each scenario's own server", "The server in the sidebar"
_GLANCE_SECONDS = 0.2
_TOP_SEED = 2**53 - 1  # that a browser holds exactly


def show(workspace: Workspace, choice: ServerChoice | None) -> None:
    titles = ["Gate", "Scenarios", "Check", "Fuzz", "Load reports"]
    *tabs, load = st.tabs(titles, key="view", on_change="rerun", bind="query-params")
    forms = {"gate": _gate, "run": _scenarios, "check": _check, "fuzz": _fuzz}
    for tab, (name, form) in zip(tabs, forms.items(), strict=True):
        if tab.open:
            with tab:
                if request := form(workspace, choice):
                    workspace.commands.start(request)
                    st.rerun()
                if command := workspace.commands.latest.get(name):
                    outcome.show(command, choice.describe() if choice else None, workspace.folder / "scenarios/found")
    with load:
        _load_reports(bool(load.open))


def _gate(workspace: Workspace, _: ServerChoice | None) -> CommandLine | None:
    if not (config := workspace.lab.config):
        st.info("The gate needs a `lab.yaml`, and there is none here. `wirelab init TARGET --tools all` writes one.")
        return None
    st.caption("Runs every stage that lab.yaml's `gate` section provides for, and gives the verdict that CI would.")
    left, right = st.columns(2)
    with left:
        servers = state.multiselect(
            "Servers", [*config.servers], "gated", placeholder="all that are not optional", format_func=escaped.option
        )
    with right:
        stages = state.multiselect("Stages", STAGES, "stages", placeholder="all")
    if _button(workspace, "Run the gate", "gate", is_ready=True):
        only = ["--only", ",".join(stages)] if stages else []
        return CommandLine("gate", servers, [*workspace.flags.to_repeat(narrowed=True), *only], "")
    return None


def _scenarios(workspace: Workspace, choice: ServerChoice | None) -> CommandLine | None:
    if not (files := _scenario_files(workspace)):
        st.info("There is no `scenarios` folder with `*.mcp.yaml` files here. `wirelab init TARGET` writes one.")
        return None
    paths = _choose_files("Scenarios", files, "scenarios")
    usual = _OWN if workspace.lab.config or workspace.flags.mcp_json else _SIDEBAR  # else no name could be looked up
    with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
        if any(map(_names_no_server, paths)):
            where = _SIDEBAR
            st.caption("A chosen scenario names no `server`, so all play on the one in the sidebar.", width="content")
        else:
            where = state.radio("Play on", [_OWN, _SIDEBAR], "play on", usual, horizontal=True)
        coverage = ["--coverage"] if state.toggle("Measure coverage", "coverage", True) else []
    if not _button(workspace, "Run", "run", bool(paths and (choice or where == _OWN))):
        return None
    if choice and where == _SIDEBAR:
        flags = [f"--target={choice.server}", *workspace.command_flags(choice), *coverage]
        return CommandLine("run", paths, flags, choice.describe())
    return CommandLine("run", paths, [*workspace.flags.to_repeat(narrowed=True), *coverage], "")


def _check(workspace: Workspace, choice: ServerChoice | None) -> CommandLine | None:
    st.caption("Holds the server in the sidebar to the protocol's rules. It needs no scenario.")
    tools = _choose_tools(workspace, choice, "check", ["none", "read-only", "all"], "none")
    warning = "`all` could crash or strain a server"
    probes = state.segmented_control("Probes", ["safe", "all"], "probes", "safe", required=True, help=warning)
    if _button(workspace, "Check", "check", bool(choice and tools)) and choice and tools:
        return workspace.aimed_command("check", choice, ["--tools", tools, "--probes", probes])
    return None


def _fuzz(workspace: Workspace, choice: ServerChoice | None) -> CommandLine | None:
    st.caption("Generates calls to find bugs in the server in the sidebar, and writes a scenario for each.")
    tools = _choose_tools(workspace, choice, "fuzz", ["read-only", "all"], None)
    if tools and tools != "read-only":
        st.warning("A tool that writes is called thousands of times. Give a database or an API data that you can lose.")
    left, middle, right = st.columns([1, 1, 2], vertical_alignment="bottom")
    with left:
        longest = int(limits.SECONDS)
        seconds = state.number_input("Seconds", "seconds", min_value=1, max_value=longest, placeholder="as needed")
    with middle:
        seed = state.number_input("Seed", "seed", min_value=0, max_value=_TOP_SEED, placeholder="random")
    with right:
        examples = _choose_files("Scenarios to learn working calls from", _scenario_files(workspace), "examples")
    if not tools:
        st.caption("Choose which tools it may call.")
    if _button(workspace, "Fuzz", "fuzz", bool(choice and tools)) and choice and tools:
        given = [
            ("--tools", tools),
            ("--duration", seconds),
            ("--seed", seed),
            *(("--from", path) for path in examples),
        ]
        flags = [word for flag, value in given if value is not None for word in (flag, str(value))]
        return workspace.aimed_command("fuzz", choice, flags)
    return None


def _button(workspace: Workspace, label: str, name: str, is_ready: bool) -> bool:
    return st.button(
        label, f"start {name}", type="primary", disabled=not is_ready or workspace.commands.is_running(name)
    )


def _scenario_files(workspace: Workspace) -> dict[str, Path]:
    with contextlib.suppress(InputError):
        return {scenario_name(path): path for path in find_files([workspace.folder / "scenarios"])}
    return {}


def _choose_files(label: str, files: dict[str, Path], key: str) -> list[str]:
    names = state.multiselect(label, list(files), key, format_func=escaped.option)
    return [shown_path(files[name]) for name in names if name in files]


def _names_no_server(path: str) -> bool:
    with contextlib.suppress(InputError):  # the run will say what is wrong with the file
        return not dig(read_yaml(Path(path)).data, "server")
    return False


def _choose_tools(
    workspace: Workspace, choice: ServerChoice | None, name: str, options: list[str], default: str | None
) -> str | None:
    """The value of --tools. It is asked for each server: leave for one is no leave for the next."""
    key = f"{name} tools of {choice.server if choice else ''}"
    kind: str | None = state.segmented_control(
        "Tools that it may call", [*options, _BY_NAME], key, default, required=True
    )
    if kind != _BY_NAME or not choice:
        return kind
    names = state.multiselect(
        "Tool names", _tool_names(workspace, choice), f"{key}, by name", format_func=escaped.option
    )
    return tools_flag(names)


def tools_flag(names: list[str]) -> str:
    text = ",".join(names)
    return f"{text}," if text in ("none", "read-only", "all") else text  # a tool may be called "all"


def _tool_names(workspace: Workspace, choice: ServerChoice) -> list[str]:
    """Asks the server once. A name that `--tools` would read as another is left out."""
    things, waiting = state.tab().things, st.empty()
    if "listing" not in things or things["listing"].choice != choice:
        things["listing"] = ConnectionAttempt(workspace, choice, CallSettings())
        things["listing"].close()  # once it has the lists
    attempt: ConnectionAttempt = things["listing"]
    while not attempt.job.done.wait(_GLANCE_SECONDS):
        waiting.caption("Listing the tools…")  # Streamlit can take a click only while something is drawn
    waiting.empty()
    link, error = attempt.link, attempt.job.error
    tools = link.entries("tools") if link else {}
    if problems := [str(error)] if error else link.problems if link and not tools else []:
        escaped.problem(problems[0], error.log if error else "")
        del things["listing"]
    return [name for name in tools if "," not in name and name == name.strip()]


def _load_reports(is_in_view: bool) -> None:
    left, right = st.columns(2, gap="large")
    # Even out of view, or Streamlit would forget the uploads.
    uploads = right.file_uploader("Others", type="json", accept_multiple_files=True)
    if not is_in_view:
        return
    with left:
        readers = [(name, partial(read_report, path)) for name, path in _choose_reports().items()]
    readers += [(upload.name, partial(parse_report, upload.getvalue(), upload.name)) for upload in uploads]
    records: dict[str, RunRecord] = {}
    for name, read in readers:
        try:
            records[f"{name} ({len(records) + 1})" if name in records else name] = read()
        except InputError as error:
            escaped.text(str(error), "wl-box wl-bad")
    if records:
        outcome.show_report(page_of(records), "load")
    elif not readers:
        st.info("Choose or upload a report, such as that of `wirelab load SCENARIO --json load.json`.")


def _choose_reports() -> dict[str, Path]:
    """The newest is chosen at first. After that only the user changes the choice."""
    found = {shown_path(path): path for path in find_reports(Path.cwd())}
    names: list[str] = []
    if found:
        names = state.multiselect(
            "Reports in this folder", list(found), "reports", list(found)[:1], format_func=escaped.option
        )
    st.button("Look for new reports")  # a click runs the page again
    return {name: found[name] for name in names if name in found}
