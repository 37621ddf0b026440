"""Creates, reads and finds tickets."""

import unicodedata
from dataclasses import dataclass
from sqlite3 import Connection

from services.helpdesk.errors import HelpdeskError

MAX_CHARACTERS = 200
MOST_URGENT, LEAST_URGENT = 1, 5
MAX_FOUND = 50


@dataclass(frozen=True)
class Ticket:
    """Priority 1 is the most urgent."""

    id: int
    title: str
    priority: int


@dataclass(frozen=True)
class Found:
    """The newest tickets that match, and how many match in all."""

    tickets: list[Ticket]
    total: int


def create_ticket(db: Connection, title: str, priority: int, idempotency_key: str | None = None) -> Ticket:
    """A second call with the same key returns the first call's ticket."""
    _check_text("title", title)
    if idempotency_key is not None:
        _check_text("idempotency_key", idempotency_key)
    if not MOST_URGENT <= priority <= LEAST_URGENT:
        raise HelpdeskError(f"priority must be from {MOST_URGENT} to {LEAST_URGENT}")

    with db:
        # The write lock comes first, so that no other process can take the key between the look and the insert.
        db.execute("BEGIN IMMEDIATE")
        earlier = db.execute(
            "SELECT id, title, priority FROM tickets WHERE idempotency_key = ?", (idempotency_key,)
        ).fetchone()
        if earlier is None:
            inserted = db.execute(
                "INSERT INTO tickets (title, folded_title, priority, idempotency_key) VALUES (?, ?, ?, ?)",
                (title, _fold(title), priority, idempotency_key),
            )
            assert inserted.lastrowid is not None
            return Ticket(inserted.lastrowid, title, priority)
    ticket = Ticket(*earlier)
    if (ticket.title, ticket.priority) != (title, priority):
        raise HelpdeskError("idempotency_key was already used for a different ticket")
    return ticket


def get_ticket(db: Connection, id: int) -> Ticket:
    fits_sqlite = 0 < id < 2**63
    row = fits_sqlite and db.execute("SELECT id, title, priority FROM tickets WHERE id = ?", (id,)).fetchone()
    if not row:
        raise HelpdeskError(f"there is no ticket {id}")
    return Ticket(*row)


def find_tickets(db: Connection, query: str) -> Found:
    """Tickets whose title contains `query`, whatever its case. No character is a wildcard."""
    rows = db.execute(
        "SELECT id, title, priority, count(*) OVER () FROM tickets"
        " WHERE instr(folded_title, ?) ORDER BY id DESC LIMIT ?",
        (_fold(query), MAX_FOUND),
    ).fetchall()
    return Found([Ticket(*row[:3]) for row in rows], rows[0][3] if rows else 0)


def _check_text(name: str, text: str) -> None:
    if not text.strip():
        raise HelpdeskError(f"{name} must not be blank")
    if len(text) > MAX_CHARACTERS:
        raise HelpdeskError(f"{name} has {len(text)} characters, and the limit is {MAX_CHARACTERS}")


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()
