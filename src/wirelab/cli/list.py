"""wirelab list"""

import click

from wirelab.cli.completion import complete_target
from wirelab.cli.options import ConnectionFlags, connection_options
from wirelab.cli.output import STANDARD_OUTPUT, check_writable, say_all
from wirelab.cli.talk import listing
from wirelab.cli.talk.results import write_json
from wirelab.interactive.catalog import RESULT_KEYS, Catalog, ServerFailed
from wirelab.lab.opening import open_target
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.wire.codec import dig


@click.command("list")
@click.argument("target", shell_complete=complete_target)
@click.option("--verbose", "-v", is_flag=True, help="Add descriptions, schemas, the session id and the revision.")
@click.option("--json", "destination", metavar="FILE", help="Write the lists as JSON; - is standard output.")
@connection_options
def command(target: str, verbose: bool, destination: str | None, flags: ConnectionFlags) -> None:
    """List TARGET's tools, resources, prompts and skills."""
    check_writable(destination)
    with open_target(target, flags) as opened, opened.connect() as session:
        catalog, failures, lists = Catalog(session), [], {}
        for kind, key in RESULT_KEYS.items():
            try:
                lists[key] = (dig(catalog.fetch(kind).result, key) or []) if catalog.declares(kind) else []
            except ServerFailed as error:
                failures.append(error)  # the other lists are still worth seeing
                if error.reply.outcome in (Outcome.DISCONNECTED, Outcome.TIMEOUT):
                    break
        if destination:
            write_json(destination, {"format": 1, **listing.connection_facts(session), **lists})
        if destination != STANDARD_OUTPUT:
            lines = [*listing.connection_lines(session)] if verbose else [listing.server_name(session)]
            for kind, entries in catalog.known.items():
                lines += ["", *listing.entry_lines(kind, entries, verbose)] if entries else []
            if not (failures or any(catalog.known.values())):
                lines.append("It offers no tools, resources or prompts.")
            say_all(lines)
        if failures:
            raise failures[0]
