"""Rules that read a transcript and provoke nothing. They run under `check` and under every scenario."""

from wirelab.protocol.rules import capabilities, content, framing, http, progress, replies, stateless, tool_schemas
from wirelab.protocol.rules.base import Rule, Violation
from wirelab.protocol.rules.conversation import Conversation
from wirelab.protocol.wire.frames import Transcript

__all__ = ["FAMILIES", "Rule", "Violation", "judge"]

FAMILIES = (framing, replies, content, tool_schemas, capabilities, progress, stateless, http)


def judge(transcript: Transcript) -> list[Violation]:
    conversation = Conversation(transcript)
    return [violation for family in FAMILIES for violation in family.judge(conversation)]
