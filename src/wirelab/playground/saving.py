"""Saves the calls of a link as a scenario, in the `scenarios` folder and nowhere else."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from wirelab._util.errors import InputError
from wirelab._util.files import shown_path, write_file
from wirelab.interactive.saving import Saver
from wirelab.playground.bench import Choice
from wirelab.playground.link import Link

SUFFIX = ".mcp.yaml"
_NAME = re.compile(r"\w[\w.-]{0,79}")


@dataclass
class Saved:
    text: str = ""  # even if it could not be written, so that it can be copied
    advice: str = ""
    problem: str = ""


def folder_for(root: Path, choice: Choice, link: Link) -> Path:
    is_named = choice.server in link.opened.flags.finder.names() and _NAME.fullmatch(choice.server)
    return Path(shown_path(root / "scenarios" / (choice.server if is_named else "")))


def save(root: Path, name: str, choice: Choice, link: Link) -> Saved:
    saved, opened, name = Saved(), link.opened, name.strip().removesuffix(SUFFIX)
    if not _NAME.fullmatch(name):
        return Saved(problem="A name has up to 80 letters, digits, dots and dashes, and begins with a letter or digit.")
    path = folder_for(root, choice, link) / (name + SUFFIX)

    def write(text: str) -> None:
        saved.text = text
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{path} cannot be written: {error.strerror}") from None
        write_file(path, text)

    flags = replace(
        opened.flags,
        identity=None if link.identity == opened.target.identity else link.identity,
        transports=[choice.transport] if choice.transport else opened.flags.transports,
        protocols=[choice.revision] if choice.revision else (),
    )
    try:
        saver = Saver(path, choice.server, opened.target, flags, write)
        saver.save(link.observations())
        saved.advice = "\n".join(saver.advice())
    except InputError as error:
        saved.problem = str(error)
    return saved
