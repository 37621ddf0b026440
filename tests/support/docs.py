"""The examples in the manual, so that tests can run them. A block's name follows its language: ```yaml NAME."""

import re
from functools import cache

from tests.support import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")


@cache
def named_blocks():
    """Each named block of every page, as its name and its text."""
    text = "".join(path.read_text(encoding="utf-8") for path in PAGES)
    return re.findall(r"^```\w+ ([\w.-]+)\n(.*?)^```$", text, re.S | re.M)


def example(name):
    return dict(named_blocks())[name]


def names(prefix):
    return [name for name, _ in named_blocks() if name.startswith(prefix)]


def commands(*block_names):
    """Each `$ command` of these console blocks, with the output that is shown beneath it."""
    entries = (entry for name in block_names for entry in re.split(r"^\$ ", example(name), flags=re.M)[1:])
    return [tuple(entry.replace("\\\n", "").split("\n", 1)) for entry in entries]
