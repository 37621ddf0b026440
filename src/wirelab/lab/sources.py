"""Finds a server's source files, to tell whether what runs is still what is written."""

import os
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from wirelab._util import limits

SOURCE_ENDINGS = (
    *(".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".jsx", ".tsx", ".go", ".rs", ".java", ".kt", ".cs"),
    *(".rb", ".php", ".swift", ".ex", ".exs", ".c", ".cpp", ".h", ".sh", ".sql", "Dockerfile"),
)
_BUILD_ENDINGS = (".jar", ".dll", ".env", "package.json", "pyproject.toml", "requirements.txt", "go.mod", "Cargo.toml")
_NOT_SOURCE = {"node_modules", "site-packages", "__pycache__", "venv"}


def files_below(top: str | Path, but: Container[str] = ()) -> Iterator[str]:
    """Every file but those in hidden folders and installed packages, and in the folders `but`."""
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in sorted(folders) if not (name.startswith(".") or name in _NOT_SOURCE)]
        folders[:] = [name for name in folders if os.path.join(folder, name) not in but]
        yield from (os.path.join(folder, name) for name in files)


def programs_in(command: Sequence[str], folder: Path) -> list[Path]:
    """The scripts and compiled programs that a command names by their paths."""
    named = [folder / word for word in command if os.path.isfile(folder / word)]
    return [path for path in named if path.name.endswith((*SOURCE_ENDINGS, ".jar")) or os.access(path, os.X_OK)]


def dotenv_in(folder: Path) -> dict[str, str]:
    """The variables of a folder's .env, which many servers load by themselves."""
    with suppress(OSError, ValueError):
        if (path := folder / ".env").is_file():
            from dotenv.parser import parse_stream  # unlike `dotenv_values`, it prints nothing about a bad line

            with path.open(encoding="utf-8-sig") as file:
                return {line.key: line.value or "" for line in parse_stream(file) if line.key}
    return {}


def changed_since(moment: float, places: Iterable[Path]) -> str:
    """One of these files, or a source file in one of these folders, that was written after the moment."""
    for place in dict.fromkeys(places):
        below = islice(files_below(place), limits.WATCHED_FILES)
        for path in [str(place)] if place.is_file() else (path for path in below if is_source(path)):
            with suppress(OSError):
                status = os.stat(path)
                # By ctime, as a copy can set mtime back.
                if max(status.st_ctime, status.st_mtime if os.name == "nt" else 0) > moment:
                    return path
    return ""


def is_source(path: str) -> bool:
    name = os.path.basename(path)
    is_test = name.startswith(("test_", "conftest.")) or ".test." in name or "_test." in name
    return name.endswith(SOURCE_ENDINGS + _BUILD_ENDINGS) and not is_test and os.path.isfile(path)
