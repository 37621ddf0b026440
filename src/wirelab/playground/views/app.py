"""The frame around both pages."""

from pathlib import Path

import streamlit as st
from streamlit.delta_generator_singletons import context_dg_stack, get_default_dg_stack_value

from wirelab._util.errors import WirelabError
from wirelab.playground.views import escaped, explore, sidebar, state, testing
from wirelab.playground.workspace import Workspace

# A quick call is over before the second click of a double click, which only the browser can tell from a new one.
_ONE_CLICK = """<script>
window.wirelabOneClick ??= event => {
  if (event.detail > 1 && event.target.closest("[data-testid=stButton]")) event.stopPropagation();
};
window.addEventListener("click", window.wirelabOneClick, true);
</script>"""


def show(workspace: Workspace, tabs: state.BrowserTabs) -> None:
    # Without fast reruns, a run may follow a fragment's on one thread, and would draw the page inside that fragment.
    context_dg_stack.set(get_default_dg_stack_value())
    st.set_page_config("Wirelab playground", layout="wide")
    state.restore(tabs)
    st.html(Path(__file__).with_name("style.css"))
    with st.container(key="script"):
        st.html(_ONE_CLICK, unsafe_allow_javascript=True)
    pages = [
        st.Page(lambda: explore.show(workspace, choice), title="Explore", url_path="explore", default=True),
        st.Page(lambda: testing.show(workspace, choice), title="Test", url_path="test"),
    ]
    page = st.navigation(pages, position="top")
    try:
        with st.sidebar:
            choice = sidebar.choose_server(workspace)
        page.run()
    except WirelabError as error:
        escaped.problem(str(error), error.log)
    state.tab().things.pop("click", None)  # one that this page had no use for must not make a call later
