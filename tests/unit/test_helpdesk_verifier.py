import asyncio
import itertools
import time

import httpx2
import jwt
import pytest

from services.helpdesk import verifier
from services.helpdesk.verifier import InvalidToken, IssuerKeys, IssuerUnreachable, verify
from services.issuer.tokens import Signer

ISSUER, AUDIENCE = "http://issuer.test", "http://helpdesk.test/mcp"


class Lab:
    """A signer, and a verifier whose fetches of its keys are counted."""

    def __init__(self, signer):
        self.signer, self.fetches, self.down = signer, [], False
        self.keys = IssuerKeys(self.fetch)

    async def fetch(self):
        self.fetches.append(time.monotonic())
        if self.down:
            raise httpx2.ConnectError("refused")
        published = self.signer.jwks()
        await asyncio.sleep(0.01)
        return published

    def token(self, expires_in=300, not_before=0, signature="current", **claims):
        return self.signer.sign({"aud": AUDIENCE, **claims}, expires_in, not_before, signature)

    async def verify(self, token):
        return await verify(token, self.keys, ISSUER, [AUDIENCE])


@pytest.fixture(scope="module")
def signer():
    return Signer(ISSUER)


@pytest.fixture
def lab(signer, monkeypatch):
    monkeypatch.setattr(verifier, "FETCH_INTERVAL_SECONDS", 0.05)
    return Lab(signer)


@pytest.fixture
def run():
    with asyncio.Runner() as runner:
        yield runner.run


def test_a_good_token(lab, run):
    access = run(lab.verify(lab.token(sub="ann", scope="a b", aud=["other", AUDIENCE])))
    assert (access.subject, access.client_id, access.scopes) == ("ann", "lab", ["a", "b"])


@pytest.mark.parametrize(
    ("flaw", "reason"),
    [
        ({"expires_in": 0}, "has expired"),
        ({"not_before": 60}, "not valid yet"),
        ({"signature": "none"}, "not signed with RS256"),
        ({"signature": "foreign"}, "signature is wrong"),
        ({"aud": AUDIENCE + "x"}, "another audience"),
        ({"iss": "http://issuer"}, "another issuer"),
        *(({name: None}, "lacks one of") for name in ("iss", "aud", "sub", "exp")),
        *(({name: [7]}, "malformed") for name in ("sub", "exp", "nbf", "scope", "client_id")),
        ({"nbf": float("inf")}, "malformed"),
    ],
    ids=str,
)
def test_a_flawed_token_is_refused_for_its_flaw(lab, run, flaw, reason):
    with pytest.raises(InvalidToken, match=reason):
        run(lab.verify(lab.token(**flaw)))


def test_what_is_no_rs256_token_costs_the_issuer_nothing(lab, run):
    hmac = jwt.encode({"aud": AUDIENCE}, "k" * 32, "HS256", {"kid": lab.signer.jwks()["keys"][0]["kid"]})
    for token in ("", "not-a-token", "a.b.c", "é.é.é", hmac):
        with pytest.raises(InvalidToken):
            run(lab.verify(token))
    assert lab.fetches == []


def test_a_rotation_is_picked_up_at_once_and_old_tokens_stay_good(lab, run):
    tokens = []
    for number in range(3):
        lab.signer.rotate()
        tokens.append(lab.token(sub=str(number)))
        run(lab.verify(tokens[-1]))
    assert [run(lab.verify(token)).subject for token in tokens] == ["0", "1", "2"]
    assert len(lab.fetches) == 3


def test_a_rotation_during_a_fetch_is_picked_up(lab, run):
    async def race():
        before = asyncio.create_task(lab.verify(lab.token()))
        while not lab.fetches:
            await asyncio.sleep(0)
        lab.signer.rotate()
        return await asyncio.gather(before, lab.verify(lab.token(sub="after")))

    assert [access.subject for access in run(race())] == ["lab-user", "after"]


def test_unknown_keys_share_fetches_that_are_spaced_out(lab, run):
    async def flood():
        return await asyncio.gather(*(lab.keys.get(f"key {n}") for n in range(200)), return_exceptions=True)

    for _ in range(3):
        assert {type(outcome) for outcome in run(flood())} == {InvalidToken}
    assert len(lab.fetches) <= 6
    assert all(later - earlier >= 0.05 for earlier, later in itertools.pairwise(lab.fetches))


def test_without_the_issuer_known_keys_work_and_unknown_ones_are_not_called_invalid(lab, run, monkeypatch):
    known = lab.token()
    run(lab.verify(known))
    monkeypatch.setattr(verifier, "KEY_LIFETIME_SECONDS", -1)
    lab.down = True
    lab.signer.rotate()
    assert run(lab.verify(known)).token == known
    with pytest.raises(IssuerUnreachable):
        run(lab.verify(lab.token()))
    lab.down = False
    assert run(lab.verify(lab.token())).subject == "lab-user"


def test_a_withdrawn_key_stops_working(lab, run, monkeypatch):
    token = lab.token()
    run(lab.verify(token))
    lab.signer = Signer(ISSUER)
    monkeypatch.setattr(verifier, "KEY_LIFETIME_SECONDS", -1)
    with pytest.raises(InvalidToken, match="not the issuer's"):
        run(lab.verify(token))
