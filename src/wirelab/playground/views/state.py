"""The state of each browser tab, and widgets whose values are kept in it.

Streamlit forgets a widget that is not drawn, and everything at a reload. So the state lives in the process, and each
widget here is drawn with its last value as its default. None may be in a `st.form`, which holds values back.
"""

import secrets
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import Any, TypeVar

import streamlit as st
from streamlit import runtime
from streamlit.runtime.scriptrunner import get_script_run_ctx

_SECONDS_AWAY = 120  # after which a tab that has not come back loses its connection
_SECONDS_BETWEEN_ROUNDS = 10  # of tidying; small beside the time away
_MOST_LEFT = 100  # closed tabs whose typed values are kept
T = TypeVar("T")

COOKIE = "wirelab-browser"
_PARAMETER = "tab"


@dataclass(eq=False)
class BrowserTab:
    browser: str = field(repr=False)  # its cookie, so that the page's address alone gives nobody a typed token
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    values: dict[str, Any] = field(default_factory=dict, repr=False)  # of the widgets, by key
    things: dict[str, Any] = field(default_factory=dict, repr=False)  # whatever else a page keeps
    is_shown: Callable[[], bool] = lambda: True
    on_leave: Callable[[], object] = lambda: None
    seen: float = field(default_factory=monotonic)


class BrowserTabs:
    def __init__(self) -> None:
        self._tabs: dict[str, BrowserTab] = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._keep_tidy, daemon=True).start()

    def take(self, browser: str, wanted: str | None) -> BrowserTab:
        """The tab that this browser left under the id, or else a new one. A copied tab gets a copy of the values."""
        with self._lock:
            earlier = self._tabs.get(wanted or "")
            if earlier and earlier.browser != browser:
                earlier = None
            if earlier and not earlier.is_shown():
                return earlier
            tab = BrowserTab(browser, values=dict(earlier.values) if earlier else {})
            self._tabs[tab.id] = tab
            return tab

    def tidy(self, now: float) -> None:
        """Ends what the tabs that are gone had open, and forgets the oldest of them."""
        with self._lock:
            for tab in self._tabs.values():
                if tab.is_shown():
                    tab.seen = now
            left = [tab for tab in self._tabs.values() if now - tab.seen > _SECONDS_AWAY]
            for tab in sorted(left, key=lambda tab: -tab.seen)[_MOST_LEFT:]:
                del self._tabs[tab.id]
        for tab in left:
            tab.on_leave()

    def close(self) -> None:
        self._closed.set()

    def _keep_tidy(self) -> None:
        while not self._closed.wait(_SECONDS_BETWEEN_ROUNDS):
            self.tidy(monotonic())


def restore(tabs: BrowserTabs) -> None:
    """Finds this tab's state. Every run begins with it."""
    if "tab" not in st.session_state:
        st.session_state["tab"] = tabs.take(st.context.cookies.get(COOKIE, ""), st.query_params.get(_PARAMETER))
    mine, context = tab(), get_script_run_ctx()
    if context and runtime.exists():
        mine.is_shown = partial(runtime.get_instance().is_active_session, context.session_id)
    if st.query_params.get(_PARAMETER) != mine.id:  # a change of page drops it
        st.query_params[_PARAMETER] = mine.id
    # Now, as a field may have been changed and hidden by one click.
    mine.values |= {key: st.session_state[key] for key in list(mine.values) if key in st.session_state}


def tab() -> BrowserTab:
    mine: BrowserTab = st.session_state["tab"]
    return mine


def value(key: str, default: Any = None) -> Any:
    """A widget's latest value, even in a callback."""
    return st.session_state[key] if key in st.session_state else tab().values.get(key, default)


def put(key: str, new: Any) -> None:
    """Sets a widget's value, in a callback or before the widget is drawn."""
    tab().values[key] = new
    if key in st.session_state:
        st.session_state[key] = new


def _last(key: str, default: Any) -> Any:
    return tab().values.get(key, default)


def _keep(key: str, new: T) -> T:
    tab().values[key] = new
    return new


def _last_option(options: Sequence[Any], key: str, default: Any) -> Any:
    """The last choice, or the default once that is no longer on offer."""
    return last if (last := _last(key, default)) in options else default


def text_input(label: str, key: str, default: str = "", **more: Any) -> str:
    return _keep(key, st.text_input(label, _last(key, default), key=key, **more) or "")


def text_area(label: str, key: str, default: str = "", **more: Any) -> str:
    return _keep(key, st.text_area(label, _last(key, default), key=key, **more) or "")


def number_input(label: str, key: str, default: Any = None, **more: Any) -> Any:
    return _keep(key, st.number_input(label, value=_last(key, default), key=key, **more))


def toggle(label: str, key: str, default: bool = False, **more: Any) -> bool:
    return _keep(key, st.toggle(label, _last(key, default), key=key, **more))


def selectbox(label: str, options: Sequence[Any], key: str, default: Any = None, **more: Any) -> Any:
    """With no default, nothing is chosen at first, and a choice can be taken back."""
    chosen = _last_option(options, key, default)
    if default is None and chosen is not None:  # Streamlit offers to clear only a box that began empty
        st.session_state.setdefault(key, chosen)
    return _keep(key, st.selectbox(label, options, None if default is None else options.index(chosen), key=key, **more))


def radio(label: str, options: Sequence[Any], key: str, default: Any = None, **more: Any) -> Any:
    return _keep(key, st.radio(label, options, options.index(_last_option(options, key, default)), key=key, **more))


def segmented_control(label: str, options: Sequence[Any], key: str, default: Any = None, **more: Any) -> Any:
    chosen = _last_option(options, key, default)
    return _keep(key, st.segmented_control(label, options, default=chosen, key=key, **more))


def multiselect(label: str, options: Sequence[Any], key: str, default: Sequence[Any] = (), **more: Any) -> list[Any]:
    chosen = [option for option in _last(key, default) if option in options]
    return _keep(key, st.multiselect(label, options, chosen, key=key, **more))
