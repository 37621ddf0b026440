"""Keeps made-up arguments harmless: paths stay in known folders, and hosts are reserved ones."""

import ipaddress
import os
import re
import shutil
import tempfile
import weakref
from itertools import count
from pathlib import Path
from typing import Any

from wirelab._util.files import write_file
from wirelab.explore import texts
from wirelab.explore.texts import Kind

SAMPLE_FILE = "sample.txt"

_RESERVED_NAME = re.compile(r"(^|\.)(invalid|test|example)\.?$", re.I)
_RESERVED_NETWORKS = [ipaddress.ip_network(one) for one in ("192.0.2.0/24", "198.51.100.0/24", "2001:db8::/32")]
_HOSTS = re.compile(r"://(?:[^/@\s]*@)?(\[[^\]]*\]|[^/:?#\s]+)|@([\w-]+(?:\.[\w-]+)+)|\b(\d+(?:\.\d+){3})\b")
_LEADS_AWAY = re.compile(r"\s*([/\\~]|[A-Za-z]:[/\\]|file:|\.[/\\]*\s*$)|(.*[/\\])?\.\.([/\\]|$)", re.S)
_NETWORK_KINDS = (texts.URL, texts.HOST, texts.ADDRESS)


class Sandbox:
    def __init__(self, name: str | None = None) -> None:
        """With a `name` there is a scratch folder, which is made when a path is first needed."""
        self._name = name
        self.scratch: Path | None = None
        self.example_folders: list[str] = []

    def folders(self) -> list[str]:
        """Where a made-up path may lead, the user's folders first."""
        if self._name and not self.scratch:
            self.scratch = _new_folder(self._name)
            self._removal = weakref.finalize(self, shutil.rmtree, self.scratch, ignore_errors=True)
            write_file(self.scratch / SAMPLE_FILE, "first line\nsecond line\n")
        return [*self.example_folders, *([str(self.scratch)] if self.scratch else [])]

    def allow_folder_of(self, path: str) -> None:
        """Takes note of a path in one of the user's examples."""
        folder = os.path.normpath(path) if os.path.isdir(path) else os.path.dirname(path)
        is_root = os.path.isabs(folder) and os.path.dirname(folder) == folder
        if not is_root and folder not in self.example_folders:
            self.example_folders.append(folder)

    def holds(self, path: str) -> bool:
        """Whether an absolute path is in one of the folders, links followed."""
        folders = [*self.example_folders, *([str(self.scratch)] if self.scratch else [])]
        real = Path(os.path.realpath(path.replace("\0", "")))
        return any(os.path.isabs(folder) and real.is_relative_to(os.path.realpath(folder)) for folder in folders)

    def permits(self, value: Any, kind: Kind = texts.TEXT) -> bool:
        """Whether a value that the user did not give may be sent. Any text could be taken for a path or a URL."""
        if not isinstance(value, str):
            return True
        if _LEADS_AWAY.match(value):
            return os.path.isabs(value) and self.holds(value)
        hosts = [next(filter(None, found)) for found in _HOSTS.findall(value)]
        if kind in _NETWORK_KINDS and not hosts and re.fullmatch(r"[\w.:-]+(/\S*)?", value):
            hosts = [re.sub(r"(?<=[a-z\d]):\d+$|/.*", "", value) if "::" not in value else value.partition("/")[0]]
        return all(map(_is_reserved, hosts))

    def keep(self) -> None:
        """Leaves the scratch folder in place. Otherwise it goes with this object, at the latest."""
        if self.scratch:
            self._removal.detach()

    def close(self) -> None:
        if self.scratch:
            self._removal()


def _is_reserved(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return bool(_RESERVED_NAME.search(host)) or host.startswith("192.0.2.")
    return any(address in network for network in _RESERVED_NETWORKS)


def _new_folder(name: str) -> Path:
    """Its name is not random, as the same seed must give the same calls."""
    for number in count(1):
        folder = Path(tempfile.gettempdir(), f"wirelab-{name}{f'-{number}' * (number > 1)}")
        try:
            folder.mkdir(mode=0o700)
        except FileExistsError:
            continue
        break
    return folder
