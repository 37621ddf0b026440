"""The frame around both pages."""

from pathlib import Path

import streamlit as st

from wirelab._util.errors import WirelabError
from wirelab.playground.bench import Bench
from wirelab.playground.views import explore, safe, sidebar, testing


def show(bench: Bench) -> None:
    st.set_page_config("Wirelab playground", layout="wide")
    st.html(Path(__file__).with_name("style.css"))
    pages = [
        st.Page(lambda: explore.show(bench, choice), title="Explore", url_path="explore", default=True),
        st.Page(lambda: testing.show(bench, choice), title="Test", url_path="test"),
    ]
    page = st.navigation(pages, position="top")
    try:
        with st.sidebar:
            choice = sidebar.choose_server(bench)
        page.run()
    except WirelabError as error:
        safe.problem(str(error), error.log)
