"""The examples in the manual, so that tests can run them."""

import re
import textwrap

from tests.support import ROOT


def blocks(page, language):
    """The text of each fenced block of that language in a page, such as "docs/scenarios.md"."""
    text = (ROOT / page).read_text(encoding="utf-8")
    return [textwrap.dedent(body) for body in re.findall(rf"^ *```{language}\n(.*?)^ *```$", text, re.S | re.M)]


def commands(page):
    """Each `$ command` of the page's console blocks, with the output that is shown beneath it."""
    entries = (entry for block in blocks(page, "console") for entry in re.split(r"^\$ ", block, flags=re.M)[1:])
    return [tuple(entry.replace("\\\n", "").split("\n", 1)) for entry in entries]
