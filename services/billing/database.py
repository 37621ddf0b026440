"""Opens the database that DATABASE names: a PostgreSQL URL, or else the path of an SQLite file."""

import os
import sqlite3
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

SCHEMA = """
CREATE TABLE IF NOT EXISTS invoices (
    id TEXT PRIMARY KEY,
    tenant TEXT NOT NULL,
    customer TEXT NOT NULL,
    cents INTEGER NOT NULL,
    currency TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'open',
    charge TEXT,
    receipt TEXT
)
"""


class Database:
    """One connection, for any thread. A statement marks its values with `?`."""

    def __init__(self) -> None:
        place = os.environ.get("DATABASE") or ".wirelab/billing.db"
        self._lock = threading.Lock()
        self._connection: Any
        if place.startswith("postgresql://"):
            import psycopg  # only the image has it

            self._connection, self._mark = psycopg.connect(place), "%s"
        else:
            Path(place).parent.mkdir(parents=True, exist_ok=True)
            self._connection, self._mark = sqlite3.connect(place, check_same_thread=False), "?"

    def execute(self, statement: str, values: Sequence[Any] = (), commit: bool = True) -> list[dict[str, Any]]:
        """Returns the statement's rows."""
        with self._lock:
            try:
                cursor = self._connection.execute(statement.replace("?", self._mark), values or ())
                names = [column[0] for column in cursor.description or ()]
                rows = [dict(zip(names, row, strict=True)) for row in cursor.fetchall()] if names else []
            except Exception:
                self._connection.rollback()
                raise
            if commit:
                self._connection.commit()
            return rows
