"""Rules that read a transcript and provoke nothing. They run under `check` and under every scenario.

A module of this package that defines `family = RuleFamily(...)` is found without being listed anywhere.
"""

from dataclasses import replace

from wirelab.protocol.rules.base import Rule, RuleFamily, Violation
from wirelab.protocol.rules.conversation import Conversation, Message
from wirelab.protocol.rules.registry import plugin_errors, transcript_families
from wirelab.protocol.wire.frames import Transcript

__all__ = ["Rule", "RuleFamily", "Violation", "judge"]


def judge(transcript: Transcript) -> list[Violation]:
    """Every violation that the transcript shows."""
    conversation = Conversation(transcript)
    found: list[Violation] = []
    for family in transcript_families():
        with plugin_errors(family.plugin):
            found += (each for function in family.judges for each in function(conversation))
    by_frame = {id(message.frame): message for message in conversation.messages} if found else {}
    return [_in_context(each, transcript.revision, by_frame) for each in found]


def _in_context(violation: Violation, revision: str, by_frame: dict[int, Message]) -> Violation:
    """Adds the revision, and for a rule that named no subject, what the offending reply was asked for."""
    message = by_frame.get(id(violation.frames[-1])) if violation.frames else None
    request = message.partner if message and not message.method else None
    if violation.subject or not request:
        return replace(violation, revision=revision)
    return replace(violation, revision=revision, subject=request.subject, tool=violation.tool or request.tool)
