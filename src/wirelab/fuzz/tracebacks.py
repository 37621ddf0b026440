"""Reads the last exception out of a server's log: what it was, where, and whether the author raised it."""

import re
from dataclasses import dataclass

_START = "Traceback (most recent call last)"
# Logging through rich wraps lines anywhere and draws boxes, so the log is read as one line.
_BOXES = re.compile(r"[│╭╮╰╯─]")
_FRAME = re.compile(r'File "([^"]+)", line (\d+), in (\S+)|(\S+\.py):(\d+) in (\S+)')
_EXCEPTION = re.compile(
    r"(?<![\w(.])((?:[a-z_]\w*\.)*[A-Z]\w*(?:Error|Exception|Iteration|Operation|Zero|Found|Exit|Overflow|Group)"
    r"|(?:[a-z_]\w*\.)+error|Exception|(?:[a-z_]\w*\.)*[A-Z][a-z]+[A-Z]\w*(?=: ))(?:: (.*)|(?= The above| During|\s*$))"
)
_AFTER_MESSAGE = re.compile(r" ?(The above exception|During handling|\[\d\d/\d\d/\d\d |\b(INFO|ERROR|WARNING) |$)")
_WRAPPER = re.compile(r"Error (executing tool|calling tool|rendering prompt|creating resource|reading resource)")
_LIBRARY = re.compile(r"[/\\](?:site|dist)-packages[/\\](\w+)|[/\\][Ll]ib[/\\](?:python[\d.]+[/\\])|^<")
_SDKS = {"mcp", "fastmcp"}
_PLUMBING = _SDKS | {"anyio", "pydantic", "starlette", "opentelemetry", "uvicorn", None}
_NEVER_A_REFUSAL = ("AssertionError", "NotImplementedError", "StopIteration", "RecursionError", "ZeroDivisionError")
# How other runtimes log a failure that nothing caught.
_PANIC = re.compile(
    r"^(?:panic: .+|fatal error: .+|.*\bpanicked at .+(?:\n.+)?|Exception in thread .+|(?:Uncaught )?\w*Error\b.*: .+)",
    re.M,
)


@dataclass(frozen=True)
class Raised:
    name: str  # such as KeyError
    message: str
    place: str  # the last line of the server's own code, if any of it ran
    on_purpose: bool  # by a `raise` in the server's own code
    escaped: bool  # it left the server's code, and the SDK caught it

    def __str__(self) -> str:
        return f"{self.name}{f': {self.message}' * bool(self.message)}"


def last_python_exception(log: str) -> Raised | None:
    """Leaves out the exceptions that an SDK wraps it in."""
    flat = " ".join(_BOXES.sub(" ", log).split())
    found = [raised for part in flat.split(_START)[1:] if (raised := _read(part))]
    return next((raised for raised in reversed(found) if not _WRAPPER.match(raised.message)), None)


def _read(traceback: str) -> Raised | None:
    frames = list(_FRAME.finditer(traceback))
    exception = _EXCEPTION.search(traceback, frames[-1].end()) if frames else None
    if not exception:
        return None
    paths = [(frame[1] or frame[4]).replace(" ", "") for frame in frames]
    packages = [found[1] if (found := _LIBRARY.search(path)) else "" for path in paths]
    # The server's own code is what the SDK called, which may be an installed package.
    own = next((package for package in packages if package not in _PLUMBING), None)
    last = max((index for index, package in enumerate(packages) if package == own is not None), default=None)
    name, message = exception[1].rpartition(".")[2], _AFTER_MESSAGE.split(exception[2] or "")[0]
    name = exception[1] if name == "error" else name
    place, on_purpose = "", False
    if last is not None:
        file = re.split(r"[/\\]", paths[last])[-1]
        place = f"{file}, line {frames[last][2] or frames[last][5]}"
        source = traceback[frames[-1].end() : exception.start()].rpartition("❱")[2]
        is_raise = bool(re.match(r"[\s\d]*(?:(?:if|else|except)\b.*?: )?raise\b", source))
        on_purpose = last == len(frames) - 1 and is_raise and name not in _NEVER_A_REFUSAL
    return Raised(name, message[:300], place, on_purpose, bool(_SDKS & set(packages)))


def last_panic(log: str) -> str:
    """The last line in which any runtime says why it gave up."""
    return " ".join(found[-1].split()) if (found := _PANIC.findall(log)) else ""
