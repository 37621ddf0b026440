"""The only ways in which a server's, a model's or a file's text reaches the page. None reads it as markup."""

import json
import re
from collections.abc import Sequence
from html import escape
from typing import Any

import streamlit as st

from wirelab._util import limits
from wirelab._util.text import excerpt, one_line

VERDICT_STYLES = {"passed": "wl-passed", "failed": "wl-failed", "error": "wl-failed", "unsupported": "wl-muted"}
_PLAIN_START = re.compile(r"(the|a|an|no|nothing|there|this|it|cannot|could) ")


def html(text: object) -> str:
    return escape(excerpt(str(text), limits.PLAYGROUND_CHARACTERS))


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
    if log.strip():
        st.caption("The server's output ends with:")
        text("\n".join(log.strip().splitlines()[-20:]), "wl-box wl-mono")


def as_json(value: Any) -> None:
    shown = excerpt(json.dumps(value, indent=2, ensure_ascii=False), limits.PLAYGROUND_CHARACTERS)
    st.code(shown, language="json", wrap_lines=True)


def table(head: Sequence[str], rows: Sequence[Sequence[object]], styles: dict[str, str] | None = None) -> None:
    """`styles` gives a class to the cells that hold certain words."""

    def cell(value: object) -> str:
        return f'<td class="{(styles or {}).get(str(value), "")}">{html(value)}</td>'

    heading = "".join(f"<th>{html(name)}</th>" for name in head)
    body = "".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in rows)
    st.html(f'<div class="wl-scroll"><table class="wl-table"><tr>{heading}</tr>{body}</table></div>')
