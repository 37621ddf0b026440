"""The REPL's commands."""

import contextlib
import shlex
from collections import deque
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import click

from wirelab._util.errors import InputError, suggestion
from wirelab._util.templates import as_text
from wirelab._util.text import one_line
from wirelab.cli.output import announce, say, say_all
from wirelab.cli.talk import listing
from wirelab.cli.talk.assistant import Assistant
from wirelab.cli.talk.caller import Answered, Caller, Pairs
from wirelab.cli.talk.interview import Interviewer
from wirelab.interactive.arguments import json_object, split_pairs, split_words
from wirelab.interactive.catalog import ServerFailed
from wirelab.interactive.live_call import LOG_LEVELS
from wirelab.interactive.questions import Respondent, root_uri
from wirelab.interactive.saving import Saver, observation_of
from wirelab.lab.opening import OpenTarget
from wirelab.program.recording.observation import Observation
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.frames import Frame
from wirelab.reports.record import record_frame
from wirelab.reports.trace import frame_lines
from wirelab.values.schemas import choices, members, types_of

COMMANDS = {
    "tools": ("[NAME]", "List the tools, or show one with its schema"),
    "resources": ("", "List the resources and their templates"),
    "prompts": ("[NAME]", "List the prompts, or show one"),
    "execute": ("TOOL [KEY=VALUE... | {JSON}]", "Call a tool; `call` is the same"),
    "read": ("URI", "Read a resource"),
    "prompt": ("NAME [KEY=VALUE... | {JSON}]", "Get a prompt"),
    "roots": ("[FOLDER...]", "Set the roots that the server is told of; with none, clear them"),
    "logs": ("LEVEL", "Ask for the server's log messages, from debug to emergency"),
    "status": ("", "Show the connection, and whether the server answers"),
    "trace": ("[on|off]", "Show every frame, beginning with the last command's"),
    "save": ("FILE", "Write what was typed so far as a scenario"),
    "ask": ("QUESTION", "Ask an LLM that has the server's tools"),
    "ai-status": ("", "Show the model, and the providers that are configured"),
    "ai-switch": ("PROVIDER [MODEL]", "Go on with another model"),
    "clear": ("", "Clear the screen"),
    "help": ("", "Show this"),
    "exit": ("", "Leave; so does Ctrl-D. Ctrl-C cancels a call"),
}
_ALIASES = {"call": "execute", "quit": "exit", "?": "help"}
_NAMES_OF = {"execute": "tools", "tools": "tools", "prompt": "prompts", "prompts": "prompts", "read": "resources"}
_KEPT_FRAMES = 200  # a few screens, for `trace` to show after the fact


class Shell:
    def __init__(self, opened: OpenTarget, text: str, ask: Callable[[str], str], assistant: Assistant) -> None:
        """`text` is the TARGET as it was typed, and `ask` puts a question to the person."""
        self._opened, self._text = opened, text
        self._assistant, self._interviewer = assistant, Interviewer(ask, assistant.sample)
        self._given_roots: list[str] = []
        self._log_level: str | None = None
        self._began = perf_counter()
        self._tracing = opened.flags.trace
        self._frames: deque[Frame] = deque(maxlen=_KEPT_FRAMES)  # of the last command that sent anything
        self._is_new_command = False
        self._typed: list[Observation] = []
        self._savers: dict[Path, Saver] = {}
        self._connect()

    def _connect(self) -> None:
        respondent = self._respondent = Respondent(self._interviewer.put, self._given_roots)
        self.caller = Caller(respondent.connect(self._opened, on_frame=self._on_frame), respondent)
        self.caller.log_level = self._log_level
        self._is_lost = False

    def _connected(self) -> Caller:
        if self._is_lost or self.caller.session.router.ended:
            self.caller.session.close()
            self._connect()
            announce("The connection had ended; this is a new one.")
        return self.caller

    def prefetch(self) -> None:
        """For completion, which must not wait for the server."""
        for kind in filter(self.caller.catalog.declares, ("tools", "prompts", "resources")):
            with contextlib.suppress(ServerFailed):
                self.caller.catalog.fetch(kind)

    def run(self, line: str) -> bool:
        """False once the person wants to leave."""
        name, rest = _first_word(line)
        name = _ALIASES.get(name, name)
        if not name or name.startswith("#") or name == "exit":
            return name != "exit"
        if name not in COMMANDS:
            is_tool = name in self.caller.catalog.known.get("tools", ())
            hint = f" To call the tool: execute {name}" if is_tool else suggestion(name, COMMANDS)
            raise InputError(f"there is no command '{one_line(name, 60)}'.{hint}")
        usage = COMMANDS[name][0]
        if (rest and not usage) or (not rest and usage[:1].isupper()):
            raise InputError(f"usage: {name} {usage}")
        self._is_new_command = True
        try:
            getattr(self, f"_{name.replace('-', '_')}")(*([rest] if usage else []))
        except ServerFailed as error:
            self._is_lost = error.reply.outcome == Outcome.DISCONNECTED or _is_session_gone(error, self.caller)
            raise
        finally:
            with self._interviewer.busy:  # a question that is still open has the terminal
                pass
        return True

    def _tools(self, name: str) -> None:
        self._list("tools", name)

    def _prompts(self, name: str) -> None:
        self._list("prompts", name)

    def _resources(self) -> None:
        self._list("resources")
        with contextlib.suppress(ServerFailed):
            self.caller.catalog.fetch("templates")
        if templates := self.caller.catalog.known.get("templates"):
            say_all(listing.entry_lines("templates", templates, verbose=False, summaries=True))

    def _list(self, kind: str, name: str = "") -> None:
        catalog = self._connected().catalog
        reply, entries = catalog.fetch(kind), catalog.known[kind]
        if name and name not in entries:
            raise InputError(f"the server has no {kind[:-1]} '{one_line(name)}'.{suggestion(name, entries)}")
        lines = listing.entry_lines(kind, {name: entries[name]} if name else entries, bool(name), summaries=True)
        say_all([*lines][1:] if name else lines)
        self._typed.append(Observation("list", kind, {}, reply))

    def _execute(self, rest: str) -> None:
        name, pairs, base = _name_and_arguments(rest)
        self._show(self._connected().call(name, pairs, base))

    def _prompt(self, rest: str) -> None:
        name, pairs, base = _name_and_arguments(rest)
        self._show(self._connected().prompt(name, pairs, base))

    def _read(self, uri: str) -> None:
        self._show(self._connected().read(_unquoted(uri)))

    def _show(self, answered: Answered) -> None:
        if observation := observation_of(answered.call, self.caller.catalog):
            self._typed.append(observation)
        self.caller.show(answered)

    def _roots(self, rest: str) -> None:
        self._given_roots = [*map(root_uri, split_words(rest))]
        self._connected()
        self._respondent.set_roots(self._given_roots)
        announce(f"The roots are now: {', '.join(self._given_roots) or 'none'}")

    def _logs(self, level: str) -> None:
        if level not in LOG_LEVELS:
            raise InputError(f"usage: logs {'|'.join(LOG_LEVELS)}")
        if "logging" not in self._connected().session.server_capabilities:
            raise InputError("the server does not declare logging")
        self._log_level = self.caller.log_level = level

    def _status(self) -> None:
        session = self._connected().session
        say_all(listing.connection_lines(session))
        reply = session.still_answers()
        if reply.outcome not in (Outcome.OK, Outcome.RPC_ERROR) or reply.status >= 400:
            raise ServerFailed("the server does not answer", reply, session)
        say(f"  {'state':<14}connected; it answers in {reply.seconds * 1000:.1f} ms")

    def _trace(self, choice: str) -> None:
        if choice not in ("", "on", "off"):
            raise InputError("usage: trace [on|off]")
        was_tracing, self._tracing = self._tracing, choice == "on" or (not choice and not self._tracing)
        for frame in [*self._frames] if self._tracing and not was_tracing else ():
            self._print(frame)
        announce(f"Tracing is {'on' if self._tracing else 'off'}.")

    def _on_frame(self, frame: Frame) -> None:
        if self._is_new_command and frame.direction == "sent":
            self._is_new_command = False
            self._frames.clear()
        self._frames.append(frame)
        if self._tracing:
            self._print(frame)

    def _print(self, frame: Frame) -> None:
        say_all(frame_lines(record_frame(frame, self._began)), err=True)

    def _save(self, name: str) -> None:
        if not self._typed:
            raise InputError("there is nothing to save yet: call a tool first")
        path = Path(_unquoted(name)).expanduser()
        saver = self._savers[path] = self._savers.get(path) or Saver(path, self._text, self._opened)
        saver.save(self._typed)
        announce("\n".join(saver.advice()))

    def _ask(self, question: str) -> None:
        self._assistant.ask(question, self._connected().session)

    def _ai_status(self) -> None:
        self._assistant.status()

    def _ai_switch(self, rest: str) -> None:
        self._assistant.switch(rest.split())

    def _clear(self) -> None:
        click.clear()

    def _help(self) -> None:
        say_all(f"  {f'{name} {usage}':<38}{about}" for name, (usage, about) in COMMANDS.items())

    def offers(self, before: list[str], typed: str) -> dict[str, str]:
        if not before:
            return {name: about for name, (_, about) in COMMANDS.items()}
        command = _ALIASES.get(before[0], before[0])
        if command == "trace":
            return {"on": "", "off": ""}
        if command == "logs":
            return dict.fromkeys(LOG_LEVELS, "")
        kind = _NAMES_OF.get(command, "")
        entries = self.caller.catalog.known.get(kind, {})
        if len(before) == 1:
            return {name: str(entry.get("description") or "") for name, entry in entries.items()}
        schema = listing.schema_of(kind, entries.get(before[1], {})) if command in ("execute", "prompt") else None
        known, (key, equals, _) = members(schema, schema), typed.partition("=")
        if equals:
            booleans = [True, False] if "boolean" in types_of(known.get(key), schema) else []
            values = choices(known.get(key), schema) or booleans
            return {f"{key}={shlex.quote(as_text(value))}": "" for value in values}
        given = {word.partition("=")[0] for word in before[2:]}
        return {
            f"{name}=": f"{listing.type_text(member, schema)} {dig(member, 'description') or ''}"
            for name, member in known.items()
            if name not in given
        }


def _is_session_gone(error: ServerFailed, caller: Caller) -> bool:
    return caller.session.session_id is not None and error.reply.status in (400, 404)


def _first_word(text: str) -> tuple[str, str]:
    first, *rest = text.split(maxsplit=1) or [""]
    return first, "".join(rest).strip()


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def _name_and_arguments(text: str) -> tuple[str, Pairs, dict[str, Any]]:
    name, rest = _first_word(text)
    if _unquoted(rest).startswith("{"):
        return name, {}, json_object(_unquoted(rest), "the text after the name")
    return name, split_pairs(split_words(rest)), {}
