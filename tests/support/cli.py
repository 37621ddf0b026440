"""Runs the command line in this process, and compares what it prints with golden files."""

import contextlib
import io
import json
import os
import re
from dataclasses import dataclass

from tests.support import ROOT
from wirelab.cli.main import invoke


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        """The report of a command that was given `--json -`."""
        return json.loads(self.out)


def wirelab(*arguments):
    out, err = (io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True) for _ in range(2))
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = invoke([*map(str, arguments)])
    return Ran(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def golden(name, text):
    """Durations are left out. UPDATE_GOLDEN=1 writes the files anew."""
    text = re.sub(r"\bin [\d.]+ s\b", "in _ s", text)
    text = re.sub(r" of \d+ tools\)", " of _ tools)", text)  # the small servers gain tools as tests need them
    path = ROOT / "tests" / "golden" / f"{name}.txt"
    if os.environ.get("UPDATE_GOLDEN"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    assert text == path.read_text(encoding="utf-8")
