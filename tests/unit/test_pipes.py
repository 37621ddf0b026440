"""A child's pipes keep their order and never block the caller, on whichever thread the bytes move."""

import os
import queue
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import wait_until
from wirelab._util.limits import LimitExceeded
from wirelab.protocol.transports import pipes
from wirelab.protocol.transports.pipes import PipeReader, PipeWriter

needs_poll = pytest.mark.skipif(sys.platform == "win32", reason="only the pipe's own thread reads on Windows")


@pytest.fixture
def pipe():
    ends = os.pipe()
    with open(ends[0], "rb", buffering=0) as outlet, open(ends[1], "wb", buffering=0) as inlet:
        yield outlet, inlet


@pytest.mark.parametrize("sizes", [[10] * 20_000, [10, 200_000, 10, 4096, 4097] * 5], ids=["small", "mixed"])
def test_writes_wait_in_order_while_nobody_reads(pipe, sizes):
    outlet, inlet = pipe
    writer, pieces = PipeWriter(inlet), [bytes([number % 251]) * size for number, size in enumerate(sizes)]
    for piece in [*pieces, None]:
        writer.write(piece)
    assert outlet.readall() == b"".join(pieces)


def test_writing_to_a_child_that_has_gone_raises_nothing(pipe):
    outlet, inlet = pipe
    outlet.close()
    writer = PipeWriter(inlet)
    for piece in (b"small", b"large" * 10_000, None, b"after the end"):
        writer.write(piece)
    wait_until(lambda: inlet.closed)
    assert not writer.has_written


def test_nothing_is_lost_or_out_of_order_as_the_reading_changes_hands(pipe):
    outlet, inlet = pipe
    taken, sent = bytearray(), bytearray()
    reader = PipeReader(outlet, taken.extend)
    with ThreadPoolExecutor() as pool, inlet:
        reading = pool.submit(reader.read_to_end)
        for number in range(3000):
            inlet.write(piece := b"%d," % number)
            sent.extend(piece)
            if number % 7:
                reader.read_briefly(lambda: len(taken) == len(sent))
    reading.result()
    assert taken == sent
    reader.read_briefly(lambda: False)  # of a closed pipe


@needs_poll
def test_a_limit_that_the_caller_meets_ends_the_pipes_own_thread(pipe, monkeypatch):
    def take(chunk):
        threads.append(threading.current_thread())
        raise LimitExceeded("too long")

    outlet, inlet = pipe
    monkeypatch.setattr(pipes, "LOAN_SECONDS", 0.2)
    threads, reader = [], PipeReader(outlet, take)
    inlet.write(b"a line")
    reader.read_briefly(lambda: False)
    with pytest.raises(LimitExceeded, match="too long"):
        reader.read_to_end()
    assert threads == [threading.current_thread()]
    assert outlet.closed


def test_a_caller_that_waits_without_reading_is_not_kept_waiting(pipe, monkeypatch):
    outlet, inlet = pipe
    monkeypatch.setattr(pipes, "LOAN_SECONDS", 600)
    taken = queue.SimpleQueue()
    reader = PipeReader(outlet, taken.put)
    reader.read_briefly(lambda: True)
    reading = threading.Thread(target=reader.read_to_end, daemon=True)
    reading.start()
    reader.read_in_background()
    inlet.write(b"after a loan")
    assert taken.get(timeout=60) == b"after a loan"

    wait_until(reader._lock.locked)
    time.sleep(0.1)  # it is let go and taken again after a chunk
    reader.read_briefly(lambda: False)
    for piece in (b"a long reply", b"in two chunks"):
        inlet.write(piece)
        assert taken.get(timeout=60) == piece
    inlet.close()
    reading.join()
