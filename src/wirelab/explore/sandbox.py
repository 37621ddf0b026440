"""Where generated paths lead, and the files that they find there. Keeps made-up paths and hosts harmless."""

import base64
import ipaddress
import mimetypes
import os
import re
import shutil
import tempfile
import weakref
from collections import deque
from contextlib import suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wirelab._util.errors import InputError
from wirelab.explore import texts
from wirelab.explore.steps import Step, command, mark_for
from wirelab.explore.texts import Kind
from wirelab.values.sample_files import SAMPLES, binary_sample

if TYPE_CHECKING:
    from wirelab.lab.disposable.files import Files

FILE = "file"  # the verb of a step that makes a file for the others; a scenario has those under `files`

_RESERVED_NAME = re.compile(r"(^|\.)(invalid|test|example)\.?$", re.I)
_RESERVED_NETWORKS = [ipaddress.ip_network(text) for text in ("192.0.2.0/24", "198.51.100.0/24", "2001:db8::/32")]
_HOSTS = re.compile(r"://(?:[^/@\s]*@)?(\[[^\]]*\]|[^/:?#\s]+)|@([\w-]+(?:\.[\w-]+)+)|\b(\d+(?:\.\d+){3})\b")
_LEADS_AWAY = re.compile(r"\s*([/\\~]|[A-Za-z]:[/\\]|file:|\.[/\\]*\s*$)|(.*[/\\])?\.\.([/\\]|$)", re.S)
_NETWORK_KINDS = (texts.URL, texts.HOST, texts.ADDRESS)
_MOST_ENTRIES = 200  # of the server's folders that are looked at
_LARGEST_COPY = 50_000  # bytes of an existing file, which a saved scenario has to hold
_EXTENSION = re.compile(r"\.[a-z][a-z0-9]{0,7}\b(?![./(])", re.I)
_NOT_A_FORMAT = {".com", ".org", ".net", ".invalid", ".example", ".g", ".e"}
_FORMAT_WORDS = {"excel": ".xlsx", "workbook": ".xlsx", "markdown": ".md", "sqlite": ".db", "image": ".png"}
_FORMAT_WORDS |= {"word document": ".docx", "powerpoint": ".pptx", "notebook": ".ipynb", "python": ".py"}
_FORMAT_WORDS |= {word: f".{word}" for word in ("csv", "json", "yaml", "pdf", "docx", "xlsx", "html", "xml")}
_KNOWN_EXTENSIONS = {*_FORMAT_WORDS.values(), ".sqlite", ".yml", ".toml", ".ts", ".parquet", ".duckdb"}


class Sandbox:
    def __init__(self, name: str | None = None, files: "Files | None" = None) -> None:
        """Paths lead into the server's disposable `files`. Without those, a `name` gives a scratch folder."""
        self._name, self.files = name, files
        self.scratch: Path | None = None
        self.extensions: list[str] = []  # that the server is known to take, the likeliest first
        self.samples: dict[tuple[str, str], Step] = {}  # by folder and extension
        self._favoured: list[str] = []  # the folders of the user's examples, and of calls that worked

    def folders(self) -> list[str]:
        """Where a made-up path may lead, the likeliest first."""
        if self.files:
            project, *named = self.files.folders.values()
            return list(dict.fromkeys([*self._favoured, *named, project, self.files.variables["files.tmp"]]))
        if self._name and not self.scratch:
            self.scratch = _new_folder(self._name)
            self._removal = weakref.finalize(self, shutil.rmtree, self.scratch, ignore_errors=True)
        return list(dict.fromkeys([*self._favoured, *([str(self.scratch)] if self.scratch else [])]))

    def favour(self, path: str) -> None:
        """Takes note of a path that is known to work: its folder and its extension are tried elsewhere too."""
        is_folder = bool(self.files and self.files.listing(path)) or os.path.isdir(path)
        folder = os.path.normpath(path) if is_folder else os.path.dirname(path)
        if os.path.isabs(folder) and os.path.dirname(folder) != folder and folder not in self._favoured:
            self._favoured.append(folder)
        self.learn_extensions("" if is_folder else os.path.splitext(path)[1])

    def learn_extensions(self, text: str) -> None:
        self.extensions += [found for found in extensions_in(text)[:1] if found not in self.extensions]

    @cached_property
    def existing(self) -> list[str]:
        """What the server's folders held at the start, the nearest first. A folder ends in a slash."""
        found: list[str] = []
        waiting = deque(self.folders()[:-1] if self.files else ())
        while self.files and waiting and len(found) < _MOST_ENTRIES:
            folder = waiting.popleft()
            names = [name for name in self.files.listing(folder) if name[0] not in "._" and name != "node_modules/"]
            paths = [path for name in names[:_MOST_ENTRIES] if (path := os.path.join(folder, name)) not in found]
            found += paths
            waiting += [path for path in paths if path.endswith("/")]
        return found

    def sample(self, folder: str, extension: str) -> Step | None:
        """A step that makes a new file of this kind: from a pattern, or as a copy of one that the server has."""
        if (folder, extension) not in self.samples and (self.files or folder == str(self.scratch)):
            mark = mark_for(FILE)
            if extension in SAMPLES:
                content = {"text": SAMPLES[extension].replace("@@", mark_for(FILE, "text"))}
            else:
                like = next((path for path in self.existing if path.endswith(extension)), None)
                data = self.files.read(like) if self.files and like else None
                if not (data := data if data and len(data) <= _LARGEST_COPY else binary_sample(extension)):
                    return None
                content = as_content(data)
            place = {"path": os.path.join(folder, mark + extension), "name": mark + extension}
            self.samples[folder, extension] = command(FILE, extension, place | content)
        return self.samples.get((folder, extension))

    def holds(self, path: str) -> bool:
        """Whether an absolute path is in one of the folders, links followed."""
        real = Path(os.path.realpath(path.replace("\0", "")))
        known = self.folders() if self.files or self.scratch else self._favoured
        return any(real.is_relative_to(os.path.realpath(folder)) for folder in known)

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

    def close(self) -> None:
        if self.scratch:
            self._removal()


def extensions_in(text: str) -> list[str]:
    """The kinds of file that a description or a refusal speaks of."""
    spelt = [found.lower() for found in _EXTENSION.findall(text) if found.lower() not in _NOT_A_FORMAT]
    spelt = [found for found in spelt if found in _KNOWN_EXTENSIONS or found in mimetypes.types_map]
    named = [found for word, found in _FORMAT_WORDS.items() if re.search(rf"\b{word}s?\b", text, re.I)]
    return list(dict.fromkeys([*spelt, *named]))


def as_content(data: bytes) -> dict[str, str]:
    """The arguments of a step that makes a file with these bytes."""
    try:
        return {"text": data.decode()}
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode()}


def make_file(files: "Files | None", arguments: dict[str, Any]) -> None:
    """Carries out a step that makes a file: in the disposable files, or else in the scratch folder."""
    content = base64.b64decode(arguments["base64"]) if "base64" in arguments else str(arguments["text"]).encode()
    with suppress(InputError, OSError):  # the steps that need it will be refused
        files.write(arguments["path"], content) if files else Path(arguments["path"]).write_bytes(content)


def _is_reserved(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return bool(_RESERVED_NAME.search(host)) or host.startswith("192.0.2.")
    return any(address in network for network in _RESERVED_NETWORKS)


def _new_folder(name: str) -> Path:
    """Its name is not random, as the same seed must give the same calls."""
    for number in count(1):
        folder = Path(tempfile.gettempdir(), f"wirelab-{name}{f'-{number}' if number > 1 else ''}")
        try:
            folder.mkdir(mode=0o700)
        except FileExistsError:
            continue
        break
    return folder
