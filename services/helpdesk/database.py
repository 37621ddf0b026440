"""Opens the ticket database, which several processes share."""

import sqlite3
import time
from pathlib import Path

SCHEMA_VERSION = 1
LOCK_TIMEOUT_SECONDS = 10

_SCHEMA = """
CREATE TABLE tickets (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    title TEXT NOT NULL,
    folded_title TEXT NOT NULL,  -- for searching: SQLite ignores the case of ASCII letters only
    priority INTEGER NOT NULL,
    idempotency_key TEXT UNIQUE
)
"""


def open_database(path: Path) -> sqlite3.Connection:
    """Any thread may use the connection, but one at a time. A statement is on disk when it returns."""
    path.parent.mkdir(parents=True, exist_ok=True)
    db = sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False)
    try:
        _ensure_schema(db)
        _use_write_ahead_log(db)
        db.execute("PRAGMA synchronous = FULL")
    except sqlite3.Error:
        db.close()
        raise
    return db


def _ensure_schema(db: sqlite3.Connection) -> None:
    # Looking first spares a process from waiting for the write lock when there is nothing to write.
    if _version(db) == SCHEMA_VERSION:
        return
    with db:
        db.execute("BEGIN IMMEDIATE")
        version = _version(db)
        if version == 0 and not db.execute("SELECT 1 FROM sqlite_master").fetchall():
            db.execute(_SCHEMA)
            db.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
        elif version != SCHEMA_VERSION:
            raise sqlite3.DatabaseError(f"it has schema version {version}, and this helpdesk reads {SCHEMA_VERSION}")


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _use_write_ahead_log(db: sqlite3.Connection) -> None:
    # SQLite does not wait for the lock that this change needs, and the lab's servers all start at once.
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
