"""The REPL and the one-shot commands at a real terminal."""

import os
import re
import select
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.broken_server import BROKEN

pty = pytest.importorskip("pty")
pytestmark = pytest.mark.usefixtures("empty_folder")

CTRL_C, CTRL_D, UP = "\x03", "\x04", "\x1b[A"
READY = r"\x1b\[\?2004h"  # prompt_toolkit turns bracketed paste on as it begins to read a line
# The terminal becomes the process's own, so that Ctrl-C is a signal.
START = "import os, runpy; os.login_tty(0); runpy.run_module('wirelab', run_name='__main__')"


class Terminal:
    def __init__(self, descriptor):
        self._descriptor, self._unread = descriptor, ""

    def type(self, keys, until):
        """Gives what was shown, up to the end of the pattern."""
        os.write(self._descriptor, keys.encode())
        deadline = time.monotonic() + 60
        while not (found := re.search(until, self._unread, re.S)):
            assert select.select([self._descriptor], [], [], max(0, deadline - time.monotonic()))[0], self._unread
            self._unread += os.read(self._descriptor, 65536).decode(errors="replace")
        shown, self._unread = self._unread[: found.end()], self._unread[found.end() :]
        return shown


@contextmanager
def at_a_terminal(*arguments, **settings):
    env = {**os.environ, "HOME": os.getcwd(), "XDG_CONFIG_HOME": os.getcwd(), "TERM": "xterm", "NO_COLOR": ""}
    env |= {"PROMPT_TOOLKIT_NO_CPR": "1", **settings}
    ours, theirs = pty.openpty()
    command = [sys.executable, "-c", START, *arguments]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env) as process:
        try:
            yield Terminal(ours), process
        finally:
            process.terminate()
            os.close(ours)
            os.close(theirs)


def test_the_repl_completes_cancels_asks_and_remembers():
    with at_a_terminal("repl", BROKEN) as (terminal, process):
        terminal.type("", READY)
        terminal.type("exe\t", "cute")
        terminal.type(" slo\t", "w")
        terminal.type(" seconds=600 st\t", "eps=")
        terminal.type("1000\r", "progress 1/1000")
        terminal.type(CTRL_C, f"Cancelled.*{READY}")
        terminal.type("trace on\r", f"notifications/cancelled.*{READY}")
        terminal.type("trace off\r", f"Tracing is off.*{READY}")
        terminal.type("execute confirm\r", f"Are you sure.*{READY}")
        terminal.type("yes\r", f"accept.*{READY}")
        terminal.type("execute echo password=hunter2\r", f"failed.*{READY}")
        terminal.type("execute add a=20 b=22\r", f'"sum": 42.*{READY}')
        terminal.type(CTRL_D, "")
        assert process.wait(60) == 0
    [history] = Path().rglob("history")
    assert "execute confirm" in history.read_text() and "hunter2" not in history.read_text()

    with at_a_terminal("repl", BROKEN) as (terminal, process):
        terminal.type("", READY)
        terminal.type(UP, "b=22")


def test_call_asks_a_person_and_shows_a_servers_text_as_text():
    with at_a_terminal("call", BROKEN, "confirm", "--protocol", "2026-07-28") as (terminal, _):
        terminal.type("", f"Are you sure.*{READY}")
        terminal.type("/decline\r", r"\ndecline|[hlmJ]decline")
    with at_a_terminal("call", BROKEN, "echo", "text=\x1b[2Jend") as (terminal, _):
        assert terminal.type("", "end") == r"\x1b[2Jend"


@pytest.mark.parametrize(("no_color", "is_coloured"), [("", True), ("1", False)])
def test_no_color(no_color, is_coloured):
    with at_a_terminal("list", BROKEN, NO_COLOR=no_color) as (terminal, _):
        assert ("\x1b[" in terminal.type("", "Prompts")) == is_coloured
