"""A call as it is now: its state, progress and logs, its result once it has one, and what went over the wire."""

import re
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import streamlit as st

from wirelab._util import limits
from wirelab._util.templates import as_text
from wirelab._util.text import count, one_line
from wirelab.interactive.live_call import LOG_LEVELS, LiveCall, progress_text, task_text
from wirelab.playground.sent_call import FrameLog, SentCall
from wirelab.playground.views import escaped
from wirelab.playground.views.wording import in_page_words
from wirelab.protocol.json_schema import is_number
from wirelab.protocol.outcomes import Cause, Outcome
from wirelab.protocol.revisions import NEWEST_STATELESS
from wirelab.protocol.session.reply import DENIALS
from wirelab.protocol.wire.codec import dig, objects, same_json
from wirelab.protocol.wire.content import json_in
from wirelab.reports.record import FrameRecord

_UNDER_WAY = {"running": "running", "asking": "waiting for your answer", "cancelling": "cancelling"}
_LOG_CHARACTERS = 2000
_URL_REQUIRED = -32042
_BASE64 = re.compile(r"[A-Za-z0-9+/=\s]*")
_MEDIA_TYPE = re.compile(r"(image|audio)/[a-z0-9.+-]+")
_ARROWS = {"sent": "→", "received": "←"}


def show(sent: SentCall, can_cancel: bool = True) -> None:
    call = sent.call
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
        st.markdown(f"**Call {sent.number}** &nbsp; {facts}", width="content")
        if can_cancel and not has_ended:
            st.button("Cancel", f"cancel {id(call)}", on_click=call.cancel, disabled=state == "cancelling")
    _news(call, has_ended)
    if state == "cancelled":
        escaped.text(escaped.sentence(call.reply.describe()) + ".", "wl-box wl-warn")
    elif has_ended:
        _ending(call)
    if after := sent.effects.result:
        escaped.server_output(after.log)
        if after.excuse:
            escaped.text(in_page_words(after.excuse), "wl-box wl-warn")


def _news(call: LiveCall, has_ended: bool) -> None:
    if task := (call.reply.task if has_ended else None) or call.task:
        escaped.text(one_line(task_text(task)), "wl-muted")
    if progress := call.progress:
        done, total = dig(progress, "progress"), dig(progress, "total")
        with st.container(gap="xxsmall"):
            if is_number(done) and is_number(total) and 0 <= done <= total > 0:
                st.progress(done / total)
            escaped.text(one_line(f"progress {progress_text(progress)}"), "wl-muted")
    if logs := list(call.logs):
        left_out = call.logs_heard - len(logs)
        earlier = f"<div>{count(left_out, 'earlier message')} not shown</div>" if left_out > 0 else ""
        st.html(f'<div class="wl-box wl-mono wl-logs" role="log"><div>{earlier}{"".join(map(_log, logs))}</div></div>')


def _log(message: object) -> str:
    level, logger = dig(message, "level"), dig(message, "logger")
    style = "wl-failed" if level in LOG_LEVELS[LOG_LEVELS.index("error") :] else ""
    said = f"{f'{logger}: ' if logger else ''}{as_text(dig(message, 'data'))}"
    label = f'<b class="{style}">{escaped.html(level, 20)}</b>'
    return f'<div class="wl-text">{label} {escaped.html(said, _LOG_CHARACTERS)}</div>'


def _ending(call: LiveCall) -> None:
    reply = call.reply
    if reply.outcome in (Outcome.OK, Outcome.TOOL_ERROR):
        _result(reply.result)
        return
    escaped.problem((reply.describe() if call.was_sent else in_page_words(reply.describe())) + _advice(call))
    if dig(reply.error, "code") == _URL_REQUIRED:
        for page in objects(dig(reply.error, "data", "elicitations"))[:10]:
            escaped.text(page.get("message") or "")
            escaped.link(str(page.get("url")))


def _advice(call: LiveCall) -> str:
    reply = call.reply
    if call.needs_stateless_era:
        return f"\nTasks of that kind need the Revision {NEWEST_STATELESS}, in the sidebar."
    if reply.outcome == Outcome.TIMEOUT and reply.cause is not Cause.NOT_STARTED:
        return "\nIt may have run all the same. To wait longer, raise the Time-out under Calls in the sidebar."
    if reply.status in DENIALS:
        return "\nThe sidebar chooses who calls."
    return "\nIt may have run all the same." if reply.outcome == Outcome.DISCONNECTED and call.was_sent else ""


def _result(value: Any) -> None:
    """Of a tool, a resource or a prompt."""
    if messages := objects(dig(value, "messages")):
        for message in messages[: limits.PLAYGROUND_BLOCKS]:
            escaped.text(message.get("role"), "wl-muted")
            _content(objects([message.get("content")]))
    else:
        blocks = objects(dig(value, "content")) or objects(dig(value, "contents"))
        structured = dig(value, "structuredContent")
        _content(blocks, structured if blocks or structured is not None else value)


def _content(blocks: Sequence[dict[str, Any]], structured: Any = None) -> None:
    for block in blocks[: limits.PLAYGROUND_BLOCKS]:
        _block(block)
    if left_out := len(blocks[limits.PLAYGROUND_BLOCKS :]):
        st.caption(f"{count(left_out, 'more block')} not shown")
    texts = (block["text"] for block in blocks if isinstance(block.get("text"), str))
    if structured is not None and not any(same_json(json_in(text), structured) for text in texts):
        escaped.as_json(structured)


def _block(block: dict[str, Any]) -> None:
    body = block["resource"] if isinstance(block.get("resource"), dict) else block
    text, data, kind = body.get("text"), body.get("data", body.get("blob")), str(body.get("mimeType") or "")
    is_encoded = isinstance(data, str) and _BASE64.fullmatch(data)
    size = count(len(str(data).rstrip("=")) * 3 // 4, "byte") if is_encoded else ""
    if caption := "  ·  ".join(str(part) for part in (body.get("uri"), kind, size) if part):
        escaped.text(caption, "wl-muted")
    if isinstance(text, str):
        if isinstance(parsed := json_in(text), dict | list):
            escaped.as_json(parsed)
        else:
            escaped.text(text, "wl-box")
    elif is_encoded and _MEDIA_TYPE.fullmatch(kind):
        source = f'class="wl-media" src="data:{kind};base64,{data}"'
        is_image = kind.startswith("image")
        st.html(f'<img {source} alt="The server\'s image">' if is_image else f"<audio {source} controls></audio>")
    elif not is_encoded:
        escaped.as_json(block)


def effects(sent: SentCall) -> None:
    """What the call made the server send upstream and change on disk, where that was seen."""
    if sent.effects.error:
        escaped.problem(str(sent.effects.error))
    if sent.effects.result and (found := sent.effects.result.changes):
        rows = [_row("effect", escaped.html(summary), detail) for summary, detail in found[: limits.PLAYGROUND_BLOCKS]]
        if left_out := len(found) - len(rows):
            rows.append(f"<p>{left_out:,} more not shown</p>")
        st.markdown("**Upstream requests and changed files**")
        st.html(f'<div class="wl-frames">{"".join(rows)}</div>')


def frames(log: FrameLog) -> None:
    rows = list(map(_frame, log.records()))
    if log.left_out:
        rows.insert(limits.PLAYGROUND_FRAMES // 2, f"<p>{count(log.left_out, 'frame')} not shown</p>")
    st.html(f'<div class="wl-frames">{"".join(rows)}</div>')


def _frame(frame: FrameRecord) -> str:
    """Messages are open, exactly as they were sent; HTTP heads are folded."""
    lines = [*(f"{name}: {value}" for name, value in (frame.headers or {}).items()), frame.text]
    summary = f"<time>{frame.at_ms:,.1f} ms</time><b>{_ARROWS[frame.direction]}</b> {escaped.html(frame.summary)}"
    return _row(frame.direction, summary, "\n".join(filter(None, lines)), is_open=frame.kind == "message")


def _row(style: str, summary_html: str, text: str, is_open: bool = True) -> str:
    return (
        f'<details class="wl-{style}"{" open" if is_open else ""}><summary>{summary_html}</summary>'
        f'<div class="wl-text">{escaped.html(text)}</div></details>'
    )
