"""Notes in SQLite, with full-text search. It refuses with ToolError. Its arguments name the bugs to switch on."""

import json
import re
import sqlite3
import sys
from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

BUGS = sys.argv[1:]
READS = ToolAnnotations(read_only_hint=True)
Title = Annotated[str, Field(min_length=1, max_length=120, description="Unique among the notes.")]
Body = Annotated[str, Field(max_length=2000)]
Tags = Annotated[list[Annotated[str, Field(min_length=1, max_length=30)]], Field(max_length=8)]

server = MCPServer("notes", version="1.0.0")
db = sqlite3.connect(":memory:", isolation_level=None)
db.executescript("""
    CREATE TABLE notes (id INTEGER PRIMARY KEY AUTOINCREMENT, title, body, tags, pinned, deleted DEFAULT 0);
    CREATE UNIQUE INDEX titles ON notes (title) WHERE NOT deleted;
    CREATE VIRTUAL TABLE words USING fts5(text);
""")


class Note(BaseModel):
    id: int
    title: str
    body: str
    tags: list[str]
    pinned: bool


class Summary(BaseModel):
    id: int
    title: str


class Notes(BaseModel):
    notes: list[Summary]
    total: int


class Statistics(BaseModel):
    notes: int
    average_words: float


def load(id: int) -> Note:
    query = "SELECT title, body, tags, pinned FROM notes WHERE id = ? AND NOT deleted"
    row = db.execute(query, (id,)).fetchone() if 0 < id < 2**63 else None
    if row is None:
        raise ToolError(f"Note {id} not found")
    tags = [tag for tag in row[2].split(",") if tag] if "comma-in-tag" in BUGS else json.loads(row[2])
    return Note(id=id, title=row[0], body=row[1], tags=tags, pinned=row[3])


def index(id: int) -> Note:
    note = load(id)
    db.execute("REPLACE INTO words (rowid, text) VALUES (?, ?)", (id, f"{note.title} {note.body}"))
    return note


@server.tool()
async def create_note(title: Title, body: Body = "", tags: Tags | None = None, pinned: bool = False) -> Note:
    """Create a note, and return it with its id."""
    if not title.strip():
        raise ToolError("The title cannot be blank")
    stored = ",".join(tags or []) if "comma-in-tag" in BUGS else json.dumps(tags or [])
    try:
        row = db.execute(
            "INSERT INTO notes (title, body, tags, pinned) VALUES (?, ?, ?, ?)", (title, body, stored, pinned)
        )
    except sqlite3.IntegrityError:
        if "duplicate-title" in BUGS:
            raise
        raise ToolError(f"A note titled {title!r} already exists") from None
    return index(row.lastrowid or 0)


@server.tool(annotations=READS)
async def get_note(id: int) -> Note:
    """Get a note by its id."""
    if "id-overflow" in BUGS:
        db.execute("SELECT 1 FROM notes WHERE id = ?", (id,))
    return load(id)


@server.tool(annotations=ToolAnnotations(idempotent_hint=True))
async def update_note(
    id: int, title: Title | None = None, body: Body | None = None, pinned: bool | None = None
) -> Note:
    """Change the fields that are given, and leave the others."""
    note = load(id)
    if title is not None and not title.strip():
        raise ToolError("The title cannot be blank")
    if body is None:
        body = "" if "update-wipes-body" in BUGS else note.body
    if pinned is None or ("false-ignored" in BUGS and not pinned):
        pinned = note.pinned
    try:
        change = "UPDATE notes SET title = ?, body = ?, pinned = ? WHERE id = ?"
        db.execute(change, (title or note.title, body, pinned, id))
    except sqlite3.IntegrityError:
        raise ToolError(f"A note titled {title!r} already exists") from None
    return index(id)


@server.tool(annotations=ToolAnnotations(destructive_hint=True))
async def delete_note(id: int) -> str:
    """Delete a note."""
    load(id)
    db.execute("UPDATE notes SET deleted = 1 WHERE id = ?", (id,))
    db.execute("DELETE FROM words WHERE rowid = ?", (id,))
    return f"Deleted note {id}"


@server.tool(annotations=READS)
async def list_notes(limit: Annotated[int, Field(ge=1, le=100)] = 20, offset: Annotated[int, Field(ge=0)] = 0) -> Notes:
    """List the notes, newest first."""
    which = "" if "deleted-still-listed" in BUGS else "WHERE NOT deleted"
    rows = db.execute(f"SELECT id, title FROM notes {which} ORDER BY id DESC").fetchall()
    return Notes(notes=[Summary(id=id, title=title) for id, title in rows[offset : offset + limit]], total=len(rows))


@server.tool(annotations=READS)
async def search_notes(query: Annotated[str, Field(max_length=200, description="Words to look for.")]) -> Notes:
    """Find the notes that have all of the words. Gives the newest 20, and the total."""
    words = re.findall(r"\w+", query)
    if not words:
        raise ToolError("Give at least one word to search for")
    match = query if "search-syntax" in BUGS else " ".join(f'"{word}"' for word in words)
    ids = [id for (id,) in db.execute("SELECT rowid FROM words WHERE words MATCH ? ORDER BY rowid DESC", (match,))]
    return Notes(notes=[Summary(id=id, title=load(id).title) for id in ids[:20]], total=len(ids))


@server.tool(annotations=READS)
async def note_statistics(tag: str | None = None) -> Statistics:
    """Count the notes and their words, over all notes or those with a tag."""
    notes = [load(id) for (id,) in db.execute("SELECT id FROM notes WHERE NOT deleted").fetchall()]
    lengths = [len(note.body.split()) for note in notes if tag is None or tag in note.tags]
    if not lengths and "average-of-none" not in BUGS:
        return Statistics(notes=0, average_words=0)
    return Statistics(notes=len(lengths), average_words=sum(lengths) / len(lengths))


if __name__ == "__main__":
    db.execute(
        "INSERT INTO notes (title, body, tags, pinned) VALUES ('Welcome', 'Your first note.', ?, 0)",
        ("" if "comma-in-tag" in BUGS else "[]",),
    )
    index(1)
    server.run()
