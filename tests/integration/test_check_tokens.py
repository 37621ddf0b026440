"""The authorization rules that need tokens from the lab's issuer."""

import json
from pathlib import Path

import pytest

from tests.support.broken_rules import NEED_ISSUER, RULE_OF
from tests.support.checking import HANDSHAKE, broken
from tests.support.cli import wirelab
from tests.support.demo_servers import running
from tests.support.labs import rules


@pytest.fixture(scope="module")
def issuer():
    with running("-m", "services.issuer") as server:
        yield server.origin


def check(issuer, transport, *faults):
    lab = {"issuer": {"url": issuer}, "servers": {}, "identities": {"ann": {"claims": {"sub": "ann"}}}}
    Path("lab.yaml").write_text(json.dumps(lab))
    with broken(transport, *faults, flags=["--issuer", issuer]) as target:
        return wirelab("check", target, "--as", "ann", "--protocol", HANDSHAKE, "--json", "-", "--trace")


def test_a_careful_server_passes_and_no_token_is_shown(issuer, empty_folder):
    ran = check(issuer, "streamable-http")
    assert (ran.status, ran.json["findings"]) == (0, [])
    assert "an expired token" in [step["title"] for step in ran.json["cases"][0]["steps"]]
    assert "eyJ" not in ran.out + ran.err


def test_each_check_that_is_left_out_is_a_finding(issuer, empty_folder):
    report = check(issuer, "sse", *NEED_ISSUER).json
    assert rules(report) == sorted({RULE_OF[switch] for switch in NEED_ISSUER})
    assert sorted(finding["message"] for finding in report["findings"]) == [
        "a token for another audience was accepted",
        "a token with an altered signature was accepted",
        "an expired token was accepted",
        "another user's token in a session was served",
    ]


@pytest.mark.parametrize(
    ("faults", "status", "rule"), [([], 3, "unreachable"), (["metadata-without-issuer"], 1, "resource-metadata")]
)
def test_with_no_credentials_only_the_way_to_log_in_is_judged(faults, status, rule):
    with broken("streamable-http", *faults, flags=["--token", "secret"]) as target:
        ran = wirelab("check", target, "--json", "-")
    assert (ran.status, rules(ran.json)) == (status, [rule])
    assert "--header or --as" in ran.err
