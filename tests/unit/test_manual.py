"""The manual as a whole."""

import re

import pytest

from scripts import reference
from tests.support import ROOT, docs
from tests.support.docs import PAGES


def links(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.S)
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in links(page):
        linked = page.parent / path if path else page
        assert linked.exists()
        assert not anchor or anchor in anchors(linked)


def test_the_readme_lists_every_page():
    assert set(ROOT.glob("docs/*.md")) <= {ROOT / path for path, _ in links(ROOT / "README.md")}


def test_no_two_examples_have_one_name():
    names = docs.names("")
    assert sorted(names) == sorted(set(names))


def test_the_generated_pages_are_current():
    for name, text in reference.pages().items():
        assert docs.page(name) == text, "run: python -m scripts.reference"
