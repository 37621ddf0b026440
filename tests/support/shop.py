"""The shop of tests/servers/shop.py, in a lab."""

import shlex
import sys
from pathlib import Path

from tests.support import ROOT

SHOP = shlex.join([sys.executable, "-S", str(ROOT / "tests/servers/shop.py")])
ONE_CASE = ("--protocol", "2025-11-25")


def shop(**env):
    return {"stdio": {"command": SHOP, "env": env}}


def journal():
    return Path("journal").read_text(encoding="utf-8").splitlines() if Path("journal").exists() else []
