"""Runs `wirelab proxy` as the process that it is for its users."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass

PROXY = [sys.executable, "-m", "wirelab", "proxy"]


@dataclass
class Proxy:
    process: subprocess.Popen
    log_path: str
    url: str = ""

    @property
    def log(self):
        with open(self.log_path, encoding="utf-8") as log:
            return log.read()

    def until(self, pattern, text=None):
        deadline = time.monotonic() + 60
        while not (found := re.search(pattern, text() if text else self.log)):
            assert time.monotonic() < deadline and self.process.poll() is None, self.log
            time.sleep(0.02)
        return found

    def end(self):
        """Its exit status."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)


@contextmanager
def proxy_on_a_port(target, *flags):
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "log")
        with (
            open(path, "wb") as log,
            subprocess.Popen([*PROXY, target, "--listen", "0", *flags], stderr=log) as process,
        ):
            proxy = Proxy(process, path)
            try:
                proxy.url = proxy.until(r"Point the client at (\S+)\. ")[1]
                yield proxy
            finally:
                proxy.end()
        assert "Traceback" not in proxy.log
