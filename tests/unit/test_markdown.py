"""Any text stays text in a Markdown report."""

from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from wirelab._util import limits
from wirelab.reports import markdown

MARKUP = st.lists(st.sampled_from([*"`|\\*_<>[]()#@!~&:\n a", "```", "<b>", "www.a.example", "@bob"])).map("".join)
PARSER = MarkdownIt("js-default", {"html": True})


@settings(derandomize=True, deadline=None, database=None)
@given(MARKUP)
def test_a_cell_keeps_to_its_column_and_is_plain_or_code(text):
    tokens = PARSER.parse(markdown.table([["a", "b"], [text, "end"]]))
    *_, cell, last = (token for token in tokens if token.type == "inline")
    assert last.content == "end"
    for child in cell.children:
        assert child.type == "code_inline" or (child.type == "text" and set(child.content) <= set("a "))


@settings(derandomize=True, deadline=None, database=None)
@given(MARKUP.filter(str.strip))
def test_a_fence_holds_all_of_its_text(text):
    assert [(token.type, token.content) for token in PARSER.parse(markdown.fenced([text]))] == [("fence", text + "\n")]


def test_a_long_report_fits_a_comment_and_says_what_it_left_out():
    text = markdown.document("title", [markdown.fenced(["x" * 1000])] * 100)
    assert len(text) <= limits.MARKDOWN_CHARACTERS and "No room for 41 more sections" in text
