"""Keeps Streamlit from losing a click that another event follows closely.

Streamlit gives up a run as soon as a newer one is asked for, even before the run has taken in its click, or halfway
through the click's callback. The newer run does not carry that click. So no run may be given up until its callbacks
have ended; Streamlit looks for a newer one right after them anyway. It has no setting for this.
"""

from typing import Any

from streamlit.runtime.state import SafeSessionState

_take_in_events = SafeSessionState.on_script_will_rerun
_LOOK_FOR_NEWER_RUN = "_yield_callback"


def keep_clicks() -> None:
    SafeSessionState.on_script_will_rerun = _take_in_without_a_break  # type: ignore[method-assign, assignment]


def _take_in_without_a_break(state: SafeSessionState, *arguments: Any, **settings: Any) -> None:
    fields = vars(state)  # its attributes are the widgets' values
    look, fields[_LOOK_FOR_NEWER_RUN] = fields.get(_LOOK_FOR_NEWER_RUN), lambda: None
    try:
        _take_in_events(state, *arguments, **settings)
    finally:
        fields[_LOOK_FOR_NEWER_RUN] = look
