"""Prints what a server answered. Its text goes to standard output alone, and all else to standard error."""

import base64
import json
import sys
from typing import Any

import click

from wirelab._util.errors import WirelabError
from wirelab._util.templates import as_text
from wirelab._util.text import count, escape_controls, one_line
from wirelab.cli.output import say, write
from wirelab.interactive.live_call import progress_text, task_text
from wirelab.protocol.session import Reply
from wirelab.protocol.wire.codec import dig, objects


def put(text: str, end: str = "\n") -> None:
    """The data that was asked for: exact in a pipe, and unable to command a terminal."""
    text += "" if text.endswith("\n") else end
    if sys.stdout.isatty():
        click.echo(escape_controls(text), nl=not text.endswith("\n"))
    else:
        click.echo(text.encode(errors="backslashreplace"), nl=False)


def aside(text: str) -> None:
    say(click.style(text, dim=True), err=True)


def write_json(destination: str, value: Any) -> None:
    to_terminal = destination == "-" and sys.stdout.isatty()
    write(destination, json.dumps(value, indent=2, ensure_ascii=to_terminal) + "\n")


def raw(reply: Reply) -> Any:
    """What --json writes: the result as it was sent, or else the error."""
    if reply.result is not None:
        return reply.result
    return {"error": {"message": reply.describe()} if reply.error is None else reply.error}


def show_call(result: Any) -> None:
    blocks = objects(dig(result, "content"))
    texts = [text for block in blocks if (text := _text_in(block)) is not None]
    if not texts and dig(result, "structuredContent") is not None:
        texts = [json.dumps(result["structuredContent"], indent=2, ensure_ascii=False)]
    if texts:
        put("\n".join(texts))
    for block in blocks:
        if _text_in(block) is None:
            aside(_described(block))


def show_prompt(result: Any) -> None:
    """A lone message is printed bare, so that it can be piped to a model."""
    messages = objects(dig(result, "messages"))
    for message in messages:
        block = message.get("content")
        text = _text_in(block)
        if len(messages) > 1:
            put(f"{one_line(str(message.get('role')))}: {_described(block) if text is None else text}")
        elif text is None:
            aside(_described(block))
        else:
            put(text)


def show_resource(result: Any, exact: bool) -> None:
    """With `exact`, a resource of one part is written byte for byte, so that `>` saves it."""
    parts = objects(dig(result, "contents"))
    exact = exact and len(parts) == 1 and not sys.stdout.isatty()
    for part in parts:
        if isinstance(part.get("text"), str):
            put(part["text"], "" if exact else "\n")
        elif exact:
            try:
                click.echo(base64.b64decode("".join(part["blob"].split()), validate=True), nl=False)
            except (KeyError, AttributeError, ValueError):
                raise WirelabError("the resource has neither text nor a valid base64 blob") from None
        else:
            aside(_described({"type": "binary", **part}))


def _text_in(block: Any) -> str | None:
    text = dig(block, "resource", "text") if dig(block, "type") == "resource" else dig(block, "text")
    return text if isinstance(text, str) else None


def _described(block: Any) -> str:
    inner = dig(block, "resource") or block
    data = dig(inner, "data") or dig(inner, "blob")
    size = count(len(data.rstrip("=")) * 3 // 4, "byte") if isinstance(data, str) else None
    facts = (dig(block, "type"), dig(inner, "uri"), dig(inner, "mimeType"), size)
    return f"[{', '.join(one_line(str(fact)) for fact in facts if fact)}]"


def show_news(kind: str, news: Any) -> None:
    """Progress, a log message, or the state of a task."""
    if kind == "log":
        aside(one_line(f"{dig(news, 'level')}: {as_text(dig(news, 'data'))}", 1000))
    else:
        aside(one_line(f"progress {progress_text(news)}" if kind == "progress" else task_text(news)))
