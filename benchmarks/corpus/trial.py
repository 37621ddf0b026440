"""One finder on one server, in a scratch folder and with no network but loopback."""

import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from time import monotonic, sleep

import psutil

from benchmarks.corpus import command
from benchmarks.corpus.finders import FINDERS, Flag
from benchmarks.harness import NotMeasured

_OVERTIME_SECONDS = 120
_SAMPLE_SECONDS = 0.25


@dataclass(frozen=True)
class Trial:
    flags: set[Flag] | None  # None when the finder gave no report
    seconds: float
    peak_bytes: int  # of the finder alone: a server's store grows with the calls


def isolated(*command: str) -> list[str]:
    """The command, with no network but loopback. The process namespace takes with it whatever is left running."""
    # Root keeps its other users, as a database will not run as root.
    as_root = [] if sys.platform != "win32" and os.geteuid() == 0 else ["--map-root-user"]
    namespaces = ["unshare", *as_root, "--net", "--ipc", "--pid", "--fork", "--mount-proc", "--kill-child"]
    return [*namespaces, "sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh", *command]


@cache
def require_isolation() -> None:
    with suppress(FileNotFoundError):
        if subprocess.run(isolated("true"), capture_output=True).returncode == 0:
            return
    raise NotMeasured("the finders run only in a network namespace, which needs Linux with unshare and ip")


@cache
def run_trial(finder: str, server: Path, bug: str | None, seed: int, seconds: int) -> Trial:
    start = command(server, *filter(None, [bug]))
    with tempfile.TemporaryDirectory() as name:
        folder, began, peak = Path(name), monotonic(), 0
        if not FINDERS[finder].reads_stderr:
            (folder / "server.sh").write_text(f"exec {shlex.join(start)} 2>/dev/null\n")
            start = ["sh", str(folder / "server.sh")]
        line = [*FINDERS[finder].program(), *FINDERS[finder].arguments(start, seed, seconds)]
        env = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "HOME": name, "TMPDIR": name}
        with (folder / "stdout").open("wb") as out, (folder / "stderr").open("wb") as err:
            process = subprocess.Popen(
                isolated(*line), cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=err
            )
        try:
            while process.poll() is None and monotonic() < began + seconds + _OVERTIME_SECONDS:
                peak = max(peak, _memory(process.pid))
                sleep(_SAMPLE_SECONDS)
        finally:
            process.kill()
            process.wait()
        flags = FINDERS[finder].read(folder)
        if flags is None:
            said = (folder / "stderr").read_text(errors="replace")[-300:]
            print(f"{finder} gave no report on {server.name} {bug or ''}: {said!r}", file=sys.stderr)
        else:
            told = ", ".join(sorted({f"{flag.cause} on {flag.name}" for flag in flags}))[:200] or "nothing"
            print(f"{finder}, {server.stem} {bug or 'healthy'}, seed {seed}, {seconds} s: {told}", file=sys.stderr)
        return Trial(flags, monotonic() - began, peak)


def _memory(unshare: int) -> int:
    with suppress(psutil.Error, IndexError):
        shell = psutil.Process(unshare).children()[0]
        return int(shell.children()[0].memory_info().rss)
    return 0
