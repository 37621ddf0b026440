"""Rules that read a transcript and provoke nothing. They run under `check` and under every scenario.

A module of this package that defines `family = RuleFamily(...)` is found without being listed anywhere.
"""

from dataclasses import replace

from wirelab.protocol.rules.base import Rule, RuleFamily, Violation
from wirelab.protocol.rules.conversation import Conversation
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
    return [replace(each, revision=transcript.revision) for each in found]
