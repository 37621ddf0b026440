"""The rule that a server keeps its secrets out of what it sends."""

import re
from collections.abc import Iterator
from typing import Any

from wirelab._util import secrets
from wirelab._util.text import one_line
from wirelab.protocol.rules.base import Rule, RuleFamily, Violation
from wirelab.protocol.rules.conversation import Conversation
from wirelab.protocol.wire.codec import encode
from wirelab.protocol.wire.content import text_of
from wirelab.protocol.wire.frames import Frame

family = RuleFamily("Secrets")

_FIX = "Never quote settings, headers or a request's URL: what a tool says goes to a model's provider, and into logs."
SECRET_LEAKED = family.rule(
    "secret-leaked", "fail", "No result or error holds a secret that the server was started or called with.", "", _FIX
)
SECRET_LIKELY = family.variant(
    SECRET_LEAKED, "warn", "No error holds what looks like a key, a token or a password.", ""
)
# A MUST, but a warning: no client can be sure that a text is a live secret.
SECRET_LOGGED = family.variant(SECRET_LEAKED, "warn", "No log message holds one either.", "Logging: Security")

# In each, the last group is the secret.
_FORMS = (
    r"\b((?:sk|rk)[-_][\w-]{20,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|xox[abprs]-[\w-]{20,})",
    r"\b(AKIA[A-Z0-9]{16}|AIza[\w-]{35}|eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{20,})",
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:\s|\\n)*([A-Za-z0-9+/]{20,})",
    r"://[^\s:/@]*:([^\s/@]{4,})@",
    r"(?i)\b(?:bearer|basic) ((?=[\w.~+/-]*\d)[\w.~+/-]{16,}=*)",
    r"(?i)(?:api[_-]?key|secret(?:[_-]?key)?|passw(?:or)?d|(?:access|auth|api|refresh)[_-]?(?:token|key)|[?&](?:key|token))"
    r"""\\?["']?(?:=|: ?)\\?["']?((?=[^\s"'&,;)]*\d)[^\s"'\\&,;)]{8,})""",
)
_STAND_IN = re.compile(r"xxx|\*\*|\.\.\.|…|[<\[{$]|your|example|redacted|^(pass(word)?|secret)$", re.I)
_SHORTEST = 8  # characters; a shorter secret may turn up in a reply by chance
_SEARCHED = 20_000  # characters of an error, so that a huge one costs the patterns little time


@family.reply_judge
def judge(conversation: Conversation) -> Iterator[Violation]:
    for request, frame, result in conversation.outcomes:
        is_error = result.get("isError") is True
        if rule := _broken_rule(conversation, frame, text_of(result) if is_error else None):
            text = f"the {'error' if is_error else 'result'} of '{one_line(request.subject, 80)}' holds a secret"
            yield rule.broken(text, request.frame, frame, subject=request.subject, tool=request.tool)
    for message in conversation.received:
        if message.method == "notifications/message":
            if _broken_rule(conversation, message.frame, message.param("data")):
                yield SECRET_LOGGED.broken("a log message holds a secret", message.frame, cause="log")
        elif (error := message.body.get("error")) and (rule := _broken_rule(conversation, message.frame, error)):
            yield rule.broken("a JSON-RPC error holds a secret", message.frame)


def _broken_rule(conversation: Conversation, frame: Frame, suspect: Any) -> Rule | None:
    """Known secrets are sought in the whole frame, and what looks like one in `suspect`, which no report then shows."""
    given = [each for each in secrets.certain_in(frame.data.decode(errors="replace")) if len(each) >= _SHORTEST]
    likely = []
    if suspect:
        text = (suspect if isinstance(suspect, str) else encode(suspect).decode())[:_SEARCHED]
        likely = [each for form in _FORMS for each in re.findall(form, text) if not _STAND_IN.search(each)]
    # What the client has put into a message is its own to get back.
    leaked = {each for each in (*given, *likely) if not conversation.is_echo(each, frame)}
    for secret in leaked:
        secrets.remember(secret, is_given=False)
    return SECRET_LEAKED if leaked.intersection(given) else SECRET_LIKELY if leaked else None
