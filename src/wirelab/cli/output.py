"""Printing. Colour is left out for a pipe and under NO_COLOR."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

import click

from wirelab._util.errors import InputError
from wirelab._util.files import append_to_file, write_file
from wirelab._util.text import printable

STANDARD_OUTPUT = "-"
_LOG_LINES = 20  # enough for a short traceback, and still on the screen with the error


def say(line: str = "", err: bool = False) -> None:
    """For our own words. Anything foreign in them must be `printable` already."""
    _echo(line, err=err, color=False if os.environ.get("NO_COLOR") else None)


def _echo(message: str | bytes, err: bool = False, nl: bool = True, color: bool | None = None) -> None:
    try:
        click.echo(message, err=err, nl=nl, color=color)
    except BrokenPipeError:
        raise
    except OSError as error:
        # Else the interpreter would try what is left in the buffer again as it exits, and change the exit status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), (sys.stderr if err else sys.stdout).fileno())
        raise InputError(f"standard {'error' if err else 'output'} cannot be written: {error.strerror}") from None


def say_all(lines: Iterable[str], err: bool = False) -> None:
    if text := "\n".join(lines):
        say(text, err)


def announce(text: str) -> None:
    say(printable(text), err=True)


def complain(text: str, log: str = "") -> None:
    say(f"{click.style('error:', fg='red', bold=True)} {printable(text)}", err=True)
    if lines := printable(log).strip().splitlines()[-_LOG_LINES:]:
        say_all(["  the server's output ends with:", *(f"    | {line[:300]}" for line in lines)], err=True)


def show_progress(done: int, total: int) -> None:
    if sys.stderr.isatty():
        click.echo(f"\r\x1b[K{f'{done} of {total} cases' if done < total else ''}", err=True, nl=False)


def check_writable(destination: str | None) -> None:
    """Before a long run, not after it."""
    if destination and destination != STANDARD_OUTPUT:
        path = Path(destination)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{destination} cannot be written: {error.strerror}") from None
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise InputError(
                f"{destination} cannot be written: {'it is a folder' if path.is_dir() else 'no permission'}"
            )


def write(destination: str, text: str) -> None:
    """Writes to a file, or for `-` to standard output."""
    if destination == STANDARD_OUTPUT:
        _echo(text.encode(errors="backslashreplace"), nl=False)
        return
    check_writable(destination)
    summary = os.environ.get("GITHUB_STEP_SUMMARY")
    # Every command of a CI step adds to that file.
    if summary and os.path.realpath(summary) == os.path.realpath(destination):
        append_to_file(Path(destination), f"\n{text}")
    else:
        write_file(Path(destination), text)
