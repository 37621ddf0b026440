"""Reads the last exception out of a server's log: what it was, where, and whether the author raised it."""

import re
from dataclasses import dataclass

from wirelab._util.wrapped_log import as_one_line

_START = "Traceback (most"  # a narrow box cuts the rest off
_FRAME = re.compile(r'File "([^"]+)", line (\d+), in (\S+)|(\S+\.py):(\d+) ?in (\S+)')
_EXCEPTION = re.compile(
    r"(?<![\w(.])((?:[a-z_]\w*\.)*[A-Z]\w*(?:Error|Exception|Iteration|Operation|Zero|Found|Exit|Overflow|Group)"
    r"|(?:[a-z_]\w*\.)+error|Exception|(?:[a-z_]\w*\.)*[A-Z][a-z]+[A-Z]\w*(?=: ))(?:: (.*)|(?= The above| During|\s*$))"
)
# An author's own class may have any name.
_ANY_NAME = re.compile(r"(?<=[ .])([A-Z]\w*)(?:: (.*)|(?= The above| During|\s*$))")
_AFTER_MESSAGE = re.compile(r" ?(The above exception|During handling|\[\d\d/\d\d/\d\d |\b(INFO|ERROR|WARNING) |$)")
_WRAPPER = re.compile(r"Error (executing tool|calling tool|rendering prompt|creating resource|reading resource)")
_PACKAGE = re.compile(r"[/\\](?:site|dist)-packages[/\\](\w+)")
_STANDARD_LIBRARY = re.compile(r"[/\\]lib[/\\]python[\d.]+[/\\]|\\Lib\\|^<")
_MOST_TRACEBACKS = 6  # at the log's end; one failure is logged as a chain of them
_LONGEST_TRACEBACK = 200  # lines; further from the log's end, it is not what went wrong last
_SDKS = {"mcp", "fastmcp"}
_PLUMBING = _SDKS | {"anyio", "pydantic", "starlette", "opentelemetry", "uvicorn", None}
_NEVER_A_REFUSAL = ("AssertionError", "NotImplementedError", "StopIteration", "RecursionError", "ZeroDivisionError")
_USUALLY_A_SLIP = ("AttributeError", "IndexError", "KeyError", "NameError", "TypeError", "UnboundLocalError")
# How other runtimes log a failure that nothing caught.
_PANIC = re.compile(
    r"\bpanic(?: recovered)?: .+|^fatal error: .+|\bpanicked at .+(?:\n.+)?"
    r"|\b(?:[a-z]\w*\.){0,9}(?:[A-Z]\w{0,40})?(?:Error|Exception)(?: \[\w+\])?(?:: .+|$)",
    re.M,
)


@dataclass(frozen=True)
class Raised:
    name: str  # such as KeyError
    message: str
    place: str  # the last line of the server's own code, if any of it ran
    on_purpose: bool | None  # by a `raise` in the server's own code; None if the log does not show that line
    escaped: bool  # it left the server's code, and the SDK caught it

    def __str__(self) -> str:
        return f"{self.name}: {self.message}" if self.message else self.name


def last_python_exception(log: str) -> Raised | None:
    """Leaves out the exceptions that an SDK wraps it in."""
    parts = as_one_line(log).split(_START)[1:][-_MOST_TRACEBACKS:]
    found = (raised for part in reversed(parts) if (raised := _read(part)))
    return next((raised for raised in found if not _WRAPPER.match(raised.message)), None)


def _package_of(path: str) -> str | None:
    """None for the standard library, and empty for code that is not installed."""
    if found := _PACKAGE.search(path):
        return found[1]
    return None if _STANDARD_LIBRARY.search(path) else ""


def _read(traceback: str) -> Raised | None:
    frames = list(_FRAME.finditer(traceback))
    exception = _EXCEPTION.search(traceback, frames[-1].end()) if frames else None
    exception = exception or (_ANY_NAME.search(traceback, frames[-1].end()) if frames else None)
    if not exception:
        return None
    paths = [(frame[1] or frame[4]).replace(" ", "") for frame in frames]
    packages = list(map(_package_of, paths))
    # The server's own code is what the SDK called, which may be an installed package.
    called = packages[max((index for index, package in enumerate(packages) if package in _SDKS), default=0) :]
    own = "" if "" in called else next((package for package in [*called, *packages] if package not in _PLUMBING), None)
    last = max((index for index, package in enumerate(packages) if package == own is not None), default=None)
    name, message = exception[1].rpartition(".")[2], _AFTER_MESSAGE.split(exception[2] or "")[0]
    name = exception[1] if name == "error" else name
    place = ""
    on_purpose: bool | None = False
    if last is not None:
        file = re.split(r"[/\\]", paths[last])[-1]
        place = f"{file}, line {frames[last][2] or frames[last][5]}"
        source = traceback[frames[-1].end() : exception.start()].rpartition("❱")[2]
        is_raise = bool(re.match(r"[\s\d]*(?:(?:if|else|except)\b.*?: )?raise\b", source))
        if last == len(frames) - 1 and name not in _NEVER_A_REFUSAL:
            on_purpose = is_raise if source.strip() or name in _USUALLY_A_SLIP else None
    return Raised(name, message[:300], place, on_purpose, bool(_SDKS & set(packages)))


def last_panic(log: str) -> str:
    """The last line in which any runtime says why it gave up."""
    return " ".join(found[-1].split()) if (found := _PANIC.findall(log)) else ""


def log_ending(log: str, most_lines: int) -> list[str]:
    """The last lines of a log. An exception that a Python SDK caught is told without the SDK's own frames."""
    lines = log.strip().splitlines()
    starts = [index for index, line in enumerate(lines) if _START in line]
    raised = last_python_exception(log) if starts else None
    if not (raised and raised.escaped and raised.place) or len(lines) - starts[-1] > _LONGEST_TRACEBACK:
        return lines[-most_lines:]
    # What was logged after the traceback follows the line that names its exception.
    ends = (index for index in range(starts[-1] + 1, len(lines)) if _ends_traceback(lines[index]))
    later = [line for line in lines[next(ends, len(lines)) + 1 :] if line and not line.startswith(" " * 8)]
    return [str(raised), f"  raised at {raised.place}", *later][-most_lines:]


def _ends_traceback(line: str) -> bool:
    return "│" not in line and "raise " not in line and bool(_EXCEPTION.match(line.strip()))
