"""Shows an HTML report within the page, so that findings, coverage and charts are drawn in one way only."""

from pathlib import Path

import streamlit as st

_FRAME = """<iframe title="Report" sandbox="allow-same-origin" style="width: 100%; height: 0; border: 0"></iframe>"""
_SCRIPT = Path(__file__).with_name("report.js").read_text(encoding="utf-8")


def show(html: str, key: str) -> None:
    st.components.v2.component("wirelab_report", html=_FRAME, js=_SCRIPT)(data=html, key=f"report of {key}")
