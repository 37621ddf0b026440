"""Writes a session as a scenario, for the REPL's `save`, `proxy --record` and the playground."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from wirelab._util.secrets import redact
from wirelab._util.text import count
from wirelab.interactive.catalog import Catalog
from wirelab.interactive.live_call import LiveCall
from wirelab.lab.flags import ConnectionFlags
from wirelab.lab.targets import Target
from wirelab.program.recording.live import LiveRecording
from wirelab.program.recording.observation import ANSWERED, Observation
from wirelab.program.recording.writer import refuse_existing
from wirelab.protocol.revisions import era


def observation_of(call: LiveCall, catalog: Catalog) -> Observation | None:
    """What a scenario needs to repeat a call, if the server has answered it."""
    if not call.ended.is_set() or call.reply.outcome not in ANSWERED:
        return None
    tool = catalog.known.get("tools", {}).get(call.subject, {})
    asked = (call.verb, call.subject, call.arguments)
    return Observation(*asked, call.reply, {**call.answers}, tool, era(call.session.revision), call.as_task)


class Saver:
    """May write its file again and again, but never one that was there before."""

    def __init__(
        self, path: Path, text: str, target: Target, flags: ConnectionFlags, write: Callable[[str], None]
    ) -> None:
        """`text` is the TARGET as it was typed, and `write` puts a text in the file."""
        refuse_existing(path)
        self._path, self._text, self._flags, self._write = path, text, flags, write
        self._server = text if target.label == text and text in flags.finder.names() else None
        self._recording = LiveRecording(self._server, flags.identity)
        self._steps = 0

    def save(self, observations: Sequence[Observation], is_last: bool = True) -> None:
        """Adds these to the ones that were saved before, and writes the file."""
        recording = self._recording
        recording.add(observations)
        if is_last and self._steps:
            recording.start_over()
        if recording.steps:
            self._write(recording.text())
            self._steps = recording.steps

    def advice(self) -> Iterator[str]:
        if not self._steps:
            yield f"The server answered nothing that a scenario can repeat, so {self._path} was not written."
            return
        aim = [] if self._server else ["--target", self._text]
        aim += [word for transport in self._flags.transports for word in ("--transport", transport)]
        aim += [word for revision in self._flags.protocols for word in ("--protocol", revision)]
        words = ["wirelab", "run", str(self._path), *aim, *self._flags.to_repeat()]
        yield f"Wrote {count(self._steps, 'step')} to {self._path}. To replay: {shlex.join(map(redact, words))}"
        if self._recording.hider.unset:
            yield f"Secrets were left out. Set {', '.join(self._recording.hider.unset)} in the environment first."
