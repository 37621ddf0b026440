"""A server and what it offers, as lines of text."""

import json
import shlex
import textwrap
from collections.abc import Iterator
from typing import Any

import click

from wirelab._util.secrets import redact
from wirelab._util.templates import as_text
from wirelab._util.text import one_line, printable
from wirelab.explore.tool_choice import is_read_only
from wirelab.interactive.arguments import prompt_schema
from wirelab.interactive.catalog import Entry
from wirelab.protocol.json_schema import flatten, required
from wirelab.protocol.revisions import era
from wirelab.protocol.session import Session
from wirelab.protocol.wire.codec import dig
from wirelab.values.schemas import choices, members, types_of

_SHOWN_CHOICES = 6  # more would crowd a tool's line, so their type is shown


def server_name(session: Session) -> str:
    info = session.server_info
    return one_line(f"{info.get('name') or 'A server with no name'} {info.get('version') or ''}")


def connection_facts(session: Session) -> dict[str, Any]:
    return {
        "server": session.server_info,
        "transport": session.address.transport,
        "revision": session.revision,
        "session_id": session.session_id,
        "capabilities": session.server_capabilities,
        "instructions": dig(session.greeting.result, "instructions"),
    }


def connection_lines(session: Session) -> Iterator[str]:
    address = session.address
    rows = {
        "endpoint": address.url or shlex.join(map(redact, address.command)),
        "transport": address.transport,
        "revision": f"{session.revision} ({era(session.revision)})",
        "session id": session.session_id or "none",
        "capabilities": ", ".join(session.server_capabilities) or "none",
        "instructions": dig(session.greeting.result, "instructions"),
    }
    yield server_name(session)
    yield from (f"  {name:<14}{one_line(str(value), 2000)}" for name, value in rows.items() if value)


def schema_of(kind: str, entry: Entry) -> Any:
    return prompt_schema(entry) if kind == "prompts" else entry.get("inputSchema")


def entry_lines(kind: str, entries: dict[str, Entry], verbose: bool, summaries: bool = False) -> Iterator[str]:
    heading = "Resource templates" if kind == "templates" else kind.capitalize()
    yield click.style(f"{heading} ({len(entries)})", bold=True)
    for name, entry in entries.items():
        if kind == "skills":
            entry = {key: dig(entry, "frontmatter", key) for key in ("name", "description")}
        if kind in ("tools", "prompts"):
            rest = f"({_signature(schema_of(kind, entry), kind == 'tools')})"
            rest += "  read-only" if is_read_only(entry) else ""
        else:
            rest = "".join(f"  {one_line(str(entry[key]))}" for key in ("name", "mimeType") if entry.get(key))
        yield f"  {click.style(one_line(name, 2000), fg='cyan')}{rest}"
        description = textwrap.dedent(printable(str(entry.get("description") or ""))).strip()
        if verbose:
            yield from (f"      {line}".rstrip() for line in [*description.splitlines(), *_details(kind, entry)])
        elif summaries and description:
            yield f"      {textwrap.shorten(description, 100, placeholder=' ...')}"


def type_text(schema: Any, root: Any) -> str:
    listed = choices(schema, root)
    names = [*map(as_text, listed)] if 0 < len(listed) <= _SHOWN_CHOICES else types_of(schema, root)
    return one_line("|".join(names) or "any")


def _signature(schema: Any, with_types: bool) -> str:
    needed = required(flatten(schema, schema))
    return ", ".join(
        f"{one_line(name)}{'' if name in needed else '?'}{f': {type_text(member, schema)}' if with_types else ''}"
        for name, member in members(schema, schema).items()
    )


def _details(kind: str, entry: Entry) -> Iterator[str]:
    for name, member in members(prompt_schema(entry), None).items() if kind == "prompts" else ():
        if member["description"]:
            yield one_line(f"{name}: {member['description']}", 2000)
    for key, label in (("inputSchema", "input schema"), ("outputSchema", "output schema"), ("annotations", "hints")):
        if entry.get(key):
            short = json.dumps(entry[key], ensure_ascii=False)
            text = short if len(short) <= 90 else json.dumps(entry[key], ensure_ascii=False, indent=2)
            yield from printable(f"{label}: {text}").split("\n")
