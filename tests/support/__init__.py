"""What tests of every kind share."""

import os
import socket
import time
from contextlib import suppress
from pathlib import Path

import httpx2
import psutil
import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"


def missing(reason):
    """Skip for want of a tool, except in CI, which installs them all."""
    if os.environ.get("CI"):
        pytest.fail(f"required in CI: {reason}", pytrace=False)
    pytest.skip(reason)


def children():
    """Each process below this one, with its command line. One that ends meanwhile is left out."""
    lines = {}
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            lines[child] = " ".join(child.cmdline())
    return lines


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition):
    deadline = time.monotonic() + 90
    while time.monotonic() < deadline:
        with suppress(httpx2.TransportError):
            if found := condition():
                return found
        time.sleep(0.1)
    raise TimeoutError
