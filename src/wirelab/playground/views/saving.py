"""Offers the calls made so far as a scenario."""

import streamlit as st

from wirelab._util.text import count, excerpt, one_line, show_json
from wirelab.playground.bench import Bench, Choice
from wirelab.playground.link import Link
from wirelab.playground.saving import SUFFIX, folder_for, save
from wirelab.playground.views import kept, safe

_SHOWN_CHARACTERS = 20_000


def show(bench: Bench, choice: Choice, link: Link) -> None:
    things, steps = kept.desk().things, link.observations()
    if not steps:
        return

    def write() -> None:
        things["saved"] = (link.latest, save(bench.folder, kept.value("scenario name", ""), choice, link))

    with st.expander("Save as a scenario"), st.container(key="saving"):
        rows = [
            (f"{step.verb} {one_line(step.subject, 80)}", show_json(step.arguments, 80), step.reply.outcome)
            for step in steps
        ]
        safe.table(("Step", "With", "Outcome"), rows)
        if left_out := sum(call.ended.is_set() for call in list(link.history)) - len(steps):
            st.caption(f"Left out: {count(left_out, 'call')} that had no answer, or that the server turned away.")
        with st.container(horizontal=True, vertical_alignment="bottom"):
            name = kept.text_input("Name of the scenario", "scenario name", "by-hand", width=280)
            st.button("Save", on_click=write, type="primary")
            st.button("Start again", on_click=link.history.clear)
        latest, saved = things.get("saved", (None, None))
        if not saved or latest is not link.latest:
            path = folder_for(bench.folder, choice, link) / (name.strip().removesuffix(SUFFIX) + SUFFIX)
            safe.text(f"It will be {one_line(str(path))}", "wl-muted")
            return
        if saved.problem:
            safe.problem(saved.problem)
        else:
            safe.text(saved.advice, "wl-box wl-good")
        if saved.text:
            st.code(excerpt(saved.text, _SHOWN_CHARACTERS), language="yaml", wrap_lines=True)
