"""What fuzzing found, with the right value for each. The targets run on their seeds too, so that they keep working."""

from contextlib import closing
from time import perf_counter

import pytest

from tests.parser_fuzzing import decoders, loaders
from tests.servers.canned import HOLD, canned, head, response
from wirelab._util import limits
from wirelab.protocol.transports.base import Disconnected
from wirelab.protocol.transports.http_policy import httpx_settings
from wirelab.protocol.transports.httpx_client import HttpxClient
from wirelab.protocol.transports.lean_client import LeanClient
from wirelab.protocol.wire.codec import decode
from wirelab.protocol.wire.decoders import SseDecoder

TARGETS = decoders.TARGETS | loaders.TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_each_target_holds_on_its_seeds(name):
    target, seeds = TARGETS[name]
    for seed in seeds:
        target(seed)


def test_the_seed_files_load():
    assert loaders.scenario(loaders.SCENARIO).steps and loaders.lab(loaders.LAB).servers


@pytest.mark.parametrize("number", ["1e999", "-1e999", "9" * 5000], ids=["huge", "negative", "long"])
def test_a_number_that_cannot_be_held_is_past_a_limit_and_not_called_bad_json(number):
    with pytest.raises(limits.LimitExceeded, match="a number is beyond the limit"):
        decode(f"[{number}]")
    assert decode("[1.7e308, 1e-999]") == [1.7e308, 0.0]


def test_a_byte_order_mark_counts_towards_the_limit_however_it_arrives():
    with pytest.raises(limits.LimitExceeded):
        SseDecoder(limit=8).feed(b"\xef\xbb\xbfdata:abc\n")


def ask(lean, *pieces, times=1):
    with (
        canned(lambda _: pieces) as (origin, _),
        closing(LeanClient(origin) if lean else HttpxClient(httpx_settings(origin), LeanClient(origin))) as client,
    ):
        deadline = perf_counter() + 60
        for _ in range(times):
            started = client.start("GET", origin, {}, b"", deadline)
            status, headers = started.head(deadline)
            body = b"".join(iter(lambda started=started: started.read(deadline), b""))
        return status, list(headers), body


@pytest.mark.parametrize("extra", [b"junk", response(500, b"second", x_other="1")], ids=["junk", "another response"])
def test_what_follows_a_whole_response_is_no_part_of_it_or_of_the_next(extra):
    assert ask(True, response(body=b"abc") + extra, times=2) == (200, ["content-length"], b"abc")


@pytest.mark.parametrize("lean", [True, False])
def test_a_trailer_is_not_a_header(lean):
    answer = head(transfer_encoding="chunked") + b"1\r\na\r\n0\r\nMcp-Session-Id: late\r\n\r\n"
    assert ask(lean, answer) == (200, ["transfer-encoding"], b"a")


@pytest.mark.parametrize("lean", [True, False])
@pytest.mark.parametrize("start", [b"1;", b"0\r\nTrailer: "], ids=["chunk extension", "trailer"])
def test_framing_that_does_not_end_is_refused(lean, start):
    with pytest.raises(Disconnected, match="not valid HTTP"):
        ask(lean, head(transfer_encoding="chunked") + start, b"x" * 4 * limits.HTTP_HEAD_BYTES, HOLD)
