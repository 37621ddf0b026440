"""The second page: scenarios, checks and load reports."""

import contextlib

import streamlit as st

from wirelab._util.errors import BAD_INPUT, FAILED, PASSED, UNREACHABLE, InputError
from wirelab.playground.bench import Bench, Choice
from wirelab.playground.commands import Command
from wirelab.playground.views import load_charts, safe
from wirelab.scenario.loader import find_files, scenario_name

_VERDICTS = {
    PASSED: "Passed",
    FAILED: "Failed",
    BAD_INPUT: "The input is wrong",
    UNREACHABLE: "The server could not be reached",
}


def show(bench: Bench, choice: Choice | None) -> None:
    scenarios, check, load = st.tabs(["Scenarios", "Check", "Load reports"], key="tab", on_change="rerun")
    with scenarios:
        _scenarios(bench, choice)
    with check:
        _check(bench, choice)
    with load:
        load_charts.show(bool(load.open))


def _scenarios(bench: Bench, choice: Choice | None) -> None:
    folder = bench.folder / "scenarios"
    files = {}
    with contextlib.suppress(InputError):
        files = {scenario_name(path): path for path in find_files([folder])}
    if not files:
        st.info("There is no `scenarios` folder with `*.mcp.yaml` files here. `wirelab init TARGET` writes one.")
        return
    own = [name for name in files if choice and name.startswith(f"{choice.server}/")]
    names = st.multiselect("Scenarios", list(files), own, format_func=safe.option)
    with st.container(horizontal=True, vertical_alignment="center"):
        clicked = st.button("Run", type="primary", disabled=not names or _is_busy("run"))
        aimed = st.toggle("On the server in the sidebar, not each scenario's own", bool(own), disabled=not choice)
    if clicked:
        st.session_state["run"] = bench.run([files[name] for name in names], choice if aimed else None)
        st.rerun()
    _outcome("run")


def _check(bench: Bench, choice: Choice | None) -> None:
    st.caption("Holds the server in the sidebar to the protocol's rules. It needs no scenario.")
    with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
        tools = st.segmented_control(
            "Tools that it may call", ["none", "read-only", "all"], default="none", required=True
        )
        probes = st.segmented_control(
            "Probes", ["safe", "all"], default="safe", required=True, help="`all` could crash or strain a server"
        )
        if st.button("Check", type="primary", disabled=not choice or _is_busy("check")) and choice:
            st.session_state["check"] = bench.check(choice, tools, probes)
            st.rerun()
    _outcome("check")


def _is_busy(name: str) -> bool:
    return name in st.session_state and st.session_state[name].status is None


def _outcome(name: str) -> None:
    if name not in st.session_state:
        return
    command: Command = st.session_state[name]
    safe.text(command.line, "wl-box wl-mono")
    if command.status is None:
        _wait_for(command)
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        colour = "wl-passed" if command.status == PASSED else "wl-failed"
        safe.text(_VERDICTS.get(command.status, "Stopped"), f"wl-title {colour}")
        for kind, content in sorted(command.files.items()):
            label, file_name = f"{kind.upper()} report", f"wirelab-{name}.{kind}"
            st.download_button(label, content, file_name, key=f"{name} {kind}", on_click="ignore")
    if cases := command.cases:
        columns = sorted({(case["transport"], case["revision"]) for case in cases})
        verdicts = {(case["scenario"], case["transport"], case["revision"]): case["verdict"] for case in cases}
        rows = [
            [scenario, *(verdicts.get((scenario, *column), "") for column in columns)]
            for scenario in dict.fromkeys(case["scenario"] for case in cases)
        ]
        safe.table(["", *map(" ".join, columns)], rows, safe.VERDICT_STYLES)
    with st.expander("Output", expanded=command.status != PASSED):
        safe.text(command.output.strip("\r\n"), "wl-box wl-mono wl-terminal")


@st.fragment(run_every=0.5)
def _wait_for(command: Command) -> None:
    if command.status is not None:
        st.rerun()
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption("Running…", width="content")
        st.button("Stop", f"stop {command.name}", on_click=command.stop)
