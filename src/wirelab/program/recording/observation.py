"""One request and its answer, and what its name gives away about it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from wirelab.program.runner.documents import document_of
from wirelab.protocol.session import Reply
from wirelab.protocol.wire.codec import dig
from wirelab.values.varying import words_of

ANSWERED = ("ok", "tool-error", "rpc-error")

# Few servers annotate their tools, so names have to stand in.
_WRITING = {
    "add", "append", "book", "close", "counter", "create", "delete", "edit", "increment", "insert", "login", "make",
    "move", "new", "next", "open", "order", "post", "push", "put", "register", "remember", "remove", "rename",
    "reset", "save", "send", "set", "start", "store", "submit", "update", "upload", "write",
}  # fmt: skip
_READING = {"get", "list", "read", "search", "find", "count", "query", "show"}


@dataclass(eq=False)
class Observation:
    verb: str  # call, prompt, read, list or request
    subject: str
    arguments: dict[str, Any]
    reply: Reply
    answers: dict[str, list[Any]] = field(default_factory=dict)  # what the client said when asked, by kind
    tool: dict[str, Any] = field(default_factory=dict)  # as the server lists it
    era: str = ""
    task: bool | None = None  # if a task was asked for, or ruled out
    identity: str | None = None  # who sent it, where the requests of one scenario may differ in that
    progress: bool = False  # the server reported some, which may be what kept the request from timing out
    timeout: float | None = None  # in seconds, if the usual time-out may be too short

    @cached_property
    def document(self) -> dict[str, Any]:
        return document_of(self.reply, {"text"})

    @property
    def writes(self) -> bool:
        """Whether it may change what the server answers later."""
        if self.verb != "call":
            return False
        if isinstance(read_only := dig(self.tool, "annotations", "readOnlyHint"), bool):
            return not read_only
        words = words_of(self.subject)
        is_arithmetic = "add" in words and all(isinstance(value, int | float) for value in self.arguments.values())
        return bool(_WRITING & set(words)) and words[0] not in _READING and not is_arithmetic
