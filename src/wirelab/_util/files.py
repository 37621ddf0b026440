"""Reads and writes the user's files. All text comes in through `read_text`, and goes out through `write_file`."""

import contextlib
import json
import os
from pathlib import Path

from wirelab._util import limits
from wirelab._util.errors import InputError


def read_text(path: Path, limit: int = limits.FILE_BYTES) -> str:
    """Reads a file of at most `limit` bytes as text."""
    return decode_text(read_bytes(path, limit), shown_path(path), limit)


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{shown_path(path)} cannot be read: {error.strerror}") from None
    _check_size(content, shown_path(path), limit)
    return content


def _check_size(content: bytes, name: str, limit: int) -> None:
    if len(content) > limit:
        raise InputError(f"{name} is larger than the limit of {limit // limits.MIB} MiB")


def decode_text(content: bytes, name: str, limit: int = limits.FILE_BYTES) -> str:
    """Decodes UTF-8 or UTF-16, with or without a byte-order mark. `name` is for messages."""
    _check_size(content, name, limit)
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content[: error.start].count(b"\n") + 1
        raise InputError(f"the file is not UTF-8 text; save it as UTF-8\n  {name}:{line}") from None


def write_file(path: Path, content: str | bytes, private: bool = False) -> None:
    """Replaces a file atomically, so that a full disk or a crash leaves the old one whole.

    A `private` file can be read by its owner alone. Any other keeps the permissions of the file that it replaces.
    """
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():  # a device or a pipe, which must not be replaced
            path.write_bytes(data)
        else:
            _replace(Path(os.path.realpath(path)), data, private)
    except OSError as error:
        raise InputError(f"{shown_path(path)} cannot be written: {error.strerror}") from None


def append_to_file(path: Path, text: str) -> None:
    try:
        with path.open("ab") as file:
            file.write(text.encode(errors="backslashreplace"))
    except OSError as error:
        raise InputError(f"{shown_path(path)} cannot be written: {error.strerror}") from None


def _replace(path: Path, data: bytes, private: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".wirelab-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if private else 0o666)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())  # some file systems report a full disk only here
        if path.exists() and not private:
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def shown_path(path: Path) -> str:
    """Spells a path for a message: from the current folder, if it is inside it."""
    whole = Path(os.path.abspath(path))
    return (whole.relative_to(Path.cwd()) if whole.is_relative_to(Path.cwd()) else whole).as_posix()


def remove_tree(path: Path | str) -> None:
    """Removes a file, a link or a folder, whatever permissions a server left on it."""
    import shutil  # late, as it loads three compression libraries

    if os.path.islink(path) or not os.path.isdir(path):
        Path(path).unlink(missing_ok=True)
        return
    shutil.rmtree(path, ignore_errors=True)
    if os.path.exists(path):
        with contextlib.suppress(OSError):
            os.chmod(path, 0o700)
            for entry in os.listdir(path):
                remove_tree(os.path.join(path, entry))
            os.rmdir(path)
