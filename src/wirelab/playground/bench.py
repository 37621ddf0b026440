"""What all browser tabs share: the servers on offer, the lab that runs them, and the commands under way."""

import contextlib
import os
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from wirelab._util.errors import InputError
from wirelab.lab.connector import find_identity
from wirelab.lab.flags import ConnectionFlags
from wirelab.lab.lab import Lab
from wirelab.lab.opening import OpenTarget, find_target, open_target
from wirelab.lab.settings import LabSettings
from wirelab.lab.targets import Target, checked_headers, parse_target
from wirelab.playground.commands import Commands
from wirelab.playground.desk import Desks
from wirelab.playground.link import CallSettings, Link
from wirelab.playground.models import Models


@dataclass(frozen=True)
class Choice:
    """What the browser asks for."""

    server: str  # one of Bench.servers, or else a URL
    transport: str | None = None
    revision: str | None = None
    identity: str | None = None
    token: str = field(default="", repr=False)
    ca: str = ""  # these three are paths of PEM files
    cert: str = ""
    key: str = ""


class Bench:
    def __init__(self, targets: Sequence[str], flags: ConnectionFlags, models: Models) -> None:
        self.flags = flags
        self.models = models
        self.revision = flags.one_revision
        config = flags.finder.lab()
        self.folder = config.folder if config else Path.cwd()
        self.servers = list(dict.fromkeys(targets)) or flags.finder.names()
        self.lab = Lab(config, flags.lab_settings)
        if flags.identity:
            find_identity(self.lab.identities, flags.identity)
        for text in targets:
            self.target(Choice(text))
        self._labs = {(True, flags.tls): self.lab}  # by whether they are the user's own servers, and by certificates
        self._starting = threading.Lock()
        self._closing = contextlib.ExitStack()
        self._closing.enter_context(self.lab)
        self.desks = self._closing.enter_context(contextlib.closing(Desks()))
        self.commands = self._closing.enter_context(Commands())

    def target(self, choice: Choice) -> Target:
        """The one gate for what a browser names: only a server on offer can be a command."""
        if choice.server in self.servers:
            return find_target(choice.server, self.flags, transport=choice.transport)
        if not re.match(r"https?://", choice.server, re.IGNORECASE):
            raise InputError("Type a URL that begins with http:// or https://. A command cannot be started from here.")
        target = parse_target(choice.server, choice.transport)
        headers = checked_headers({"authorization": f"Bearer {choice.token}"} if choice.token else {})
        return replace(target, endpoints=(replace(target.endpoints[0], headers=headers),))

    def open(self, choice: Choice) -> OpenTarget:
        """Starts the server, if the lab runs it and it is not running."""
        target, flags, is_own = self.target(choice), self.flags_for(choice), choice.server in self.servers
        with self._starting:
            if (is_own, flags.tls) not in self._labs:
                strangers = LabSettings(timeout=flags.timeout, tls=flags.tls)
                lab = Lab(self.lab.config, flags.lab_settings) if is_own else Lab(None, strangers)
                self._labs[is_own, flags.tls] = self._closing.enter_context(lab)
            lab = self._labs[is_own, flags.tls]
            lab.forget_failures()
            # A login is made in the sidebar, not at the terminal that started the playground.
            return open_target(target, flags, lab=lab)._replace(attended=False)

    def connect(self, choice: Choice) -> Link:
        return Link(self.open(choice), choice.revision, CallSettings())

    def flags_for(self, choice: Choice) -> ConnectionFlags:
        """A typed URL gets none of the headers and identities that were meant for the user's own servers."""
        ca, cert, key = (Path(os.path.expanduser(it)) if it else None for it in (choice.ca, choice.cert, choice.key))
        if choice.server in self.servers:
            own = replace(self.flags, identity=choice.identity, protocols=())
            return replace(own, ca=ca, cert=cert, key=key) if ca or cert or key else own
        headers = [f"Authorization: Bearer {choice.token}"] if choice.token else []
        return ConnectionFlags(
            headers=headers, timeout=self.flags.timeout, trace=self.flags.trace, ca=ca, cert=cert, key=key
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()
