"""The table of requirements, and the links into the specification."""

import os
import re
from pathlib import Path

import pytest

from scripts import requirements_page as requirements
from tests.support import SHARED
from wirelab.check.registry import all_rules, own_families
from wirelab.protocol.revisions import REVISIONS
from wirelab.protocol.rules.citations import NOT_IN_SPEC, cite, locate

ROWS = list(requirements.requirements())
RULES = [rule for family in own_families() for rule in family.rules]
# The folder docs/specification of the specification's repository.
SPEC = Path(os.environ.get("MCP_SPECIFICATION", SHARED / "specification"))
SITE = "https://modelcontextprotocol.io/specification/"


def test_each_row_names_rules_of_its_level_or_says_why_not():
    for row in ROWS:
        levels = {rule.level for rule in RULES if rule.id in row.rules}
        assert set(row.rules) <= all_rules().keys(), row
        assert {"fails": "fail" in levels, "warns": "warn" in levels and row.remark}.get(row.state, row.remark), row
    assert set(" ".join(requirements.CONFORMANCE.values()).split()) <= all_rules().keys()


@pytest.mark.parametrize(
    ("rule", "revision", "link"),
    [
        ("stdout-noise", "2025-06-18", "2025-06-18/basic/transports#stdio"),
        ("stdout-noise", "2026-07-28", "2026-07-28/basic/transports/stdio"),
        ("reply-id", "2024-11-05", "2024-11-05/basic/messages#responses"),
        ("progress-order", "2026-07-28", "2026-07-28/basic/patterns/progress#progress-flow"),
        ("sse-endpoint", "2025-11-25", "2024-11-05/basic/transports#http-with-sse"),
        ("batch", "2025-11-25", "2025-03-26/basic#batching"),
    ],
)
def test_a_link_is_to_the_revision_that_was_spoken_or_the_nearest_that_has_the_section(rule, revision, link):
    assert cite(all_rules()[rule], revision).url == SITE + link


@pytest.mark.parametrize("rule", ["lost-update", "host-unchecked", "progress-total"])
def test_what_the_specification_does_not_say_is_not_cited(rule):
    assert cite(all_rules()[rule]) == (NOT_IN_SPEC, "")


def links():
    of_rules = (cite(rule, revision) for rule in RULES if rule.spec for revision in REVISIONS)
    return {*of_rules, *(locate(row.section, revision) for row in ROWS for revision in row.revisions)}


def test_every_citation_has_a_link():
    assert [title for title, url in links() if not url] == []


@pytest.mark.skipif(not SPEC.is_dir(), reason="the specification's text is not beside the project")
def test_every_link_leads_to_a_heading_of_its_revision():
    def leads_somewhere(url):
        path, _, anchor = url.removeprefix(SITE).partition("#")
        pages = [each for each in (SPEC / f"{path}.mdx", SPEC / path / "index.mdx") if each.exists()]
        headings = [found for page in pages for found in re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)]
        anchors = {re.sub(r"[()`_$]", "", each).lower().replace(" ", "-").replace("&", "%26") for each in headings}
        return pages and anchor in {"", *anchors}

    # That page is published, but kept elsewhere in the repository.
    inside = {url for _, url in links() if url.startswith(SITE) and "security_best_practices" not in url}
    assert sorted(url for url in inside if not leads_somewhere(url)) == []
