"""wirelab snapshot"""

from typing import Any

import click

from wirelab._util.errors import WirelabError
from wirelab._util.secrets import redact_data
from wirelab._util.text import count
from wirelab.cli.options import ConnectionFlags, connection_options
from wirelab.cli.output import STANDARD_OUTPUT, announce, check_writable, write
from wirelab.contract import changes as contract
from wirelab.lab.opening import open_target
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.session import Session
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.envelopes import LISTS

_METHOD_NOT_FOUND = -32601


@click.command("snapshot")
@click.argument("target")
@click.option("--json", "destination", default=STANDARD_OUTPUT, metavar="FILE", help="Where to write it. [default: -]")
@connection_options
def command(target: str, destination: str, flags: ConnectionFlags) -> None:
    """Save the tools, resources, prompts and capabilities of the server TARGET as stable JSON. No tool is called."""
    check_writable(destination)
    taken = take_snapshot(target, flags)
    write(destination, contract.dumps(taken))
    if destination != STANDARD_OUTPUT:
        counts = (count(len(taken[section]), noun) for section, (_, noun) in contract.SECTIONS.items())
        announce(f"Saved {', '.join(counts)} to {destination}.")


def take_snapshot(text: str, flags: ConnectionFlags) -> dict[str, Any]:
    revision = flags.one_revision
    with open_target(text, flags) as opened:
        revisions = [revision] if revision else opened.discover().revisions
        with opened.connect(max(revisions)) as session:
            lists = {key: _items(session, kind) for kind, (_, key) in LISTS.items()}
    instructions = dig(session.greeting.result, "instructions")
    taken: dict[str, Any] = redact_data(contract.snapshot(session.server_capabilities, lists, revisions, instructions))
    return taken


def _items(session: Session, kind: str) -> list[Any]:
    """A list that cannot be had is an error: an empty one in its place would read as a removal."""
    if ("resources" if kind == "templates" else kind) not in session.server_capabilities:
        return []
    (method, key), reply = LISTS[kind], session.list(kind)
    if dig(reply.error, "code") == _METHOD_NOT_FOUND:
        return []
    if reply.outcome != Outcome.OK:
        raise WirelabError(f"{method} failed, so there is no snapshot: {reply.describe()}")
    if not isinstance(items := dig(reply.result, key), list):
        raise WirelabError(f"the {method} result has no list of {key}, so there is no snapshot")
    return items
