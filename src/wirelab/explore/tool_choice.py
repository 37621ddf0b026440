"""Which of a stranger's tools may be called: what --tools means, for `check`, `fuzz` and `init`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from wirelab._util.errors import FAILED, InputError, suggestion
from wirelab.protocol.wire.codec import dig

ToolChoice = str | frozenset[str]  # none, read-only, all, or names

_ENDS_THE_SERVER = re.compile(r"(shut_?down|exit|quit|crash|(restart|stop|kill)[_-]?server)([_-]?server)?", re.I)


class NoToolListed(InputError):
    """No spelling of --tools would have done, so it is the server that fails, as it does under `run`."""

    exit_status = FAILED


def parse_choice(text: str) -> ToolChoice:
    if text in ("none", "read-only", "all"):
        return text
    if names := frozenset(filter(None, map(str.strip, text.split(",")))):
        return names
    raise InputError("--tools takes none, read-only, all, or names with commas between them")


def check_choice(choice: ToolChoice, listed: Sequence[str]) -> None:
    """A misspelt name must not pass for a tool that was tried."""
    if isinstance(choice, frozenset) and (unknown := sorted(choice - set(listed))):
        if not listed:
            raise NoToolListed(
                f"the server lists no tool, or does not declare `tools`, so '{unknown[0]}' was not called"
            )
        raise InputError(f"--tools: the server has no tool '{unknown[0]}'.{suggestion(unknown[0], listed)}")


def allows(choice: ToolChoice, tool: Mapping[str, Any]) -> bool:
    if isinstance(choice, frozenset):
        return tool["name"] in choice
    return (choice == "all" or (choice == "read-only" and is_read_only(tool))) and not ends_the_server(tool)


def ends_the_server(tool: Mapping[str, Any]) -> bool:
    """Such a tool is called only if --tools names it."""
    return bool(_ENDS_THE_SERVER.fullmatch(tool["name"]))


def is_read_only(tool: Mapping[str, Any]) -> bool:
    return dig(tool, "annotations", "readOnlyHint") is True
