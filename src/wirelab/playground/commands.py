"""Runs `wirelab gate`, `run`, `check` and `fuzz` as processes, so that the page gives the command line's verdict."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Self

from wirelab._util import secrets
from wirelab._util.files import shown_path

REPORTS = {"html": "html", "json": "json", "junit": "xml", "markdown": "md"}  # each format's file ending
# The arguments come on standard input: they may hold a token, and anybody on the machine can read a command line.
_PROGRAM = (
    "import json, runpy, sys; sys.argv[1:] = json.load(sys.stdin); runpy.run_module('wirelab', run_name='__main__')"
)
_SECONDS_TO_CLEAN_UP = 60  # taking containers down is slow


@dataclass(frozen=True)
class CommandLine:
    """A command as the page asks for it."""

    name: str  # gate, run, check or fuzz
    arguments: Sequence[str]
    flags: Sequence[str]
    server: str  # what it is aimed at, for people; empty if each scenario has its own


class CommandProcess:
    """One process. It belongs to no browser tab, so a reload finds it again."""

    def __init__(self, request: CommandLine) -> None:
        self.request = request
        words = ["wirelab", request.name, *request.arguments, *request.flags]
        secrets.remember_arguments(words)
        self.line = shlex.join(map(secrets.redact, words))
        self.status: int | None = None  # set last
        self.was_stopped = False
        self.reports: dict[str, bytes] = {}  # by format
        self.scenarios: dict[str, bytes] = {}  # that `fuzz` wrote, by file name
        self.output = ""
        self.progress: dict[str, str] = {}  # the latest line of each stage
        self.began = monotonic()
        self._folder = tempfile.TemporaryDirectory(prefix="wirelab-")
        outputs = [*REPORTS, "save"] if request.name == "fuzz" else REPORTS
        flags = [*request.flags, *(f"--{kind}={Path(self._folder.name, kind)}" for kind in outputs)]
        with tempfile.TemporaryFile() as given:  # it has no name, and unlike a pipe it cannot fill up
            given.write(json.dumps([request.name, *flags, "--", *request.arguments]).encode())
            given.seek(0)
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-X", "utf8", "-c", _PROGRAM],
                stdin=given,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={**os.environ, "WIRELAB_PROGRESS": "lines"},
                start_new_session=True,
            )
        self._collector = threading.Thread(target=self._collect, daemon=True)
        self._collector.start()

    @property
    def is_running(self) -> bool:
        return self.status is None

    def stop(self) -> None:
        """Asks it to take its servers down and end. It asks once, as a second signal would cut that short."""
        if self.is_running and not self.was_stopped:
            self.was_stopped = True
            self._process.terminate()

    def close(self) -> None:
        """Stops it, waits for it, and removes its files."""
        self.stop()
        self._collector.join(_SECONDS_TO_CLEAN_UP)
        self._process.kill()
        self._folder.cleanup()

    def _collect(self) -> None:
        folder = Path(self._folder.name)
        # That folder will be gone, so a saved scenario is known by its name alone.
        saved_in = f"{shown_path(folder / 'save')}/".encode()
        try:
            with self._process:
                for raw in self._process.stdout or ():
                    line = raw.replace(saved_in, b"").decode(errors="replace")
                    if line.startswith("\r") and line.strip():
                        self.progress[line.partition(":")[0]] = line.strip()
                    else:
                        self.output += line
            written = {kind: folder / kind for kind in REPORTS if (folder / kind).exists()}
            self.reports = {kind: path.read_bytes().replace(saved_in, b"") for kind, path in written.items()}
            self.scenarios = {path.name: path.read_bytes() for path in sorted(folder.glob("save/*.mcp.yaml"))}
        finally:
            self.status = self._process.returncode


class LatestCommands:
    """The latest command of each name, which all browser tabs share."""

    def __init__(self) -> None:
        self.latest: dict[str, CommandProcess] = {}
        self._starting = threading.Lock()

    def is_running(self, name: str) -> bool:
        return name in self.latest and self.latest[name].is_running

    def start(self, request: CommandLine) -> None:
        """Does nothing while one of that name runs, so that a double click starts one."""
        with self._starting:
            if not self.is_running(request.name):
                earlier, self.latest[request.name] = self.latest.get(request.name), CommandProcess(request)
                if earlier:
                    earlier.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for command in self.latest.values():
            command.stop()
        for command in self.latest.values():
            command.close()
