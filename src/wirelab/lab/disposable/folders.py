"""Finds the folders that a program works in, from its command and its environment."""

import contextlib
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from wirelab.protocol.transports.base import Address
from wirelab.protocol.transports.processes import is_program

# A path may be a whole word, or a part of one: --db=PATH, PATH:PATH, sqlite:///PATH, or a word of `sh -c`.
_PARTS = (re.compile(r".+", re.S), re.compile(r"(?:[A-Za-z]:\\)?[^=,;:\"'?]+"), re.compile(r"[^=,;:\"'?\s]+"))
_URL_SLASHES = re.compile(r"/+(?=/)")
_PACKAGE = re.compile(r".*/node_modules/(@[^/]+/)?[^/.@][^/]*")
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".jar", ".rb", ".php", ".sh", ".dll")
# What a package manager fills, and can fill again. These are too large to copy, and hold no data of the user's.
_INSTALLED = frozenset({"node_modules", "site-packages", "__pycache__", ".venv", ".tox", ".mypy_cache", ".ruff_cache"})


class Folders(NamedTuple):
    """All are real paths."""

    project: Path
    named: list[Path]  # by the server's own arguments and variables
    others: list[Path]  # of helpers, hooks and the lab's other servers, and the single files that are named
    inherited: list[Path]  # named by our own environment, which the server gets too
    home: Path
    tmp: Path
    code: Path | None  # the folder of the server's script
    packages: list[Path]  # the server's own npm package, as some keep their data beside their code

    @property
    def working(self) -> list[Path]:
        return list(dict.fromkeys([self.project, *self.named, *self.others]))


def find_folders(own: Sequence[Address], others: Sequence[Address]) -> Folders:
    """`own` are the ways to start the server under test, and `others` those of whatever may run beside it."""
    environment = {**os.environ, **own[0].env}
    project, tmp = _real(own[0].cwd or "."), _real(environment.get("TMPDIR") or tempfile.gettempdir())
    home = _real(environment.get("HOME") or os.path.expanduser("~"))
    paths = [path for address in own for path in _paths_of(address, home)]
    # The folder of a file counts too, as a database has its journal there, and a script its modules.
    script = next((path for path in paths if path.suffix in _SCRIPTS and path.is_file()), None)
    named = [path if path.is_dir() else path.parent for path in paths if path != script]
    named = [folder for folder in named if folder in paths or folder not in (home, tmp)]
    for address in (*own, *others):
        paths += [_real(address.cwd or "."), *_paths_of(address, home)]
    with contextlib.suppress(OSError):  # a link such as data -> /mnt/data leads to a part of the project
        links = [_real(path) for path in project.iterdir() if path.is_symlink() and path.name not in _INSTALLED]
        paths += [path for path in links if path.is_dir() and os.access(path, os.W_OK) and not is_system(path)]
    paths += [path.parent for path in paths if not path.is_dir() and path.parent not in (home, tmp)]
    values = [_real(value) for value in os.environ.values() if os.path.isabs(value) and os.path.exists(value)]
    inherited = [
        path if path.is_dir() else path.parent for path in values if path.is_dir() or not is_program(str(path))
    ]
    named = [folder for folder in dict.fromkeys(named) if folder != project and not is_installed(folder)]
    named.sort(key=lambda folder: folder.is_relative_to(project))  # those come and go, and must not renumber the others
    inherited = [path for path in inherited if not is_system(path)]
    packages = [package for address in own for package in _packages(address, home)]
    return Folders(project, named, paths, inherited, home, tmp, script.parent if script else None, packages)


def _packages(address: Address, home: Path) -> Iterator[Path]:
    """The installed packages that the command may name: by a file in one, by its name, or by its program's."""
    cwd = _real(address.cwd or ".")
    shelves = [cwd / "node_modules", *home.glob(".npm/_npx/*/node_modules")]
    for word in address.command:
        name = re.sub(r"(?<=.)@[^/]*$", "", word)
        for path in (cwd / word, *(shelf / place for shelf in shelves for place in (name, f".bin/{name}"))):
            if os.path.exists(path) and (found := _PACKAGE.match(_real(path).as_posix())):
                yield Path(found[0])


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def _paths_of(address: Address, home: Path) -> list[Path]:
    found: list[Path] = []

    def note(text: str) -> str | None:
        path = Path(address.cwd or ".", re.sub(r"^~(?=/|$)", lambda _: str(home), text))
        # A file that the server has yet to make counts as the nearest folder that exists.
        for place in (path, *(path.parents if os.path.isabs(text) or text.startswith(("~/", "../")) else ())):
            if os.path.exists(place) and (place == path or place != place.parent):
                found.append(_real(place))
                return text
        return None

    for word in (*address.command[1:], *(value for name, value in address.env.items() if name != "PATH")):
        replace_paths(word, note)
    return [path for path in found if not is_system(path)]


def replace_paths(word: str, replace: Callable[[str], str | None], parts: Sequence[re.Pattern[str]] = _PARTS) -> str:
    """Offers `replace` the word, then ever smaller parts of it, until it gives a text to put in a part's place."""

    def replace_part(part: re.Match[str]) -> str:
        slashes = _URL_SLASHES.match(part[0])
        prefix, text = (slashes[0], part[0][slashes.end() :]) if slashes else ("", part[0])
        is_several = parts[1:] and not os.path.exists(text) and re.search(r"[=,;:\"'?]|\s[/-]", text[2:])
        replaced = None if is_several else replace(text)
        return replace_paths(part[0], replace, parts[1:]) if replaced is None else prefix + replaced

    return parts[0].sub(replace_part, word) if parts else word


def is_system(path: Path) -> bool:
    return path.parts[1:2] in (("proc",), ("sys",), ("dev",)) and not path.is_relative_to("/dev/shm")


def is_installed(path: Path) -> bool:
    return not _INSTALLED.isdisjoint(path.parts) or os.path.exists(path / "pyvenv.cfg")


def is_within(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)
