"""The errors that reach a user, each with its exit status."""

from collections.abc import Iterable

PASSED, FAILED, BAD_INPUT, UNREACHABLE, INCOMPLETE = 0, 1, 2, 3, 4


class WirelabError(Exception):
    """Something to tell the user in plain words, with no traceback."""

    exit_status = FAILED
    log = ""  # the end of the server's output, where that may explain it


class InputError(WirelabError):
    """A file, flag or setting is wrong."""

    exit_status = BAD_INPUT


class Unreachable(WirelabError):
    """The server could not be started or reached. `log` is its stderr or container log."""

    exit_status = UNREACHABLE

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


def missing_extra(feature: str, extra: str) -> InputError:
    return InputError(f"{feature} needs the '{extra}' extra: pip install 'mcp-wirelab[{extra}]'")


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known name that the word may be a misspelling of."""
    from difflib import get_close_matches

    return next(iter(get_close_matches(word, list(known), n=1)), None)


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence to append to an error about an unknown name: the nearest one, or else the choices."""
    names = list(known)
    if (near := nearest(word, names)) is not None:
        return f" Did you mean '{near}'?"
    if not names:
        return ""
    return f" Known: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."
