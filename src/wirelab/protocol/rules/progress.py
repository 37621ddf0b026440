"""Rules on progress notifications."""

from collections import Counter
from collections.abc import Iterator

from wirelab._util.text import show_json
from wirelab.protocol.json_schema import is_number
from wirelab.protocol.rules.base import RuleFamily, Violation
from wirelab.protocol.rules.conversation import Conversation, Message
from wirelab.protocol.rules.http import TWO_STREAMS
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.frames import Exchange

family = RuleFamily("Progress")

PROGRESS_TOKEN = family.rule(
    "progress-token",
    "fail",
    "Progress carries the token of a request that is still running.",
    "Progress: Behavior Requirements",
    "Copy _meta.progressToken as it came, send no progress without one, and none after the reply.",
)
PROGRESS_ORDER = family.rule(
    "progress-order",
    "fail",
    "Progress rises with each notification.",
    "Progress: Progress Flow",
    "Report a running total, and skip a notification that would not raise it.",
)
PROGRESS_TOTAL = family.rule(
    "progress-total",
    "warn",
    "Progress stays within its total.",
    "",
    "Give both in one unit, or leave the total out.",
)


@family.judge
def judge(conversation: Conversation) -> Iterator[Violation]:
    uses = Counter(repr(message.param("_meta", "progressToken")) for message in conversation.messages if message.sent)
    requests: dict[str, Message] = {}
    latest: dict[tuple[str, Exchange | None], Message] = {}  # each stream has an order of its own
    firsts: dict[tuple[str, str], Message] = {}  # by token and value
    finished: set[Message] = set()
    for message in conversation.messages:
        if message.sent:
            if (token := message.param("_meta", "progressToken")) is not None:
                requests[repr(token)] = message
        elif message.partner:
            finished.add(message.partner)
        elif message.method == "notifications/progress":
            token = message.param("progressToken")
            key, shown, frame = repr(token), show_json(token, 60), message.frame
            if key not in requests:
                yield PROGRESS_TOKEN.broken(f"progress came with the token {shown}, which no request had", frame)
            elif uses[key] == 1:  # a token that the client used twice has no one order
                reply = requests[key].partner if requests[key] in finished else None
                # Two streams have no order between them, and a task goes on after its reply.
                if reply and reply.frame.exchange is frame.exchange and not _is_task(reply):
                    yield PROGRESS_TOKEN.broken(f"progress for {shown} came after the reply", reply.frame, frame)
                else:
                    yield from _values(latest.get((key, frame.exchange)), message)
                    first = firsts.setdefault((key, repr(message.param("progress"))), message)
                    if first.frame.exchange is not frame.exchange and first.body == message.body:
                        yield TWO_STREAMS.broken("one progress notification came on two streams", first.frame, frame)
                latest[key, frame.exchange] = message


def _is_task(reply: Message) -> bool:
    return dig(reply.body, "result", "task") is not None or dig(reply.body, "result", "resultType") == "task"


def _values(previous: Message | None, message: Message) -> Iterator[Violation]:
    now, total = message.param("progress"), message.param("total")
    if not is_number(now):
        return
    if is_number(total) and 0 < total < now:
        yield PROGRESS_TOTAL.broken(f"progress {now} is beyond its total of {total}", message.frame)
    if previous and is_number(before := previous.param("progress")) and now <= before:
        yield PROGRESS_ORDER.broken(f"progress went from {before} to {now}", previous.frame, message.frame)
