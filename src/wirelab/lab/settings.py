"""What the connection flags mean to a lab."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from wirelab.lab.targets import Endpoint
from wirelab.lab.upstream.api import Api
from wirelab.protocol.session.options import DEFAULT_TIMEOUT
from wirelab.protocol.transports.base import NO_TLS, Tls


class LabSettings(NamedTuple):
    backend: str | None = None  # compose or process; else Compose when an engine answers
    headers: Mapping[str, str] = {}
    env: Mapping[str, str] = {}
    timeout: float = DEFAULT_TIMEOUT
    announce: Callable[[str], None] = lambda _: None
    tls: Tls = NO_TLS
    disposable: bool = False  # what the lab starts runs in disposable files
    generates: bool = False  # the run makes calls up, so it watches every API, and spares those beyond this machine
    records: bool = False  # recordings are written, not replayed
    upstreams: Mapping[str, Api] = {}  # by the server's variables

    def tls_for(self, endpoint: Endpoint, folder: Path | str) -> Tls:
        """The flags win over the lab.yaml in `folder`. A certificate and its key come from the same place."""
        paths = (endpoint.ca, endpoint.cert, endpoint.key)
        own = Tls(*(os.path.join(folder, os.path.expanduser(path)) if path else None for path in paths))
        shown = self.tls if self.tls.cert else own
        return Tls(self.tls.ca or own.ca, shown.cert, shown.key)
