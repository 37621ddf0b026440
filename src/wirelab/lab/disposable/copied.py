"""A copy of the server's folders, for where there is no overlay. Landlock refuses every write outside it.

The copy keeps the machine's layout below one folder, so that relative paths lead where they did. Whatever is not
copied, such as node_modules or the project's neighbours, is a link to the original: it can be read, and Landlock keeps
it from being written. Paths in the command and the environment are rewritten, HOME and TMPDIR among them.
"""

import contextlib
import errno
import os
import re
import shutil
import stat
from collections import deque
from dataclasses import replace
from itertools import islice
from pathlib import Path

from wirelab._util import limits
from wirelab._util.files import remove_tree
from wirelab.lab.disposable.files import CONFINE, Files, Signature, entries_below, signature_of
from wirelab.lab.disposable.folders import Folders, is_installed, is_within, replace_paths
from wirelab.lab.disposable.inotify import Inotify
from wirelab.lab.programs.confine import has_landlock
from wirelab.protocol.transports.base import Address

# Of a folder that is not the server's own, such as the home folder: enough for settings, and quick to copy.
_FEW_FILES, _FEW_BYTES = 500, 8 * limits.MIB
_NEVER_COPIED = (".ssh", ".gnupg", ".aws", ".kube", ".netrc", "_cacache")  # keys should not lie about; npm's is shared
_PYTHON_SDK = "lib/python*/site-packages/mcp/server"
_INSTALLED = re.compile(r"[/\\](node_modules|\.npm|\.cache|\.cargo|\.bun|target|go|uv\.lock)([/\\]|$)")
_UNWATCHED = re.compile(r"[/\\](__pycache__|\.venv|\.npm[/\\]_(logs|cacache)|node-compile-cache)$")


class Copied(Files):
    remedy = "Let it take the folder from its arguments or `env`, or give --in-place."
    # As Node, Python, Rust, Go, Java and SQLite say it. An API's own "permission denied" is none of these.
    _refusal = re.compile(
        r"EACCES|EXDEV|(Errno|os error) 1[38]\b|/\S*:? \(?[Pp]ermission denied"
        r"|AccessDeniedException: /|readonly database"
    )

    def __init__(self, folders: Folders, store: Path, like: "Copied | None" = None) -> None:
        """If the first start of `like` installed nothing, this one's will not either."""
        super().__init__(folders, store)
        self._gained_packages = False
        self.has_installed = bool(like and like.has_installed and not like._gained_packages)
        self._filled: set[Path] = set()
        self._left_out: list[Path] = []
        # Of what is linked in the server's own folders. Shared, as another copy's server may have changed one by now.
        self._linked_modes: dict[Path, int] = like._linked_modes if like else {}
        self._copy_all()
        self._inotify = Inotify()
        self._now: dict[str, dict[str, Signature]] = {}  # the entries of each folder, at the last look
        self._pristine = self._scan()
        self._differing: set[str] = set()
        self._bytecode: Path = like._bytecode if like else store.with_name("bytecode")
        self._bytecode.mkdir(exist_ok=True)
        self._has_landlock = has_landlock()
        self.summary = "The server ran in a copy of its folders, and what it wrote there was thrown away."
        if self._has_landlock:
            self.summary += " Landlock refused other writes, except to the caches of npm and uv."
        else:
            self.leak = "writes outside the copy, as this system has neither user namespaces nor Landlock"
        if self._left_out:
            self.summary += f" {self._left_out[0]} was too large to copy."

    def _copy_all(self) -> None:
        folders = self._folders
        inherited = [folder for folder in folders.inherited if _is_small(folder) and os.access(folder, os.W_OK)]
        working = [path for path in folders.working if not is_installed(path) or path == folders.project]
        working += folders.packages
        wanted = dict.fromkeys([*working, *inherited, folders.home, folders.tmp])
        self._roots = [path for path in wanted if path.is_dir()]
        for root in self._roots:
            self._mirror(root).mkdir(parents=True, exist_ok=True)
        for file in (path for path in working if path.is_file()):
            self._mirror(file).parent.mkdir(parents=True, exist_ok=True)
            self._copy_file(file)
        for root in sorted(self._roots, reverse=True):  # the inner first, so that each has a budget of its own
            if root in working and not (folders.home.is_relative_to(root) or folders.tmp.is_relative_to(root)):
                self._left_out += self._fill(root, limits.COPIED_FILES, limits.COPIED_BYTES)
            elif root != folders.tmp or root in working:
                self._fill(root, _FEW_FILES, _FEW_BYTES, only_hidden=root == folders.home and root not in working)
        for folder in {above for path in wanted for above in path.parents} | {folders.tmp}:
            self._fill(folder, 0, 0)

    def _fill(self, top: Path, files: int, size: int, only_hidden: bool = False) -> list[Path]:
        """Copies level by level while the budget lasts, and links the rest. Returns what the budget left out."""
        waiting, left_out = deque([top]), []
        while waiting:
            folder = waiting.popleft()
            if folder in self._filled or not os.access(folder, os.R_OK | os.X_OK):
                continue
            self._filled.add(folder)
            for path in sorted(
                islice(folder.iterdir(), _FEW_FILES if folder == self._folders.tmp else limits.COPIED_FILES)
            ):
                with contextlib.suppress(FileNotFoundError, PermissionError):
                    copy, status = self._mirror(path), path.lstat()
                    is_spared = (only_hidden and folder == top and path.name[0] != ".") or path.name in _NEVER_COPIED
                    # Of the packages only the server's own is copied, and the links by which npx finds it.
                    is_spared |= is_installed(path.relative_to(top)) and ".bin" not in (path.name, folder.name)
                    if os.path.lexists(copy):
                        waiting += [path] if stat.S_ISDIR(status.st_mode) and not copy.is_symlink() else []
                    elif stat.S_ISLNK(status.st_mode):
                        self._copy_file(path)
                    elif self._store.is_relative_to(path):
                        continue
                    elif is_spared or os.path.exists(path / "pyvenv.cfg"):
                        self._link(path, status.st_mode)
                    elif path.name != ".bin" and (files <= 0 or status.st_size > size or _holds_over(path, files)):
                        self._link(path, status.st_mode)
                        left_out.append(path)
                    else:
                        self._copy_file(path)
                        files, size = files - 1, size - status.st_size
                        waiting += [path] if stat.S_ISDIR(status.st_mode) else []
        return left_out

    def _link(self, path: Path, mode: int) -> None:
        self._mirror(path).symlink_to(path)
        if is_within(path, (self._folders.project, *self._folders.named)):
            self._linked_modes.setdefault(path, mode)

    def _restore_linked_modes(self) -> None:
        """Landlock does not guard permissions, so a chmod of a link, such as node_modules, reaches the original."""
        for path, mode in list(self._linked_modes.items()):
            with contextlib.suppress(OSError):
                if (now := path.lstat().st_mode) != mode and stat.S_IFMT(now) == stat.S_IFMT(mode):
                    path.chmod(stat.S_IMODE(mode))

    def _copy_file(self, path: Path) -> None:
        copy = self._mirror(path)
        if path.is_symlink():
            target = Path(os.readlink(path))
            copy.symlink_to(self._mirror(target) if target.is_absolute() and is_within(target, self._roots) else target)
        elif path.is_dir():
            copy.mkdir(mode=stat.S_IMODE(path.stat().st_mode) | stat.S_IRWXU, exist_ok=True)
        elif path.is_file() and os.access(path, os.R_OK):
            shutil.copy2(path, copy)
        else:
            copy.symlink_to(path)  # a socket, a pipe, or what we may not read

    def _mirror(self, real: Path) -> Path:
        return self._store / real.drive.rstrip(":") / real.relative_to(real.anchor)

    def _seen(self, real: Path) -> str:
        return str(self._mirror(real))

    def _moved(self, text: str) -> str | None:
        """The copy's path for one that leads to something which was copied."""
        if not os.path.isabs(text) or "\0" in text:
            return None
        real = Path(os.path.realpath(os.path.dirname(text)), os.path.basename(text))
        copy = Path(os.path.realpath(self._mirror(real)))
        is_copied = copy.is_relative_to(self._store) and is_within(Path(self._original(str(copy))), self._roots)
        return str(self._mirror(real)) + (os.sep if text.endswith(os.sep) else "") if is_copied else None

    def translated(self, path: str) -> str:
        return path if Path(path).is_relative_to(self._store) else self._moved(path) or path

    def confine(self, address: Address) -> Address:
        folders, given = self._folders, {**os.environ, **address.env}
        env = {name: replace_paths(value, self._moved) for name, value in given.items() if name != "PATH"}
        env = {name: value for name, value in env.items() if value != given[name]}
        env |= dict.fromkeys(("HOME", "USERPROFILE"), self._seen(folders.home))
        env |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), self._seen(folders.tmp))
        # These two hold only what can be fetched again, and neither npx nor uv starts unless it may write there.
        npm = Path(given.get("npm_config_cache") or folders.home / ".npm")
        uv = Path(given.get("UV_CACHE_DIR") or Path(given.get("XDG_CACHE_HOME") or folders.home / ".cache", "uv"))
        env |= {"UV_CACHE_DIR": str(uv)} if uv.is_dir() else {}
        cwd = Path(os.path.realpath(address.cwd or "."))
        if (cwd / ".venv").is_dir():
            env["UV_NO_SYNC"] = "1"  # uv would take the copy for a project that has moved, and install it again
        if _lacks_bytecode(address, cwd):
            env["PYTHONPYCACHEPREFIX"] = str(self._bytecode)
        shared = [path for path in (npm / "_cacache", uv, self._bytecode, Path("/dev/shm")) if path.is_dir()]
        shared = [path for path in shared if not any(folder.is_relative_to(path) for folder in folders.working)]
        return replace(
            address,
            command=tuple(replace_paths(word, self._moved) for word in address.command),
            env={**address.env, **env},
            cwd=self._seen(cwd) if cwd.is_dir() else address.cwd,
            wrapper=(*CONFINE, "restrict", *map(str, (self._store, *shared)), "--") if self._has_landlock else (),
        )

    def _ours(self, seen: str) -> str:
        return seen

    def _writable(self, seen: str) -> str:
        if not Path(seen).is_relative_to(self._store):
            raise OSError(errno.EACCES, "it is outside the folders that were copied")
        return seen

    def _original(self, seen: str) -> str:
        inside = Path(seen).relative_to(self._store)
        return str(Path(f"{inside.parts[0]}:\\", *inside.parts[1:]) if os.name == "nt" else Path("/", inside))

    def _scan(self) -> dict[str, Signature]:
        self._now.clear()
        waiting, found = [str(self._store)], dict[str, Signature]()
        while waiting:
            self._inotify.watch(folder := waiting.pop())  # first, so that no write falls between this and the reading
            self._now[folder] = entries = _entries_of(folder)
            waiting += [path for path, signature in entries.items() if stat.S_ISDIR(signature[0])]
            found |= entries
        return found

    def _touched(self) -> set[str]:
        if (written := self._inotify.written()) is None:
            self._differing = {path for path, _ in self._scan().items() ^ self._pristine.items()}
        for folder in (written or set()) & self._now.keys():
            before, self._now[folder] = self._now[folder], (now := _entries_of(folder))
            self._differing -= before.keys() | now.keys()
            self._differing |= {path for path in (*before, *now) if now.get(path) != self._pristine.get(path)}
        return self._differing

    def _discard(self, keep: bool) -> None:
        self._restore_linked_modes()
        if keep:
            now = self._scan()
            gained = [
                Path(path)
                for path in now.keys() - self._pristine.keys()
                if _INSTALLED.search(path, len(str(self._store)))
            ]
            self._gained_packages = any("node_modules" in path.parts for path in gained)
            kept = {str(place) for path in gained for place in (path, *path.parents)}
            self._pristine = {path: now[path] for path in kept & now.keys()} | self._pristine
            self._differing = {path for path, _ in now.items() ^ self._pristine.items()}
        for _ in range(2):  # putting a folder back empties it, so what it held comes on the second round
            for path in sorted(self._touched()):
                self._restore(path)
                self._differing.discard(path)

    def close(self) -> None:
        self._restore_linked_modes()
        self._inotify.close()
        super().close()

    def _restore(self, path: str) -> None:
        before, original = self._pristine.pop(path, None), Path(self._original(path))
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            if Path(os.path.realpath(os.path.dirname(path))) != Path(path).parent:
                return  # a folder above it is a link again, and leads to the real files
            remove_tree(path)
            if before and os.path.lexists(original):
                if stat.S_ISLNK(before[0]) and not original.is_symlink():
                    os.symlink(original, path)
                else:
                    self._copy_file(original)
                self._pristine[path] = _signature(path)


def _entries_of(folder: str) -> dict[str, Signature]:
    with contextlib.suppress(OSError):
        paths = (os.path.join(folder, name) for name in os.listdir(folder))
        return {path: _signature(path) for path in paths if not _UNWATCHED.search(path)}
    return {}


def _lacks_bytecode(address: Address, cwd: Path) -> bool:
    """Whether a Python server's SDK has never been imported, as after `uv sync`. Each start would then compile it."""
    program = Path(shutil.which(address.command[0]) or cwd / address.command[0])
    servers = (found for top in (cwd / ".venv", program.parent.parent) for found in top.glob(_PYTHON_SDK))
    return any(not (folder / "__pycache__").exists() for folder in servers)


def _signature(path: str) -> Signature:
    """Of a folder only the mode counts, as the rest changes with its entries."""
    found = signature_of(path) or (0, 0, 0, 0)
    return (found[0], 0, 0, 0) if stat.S_ISDIR(found[0]) else found


def _holds_over(path: Path, entries: int) -> bool:
    return path.is_dir() and (not os.access(path, os.R_OK | os.X_OK) or len(os.listdir(path)) > entries)


def _is_small(folder: Path) -> bool:
    return not any(islice(entries_below(str(folder)), _FEW_FILES, None))
