"""Runs pytest as a user would, in the current folder."""

import contextlib
import io
import os
import re
import subprocess
import sys
from dataclasses import dataclass

import pytest

ALONE = ("--disable-plugin-autoload", "-pwirelab")


@dataclass
class Ran:
    status: int
    out: str

    @property
    def verdicts(self):
        """By the name of each item."""
        found = re.findall(r"^\S+::(\S+) ([A-Z]+)|^\[gw\d+\] ([A-Z]+) \S+::(\S+)", self.out, re.M)
        return {name or by_worker: verdict or of_worker for name, verdict, of_worker, by_worker in found}


def run_pytest(*arguments):
    """In this process, and with no other plugin, which is much quicker."""
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(out):
        status = pytest.main([*ALONE, "--import-mode=importlib", "--capture=no", "--assert=plain", *arguments])
    return Ran(status, out.getvalue())


def start_pytest(*arguments):
    """As a process of its own."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    command = [sys.executable, "-m", "pytest", *arguments]
    done = subprocess.run(command, env=env, capture_output=True, encoding="utf-8", timeout=600)
    return Ran(done.returncode, done.stdout + done.stderr)
