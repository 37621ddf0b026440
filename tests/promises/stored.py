"""The files that a user makes with a release, other than reports: each is written by that release's own commands."""

import shlex
import shutil
import sqlite3
from contextlib import closing

from tests.servers.protected import protected

# Played in a copy of `project/`, with `--baseline NAME`.
BASELINES = {
    "check-baseline.json": "check noisy --protocol 2025-11-25 --strict",
    "fuzz-baseline.json": "fuzz halves.py --tools all --seed 1 --duration 3",
}
# Stands in for a browser, and follows the authorization server's redirect.
_BROWSER = "import sys, urllib.request; urllib.request.urlopen(sys.argv[1])"


def freeze(checkout, folder, scratch):
    """`scratch` is the copy of `project/` in which the command lines were played."""
    folder.mkdir()
    for name, line in BASELINES.items():
        checkout.output("-m", "wirelab", *shlex.split(line), "--baseline", name, "--update-baseline", cwd=scratch)
        shutil.copy(scratch / name, folder)
    shutil.copy(scratch / "snapshot.json", folder)
    shutil.copy(scratch / "compare-breaking.json", folder / "accepted-changes.json")

    database = scratch / "billing.db"
    checkout.output("-m", "wirelab", "run", scratch / "invoice.mcp.yaml", *lab_flags(checkout.root, database))
    shutil.copy(database, folder)

    with protected() as server:
        browser = shlex.join([checkout.python, "-c", _BROWSER]) + " %s &"
        checkout.output("-m", "wirelab", "login", server.url, XDG_CONFIG_HOME=str(folder / "config"), BROWSER=browser)
        (folder / "login-url.txt").write_text(server.url + "\n", encoding="utf-8")


def lab_flags(root, database):
    return "--lab", root / "lab.yaml", "--protocol", "2025-11-25", "--env", f"DATABASE={database}"


def invoices(database):
    with closing(sqlite3.connect(database)) as db:
        return db.execute("SELECT id, customer, cents, currency FROM invoices").fetchall()
