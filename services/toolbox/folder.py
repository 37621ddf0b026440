"""Reads a folder of text files, once, when the server starts. No request ever names a path."""

import json
import unicodedata
from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

MAX_FILE_BYTES = 2**20


class FolderError(Exception):
    """A file that its author must mend."""

    def __init__(self, path: Path, problem: str, line: int | None = None) -> None:
        super().__init__(f"{path}:{line}: {problem}" if line else f"{path}: {problem}")


@dataclass(frozen=True)
class TextFile:
    path: Path
    name: PurePosixPath  # Relative to the folder, and spelt alike on every system.
    text: str


def read_folder(folder: Path, suffixes: Container[str]) -> Iterator[TextFile]:
    """The files at any depth with one of the suffixes, but for hidden files and links that lead out of the folder."""
    if not folder.is_dir():
        raise FolderError(folder, "there is no such folder")
    for path in sorted(folder.rglob("*")):
        # macOS may store an accent as a character of its own.
        name = PurePosixPath(unicodedata.normalize("NFC", path.relative_to(folder).as_posix()))
        hidden = any(part.startswith((".", "~$")) for part in name.parts)
        wanted = name.suffix.lower() in suffixes and not hidden and path.is_file()
        if wanted and path.resolve().is_relative_to(folder.resolve()):
            yield TextFile(path, name, _read(path))


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise FolderError(path, f"the file is larger than {MAX_FILE_BYTES:,} bytes")
        return path.read_text(encoding=json.detect_encoding(path.read_bytes()))
    except UnicodeError:
        raise FolderError(path, "the file is not UTF-8 or UTF-16 text: save it as UTF-8") from None
    except OSError as error:
        raise FolderError(path, error.strerror or "the file cannot be read") from None
