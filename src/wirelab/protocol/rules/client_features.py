"""Rules on what a server asks of its client: elicitation and sampling."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from wirelab._util.text import one_line, show_json
from wirelab.protocol import json_schema
from wirelab.protocol.revisions import Feature
from wirelab.protocol.rules.base import RuleFamily, Violation
from wirelab.protocol.rules.conversation import Conversation
from wirelab.protocol.wire.codec import dig, objects
from wirelab.protocol.wire.envelopes import ASKS
from wirelab.protocol.wire.frames import Frame

family = RuleFamily("Elicitation and sampling")

FORM = family.rule(
    "elicitation-request",
    "fail",
    "Each field of a form is a string, a number, a boolean or a choice of strings.",
    "Elicitation: Requested Schema",
    "Flatten the form. For an optional field, leave it out of `required` rather than allowing null.",
)
URL = family.variant(
    FORM,
    "fail",
    "An elicitation by URL has a valid URL.",
    "Elicitation: URL Mode Elicitation Requests",
    "Send a whole URL.",
)
URL_ERROR = family.variant(
    FORM,
    "fail",
    "The error -32042 lists the elicitations that it needs, each by URL and with an `elicitationId`.",
    "Elicitation: URL Elicitation Required Error",
    "List them in data.elicitations.",
)
SECRET_IN_FORM = family.rule(
    "secret-in-form",
    "warn",
    "A form does not ask for a password, a key or a card's number.",
    "Elicitation: User Interaction Model",
    "Ask by URL, so that the secret does not pass through the client. This is a MUST, but a name is no proof.",
)
TOOL_RESULTS = family.rule(
    "sampling-messages",
    "fail",
    "In sampling, a message that uses tools is followed by one with their results, and with nothing else.",
    "Sampling: Message Content Constraints",
    "Answer each tool_use with a tool_result of the same id, all in the next user message.",
)

_URL_REQUIRED = -32042
_URL = re.compile(r"(?!https?:(?!//[^/?#]))[a-z][a-z0-9+.-]*:\S+", re.I)
_SECRET = re.compile(
    r"(.*[_-])?(password|passphrase|api[_-]?key|(access|auth)[_-]?token|card[_-]?number|cvv|cvc)", re.I
)


@family.reply_judge
def judge(conversation: Conversation) -> Iterator[Violation]:
    for question, message in conversation.questions():
        method, params = dig(question, "method"), dig(question, "params")
        if method == ASKS["sampling"]:
            yield from _tool_results(objects(dig(params, "messages")), message.frame)
        elif method == ASKS["elicitation"] and dig(params, "mode") == "url":
            yield from _url(params, message.frame)
        elif method == ASKS["elicitation"]:
            yield from _form(dig(params, "requestedSchema"), message.frame, conversation.has(Feature.MULTI_SELECT))
    if conversation.has(Feature.URL_ELICITATION) and not conversation.stateless:
        for message in conversation.received:
            if dig(message.body, "error", "code") == _URL_REQUIRED:
                yield from _url_error(objects(dig(message.body, "error", "data", "elicitations")), message.frame)


def _form(schema: Any, frame: Frame, has_multi_select: bool) -> Iterator[Violation]:
    for name, field in json_schema.properties(schema).items():
        kind, shown = dig(field, "type"), one_line(name, 60)
        is_choice = (
            has_multi_select and kind == "array" and (dig(field, "items", "enum") or dig(field, "items", "anyOf"))
        )
        if kind not in ("string", "number", "integer", "boolean") and not is_choice:
            text = f"the form's field '{shown}' is {show_json(field, 80)}, which no client has to show"
            yield FORM.broken(text, frame, cause="field", subject=name)
        elif kind == "string" and _SECRET.fullmatch(name):
            yield SECRET_IN_FORM.broken(f"a form asks for '{shown}'", frame, subject=name)


def _url(params: Any, frame: Frame) -> Iterator[Violation]:
    if isinstance(url := dig(params, "url"), str) and not _URL.fullmatch(url):
        yield URL.broken(f"an elicitation sends the user to {show_json(url, 80)}, which is no URL", frame, cause="url")


def _url_error(listed: list[dict[str, Any]], frame: Frame) -> Iterator[Violation]:
    if not listed or not all(each.get("mode") == "url" and "elicitationId" in each for each in listed):
        text = "the error -32042 does not list elicitations by URL, each with an elicitationId"
        yield URL_ERROR.broken(text, frame, cause="-32042")
    for params in listed:
        yield from _url(params, frame)


def _tool_results(messages: list[dict[str, Any]], frame: Frame) -> Iterator[Violation]:
    turns = [objects(each.get("content")) or objects([each.get("content")]) for each in messages]
    for turn, following in pairwise([*turns, []]):
        answered = {str(block.get("toolUseId")) for block in following if block.get("type") == "tool_result"}
        if len(kinds := {str(block.get("type")) for block in turn}) > 1 and "tool_result" in kinds:
            yield TOOL_RESULTS.broken("a sampling message mixes tool results with other content", frame)
        elif lacking := {str(block.get("id")) for block in turn if block.get("type") == "tool_use"} - answered:
            yield TOOL_RESULTS.broken(
                f"the tool use {show_json(min(lacking), 60)} is not followed by its result", frame
            )
