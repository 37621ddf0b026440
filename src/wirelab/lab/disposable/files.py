"""What both ways offer: the files as the server sees them, and what has changed in them."""

import contextlib
import errno
import os
import re
import stat
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab._util.files import remove_tree
from wirelab._util.tracebacks import last_python_exception, log_ending
from wirelab.lab.disposable.folders import Folders
from wirelab.protocol.transports.base import Address

CONFINE = (sys.executable, "-I", "-S", str(Path(__file__).parents[1] / "programs" / "confine.py"))
_CLOCK_TICK_NS = 20_000_000  # two writes within one tick of a file system's clock can leave the same time behind
_LAST_LINES = 20  # of a log: enough for one stack trace, and not for what an earlier call logged
_MOST_LINKS = 40  # that Linux follows in one path
_NOISE = re.compile(
    r"[/\\](__pycache__|\.npm[/\\]_(logs|cacache|update-notifier.*)|\.cache[/\\]uv|node-compile-cache)\b"
)
_USUAL = ("files.home", "files.tmp")

Signature = tuple[int, int, int, int]  # mode, size, inode and the time of the last change


class FileChange(NamedTuple):
    path: str  # as the server sees it
    change: Literal["added", "changed", "removed"]
    before: bytes | None  # None where there was no file; cut off at limits.CHANGED_FILE_BYTES
    after: bytes | None
    is_folder: bool = False


class _State(NamedTuple):
    signature: Signature
    content: bytes | None  # None unless it is a plain file


class Files(ABC):
    """One set of disposable files. A path is one that the server would use; a relative one starts at its project."""

    summary: str  # where the writes go, as a sentence
    remedy: str  # for a write that this way refuses
    leak = ""  # the writes that this way cannot hold in on this machine
    has_installed = False  # what a first start installed is kept
    _refusal: re.Pattern[str]

    def __init__(self, folders: Folders, store: Path) -> None:
        self._folders, self._store = folders, store
        self._known: dict[str, _State | None] = {}  # whatever has been seen to differ from the original
        self._looked_at = 0
        self._lock = threading.RLock()

    @abstractmethod
    def confine(self, address: Address) -> Address:
        """Changes how a program is started, so that it runs in these files."""

    @abstractmethod
    def _seen(self, real: Path) -> str:
        """The server's path for one of the machine's."""

    @abstractmethod
    def _ours(self, seen: str) -> str:
        """The path by which this process reaches what the server has at `seen`."""

    @abstractmethod
    def _original(self, seen: str) -> str:
        """Where this process finds what was at `seen` at the start."""

    @abstractmethod
    def _touched(self) -> Iterable[str]:
        """At least those of the server's paths that differ from the original."""

    @abstractmethod
    def _discard(self, keep: bool) -> None: ...

    def close(self) -> None:
        remove_tree(self._store)

    def reset(self, keep: bool = False) -> None:
        """Throws the writes away, while nothing runs. With `keep`, what was installed stays, for every later start."""
        with self._lock:
            self._discard(keep)
            self._known.clear()
            self.has_installed |= keep

    @property
    def folders(self) -> dict[str, str]:
        """Those that the server works in: `project`, then `folder1` and so on for those that it was given."""
        named = {f"folder{number}": folder for number, folder in enumerate(self._folders.named, 1)}
        return {name: self._seen(folder) for name, folder in {"project": self._folders.project, **named}.items()}

    @property
    def variables(self) -> dict[str, str]:
        """The names by which a scenario says those paths on any machine."""
        usual = {"home": self._seen(self._folders.home), "tmp": self._seen(self._folders.tmp)}
        usual |= {"code": self._seen(self._folders.code)} if self._folders.code else {}
        return {f"files.{name}": path for name, path in (self.folders | usual).items()}

    @property
    def code(self) -> list[Path]:
        """The real folders that hold the server's own code, as far as its command shows."""
        return self._folders.packages or [self._folders.code or self._folders.project]

    def portable(self, text: str) -> str:
        """Puts the variables in place of the paths that they stand for."""
        names = {path: name for name, path in reversed(self.variables.items()) if os.path.dirname(path) != path}
        project = Path(self.folders["project"])  # what is inside it is told from there, as that needs no argument
        names = {path: name for path, name in names.items() if name in _USUAL or project not in Path(path).parents}
        paths = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        return re.sub(rf"(?<![\w.}}-])({paths})(?![\w-]|\.\w)", lambda found: f"${{{names[found[0]]}}}", text)

    def short_name(self, path: str) -> str:
        """The path's key in a step's `$.files`: `docs/a.md` in the project, and elsewhere like `home:.app/state`."""
        named = re.sub(r"^\$\{files\.(\w+)\}[/\\]?", r"\1:", self.portable(path))
        return named.removeprefix("project:").replace(os.sep, "/")

    def as_in_place(self, text: str) -> str:
        """Puts the real folders in place of their copies, as a server without disposable files would name them."""
        for real in (self._folders.project, *self._folders.named):
            text = text.replace(self._seen(real), str(real))
        return text

    def translated(self, path: str) -> str:
        """The server's way to say one of the machine's absolute paths."""
        return path

    def explains(self, error: str = "", log: str = "") -> str:
        """The line of an error, or of a log's end, that may be the doing of these files; empty if none is."""
        # A Python SDK logs an exception far above the end of its traceback, and rich wraps it anywhere.
        lines = [*log_ending(log, _LAST_LINES), *error.splitlines(), str(last_python_exception(error) or "")]
        return next((line.strip() for line in reversed(lines) if self._refusal.search(line)), "")

    def read(self, path: str) -> bytes | None:
        """The start of a file, up to the limit; None if there is no such file."""
        with contextlib.suppress(OSError, ValueError):
            state = _state_of(self._ours(self._resolve(path)))
            return state.content if state else None
        return None

    def listing(self, folder: str = ".") -> list[str]:
        """The sorted names in a folder, with a / after each that is a folder; empty if there is no such folder."""
        with contextlib.suppress(OSError, ValueError), os.scandir(self._ours(self._resolve(folder))) as entries:
            return sorted(f"{entry.name}/" if entry.is_dir(follow_symlinks=False) else entry.name for entry in entries)
        return []

    def write(self, path: str, content: bytes) -> None:
        """Makes a file and the folders above it, or just a folder if the path ends in /. It counts as no change."""
        try:
            seen = self._resolve(path)
            ours = Path(self._writable(seen))
            made = [str(folder) for folder in Path(seen).parents if not os.path.exists(self._ours(str(folder)))]
            (ours if path.endswith("/") else ours.parent).mkdir(parents=True, exist_ok=True)
            if not path.endswith("/"):
                ours.write_bytes(content)
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise InputError(f"{path} cannot be made in the server's disposable files: {cause}") from None
        with self._lock:
            self._known |= {place: _state_of(self._ours(place)) for place in (seen, *made)}

    def _writable(self, seen: str) -> str:
        return self._ours(seen)

    def _resolve(self, path: str) -> str:
        """Follows links as the server would. Followed by this process, an absolute one would lead to the real files."""
        whole = Path(self.folders["project"], path)
        reached, ahead, links = Path(whole.anchor), list(whole.parts[1:]), 0
        while ahead:
            name = ahead.pop(0)
            reached = reached.parent if name == ".." else reached / name
            if os.path.islink(ours := self._ours(str(reached))):
                if (links := links + 1) > _MOST_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
                target = reached.parent / os.readlink(ours)
                reached, ahead = Path(target.anchor), [*target.parts[1:], *ahead]
        return str(reached)

    def changes(self) -> list[FileChange]:
        """What has changed since the last look, by path. Bytecode and the package managers' caches are left out."""
        with self._lock:
            settled, self._looked_at = self._looked_at - _CLOCK_TICK_NS, time.time_ns()
            found: list[FileChange] = []
            room = limits.CHANGED_BYTES
            for path in sorted({*self._touched(), *self._known}):
                known, now = self._known.get(path), signature_of(self._ours(path))
                if _NOISE.search(path) or (known and known.signature == now and now[3] < settled):
                    continue
                size = min(max(room, 0), limits.CHANGED_FILE_BYTES)
                before = known if path in self._known else _state_of(self._original(path), size)
                self._known[path] = after = _state_of(self._ours(path), size)
                room -= len(after.content or b"") if after else 0
                if change := _change(path, before, after, was_watched=known is not None):
                    found.append(change)
            return found[: limits.CHANGED_FILES]


def _change(path: str, before: _State | None, after: _State | None, was_watched: bool) -> FileChange | None:
    old, new = before.content if before else None, after.content if after else None
    if not (before and after):
        if not (either := before or after):
            return None
        return FileChange(path, "added" if after else "removed", old, new, stat.S_ISDIR(either.signature[0]))
    differs = stat.S_IFMT(before.signature[0]) != stat.S_IFMT(after.signature[0])
    if old is not None and new is not None:
        read = min(len(old), len(new))
        differs = before.signature[1] != after.signature[1] or old[:read] != new[:read]
        # The end of a large file is not compared, so there any write counts.
        differs |= read < after.signature[1] and not (was_watched and before.signature == after.signature)
    return FileChange(path, "changed", old, new) if differs else None


def signature_of(path: str) -> Signature | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_mode, status.st_size, status.st_ino, max(status.st_mtime_ns, status.st_ctime_ns)


def _state_of(path: str, size: int = limits.CHANGED_FILE_BYTES) -> _State | None:
    if not (signature := signature_of(path)):
        return None
    if stat.S_ISREG(signature[0]):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            return _State(signature, file.read(min(size, signature[1])))
    return _State(signature, None)


def entries_below(folder: str, skip: re.Pattern[str] = _NOISE) -> Iterator[os.DirEntry[str]]:
    """Each entry, a folder before what it holds. Links are not followed."""
    try:
        entries = [entry for entry in os.scandir(folder) if not skip.search(entry.path)]
    except OSError:
        return
    for entry in entries:
        yield entry
        if entry.is_dir(follow_symlinks=False):
            yield from entries_below(entry.path, skip)
