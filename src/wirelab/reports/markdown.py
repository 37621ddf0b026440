"""The run record as Markdown, for a pull request or a CI job's summary.

Foreign text appears only as code, where nothing is markup, a link or a mention.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from click import unstyle

from wirelab._util import limits
from wirelab._util.text import count, printable
from wirelab.reports import console
from wirelab.reports.findings import Block, blocks, body_lines, gap_lines
from wirelab.reports.record import RunRecord

_PLAIN = re.compile(r"[A-Za-z\d ,.%+-]*")
_LINKED = re.compile(r"(?i)\w\.[a-z]|\b[a-z]+-\d|[\da-f]{7}")  # as an address, a ticket or a commit
_ROWS = 100  # of a table, so that it leaves room in a comment for the findings
_BLOCK_CHARACTERS = 6000  # so that one finding leaves room for the others


def render(record: RunRecord, layout: console.Layout | None = None) -> str:
    if layout:
        titled = [(title, table(rows)) for title, rows in layout.tables]
        titled += [(title, fenced(lines)) for title, lines in layout.lists.items()]
        middle = [f"**{_cell(title)}**\n\n{text}" if title else text for title, text in titled if text]
    else:
        middle = [table(console.tool_rows(record)), _grid(record)]
    shown, folded = console.fold_sdk_warnings(blocks(record), record)
    sections = [
        *(f"**INCOMPLETE**\n\n{fenced(lines)}" for lines in gap_lines(record.gaps)),
        table(console.stage_rows(record)),
        *middle,
        fenced([*console.remarks(record), *folded]),
        *(_finding(block, record) for block in sorted(shown, key=lambda block: block.label == "WARN")),
    ]
    return document(f"wirelab {record.command}: {unstyle(console.summary(record, layout))}", sections)


def _grid(record: RunRecord) -> str:
    rows = console.grid_rows(record)
    if rows[1:] and not rows[1][0]:  # a Markdown table has one row of headings
        transport = ""
        for index, name in enumerate(rows.pop(0)[:-1]):
            transport = name or transport
            rows[0][index] = f"{transport} {rows[0][index]}".strip()
    return table([row if rows[0][-1] else row[:-1] for row in rows])


def document(title: str, sections: Iterable[str]) -> str:
    """Joins the sections under a title of our own words, and leaves out the last ones if a comment has no room."""
    parts, room = [f"## {title}"], limits.MARKDOWN_CHARACTERS - len(title) - 100
    waiting = list(filter(None, sections))
    for done, section in enumerate(waiting):
        if (room := room - len(section) - 2) < 0:
            parts.append(f"No room for {count(len(waiting) - done, 'more section')}. The other reports have them all.")
            break
        parts.append(section)
    return "\n\n".join(parts) + "\n"


def table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the heading."""
    if len(rows) < 2:
        return ""
    head, *body = ("| " + " | ".join(map(_cell, row)) + " |" for row in rows[: _ROWS + 1])
    more = [f"\n{count(len(rows) - _ROWS - 1, 'more row')} left out."] if rows[_ROWS + 1 :] else []
    return "\n".join([head, "|" + "---|" * len(rows[0]), *body, *more])


def fenced(lines: Iterable[str]) -> str:
    text = printable(unstyle("\n".join(lines)))
    if len(text) > _BLOCK_CHARACTERS:
        text = f"{text[:_BLOCK_CHARACTERS]}\n... ({len(text):,} characters)"
    fence = _fence(text, 3)
    return f"{fence}text\n{text}\n{fence}" if text.strip() else ""


def code(text: str) -> str:
    text = " ".join(printable(text).split())
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else text and f"`{text}`"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _cell(text: str) -> str:
    text = unstyle(text)
    if text in ("failed", "error", "different", "incomplete"):
        return f"**{text}**"
    # A table is split at its bars before code is looked for, and a backslash would undo a bar's escape.
    return text if _PLAIN.fullmatch(text) and not _LINKED.search(text) else re.sub(r"\\*\|", r"\\|", code(text))


def _finding(block: Block, record: RunRecord) -> str:
    links = dict.fromkeys(_links(block))
    heading = f"**{block.label}** {code(block.heading)}".rstrip()
    return "\n\n".join(
        filter(None, [heading, fenced(line[2:] for line in body_lines(block, record)), ", ".join(links)])
    )


def _links(block: Block) -> Iterator[str]:
    for finding in block.findings:
        if re.fullmatch(r"https://[\w./#%?=&~-]+", finding.spec_url):
            yield f"[What {code(finding.rule)} requires]({finding.spec_url})"
