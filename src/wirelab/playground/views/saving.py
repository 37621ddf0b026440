"""Saves the calls made so far as a scenario, in the `scenarios` folder and nowhere else."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import streamlit as st

from wirelab._util.errors import InputError
from wirelab._util.files import shown_path
from wirelab._util.text import count, excerpt, one_line, show_json
from wirelab.interactive.saving import Saver
from wirelab.playground.connection import LiveConnection
from wirelab.playground.views import escaped, state
from wirelab.playground.workspace import ServerChoice, Workspace

_SUFFIX = ".mcp.yaml"
_NAME = re.compile(r"\w[\w.-]{0,79}")
_SHOWN_CHARACTERS = 20_000  # the browser colours YAML slowly


class Saved(NamedTuple):
    text: str = ""  # even if it could not be written, so that it can be copied
    advice: str = ""
    problem: str = ""


def show(workspace: Workspace, choice: ServerChoice, link: LiveConnection) -> None:
    things, steps = state.tab().things, [*filter(None, list(link.history))]
    if not steps:
        return
    first_step, saved, saved_as = things.get("saved", (None, Saved(), None))
    saved = saved if first_step is steps[0] else Saved()

    def write() -> None:
        name = state.value("scenario name", "")
        path = _path(workspace.folder, name, choice, link)
        if saved_as == (path, steps) and path.exists():  # it is saved already
            things["saved"] = (steps[0], saved._replace(problem=""), saved_as)
        elif (new := save(workspace.folder, name, choice, link)).problem:
            things["saved"] = (steps[0], saved._replace(text=new.text or saved.text, problem=new.problem), saved_as)
        else:
            things["saved"] = (steps[0], new, (path, steps))

    with st.expander("Save as a scenario"), st.container(key="saving"):
        rows = [
            (
                f"{step.verb} {one_line(step.subject, 80)}",
                step.identity or "",
                show_json(step.arguments, 80),
                step.reply.outcome,
            )
            for step in steps
        ]
        escaped.table(("Step", "As", "With", "Outcome"), rows)
        if left_out := link.history.count(None):
            st.caption(f"Left out: {count(left_out, 'call')} that had no answer, or that the server turned away.")
        with st.container(horizontal=True, vertical_alignment="bottom"):
            name = state.text_input("Name of the scenario", "scenario name", "by-hand", width=280)
            st.button("Save", on_click=write, type="primary")
            st.button("Start again", on_click=link.history.clear)
        if saved.problem:
            escaped.problem(saved.problem)
        if saved.advice:
            escaped.text(saved.advice, "wl-box wl-good")
        elif not saved.problem:
            escaped.text(f"It will be {one_line(str(_path(workspace.folder, name, choice, link)))}", "wl-muted")
        if saved.text:
            st.code(excerpt(saved.text, _SHOWN_CHARACTERS), language="yaml", wrap_lines=True)


def save(root: Path, name: str, choice: ServerChoice, link: LiveConnection) -> Saved:
    if not _NAME.fullmatch(name.strip().removesuffix(_SUFFIX)):
        return Saved(problem="A name has up to 80 letters, digits, dots and dashes, and begins with a letter or digit.")
    opened, steps, saver = link.opened, [*filter(None, list(link.history))], None
    if all(step.identity == opened.target.identity for step in steps):  # the server's usual caller needs no `as`
        steps = [replace(step, identity=None) for step in steps]
    transports = [choice.transport] if choice.transport else opened.flags.transports
    flags = replace(opened.flags, identity=None, transports=transports, protocols=[*filter(None, [choice.revision])])
    try:
        saver = Saver(_path(root, name, choice, link), choice.server, opened._replace(flags=flags))
        saver.save(steps)
    except InputError as error:
        return Saved(saver.text if saver else "", problem=str(error))
    return Saved(saver.text, "\n".join(saver.advice()))


def _path(root: Path, name: str, choice: ServerChoice, link: LiveConnection) -> Path:
    is_named = choice.server in link.opened.flags.finder.names() and _NAME.fullmatch(choice.server)
    folder = root / "scenarios" / (choice.server if is_named else "")
    return Path(shown_path(folder), name.strip().removesuffix(_SUFFIX) + _SUFFIX)
