"""wirelab completion, and what a shell is offered for a TARGET, a name and an argument."""

import contextlib
from dataclasses import fields, replace
from typing import Any

import click
from click.shell_completion import CompletionItem, get_completion_class

from wirelab._util.errors import WirelabError
from wirelab.cli.options import ConnectionFlags
from wirelab.interactive.catalog import Catalog, Entry
from wirelab.lab.opening import open_target
from wirelab.values.schemas import members

_KINDS = {"call": "tools", "prompt": "prompts", "read": "resources"}
_PATIENCE = 2.0  # seconds; the user has pressed Tab, and the shell is stuck meanwhile


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the completion script for SHELL.

    \b
    bash, zsh:  eval "$(wirelab completion bash)"
    fish:       wirelab completion fish | source
    """
    kind = get_completion_class(shell)
    assert kind
    click.echo(kind(context.find_root().command, {}, "wirelab", "_WIRELAB_COMPLETE").source())


def complete_target(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    """The names of servers if any fits, and otherwise files."""
    with contextlib.suppress(WirelabError):
        if names := _offered(_flags(context).finder.names(), typed):
            return names
    return [CompletionItem(typed, type="file")]


def complete_name(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    return _offered(_entries(context), typed)


def complete_argument(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    from wirelab.cli.talk.listing import schema_of

    schema = schema_of(_KINDS[str(context.command.name)], _entries(context).get(context.params["name"], {}))
    return _offered([f"{name}=" for name in members(schema, schema)], typed)


def _offered(names: Any, typed: str) -> list[CompletionItem]:
    # A shell would put a name on the command line unquoted, so only plain ones are offered.
    plain = (name for name in names if all(letter.isalnum() or letter in "_-.:/=@" for letter in name))
    return [CompletionItem(name) for name in plain if name.startswith(typed)]


def _flags(context: click.Context) -> ConnectionFlags:
    given = {field.name: context.params.get(field.name) for field in fields(ConnectionFlags)}
    chosen: dict[str, Any] = {name: value for name, value in given.items() if value}
    return replace(ConnectionFlags(**chosen), timeout=_PATIENCE, trace=False)


def _entries(context: click.Context) -> dict[str, Entry]:
    """Only a URL is asked: a key press must not start a program."""
    target = context.params.get("target") or ""
    if target.startswith(("http://", "https://")):
        with (
            contextlib.suppress(WirelabError),
            open_target(target, _flags(context)) as opened,
            opened.connect() as session,
        ):
            return Catalog(session).entries(_KINDS[str(context.command.name)])
    return {}
