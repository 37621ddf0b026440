"""A call as it is now: its state, its progress and logs, and its result once it has one."""

from time import perf_counter

import streamlit as st

from wirelab._util.templates import as_text
from wirelab._util.text import count, one_line
from wirelab.interactive.live_call import LOG_LEVELS, LiveCall, progress_text, task_text
from wirelab.playground.link import Made
from wirelab.playground.views import results, safe
from wirelab.playground.wording import in_page_words
from wirelab.protocol.json_schema import is_number
from wirelab.protocol.outcomes import Cause, Outcome
from wirelab.protocol.revisions import NEWEST_STATELESS
from wirelab.protocol.session.reply import DENIALS
from wirelab.protocol.wire.codec import dig, objects

_UNDER_WAY = {"running": "running", "asking": "waiting for your answer", "cancelling": "cancelling"}
_LOG_CHARACTERS = 2000
_URL_REQUIRED = -32042


def show(made: Made, can_cancel: bool = True) -> None:
    call = made.call
    state = call.state  # once, as it may change while this is drawn
    has_ended = state not in _UNDER_WAY
    with st.container(horizontal=True, vertical_alignment="center"):
        # Streamlit's own Markdown: all of these are our words.
        if has_ended:
            word = "not sent" if not call.was_sent else "cancelled" if state == "cancelled" else call.reply.outcome
            colour = {Outcome.OK: "green", "cancelled": "orange"}.get(word, "red")
            facts = f":{colour}-badge[{word}] :gray[{call.reply.seconds * 1000:,.1f} ms]"
        else:
            facts = f":blue-badge[{_UNDER_WAY[state]}] :gray[{perf_counter() - call.started:,.0f} s]"
        st.markdown(f"**Call {made.number}** &nbsp; {facts}", width="content")
        if can_cancel and not has_ended:
            st.button("Cancel", f"cancel {id(call)}", on_click=call.cancel, disabled=state == "cancelling")
    _news(call, has_ended)
    if state == "cancelled":
        safe.text(safe.sentence(call.reply.describe()) + ".", "wl-box wl-warn")
    elif has_ended:
        _ending(call)


def _news(call: LiveCall, has_ended: bool) -> None:
    if task := (call.reply.task if has_ended else None) or call.task:
        safe.text(one_line(task_text(task)), "wl-muted")
    if progress := call.progress:
        done, total = dig(progress, "progress"), dig(progress, "total")
        with st.container(gap="xxsmall"):
            if is_number(done) and is_number(total) and 0 <= done <= total > 0:
                st.progress(done / total)
            safe.text(one_line(f"progress {progress_text(progress)}"), "wl-muted")
    if logs := list(call.logs):
        left_out = call.logs_heard - len(logs)
        earlier = f"<div>{count(left_out, 'earlier message')} not shown</div>" * (left_out > 0)
        st.html(f'<div class="wl-box wl-mono wl-logs" role="log"><div>{earlier}{"".join(map(_log, logs))}</div></div>')


def _log(message: object) -> str:
    level, logger = dig(message, "level"), dig(message, "logger")
    style = "wl-failed" if level in LOG_LEVELS[LOG_LEVELS.index("error") :] else ""
    said = f"{f'{logger}: ' if logger else ''}{as_text(dig(message, 'data'))}"
    return (
        f'<div class="wl-text"><b class="{style}">{safe.html(level, 20)}</b> {safe.html(said, _LOG_CHARACTERS)}</div>'
    )


def _ending(call: LiveCall) -> None:
    reply = call.reply
    if reply.outcome in (Outcome.OK, Outcome.TOOL_ERROR):
        results.result(reply.result)
        return
    safe.problem((reply.describe() if call.was_sent else in_page_words(reply.describe())) + _advice(call))
    if dig(reply.error, "code") == _URL_REQUIRED:
        for page in objects(dig(reply.error, "data", "elicitations"))[:10]:
            safe.text(page.get("message") or "")
            safe.link(str(page.get("url")))


def _advice(call: LiveCall) -> str:
    reply = call.reply
    if call.needs_stateless_era:
        return f"\nTasks of that kind need the Revision {NEWEST_STATELESS}, in the sidebar."
    if reply.outcome == Outcome.TIMEOUT and reply.cause is not Cause.NOT_STARTED:
        return "\nIt may have run all the same. To wait longer, raise the Time-out under Calls in the sidebar."
    if reply.status in DENIALS:
        return "\nThe sidebar chooses who calls."
    return "\nIt may have run all the same." if reply.outcome == Outcome.DISCONNECTED and call.was_sent else ""
