"""Which differences between two replies are only fresh ids and times."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from wirelab.program.runner.replies import compare_replies
from wirelab.protocol.session import Outcome, Reply
from wirelab.protocol.wire.frames import Frame

ONE, OTHER = "1b4e28ba-2fa1-41d2-883f-0016d3cca427", "f47ac10b-58cc-4372-a567-0e02b2c3d479"


def differing(left, right):
    texts = [value if isinstance(value, str) else json.dumps(value) for value in (left, right)]
    messages = [{"result": {"content": [{"type": "text", "text": text}]}} for text in texts]
    replies = [Reply(Outcome.OK, Frame("received", "message", message=message)) for message in messages]
    return [found.path for found in compare_replies("tools/call", *replies, ("2025-11-25", "2025-11-25"))]


def soon(**later):
    return (datetime.now(UTC) + timedelta(**later)).isoformat()


def test_fresh_values_are_no_difference():
    now = time.time()
    for left, right in [
        ({"a": ONE}, {"a": OTHER}),
        (f"Made {ONE} at {soon()}.", f"Made {OTHER} at {soon(seconds=3)}."),
        ({"expires": soon(days=30)}, {"expires": soon(days=30, seconds=2)}),
        ({"a": now, "b": int(now * 1000)}, {"a": now + 2, "b": int(now * 1000) + 7}),
        ({"a": "cus_NffrFeUfNV2Hib"}, {"a": "cus_9s6XKzkNRiz8i3"}),
        ({"a": "01ARZ3NDEKTSV4RRFFQ69G5FAV"}, {"a": "01BX5ZZKBKACTAV9WEVGEMMVRZ"}),
        ({"draftId": "9f86d081", "url": "/d/9f86d081"}, {"draftId": "60303ae2", "url": "/d/60303ae2"}),
    ]:
        assert differing(left, right) == [], left


def test_values_that_only_look_fresh_differ():
    now = time.time()
    for left, right in [
        (soon(), soon(hours=1)),  # a wrong time zone
        (soon(), soon()[:19]),  # none
        ("2020-01-01T00:00:00Z", "2020-01-01T00:00:01Z"),
        (int(now), int(now * 1000)),
        ("9f86d081884c7d659a2feaa0c55ad015", "60303ae22b998861bce3b28f33eec1be"),  # a hash
        ("886313e1-3b8a-5372-9b90-0c9aee199e5d", "2ed6657d-e927-568b-95e1-2665a8aea6a2"),  # so is version 5
        ("cus_NffrFeUfNV2Hib", "inv_9s6XKzkNRiz8i3"),
        (f"paid {ONE}", f"owed {OTHER}"),
        (ONE, None),
    ]:
        assert differing({"a": left}, {"a": right}) == ["$.json.a"], left


@pytest.mark.parametrize(("left", "right"), [("customer1", "customer2"), (1, 2), ("approved", "rejected")])
def test_an_id_key_alone_excuses_nothing(left, right):
    assert differing({"id": left}, {"id": right}) == ["$.json.id"]
