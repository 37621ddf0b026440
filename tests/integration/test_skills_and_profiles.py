"""The Skills extension and `check --profile`, each rule on a breach and on the nearest server that is legal."""

import shlex
import sys

import pytest

from tests.servers.skilled import FIELDS, TEXT, URI, listed, skilled
from tests.support import ROOT
from tests.support.cli import wirelab
from wirelab.check import registry
from wirelab.protocol.rules.registry import families_in

OWN = listed(URI, TEXT.encode())
HINTS = {"readOnlyHint": True, "destructiveHint": False, "openWorldHint": False}
SHOWCASE = shlex.join([sys.executable, "-m", "services.showcase"])


@pytest.fixture
def failures(monkeypatch):
    """Checks with only these probes, as the server is too plain for the others."""
    registry.all_rules()
    families = [families_in(f"{registry.PROBES}.{name}")[0] for name in ("lists", "skills", "directories")]
    monkeypatch.setattr(registry, "families_in", lambda _: families)
    ours = {rule.id for family in families[1:] for rule in family.rules}

    def check(server, *flags):
        with server as (origin, _):
            ran = wirelab("check", f"{origin}/mcp", "--protocol", "2025-11-25", "--json", "-", *flags)
        assert ran.status in (0, 1), ran.err
        return [finding for finding in ran.json["findings"] if finding["rule"] in ours]

    return check


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({}, None),
        ({"entry": {"resources": "dynamic"}}, None),
        ({"text": "\ufeff" + TEXT.replace("\n", "\r\n")}, None),
        ({"lacks": "skills/list"}, "skills-declaration"),
        ({"lacks": "skills/get"}, "skills-declaration"),
        ({"settings": {"directoryRead": True}}, "skills-declaration"),
        ({"settings": True}, "skills-declaration"),
        ({"entry": {"uri": "skill://acme/refunds"}}, "skill-entry"),
        ({"entry": {"frontmatter": FIELDS | {"name": "Refunds"}}}, "skill-entry"),
        ({"entry": {"frontmatter": FIELDS | {"name": "acme"}}}, "skill-entry"),
        ({"entry": {"frontmatter": FIELDS | {"description": "a" * 1025}}}, "skill-entry"),
        ({"entry": {"resources": None}}, "skill-entry"),
        ({"entry": {"resources": []}}, "skill-entry"),
        ({"entry": {"resources": [OWN, OWN]}}, "skill-entry"),
        ({"entry": {"resources": [OWN, 7]}}, "skill-entry"),
        ({"notes": {"uri": "skill://acme/refunds/%2E%2E/other"}}, "skill-entry"),
        ({"notes": {"digest": OWN["digest"].upper()}}, "skill-entry"),
        ({"notes": {"size": "2"}}, "skill-entry"),
        ({"served": None}, "skill-unreadable"),
        ({"served": b"\xff\x01"}, "skill-digest"),
        ({"notes": {"size": 3}}, "skill-digest"),
        ({"text": "Refund it."}, "skill-front-matter"),
        ({"text": "---\nname: [\n---\n"}, "skill-front-matter"),
        ({"entry": {"frontmatter": FIELDS | {"quick": True}}}, "skill-front-matter"),
        ({"entry": {"frontmatter": {"name": "refunds", "description": "Größe"}}}, "skill-front-matter"),
        ({"unknown": -32603}, "skill-unknown"),
    ],
)
def test_a_skill_is_verified_as_a_host_would(failures, changes, rule):
    assert [finding["rule"] for finding in failures(skilled(**changes))] == ([rule] if rule else [])


def takes(**arguments):
    return {"inputSchema": {"type": "object", "properties": arguments}}


def tool(changes):
    return {"name": "a" * 64, "title": "A", "description": "Reads.", "annotations": HINTS, **takes()} | changes


BREACHES = [
    ("claude-title", {"title": " "}, {"title": "", "annotations": HINTS | {"title": "A"}}),
    ("claude-hints", {"annotations": {"readOnlyHint": False}}, {"annotations": {"destructiveHint": False}}),
    ("claude-name-length", {"name": "a" * 65}, {}),
    ("claude-catch-all", takes(method={"enum": ["get", "post"]}), takes(method={"enum": ["PUT", "POST"]})),
    ("claude-hidden-text", {"description": "Re\u200bads.\U000e0041"}, {"description": "Reads 👩‍💻."}),
    ("openai-description", {"description": ""}, {}),
    ("openai-hints", {"annotations": {"readOnlyHint": True}}, {}),
    ("openai-restricted-data", takes(api_key={}), takes(key={}, password_policy={})),
]


@pytest.mark.parametrize(("rule", "breach", "legal"), BREACHES, ids=[row[0] for row in BREACHES])
def test_a_review_rule_fails_and_cites_its_source(failures, rule, breach, legal):
    profile = rule.partition("-")[0]
    [finding] = failures(skilled(tools=[tool(breach)]), "--profile", profile)
    assert (finding["rule"], finding["level"]) == (rule, "fail") and profile in finding["spec_url"]
    assert failures(skilled(tools=[tool(legal)]), "--profile", profile) == []


def test_review_rules_apply_only_under_their_profile(failures):
    untitled = [tool({"title": ""})]
    assert failures(skilled(tools=untitled)) == failures(skilled(tools=untitled), "--profile", "openai") == []


def test_list_shows_the_skill_that_the_sdk_serves(monkeypatch):
    monkeypatch.chdir(ROOT)
    ran = wirelab("list", SHOWCASE, "--verbose")
    assert "Skills (1)\n  skill://plan-a-day/SKILL.md  plan-a-day\n      Plans a day" in ran.out
