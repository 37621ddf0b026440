"""Rules that read a transcript and provoke nothing. They run under `check` and under every scenario."""

from wirelab.checks.rules.base import Rule, Violation
from wirelab.checks.rules.messages import judge_messages
from wirelab.wire.frames import Transcript

__all__ = ["Rule", "Violation", "judge"]


def judge(transcript: Transcript) -> list[Violation]:
    return list(judge_messages(transcript))
