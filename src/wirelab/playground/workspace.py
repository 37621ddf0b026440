"""What all browser tabs share: the servers and models on offer, the labs, and the commands under way."""

import contextlib
import os
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from wirelab._util.errors import InputError
from wirelab._util.secrets import redact
from wirelab.lab.config import LabConfig
from wirelab.lab.connector import find_identity
from wirelab.lab.flags import ConnectionFlags, LabSettings
from wirelab.lab.lab import Lab
from wirelab.lab.opening import OpenTarget, find_target, open_target
from wirelab.lab.targets import Target, checked_headers, parse_target
from wirelab.lab.upstream.relays import EVERY_API
from wirelab.llm.errors import LLMSetupError
from wirelab.llm.settings import PROVIDERS, LLMSettings, configured, environment, resolve
from wirelab.playground.commands import CommandLine, LatestCommands


@dataclass(frozen=True)
class ServerChoice:
    """What the browser asks for."""

    server: str  # one of Workspace.servers, or else a URL
    transport: str | None = None
    revision: str | None = None
    identity: str | None = None
    token: str = field(default="", repr=False)
    ca: str = ""  # these three are paths of PEM files
    cert: str = ""
    key: str = ""
    disposable: bool = False  # the server's writes are shown, and thrown away with the connection

    def describe(self) -> str:
        """Names the server, with whatever narrows it."""
        parts = {"": self.server, "over ": self.transport, "at ": self.revision, "as ": self.identity}
        return redact(" ".join(word + value for word, value in parts.items() if value))


class Workspace:
    def __init__(self, targets: Sequence[str], flags: ConnectionFlags, models: "ModelMenu") -> None:
        self.flags = flags
        self.models = models
        self.revision = flags.one_revision
        config = flags.finder.lab()
        self.folder = config.folder if config else Path.cwd()
        self.servers = list(dict.fromkeys(targets)) or flags.finder.names()
        self._closing = contextlib.ExitStack()
        self.lab = self._new_lab(config, flags.lab_settings)
        if flags.identity:
            find_identity(self.lab.identities, flags.identity)
        for text in targets:
            self.target(ServerChoice(text))
        self._labs = {(True, flags.tls): self.lab}  # by whether they are the user's own servers, and by certificates
        self._starting = threading.Lock()
        self.commands = self._closing.enter_context(LatestCommands())

    def target(self, choice: ServerChoice) -> Target:
        """Resolves what a browser names. Only a server on offer can be a command."""
        if choice.server in self.servers:
            return find_target(choice.server, self.flags, transport=choice.transport)
        if not re.match(r"https?://", choice.server, re.IGNORECASE):
            raise InputError("Type a URL that begins with http:// or https://. A command cannot be started from here.")
        target = parse_target(choice.server, choice.transport)
        headers = checked_headers({"authorization": f"Bearer {choice.token}"} if choice.token else {})
        return replace(target, endpoints=(replace(target.endpoints[0], headers=headers),))

    def open(self, choice: ServerChoice) -> OpenTarget:
        """Starts the server, if the lab runs it and it is not running."""
        target, flags, is_own = self.target(choice), self.flags_for(choice), choice.server in self.servers
        with self._starting:
            if choice.disposable:  # each connection has files of its own
                lab = self._new_lab(self.lab.config, flags.lab_settings._replace(disposable=True))
            elif (is_own, flags.tls) in self._labs:
                lab = self._labs[is_own, flags.tls]
            else:
                settings = flags.lab_settings if is_own else LabSettings(timeout=flags.timeout, tls=flags.tls)
                lab = self._labs[is_own, flags.tls] = self._new_lab(self.lab.config if is_own else None, settings)
            lab.forget_failures()
            # A login is made in the sidebar, not at the terminal that started the playground.
            return open_target(target, flags, lab=lab)._replace(attended=False, owns_lab=choice.disposable)

    def _new_lab(self, config: LabConfig | None, settings: LabSettings) -> Lab:
        lab = self._closing.enter_context(Lab(config, settings))
        lab.relays.watched.add(EVERY_API)
        return lab

    def flags_for(self, choice: ServerChoice) -> ConnectionFlags:
        """A typed URL gets none of the headers and identities that were meant for the user's own servers."""
        paths = (choice.ca, choice.cert, choice.key)
        ca, cert, key = (Path(os.path.expanduser(path)) if path else None for path in paths)
        if choice.server in self.servers:
            own = replace(self.flags, identity=choice.identity, protocols=())
            return replace(own, ca=ca, cert=cert, key=key) if ca or cert or key else own
        headers = [f"Authorization: Bearer {choice.token}"] if choice.token else []
        return ConnectionFlags(
            headers=headers, timeout=self.flags.timeout, trace=self.flags.trace, ca=ca, cert=cert, key=key
        )

    def command_flags(self, choice: ServerChoice) -> list[str]:
        """The flags with which a command reaches the server as it was chosen."""
        self.target(choice)  # it refuses a typed command
        usual = self.flags.transports if choice.server in self.servers else ()
        transports = [choice.transport] if choice.transport else usual
        revisions = [choice.revision] if choice.revision else []
        return replace(self.flags_for(choice), transports=transports, protocols=revisions).to_repeat(narrowed=True)

    def aimed_command(self, name: str, choice: ServerChoice, flags: Sequence[str]) -> CommandLine:
        """A command whose TARGET is the chosen server."""
        return CommandLine(name, [choice.server], [*self.command_flags(choice), *flags], choice.describe())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()


class ModelMenu:
    """The LLMs that a browser may choose among. It names a provider and a model, never an address or a key."""

    def __init__(self, provider: str | None = None, model: str | None = None, base_url: str | None = None) -> None:
        self._given = resolve(provider, model, base_url) if provider or model or base_url else None

    def first(self) -> str | None:
        """The provider to begin with."""
        with contextlib.suppress(LLMSetupError):
            return (self._given or resolve()).provider
        return None

    def ready(self) -> list[str]:
        return [*configured(), *([self._given.provider] if self._given else [])]

    def usual_model(self, provider: str) -> str:
        if self._given and self._given.provider == provider:
            return self._given.model
        return environment().get(f"{provider.upper()}_MODEL", PROVIDERS[provider].model)

    def settings(self, provider: str, model: str) -> LLMSettings:
        """--base-url holds for its own provider only, so that it is never sent another's key."""
        base_url = self._given.base_url if self._given and self._given.provider == provider else None
        return resolve(model=f"{provider}:{model.strip() or self.usual_model(provider)}", base_url=base_url)
