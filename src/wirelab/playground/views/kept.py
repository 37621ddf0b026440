"""This tab's desk, and widgets whose values are kept on it.

Streamlit forgets a widget that is not drawn, and everything at a reload. Each of these is drawn with its last value as
its default. None may be in a `st.form`, which holds values back in the browser.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar

import streamlit as st
from streamlit import runtime
from streamlit.runtime.scriptrunner import get_script_run_ctx

from wirelab.playground.desk import Desk, Desks

T = TypeVar("T")

COOKIE = "wirelab-browser"
_PARAMETER = "tab"


def sit_down(desks: Desks) -> None:
    """Finds this tab's desk. Every run begins with it."""
    if "desk" not in st.session_state:
        st.session_state["desk"] = desks.take(st.context.cookies.get(COOKIE, ""), st.query_params.get(_PARAMETER))
    mine, context = desk(), get_script_run_ctx()
    if context and runtime.exists():
        mine.is_shown = partial(runtime.get_instance().is_active_session, context.session_id)
    if st.query_params.get(_PARAMETER) != mine.id:  # a change of page drops it
        st.query_params[_PARAMETER] = mine.id
    # Now, as a field may have been changed and hidden by one click.
    mine.values |= {key: st.session_state[key] for key in list(mine.values) if key in st.session_state}


def desk() -> Desk:
    mine: Desk = st.session_state["desk"]
    return mine


def value(key: str, default: Any = None) -> Any:
    """A widget's latest value, even in a callback."""
    return st.session_state[key] if key in st.session_state else desk().values.get(key, default)


def put(key: str, new: Any) -> None:
    """Sets a widget's value, in a callback or before the widget is drawn."""
    desk().values[key] = new
    if key in st.session_state:
        st.session_state[key] = new


def _last(key: str, default: Any) -> Any:
    return desk().values.get(key, default)


def _keep(key: str, new: T) -> T:
    desk().values[key] = new
    return new


def _index(options: Sequence[Any], key: str, default: Any) -> int | None:
    last = _last(key, default)
    return next((options.index(one) for one in (last, default) if one in options), None) if last is not None else None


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
    if default is None:  # Streamlit offers to clear only a box that began empty
        if key not in st.session_state and _last(key, None) in options:
            st.session_state[key] = _last(key, None)
        return _keep(key, st.selectbox(label, options, None, key=key, **more))
    return _keep(key, st.selectbox(label, options, _index(options, key, default), key=key, **more))


def radio(label: str, options: Sequence[Any], key: str, default: Any = None, **more: Any) -> Any:
    return _keep(key, st.radio(label, options, _index(options, key, default), key=key, **more))


def segmented_control(label: str, options: Sequence[Any], key: str, default: Any = None, **more: Any) -> Any:
    chosen = _last(key, default) if _last(key, default) in options else default
    return _keep(key, st.segmented_control(label, options, default=chosen, key=key, **more))


def multiselect(label: str, options: Sequence[Any], key: str, default: Sequence[Any] = (), **more: Any) -> list[Any]:
    chosen = [one for one in _last(key, default) if one in options]
    return _keep(key, st.multiselect(label, options, chosen, key=key, **more))
