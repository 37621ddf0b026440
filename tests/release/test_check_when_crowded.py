"""A machine with too much to do is not the server's fault."""

import os
import subprocess
import sys

import pytest

from tests.support.checking import SIZED, STATELESS, examine, named


@pytest.mark.skipif(sys.platform != "linux", reason="pins processes to one CPU")
def test_a_server_whose_last_thread_waits_for_a_cpu_is_no_orphan():
    on_one_cpu = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    with subprocess.Popen([*on_one_cpu, "timeout", "30", sys.executable, "-S", "-c", "while True: pass"]) as hog:
        try:
            record = examine(f"{' '.join(on_one_cpu)} {SIZED}", revisions=[STATELESS], env=["EXIT_WORK=5"])
        finally:
            hog.terminate()
    assert (named(record), record.exit_status) == ([], 0)
