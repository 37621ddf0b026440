"""Each decoder gives the same result whether it is fed whole, byte by byte or at random splits."""

import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wirelab._util import limits
from wirelab.protocol.wire.codec import NOT_JSON, decode, encode, same_json
from wirelab.protocol.wire.decoders import Event, LineDecoder, SseDecoder
from wirelab.protocol.wire.envelopes import header_value

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)

LINES = [
    (b"a\nb\n", [b"a", b"b"]),
    (b"a\r\nb\r\n", [b"a", b"b"]),
    (b"a\rb\n\nunfinished", [b"a\rb", b""]),
    ("é\u2028😀\n".encode(), ["é\u2028😀".encode()]),
]
EVENTS = [
    (b"data: a\n\n", [Event("message", b"a")]),
    (b"event: endpoint\r\ndata: /m\r\n\r\n", [Event("endpoint", b"/m")]),
    (b"data:a\rdata:  b\r\r", [Event("message", b"a\n b")]),
    (b": comment\n\ndata: a\n: another\n\n", [Event("message", b"a")]),
    (b"id: 7\nretry: 50\n\n", [Event("message", b"", "7", 50)]),
    (b"\xef\xbb\xbfdata: a\n\n", [Event("message", b"a")]),
    (b"event: x\n\ndata: a\n\n", [Event("message", b"a")]),
    (b"id: a\0b\nretry: soon\nother: 1\ndata\n\n", [Event("message", b"")]),
    (b"data: no blank line follows\n", []),
]
KNOWN = [(LineDecoder, *known) for known in LINES] + [(SseDecoder, *known) for known in EVENTS]


def fed(kind, data, cuts):
    decoder = kind()
    return [item for start, end in pairwise([0, *sorted(cuts), len(data)]) for item in decoder.feed(data[start:end])]


@pytest.mark.parametrize(("kind", "data", "wanted"), KNOWN)
def test_whole_and_byte_by_byte(kind, data, wanted):
    assert fed(kind, data, []) == wanted
    assert fed(kind, data, range(len(data))) == wanted


@seeded
@given(st.sampled_from(KNOWN), st.lists(st.integers(0, 40)))
def test_known_streams_at_random_splits(known, cuts):
    kind, data, wanted = known
    assert fed(kind, data, cuts) == wanted


@seeded
@given(
    st.sampled_from([LineDecoder, SseDecoder]),
    st.lists(st.sampled_from([b"\r", b"\n", b"\r\n", b"data:", b"id: ", b"event:", b":", b" ", b"x", b"\xff"])),
    st.lists(st.integers(0, 60)),
)
def test_any_stream_at_random_splits(kind, pieces, cuts):
    data = b"".join(pieces)
    assert fed(kind, data, cuts) == fed(kind, data, [])


@pytest.mark.parametrize(
    ("kind", "chunk"), [(LineDecoder, b"x" * 9), (SseDecoder, b"x" * 9), (SseDecoder, b"data:x\n")]
)
def test_what_never_ends_is_refused(kind, chunk):
    decoder = kind(limit=50)
    with pytest.raises(limits.LimitExceeded, match="limit of 50 bytes"):
        for _ in range(50):
            decoder.feed(chunk)


scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()


@seeded
@given(st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8))
def test_a_value_survives_the_codec_on_one_line(value):
    assert b"\n" not in encode(value)
    assert same_json(decode(encode(value)), value)


@pytest.mark.parametrize("number", [2**63 - 1, 2**64, -(2**63) - 1, 10**18 - 1, 0.1 + 0.2, 5e-324, 1e22, -0.0, 1.0])
def test_the_fast_parser_changes_no_number(number):
    assert repr(decode(json.dumps([number]).encode())) == repr(json.loads(encode([number]))) == repr([number])


def test_big_integers_and_lone_surrogates_stay_exact():
    value = {"id": 2**70 + 1, "text": "\ud800"}
    assert decode(encode(value)) == json.loads(encode(value)) == value


@pytest.mark.parametrize("data", [b"", b"NaN", b'{"a":Infinity}', b'"\xff"', b"\xef\xbb\xbf{}", b"{} {}", b"{'a':1}"])
def test_what_is_not_json(data):
    assert decode(data) is NOT_JSON


def test_nesting_is_taken_up_to_the_limit():
    assert decode(b"[" * limits.FRAME_DEPTH + b"]" * limits.FRAME_DEPTH) is not NOT_JSON
    for depth in (limits.FRAME_DEPTH + 1, 100_000):
        with pytest.raises(limits.LimitExceeded):
            decode(b"[" * depth + b"]" * depth)


@pytest.mark.parametrize(
    ("text", "header"),
    [
        ("plain name", "plain name"),
        ("é", "=?base64?w6k=?="),
        (" a", "=?base64?IGE=?="),
        ("a\r\nb", "=?base64?YQ0KYg==?="),
        ("=?base64?a?=", "=?base64?PT9iYXNlNjQ/YT89?="),
    ],
)
def test_a_name_stays_one_header_value(text, header):
    assert header_value(text) == header
