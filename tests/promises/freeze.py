"""Freezes a release: `python -m tests.promises.freeze NAME [CHECKOUT]` writes tests/promises/releases/NAME.

CHECKOUT is a copy of that release with its .venv, and this one by default. The tests take up the new folder by
themselves. A folder is never written twice: it stands for what users already have.
"""

import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.promises import facts, stored
from tests.promises.checkout import Checkout

TICKETS = [
    {"title": "The printer is on fire", "priority": 1, "idempotency_key": "first"},
    {"title": "Größe: 日本語 🎫", "priority": 5},
]
STORED_REPORTS = ("run-failed", "check-failed", "load", "eval")


def freeze(checkout, release, scratch):
    found = {name: part(checkout) for name, part in (facts.QUICK | facts.SLOW | {"rules": facts.rules}).items()}
    found["command-lines"] = facts.command_lines(checkout, scratch)
    for name, part in found.items():
        _write(release / "facts" / f"{name}.json", json.dumps(part, indent=1))
    for name in STORED_REPORTS:
        _write(release / "reports" / f"{name}.json", (scratch / f"{name}.json").read_text(encoding="utf-8"))

    shutil.copytree(checkout.root / "scenarios", release / "scenarios")
    shutil.copy(checkout.root / "lab.yaml", release)
    for name in facts.DEMOS:
        snapshot = checkout.output("-m", "wirelab", "snapshot", name, "--transport", "stdio", "--json", "-")
        _write(release / "snapshots" / f"{name}.json", snapshot)

    database = scratch / "helpdesk.db"
    for ticket in TICKETS:
        call = ("call", f"{checkout.python} -m services.helpdesk", "create_ticket")
        checkout.output("-m", "wirelab", *call, "--args", json.dumps(ticket), "-e", f"HELPDESK_DB={database}")
    with closing(sqlite3.connect(database)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    shutil.copy(database, release)
    stored.freeze(checkout, release / "stored", scratch)

    for path in filter(Path.is_file, release.rglob("*")):
        for local in (checkout.root, scratch, Path.home()):
            assert f"{local}/".encode() not in path.read_bytes(), f"{path} names a folder of this machine"


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text.rstrip("\n") + "\n", encoding="utf-8")


def main(name, root=None):
    checkout = Checkout(Path(root).resolve(), str(Path(root).resolve() / ".venv/bin/python")) if root else Checkout()
    release = facts.HERE / "releases" / name
    if release.exists():
        sys.exit(f"{name} is frozen already")
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as aside:
        freeze(checkout, Path(aside), Path(scratch))
        shutil.copytree(aside, release)


if __name__ == "__main__":
    main(*sys.argv[1:])
