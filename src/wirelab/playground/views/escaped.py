"""The only ways in which a server's, a model's or a file's text reaches the page. None reads it as markup."""

import json
import re
from collections.abc import Sequence
from html import escape
from typing import Any
from urllib.parse import urlsplit

import streamlit as st

from wirelab._util import limits
from wirelab._util.text import excerpt, one_line

_PLAIN_START = re.compile(r"(the|a|an|no|nothing|there|this|it|cannot|could) ")


def html(text: object, limit: int = limits.PLAYGROUND_CHARACTERS) -> str:
    return escape(excerpt(str(text), limit))


def name(text: str) -> str:
    """For a widget's hidden label, which a screen reader reads as it stands and Streamlit as Markdown."""
    return " ".join(re.sub(r"[^\w.,/-]", " ", one_line(text, 80)).split()) or "unnamed"


def label(text: str) -> str:
    """For a widget's label, which is Markdown: inside a code span nothing is markup."""
    return "` {} `".format(one_line(text, 80).replace("`", "'"))


def option(text: str) -> str:
    """For a select box, which shows plain text."""
    return one_line(text, 120)


def text(body: object, style: str = "") -> None:
    """`style` is a class of style.css."""
    st.html(f'<div class="wl-text {style}">{html(body)}</div>')


def sentence(message: str) -> str:
    """Begins a message with a capital, unless it may begin with a name or a URL."""
    return message[0].upper() + message[1:] if _PLAIN_START.match(message) else message


def problem(message: str, log: str = "") -> None:
    st.html(f'<div class="wl-text wl-box wl-bad" role="alert">{html(sentence(message))}</div>')
    server_output(log)


def server_output(log: str) -> None:
    if log.strip():
        st.caption("The server's output ends with:")
        text("\n".join(log.strip().splitlines()[-20:]), "wl-box wl-mono")


def link(url: str, label: str = "") -> None:
    """A button for a web page, under its whole address unless it has a `label`. Any other URL is only shown."""
    try:
        parts = urlsplit(url)
        host = parts.hostname if parts.scheme in ("http", "https") and url.isprintable() and "\\" not in url else None
    except ValueError:
        host = None
    if not (label and host):
        text(url, "wl-box wl-mono")
    if not host:
        text("This is not the address of a web page, so there is no button for it.", "wl-muted")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        st.link_button(label or "Open the page", url, type="primary" if label else "secondary")
        text(f"at {host.encode('ascii', 'backslashreplace').decode()}", "wl-muted")  # a look-alike letter shows


def as_json(value: Any) -> None:
    shown = excerpt(json.dumps(value, indent=2, ensure_ascii=False), limits.PLAYGROUND_CHARACTERS)
    st.code(shown, language="json", wrap_lines=True)


def table(head: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    heading = "".join(f"<th>{html(name)}</th>" for name in head)
    body = "".join(f"<tr>{''.join(f'<td>{html(cell)}</td>' for cell in row)}</tr>" for row in rows)
    st.html(f'<div class="wl-scroll"><table class="wl-table"><tr>{heading}</tr>{body}</table></div>')
