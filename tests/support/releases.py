"""Installs published MCP servers, each set of pins in a virtual environment of its own under .tools/."""

import hashlib
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import ROOT, missing

CURRENT = ("mcp-server-time==2026.10.19", "mcp-server-git==2026.10.19")


def python_with(*requirements):
    """An interpreter that has these packages."""
    home = ROOT / ".tools" / "releases" / hashlib.sha256(" ".join(requirements).encode()).hexdigest()[:12]
    python = Path("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    if not home.exists():
        home.parent.mkdir(parents=True, exist_ok=True)
        # Built aside and then moved, so that another test process never sees half of one.
        with tempfile.TemporaryDirectory(dir=home.parent) as scratch:
            fresh = Path(scratch) / "venv"
            _uv("venv", "--python", sys.executable, fresh)
            _uv("pip", "install", "--compile-bytecode", "--python", fresh / python, *requirements)
            if not home.exists():
                fresh.rename(home)
    return str(home / python)


def _uv(*arguments):
    done = subprocess.run([sys.executable, "-m", "uv", *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        missing(f"uv could not install a published server: {done.stderr.strip()[-300:]}")
