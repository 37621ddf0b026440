"""wirelab compare"""

import json
import os
import shutil
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import click

from wirelab._util import limits
from wirelab._util.errors import FAILED, PASSED, InputError, WirelabError
from wirelab._util.files import read_text
from wirelab._util.text import count, one_line, printable
from wirelab.check import contract
from wirelab.cli.options import ConnectionFlags, connection_options
from wirelab.cli.output import STANDARD_OUTPUT, check_writable, say_all, write
from wirelab.cli.snapshot import take_snapshot
from wirelab.lab.targets import split_command
from wirelab.protocol.wire.codec import decode
from wirelab.reports.record import FORMAT

_HEADINGS = {
    "breaking": ("Breaking", "red"),
    "compatible": ("Compatible", "green"),
    "description": ("Reworded", "yellow"),
}


@click.command("compare")
@click.argument("old")
@click.argument("new")
@click.option("--json", "destination", metavar="FILE", help="Write the changes as JSON; - is standard output.")
@connection_options
def command(old: str, new: str, destination: str | None, flags: ConnectionFlags) -> int:
    """Sort the changes from OLD to NEW, each a snapshot or a server. Only a breaking change makes the exit status 1."""
    check_writable(destination)
    files = {text: _read(Path(text)) for text in (old, new) if _is_snapshot(text)}
    if destination and any(Path(destination).resolve() == Path(text).resolve() for text in files):
        raise InputError(f"--json would overwrite the snapshot {destination}")
    try:
        changes = contract.compare(*(files.get(text) or take_snapshot(text, flags) for text in (old, new)))
    except WirelabError as error:
        if destination and not isinstance(error, InputError):
            write(
                destination, _report([], [{"rule": "unreachable", "level": "fail", "message": printable(str(error))}])
            )
        raise
    changes = [
        change._replace(subject=one_line(change.subject), message=printable(change.message)) for change in changes
    ]
    breaking = [f"{change.subject}: {change.message}" for change in changes if change.kind == "breaking"]
    if destination:
        findings = [{"rule": "breaking-change", "level": "fail", "message": message} for message in breaking]
        write(destination, _report(changes, findings))
    say_all(_lines(changes), err=destination == STANDARD_OUTPUT)
    return FAILED if breaking else PASSED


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


def _read(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(read_text(path, limits.FRAME_BYTES))
        decode(json.dumps(document))  # holds it to the limit on nesting
    except ValueError as error:
        raise InputError(f"{path} is not JSON: {error}") from None
    except (RecursionError, limits.LimitExceeded):
        raise InputError(f"{path} is nested deeper than the limit of {limits.FRAME_DEPTH} levels") from None
    if why := contract.flaw(document):
        raise InputError(f"{path} cannot be compared: {why}")
    return dict(document)


def _report(changes: list[contract.Change], findings: list[dict[str, str]]) -> str:
    report = {"format": FORMAT, "changes": [change._asdict() for change in changes], "findings": findings}
    return json.dumps(report, indent=2, ensure_ascii=False) + "\n"


def _lines(changes: list[contract.Change]) -> Iterator[str]:
    for kind, group in groupby(changes, key=lambda change: change.kind):
        yield click.style(_HEADINGS[kind][0], fg=_HEADINGS[kind][1], bold=True)
        yield from (f"  {change.subject}: {change.message}" for change in group)
        yield ""
    kinds = Counter(change.kind for change in changes)
    totals = [count(kinds["breaking"], "breaking change"), f"{kinds['compatible']} compatible"]
    yield f"{', '.join(totals)}, {count(kinds['description'], 'changed description')}." if changes else "No changes."
