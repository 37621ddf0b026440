"""Rules on lists that come in pages."""

from collections.abc import Iterator

from wirelab._util.text import one_line
from wirelab.protocol.outcomes import Cause
from wirelab.protocol.rules.base import RuleFamily, Violation
from wirelab.protocol.rules.conversation import Conversation

family = RuleFamily("Pagination")

CURSOR_LOOP = family.rule(
    "cursor-loop",
    "fail",
    "Following `nextCursor` comes to an end, and for tools within the time-out.",
    "Pagination",
    "Read params.cursor, and leave nextCursor out of the last page.",
)
LIST_TOO_LONG = family.variant(
    CURSOR_LOOP,
    "warn",
    "Resources and prompts too can be listed within the time-out.",
    "",
    "Send larger pages, or offer a template in place of a long list.",
)


@family.judge
def judge(conversation: Conversation) -> Iterator[Violation]:
    """The client leaves a note when it gives up on a list."""
    for note in conversation.frames:
        if note.cause is Cause.ENDLESS_PAGES:
            paging = (each for each in conversation.messages if each.sent and each.param("cursor") is not None)
            for last in [each for each in paging if each.frame.at <= note.at][-1:]:
                rule = CURSOR_LOOP if last.method == "tools/list" else LIST_TOO_LONG
                yield rule.broken(one_line(note.data, 300), last.frame, note, subject=last.method)
