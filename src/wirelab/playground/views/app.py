"""The frame around both pages."""

from pathlib import Path

import streamlit as st

from wirelab._util.errors import WirelabError
from wirelab.playground.bench import Bench
from wirelab.playground.views import explore, kept, safe, sidebar, testing

# A quick call is over before the second click of a double click, which only the browser can tell from a new one.
_ONE_CLICK = """<script>
window.wirelabOneClick ??= event => {
  if (event.detail > 1 && event.target.closest("[data-testid=stButton]")) event.stopPropagation();
};
window.addEventListener("click", window.wirelabOneClick, true);
</script>"""


def show(bench: Bench) -> None:
    st.set_page_config("Wirelab playground", layout="wide")
    kept.sit_down(bench.desks)
    for sheet in sorted(Path(__file__).parent.glob("*.css")):
        st.html(sheet)
    with st.container(key="script"):
        st.html(_ONE_CLICK, unsafe_allow_javascript=True)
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
