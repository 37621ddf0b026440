"""wirelab snapshot"""

import click

from wirelab._util.text import count
from wirelab.cli.options import ConnectionFlags, connection_options
from wirelab.cli.output import STANDARD_OUTPUT, announce, check_writable, write
from wirelab.contract import changes as contract
from wirelab.contract.snapshots import take_snapshot
from wirelab.lab.opening import open_target


@click.command("snapshot")
@click.argument("target")
@click.option("--json", "destination", default=STANDARD_OUTPUT, metavar="FILE", help="Where to write it. [default: -]")
@connection_options
def command(target: str, destination: str, flags: ConnectionFlags) -> None:
    """Save the tools, resources, prompts and capabilities of the server TARGET as stable JSON. No tool is called."""
    check_writable(destination)
    with open_target(target, flags) as opened:
        taken = take_snapshot(opened)
    write(destination, contract.dumps(taken))
    if destination != STANDARD_OUTPUT:
        counts = (count(len(taken[section]), noun) for section, (_, noun) in contract.SECTIONS.items())
        announce(f"Saved {', '.join(counts)} to {destination}.")
