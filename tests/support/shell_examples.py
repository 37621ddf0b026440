"""Runs a page's `$ ` commands in a shell, and holds what they print against what the page shows."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT, missing


def shell(command, *path):
    """With the project's own programs, and those in `path`, first on the PATH."""
    bash = shutil.which("bash") or missing("bash is not installed")
    folders = os.pathsep.join(map(str, [Path(sys.executable).parent, *path, os.environ["PATH"]]))
    env = {**os.environ, "PATH": folders, "PYTHONPATH": str(ROOT)}
    for name in ("MAKEFLAGS", "MAKELEVEL", "ARGS"):  # `make test` would pass its own on to an example's `make`
        env.pop(name, None)
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run([bash, "-c", command], env=env, encoding="utf-8", timeout=600, **streams)


def assert_as_shown(examples, *path, swap=("", "")):
    """`swap` is a word on the page, and the test's own in its place. Times and the order of lines may differ."""
    assert examples
    for command, shown in examples:
        printed = shell(command.replace(*swap), *path).stdout.replace(*reversed(swap))
        assert _steady(printed) == _steady(shown), f"$ {command}\n{printed}"


def _steady(text):
    return sorted(re.sub(r" *[\d.]+ m?s\b", " _", text).splitlines())
