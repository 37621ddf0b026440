"""A user's folders with a careless server in them, and a way to see that they are unharmed."""

import os
import shlex
import sys
from pathlib import Path

from wirelab.protocol.wire.content import text_of

SERVER = [sys.executable, "-S", str(Path(__file__).parents[1] / "servers" / "file_tools.py")]
COMMAND = shlex.join(SERVER)
WAYS = ("overlay", "copy")


def make_folders(top: Path) -> dict[str, str]:
    """Makes a project, a folder of notes and a home folder, and returns the environment that goes with them."""
    contents = {
        "project/a.md": "alpha",
        "project/docs/b.md": "beta",
        "project/node_modules/dep/index.js": "module",
        "my notes/n.md": "note",
        "home/.app/state": "state",
        "home/letters/l.md": "letter",
        "tmp/t.md": "temporary",
    }
    for name, text in contents.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)
    return {"HOME": str(top / "home"), "TMPDIR": str(top / "tmp")}


def snapshot(top: Path) -> dict[str, tuple]:
    paths = (Path(folder, name) for folder, folders, files in os.walk(top) for name in (*folders, *files))
    return {str(path): (path.lstat().st_mode, path.read_bytes() if path.is_file() else None) for path in paths}


def call(session, tool, path=".", text=""):
    reply = session.request("tools/call", {"name": tool, "arguments": {"path": str(path), "text": str(text)}})
    return text_of(reply.frame.message["result"])
