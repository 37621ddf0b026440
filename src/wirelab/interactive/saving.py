"""Writes a session as a scenario, for the REPL's `save`, `proxy --record` and the playground."""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from wirelab._util import limits, secrets
from wirelab._util.files import write_file
from wirelab._util.secret_names import names_a_secret
from wirelab._util.text import count
from wirelab.interactive.catalog import Catalog
from wirelab.interactive.live_call import LiveCall
from wirelab.lab.opening import OpenTarget
from wirelab.program.recording.live import LiveRecording
from wirelab.program.recording.observation import ANSWERED, Observation
from wirelab.program.recording.writer import refuse_existing
from wirelab.protocol.revisions import era
from wirelab.protocol.session.options import DEFAULT_TIMEOUT


def observation_of(call: LiveCall, catalog: Catalog, identity: str | None = None) -> Observation | None:
    """What a scenario needs to repeat a call, if the server has answered it."""
    if not call.ended.is_set() or call.reply.outcome not in ANSWERED:
        return None
    tool, answers = catalog.known.get("tools", {}).get(call.subject, {}), {**call.answers}
    seen = Observation(call.verb, call.subject, call.arguments, call.reply, answers, tool, era(call.session.revision))
    seen.task, seen.identity, seen.progress = call.as_task, identity, call.progress is not None
    if call.timeout > min(DEFAULT_TIMEOUT, call.session.timeout):
        # Progress and a task extend a call's time-out, but not one that a step states.
        longest = call.timeout * limits.PROGRESS_TIMEOUTS if seen.progress or call.task else call.timeout
        seen.timeout = min(longest, limits.SECONDS)
    return seen


class Saver:
    """May write its file again and again, but never one that was there before."""

    def __init__(self, path: Path, typed_target: str, opened: OpenTarget) -> None:
        refuse_existing(path)
        self.text = ""  # even if it could not be written
        self._path, self._flags = path, opened.flags
        is_named = opened.target.label == typed_target and typed_target in opened.flags.finder.names()
        self._aim = [] if is_named else ["--target", typed_target]
        self._recording = LiveRecording(typed_target if is_named else None, opened.flags.identity, bool(opened.files))
        self._added: set[Observation] = set()
        self._steps = 0

    def save(self, observations: Sequence[Observation], is_last: bool = True) -> None:
        """Adds those that it has not been given before, and writes the file."""
        recording = self._recording
        recording.add(observation for observation in observations if observation not in self._added)
        self._added.update(observations)
        if is_last and self._steps:
            recording.start_over()
        if recording.steps:
            self.text = recording.text()
            write_file(self._path, self.text)
            self._steps = recording.steps

    def advice(self) -> Iterator[str]:
        if not self._steps:
            yield f"The server answered nothing that a scenario can repeat, so {self._path} was not written."
            return
        words = ["wirelab", "run", str(self._path), *self._aim, *self._flags.to_repeat(narrowed=True)]
        yield f"Wrote {count(self._steps, 'step')} to {self._path}. To replay: {' '.join(map(self._quoted, words))}"
        if self._recording.hider.unset:
            yield f"Secrets were left out. Set {', '.join(self._recording.hider.unset)} in the environment first."

    def _quoted(self, word: str) -> str:
        """The word as a shell takes it, with a variable in place of each secret."""
        parts = secrets.split_off(word)  # plain texts, with a secret between each two
        quoted = [shlex.quote(part) if part else "" for part in parts]
        for place in range(1, len(parts), 2):
            named = re.search(r"([\w-]+)[=:] ?$", parts[place - 1])
            name = named[1] if named and names_a_secret(named[1]) else "token"
            quoted[place] = f'"${self._recording.hider.variable_for(parts[place], name)}"'
        return "".join(quoted)
