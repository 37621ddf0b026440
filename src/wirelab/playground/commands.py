"""`wirelab run` or `check` as a process, so that the page gives the command line's verdict and can stop it."""

import json
import shlex
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wirelab._util.errors import FAILED, PASSED, UNREACHABLE


class Command:
    def __init__(self, name: str, flags: Sequence[str], arguments: Sequence[str]) -> None:
        self.name = name
        self.line = shlex.join(["wirelab", name, *arguments, *flags])
        self.status: int | None = None  # set last
        self.output = ""
        self.files: dict[str, bytes] = {}  # the reports, by format
        self._folder = tempfile.TemporaryDirectory(prefix="wirelab-")
        reports = [f"--{kind}={Path(self._folder.name, kind)}" for kind in ("json", "html")]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-X", "utf8", "-m", "wirelab", name, *flags, *reports, "--", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self._collector = threading.Thread(target=self._collect, daemon=True)
        self._collector.start()

    @property
    def cases(self) -> list[dict[str, Any]]:
        return list(json.loads(self.files["json"])["cases"]) if "json" in self.files else []

    def stop(self) -> None:
        """Waits while the command takes its servers down."""
        self._process.terminate()
        self._collector.join()

    def _collect(self) -> None:
        with self._folder:
            self.output = self._process.communicate()[0].decode(errors="replace")
            if self._process.returncode in (PASSED, FAILED, UNREACHABLE):  # else a report may be half written
                self.files = {path.name: path.read_bytes() for path in Path(self._folder.name).iterdir()}
        self.status = self._process.returncode
