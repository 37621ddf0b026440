"""A copy of the project, driven from outside as a user's script would."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.servers.llm_standins import without_providers
from tests.support import ROOT
from tests.support.demo_process import NO_KEYS


@dataclass(frozen=True)
class Checkout:
    root: Path = ROOT
    python: str = sys.executable

    def environment(self, **extra):
        """It lets `-m services.NAME` work from any folder."""
        inherited = {k: v for k, v in without_providers(os.environ).items() if not k.startswith("PYTEST_")}
        return {**inherited, **NO_KEYS, "PYTHONPATH": str(self.root), "WIRELAB_BACKEND": "process", **extra}

    def run(self, *arguments, cwd=None, stdin="", **environment):
        """Runs `python ARGUMENTS`."""
        return subprocess.run(
            [self.python, *map(str, arguments)],
            cwd=cwd or self.root,
            env=self.environment(**environment),
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=600,
        )

    def output(self, *arguments, **options):
        done = self.run(*arguments, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout
