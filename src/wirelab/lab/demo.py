"""Copies the demo lab into a user's folder."""

from collections.abc import Iterator
from pathlib import Path

from wirelab._util.errors import InputError
from wirelab._util.files import shown_path, write_file

_PACKAGE = Path(__file__).parent.parent
# A wheel has the lab inside the package; an editable install leaves it at the top of the checkout.
DEMO_HOME = _PACKAGE / "demo" if (_PACKAGE / "demo").is_dir() else _PACKAGE.parent.parent
_PARTS = ("compose.yaml", "lab.yaml", "loadtest/locustfile.py", "scenarios", "services")
_NEEDS_THE_CHECKOUT = b"\n  # The rest runs Wirelab itself"


def write_demo(folder: Path) -> list[Path]:
    """Writes all of it or, if a file with other content is in the way, none."""
    files = {folder / name: content for name, content in _files()}
    try:
        for path, content in files.items():
            if path.exists() and path.read_bytes() != content:
                raise InputError(f"{shown_path(path)} exists already, and Wirelab does not overwrite it")
    except OSError as error:
        raise InputError(f"cannot write {shown_path(Path(error.filename or folder))}: {error.strerror}") from None
    for path, content in files.items():
        write_file(path, content)
    return list(files)


def _files() -> Iterator[tuple[Path, bytes]]:
    for part in _PARTS:
        for path in [DEMO_HOME / part, *sorted((DEMO_HOME / part).rglob("*"))]:
            if path.is_file() and path.parent.name != "__pycache__":
                content = path.read_bytes()
                usable = content.partition(_NEEDS_THE_CHECKOUT)[0] if part == "compose.yaml" else content
                yield path.relative_to(DEMO_HOME), usable
