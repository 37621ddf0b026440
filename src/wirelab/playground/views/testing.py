"""The Test page: scenarios, checks, fuzzing and load reports."""

import contextlib
from pathlib import Path

import streamlit as st

from wirelab._util import limits
from wirelab._util.errors import InputError, Unreachable, WirelabError
from wirelab.playground import command_lines
from wirelab.playground.bench import Bench, Choice
from wirelab.playground.commands import Request
from wirelab.playground.views import kept, load_charts, outcome, safe
from wirelab.program.loader import find_files, scenario_name

_BY_NAME = "by name"
_OWN, _SIDEBAR = "Each scenario's own server", "The server in the sidebar"
_TOP_SEED = 2**53 - 1  # that a browser holds exactly


def show(bench: Bench, choice: Choice | None) -> None:
    names = ["Scenarios", "Check", "Fuzz", "Load reports"]
    scenarios, check, fuzz, load = st.tabs(names, key="view", on_change="rerun", bind="query-params")
    chosen = command_lines.describe(choice) if choice else None
    for tab, name, form in ((scenarios, "run", _scenarios), (check, "check", _check), (fuzz, "fuzz", _fuzz)):
        if tab.open:
            with tab:
                if request := form(bench, choice):
                    bench.commands.start(request)
                    st.rerun()
                if command := bench.commands.latest.get(name):
                    outcome.show(command, chosen, bench.folder / "scenarios" / "found")
    with load:
        load_charts.show(bool(load.open))


def _scenarios(bench: Bench, choice: Choice | None) -> Request | None:
    if not (files := _scenario_files(bench)):
        st.info("There is no `scenarios` folder with `*.mcp.yaml` files here. `wirelab init TARGET` writes one.")
        return None
    paths = _choose_files("Scenarios", files, "scenarios")
    usual = _OWN if bench.lab.config or bench.flags.mcp_json else _SIDEBAR  # else no name could be looked up
    with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
        advice = "A scenario that names no `server` needs the one in the sidebar"
        where = kept.radio("Play on", [_OWN, _SIDEBAR], "play on", usual, horizontal=True, help=advice)
        coverage = kept.toggle("Measure coverage", "coverage", True)
    if _button(bench, "Run", "run", bool(paths and (choice or where == _OWN))):
        return command_lines.run(bench, paths, choice if where == _SIDEBAR else None, coverage)
    return None


def _check(bench: Bench, choice: Choice | None) -> Request | None:
    st.caption("Holds the server in the sidebar to the protocol's rules. It needs no scenario.")
    tools = _choose_tools(bench, choice, "check", ["none", "read-only", "all"], "none")
    warning = "`all` could crash or strain a server"
    probes = kept.segmented_control("Probes", ["safe", "all"], "probes", "safe", required=True, help=warning)
    if _button(bench, "Check", "check", bool(choice and tools)) and choice and tools:
        return command_lines.check(bench, choice, tools, probes)
    return None


def _fuzz(bench: Bench, choice: Choice | None) -> Request | None:
    st.caption("Generates calls to find bugs in the server in the sidebar, and writes a scenario for each.")
    tools = _choose_tools(bench, choice, "fuzz", ["read-only", "all"], None)
    if tools and tools != "read-only":
        st.warning("A tool that writes is called thousands of times. Give the server data that you can lose.")
    left, middle, right = st.columns([1, 1, 2], vertical_alignment="bottom")
    with left:
        seconds = kept.number_input("Seconds", "fuzz seconds", 30, min_value=1, max_value=int(limits.SECONDS))
    with middle:
        seed = kept.number_input("Seed", "seed", min_value=0, max_value=_TOP_SEED, placeholder="random")
    with right:
        examples = _choose_files("Scenarios to learn working calls from", _scenario_files(bench), "examples")
    if not tools:
        st.caption("Choose which tools it may call.")
    if _button(bench, "Fuzz", "fuzz", bool(choice and tools and seconds)) and choice and tools:
        return command_lines.fuzz(bench, choice, tools, seconds, seed, examples)
    return None


def _button(bench: Bench, label: str, name: str, is_ready: bool) -> bool:
    return st.button(label, f"start {name}", type="primary", disabled=not is_ready or bench.commands.is_running(name))


def _scenario_files(bench: Bench) -> dict[str, Path]:
    with contextlib.suppress(InputError):
        return {scenario_name(path): path for path in find_files([bench.folder / "scenarios"])}
    return {}


def _choose_files(label: str, files: dict[str, Path], key: str) -> list[Path]:
    names = kept.multiselect(label, list(files), key, format_func=safe.option)
    return [files[name] for name in names if name in files]


def _choose_tools(
    bench: Bench, choice: Choice | None, name: str, options: list[str], default: str | None
) -> str | list[str] | None:
    """One of the options, or names. It is asked for each server: leave for one is no leave for the next."""
    key = f"{name} tools of {choice.server if choice else ''}"
    kind: str | None = kept.segmented_control(
        "Tools that it may call", [*options, _BY_NAME], key, default, required=True
    )
    if kind != _BY_NAME or not choice:
        return kind
    try:
        listed = _tool_names(bench, choice)
    except WirelabError as error:
        safe.problem(str(error), error.log)
        return None
    return kept.multiselect("Tool names", listed, f"{key}, by name", format_func=safe.option)


def _tool_names(bench: Bench, choice: Choice) -> list[str]:
    """Asks the server once. A name that `--tools` would read as another is left out."""
    if st.session_state.get("tools listed for") != choice:
        with st.spinner("Listing the tools…"):
            link = bench.connect(choice)
            with link.session:
                st.session_state["tools listed"] = list(link.entries("tools"))
        if link.problems and not link.entries("tools"):
            raise Unreachable(link.problems[0])
        st.session_state["tools listed for"] = choice
    return [name for name in st.session_state["tools listed"] if "," not in name and name == name.strip()]
