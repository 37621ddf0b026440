"""The scenario of a session that is still going on, at a cost that is linear in its length."""

from collections.abc import Iterable
from dataclasses import replace

from wirelab._util import secrets
from wirelab.program.recording.hiding import Hider
from wirelab.program.recording.observation import Observation
from wirelab.program.recording.writer import SessionRecording


class LiveRecording:
    """Keeps each step's text, and writes again only the steps that a later request changes."""

    def __init__(self, server: str | None, identity: str | None, isolated: bool = False) -> None:
        self._server, self._identity, self._isolated = server, identity, isolated
        self._observations: list[Observation] = []
        self._secrets_in_text = 0
        self.start_over()

    def start_over(self) -> None:
        """Writes every step anew, in the order in which the requests were sent, and with all that is known by now."""
        self.hider = Hider()
        self._recording = SessionRecording(self._server, self._identity, self.hider)
        self._texts: dict[int, str] = {}
        self._recording.add(sorted(self._observations, key=lambda observation: observation.reply.started))

    def add(self, observations: Iterable[Observation]) -> None:
        new = sorted(observations, key=lambda observation: observation.reply.started)
        self._observations += new
        self._recording.add(new)

    @property
    def steps(self) -> int:
        return len(self._recording.steps.requests)

    def text(self) -> str:
        text = self._text()
        if _count_secrets(text) > self._secrets_in_text:  # a value in an earlier step has turned out to be one
            self.start_over()
            text = self._text()
            self._secrets_in_text = _count_secrets(text)
        return text

    def _text(self) -> str:
        self._texts |= {index: step.text() for index, step in self._recording.steps.changed().items()}
        head = replace(self._recording.file([]), keys={"isolated": self._isolated}).head()
        return head + "\n\n".join(self._texts.values()) + "\n"


def _count_secrets(text: str) -> int:
    return len(secrets.split_off(text)) // 2
