"""wirelab compare"""

import gc
import os
import shutil
from pathlib import Path
from typing import Any

import click

from wirelab._util.errors import InputError, WirelabError
from wirelab._util.text import one_line
from wirelab.cli.options import ConnectionFlags, connection_options
from wirelab.cli.reporting import Reports, report_options
from wirelab.contract import changes as contract
from wirelab.contract.accepted_changes import ChangePolicy
from wirelab.contract.snapshots import read_snapshot, take_snapshot
from wirelab.lab.opening import open_target
from wirelab.lab.targets import split_command
from wirelab.reports.contract import layout, not_compared
from wirelab.reports.record import CaseRecord


@click.command("compare")
@click.argument("old")
@click.argument("new")
@click.option("--fail-on", multiple=True, type=click.Choice(contract.TOPICS), help="Fail on such changes too.")
@click.option(
    "--accept", type=click.Path(dir_okay=False, path_type=Path), help="Pass the changes that this file lists."
)
@connection_options
@report_options
def command(
    old: str, new: str, fail_on: tuple[str, ...], accept: Path | None, flags: ConnectionFlags, reports: Reports
) -> int:
    """Sort the changes from OLD to NEW, each a snapshot or a server. A breaking change makes the exit status 1."""
    files = {text: read_snapshot(Path(text)) for text in (old, new) if _is_snapshot(text)}
    policy = ChangePolicy(fail_on, accept)
    for name, destination in reports.destinations.items():
        if any(Path(destination).resolve() == Path(text).resolve() for text in files):
            raise InputError(f"--{name} would overwrite the snapshot {destination}")
        if accept and Path(destination).resolve() == accept.resolve():
            raise InputError(f"--{name} would overwrite {destination}, and so accept every new change next time")
    try:
        before, after = (files.get(text) or _snapshot(text, flags) for text in (old, new))
    except InputError:
        raise
    except WirelabError as error:
        record = not_compared(error, _case(old, new))
        return reports.publish(record, layout=layout(record, []))
    record, changes = policy.compare(before, after, _case(old, new))
    return reports.publish(record, layout=layout(record, changes))


def _case(old: str, new: str) -> CaseRecord:
    """Made late, when the secrets in the targets are known."""
    return CaseRecord("contract", "contract", f"{one_line(new)}, against {one_line(old)}", "", "")


def _snapshot(target: str, flags: ConnectionFlags) -> dict[str, Any]:
    with open_target(target, flags) as opened:
        taken = take_snapshot(opened)
    gc.collect()  # a closed session is a cycle, which would hold its whole transcript while the next server is read
    return taken


def _is_snapshot(text: str) -> bool:
    """A command line may end in .json too, as `node server.js --config app.json` does."""
    path = Path(text)
    if "://" in text or len(text) > 1000:
        return False
    if path.suffix.lower() == ".json":
        return path.exists() or not (" " in text and _starts_with_program(text))
    if not path.is_file() or path.suffix in (".py", ".js", ".mjs", ".cjs"):
        return False
    return not os.access(path, os.X_OK)


def _starts_with_program(text: str) -> bool:
    first = split_command(text)[0]
    return bool(shutil.which(first)) or os.path.isfile(first)
