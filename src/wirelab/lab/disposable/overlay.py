"""A copy-on-write view of the machine's files, through the kernel's overlay.

A short-lived process makes a mount namespace in which each folder that may be written has an overlay, and all else is
read-only. We keep the namespace alive by open descriptors, so it goes when we do, and each program joins it as it
starts. An overlay's upper folder holds just what was written, so finding changes costs nothing for the files that
were left alone, and fresh data is a new namespace.
"""

import contextlib
import os
import re
import stat
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from wirelab._util import limits
from wirelab._util.errors import Unreachable
from wirelab._util.files import remove_tree
from wirelab.lab.disposable.files import CONFINE, Files, entries_below
from wirelab.lab.disposable.folders import Folders, is_system, is_within
from wirelab.lab.programs.confine import has_landlock
from wirelab.protocol.transports.base import Address

_MOST_KEPT_LAYERS = 8  # their names must fit in one page of mount options
_NOTHING, _BYTECODE = re.compile(r"(?!)"), re.compile(r"/__pycache__/[^/]+\.pyc$")


class Overlay(Files):
    summary = "The server ran in a copy-on-write view of this machine's files, and what it wrote was thrown away."
    remedy = "Name the folder in its arguments or `env`, set WIRELAB_FILES=copy if it renames one, or give --in-place."
    # An overlay cannot rename a folder that was there before, nor copy up a file of another user's or group's.
    _refusal = re.compile(
        r"EXDEV|EROFS|EOVERFLOW|cross-device link|read-only file ?system|readonly database|too large for defined", re.I
    )

    def __init__(self, folders: Folders, store: Path, like: "Overlay | None" = None) -> None:
        """Raises Unreachable if the kernel refuses. What was installed in `like` is there from the start."""
        super().__init__(folders, store)
        self._roots = _roots(folders)
        self._kept: list[Path] = []  # layers between the upper one and the real files, newest first
        if like and like._roots == self._roots:
            self._kept, self.has_installed = list(like._kept), like.has_installed
        if split := next(
            (path for path in folders.working if path.is_dir() and not is_within(path, self._roots)), None
        ):
            if has_landlock() and not (folders.home.is_relative_to(split) or folders.tmp.is_relative_to(split)):
                raise Unreachable(f"a file system is mounted inside {split}, so a copy of it serves better")
            self.summary += f" Only the folders inside {split} could be written, as a file system is mounted there."
        self._generation = 0
        self._descriptors: dict[str, int] = {}
        self._mount()

    @property
    def _upper(self) -> Path:
        return self._store / f"upper{self._generation}"

    def _mount(self) -> None:
        self._generation += 1
        work, hidden, words = self._store / f"work{self._generation}", self._store.parent, []
        for number, root in enumerate(self._roots):
            upper, scratch, *kept = (layer / str(number) for layer in (self._upper, work, *self._kept))
            scratch.mkdir(parents=True)
            upper.mkdir(parents=True)
            try:
                upper.chmod(stat.S_IMODE(root.stat().st_mode) | stat.S_IRWXU)
            except FileNotFoundError:
                continue  # another program's folder in /tmp, which has gone since
            lower = "".join(f":{os.path.relpath(layer, hidden)}" for layer in kept if layer.is_dir())
            layers = f"upperdir={upper.relative_to(hidden)},workdir={scratch.relative_to(hidden)}"
            words += [str(root), f"{layers},userxattr,volatile{lower}"]  # volatile: it never waits for disk
        pipe = subprocess.PIPE
        command = [*CONFINE, "mount", *words, "--", str(hidden)]
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True) as maker:
            assert maker.stdout and maker.stderr
            if not maker.stdout.readline():
                raise Unreachable(maker.stderr.read().decode(errors="replace").strip())
            has_own_users = os.readlink(f"/proc/{maker.pid}/ns/user") != os.readlink("/proc/self/ns/user")
            for name in ("root", *(["ns/user"] if has_own_users else []), "ns/mnt"):
                opened = os.open(f"/proc/{maker.pid}/{name}", os.O_RDONLY)
                if self._descriptors.setdefault(name, opened) != opened:  # the same number, as commands name it
                    os.dup2(opened, self._descriptors[name], inheritable=False)
                    os.close(opened)

    def confine(self, address: Address) -> Address:
        namespaces = [f"/proc/{os.getpid()}/fd/{held}" for name, held in self._descriptors.items() if name != "root"]
        return replace(address, wrapper=(*CONFINE, "enter", *namespaces, "--"))

    def _seen(self, real: Path) -> str:
        return str(real)

    def _ours(self, seen: str) -> str:
        return f"/proc/self/fd/{self._descriptors['root']}{seen}"

    def _original(self, seen: str) -> str:
        for number, root in enumerate(self._roots) if self._kept else ():
            if Path(seen).is_relative_to(root):
                for layer in self._kept:
                    if os.path.lexists(kept := layer / str(number) / Path(seen).relative_to(root)):
                        return "" if kept.is_char_device() else str(kept)
        return seen

    def _touched(self) -> Iterator[str]:
        for number, root in enumerate(self._roots):
            upper = f"{self._upper}/{number}"
            for entry in islice(entries_below(upper), limits.WATCHED_FILES):
                yield (seen := f"{root}{entry.path.removeprefix(upper)}")
                if _hides_original(entry) and not os.path.islink(seen):
                    yield from (hidden.path for hidden in islice(entries_below(seen), limits.CHANGED_FILES))

    def _discard(self, keep: bool) -> None:
        upper, work, kept = (
            self._upper,
            self._store / f"work{self._generation}",
            self._store / f"kept{self._generation}",
        )
        if keep:
            upper.rename(kept)
        elif len(self._kept) < _MOST_KEPT_LAYERS:
            self._move_bytecode(kept)
        if kept.exists():
            self._kept.insert(0, kept)
        self._mount()
        remove_tree(upper)
        remove_tree(work)

    def _move_bytecode(self, kept: Path) -> None:
        """Python would otherwise compile a server's packages at every start, which takes seconds."""
        for number, root in enumerate(self._roots):
            upper = self._upper / str(number)
            for entry in [entry for entry in entries_below(str(upper), _NOTHING) if _BYTECODE.search(entry.path)]:
                place = Path(entry.path).relative_to(upper)
                if entry.is_file(follow_symlinks=False) and os.path.isdir(self._original(str(root / place.parents[1]))):
                    (kept / str(number) / place.parent).mkdir(parents=True, exist_ok=True)
                    os.rename(entry.path, kept / str(number) / place)

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])
        super().close()


def _hides_original(entry: os.DirEntry[str]) -> bool:
    """Whether an entry of the upper folder stands in place of a whole folder below, rather than adding to it."""
    if sys.platform == "linux" and entry.is_dir(follow_symlinks=False):
        with contextlib.suppress(OSError):
            return os.getxattr(entry.path, "user.overlay.opaque") == b"y"
        return False
    return True


def _roots(folders: Folders) -> list[Path]:
    """The folders that get an overlay, each before those inside it."""
    table = Path("/proc/self/mountinfo").read_bytes()
    points = (
        re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), row.split()[4]) for row in table.splitlines()
    )
    above_mounts = {folder for point in points for folder in Path(os.fsdecode(point)).parents}
    usual = [folders.home, folders.tmp, *map(Path, ("/tmp", "/var/tmp", "/dev/shm"))]
    wanted = [*folders.working, *usual, *(folder for folder in folders.inherited if os.access(folder, os.W_OK))]
    whole: set[Path] = set()
    while wanted:
        folder = wanted.pop()
        if os.path.islink(folder) or not os.path.isdir(folder) or is_system(folder) or not os.access(folder, os.R_OK):
            continue
        # An overlay would hide what is mounted inside its folder, so such a folder's subfolders get one each.
        if folder in above_mounts:
            wanted += folder.iterdir()
        else:
            whole.add(folder)
    roots: list[Path] = []
    for folder in sorted(whole):
        outer = next((root for root in reversed(roots) if folder.is_relative_to(root)), None)
        between = [
            place for place in (folder, *folder.parents) if outer and place != outer and is_within(place, [outer])
        ]
        # Inside another overlay, it can be written only if the kernel may copy up each folder on the way to it.
        if not outer or not all(map(_is_ours, between)):
            roots.append(folder)
    return roots


def _is_ours(folder: Path) -> bool:
    status = folder.stat()
    return sys.platform == "linux" and (status.st_uid, status.st_gid) == (os.geteuid(), os.getegid())
