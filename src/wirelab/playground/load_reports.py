"""Finds and reads the JSON reports of `wirelab load`."""

import contextlib
import json
import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from wirelab._util import limits
from wirelab._util.errors import InputError

_SIGN = re.compile(rb'"command":\s*"load"')
_HEAD_BYTES = 512


class _Part(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Latency(_Part):
    p50: float | None
    p95: float | None
    p99: float | None
    max: float | None


class Point(_Part):
    seconds: float
    calls_per_second: float
    latency_ms: Latency


class Case(_Part):
    id: str
    verdict: str
    calls: int
    failures: int
    calls_per_second: float
    latency_ms: Latency
    timeline: list[Point] = []


class Finding(_Part):
    level: str
    message: str
    case: str | None = None


class Report(_Part):
    format: Literal[1]
    command: Literal["load"]
    cases: list[Case] = Field(min_length=1)
    findings: list[Finding] = []


def find_reports(folder: Path) -> list[Path]:
    """In the folder and those directly beneath it, newest first."""
    found = {}
    for path in (*folder.glob("*.json"), *folder.glob("*/*.json")):
        with contextlib.suppress(OSError):
            if path.is_file() and _SIGN.search(_start_of(path, _HEAD_BYTES)):
                found[path] = path.stat().st_mtime
    return sorted(found, key=lambda path: -found[path])


def read_report(path: Path) -> Report:
    try:
        return parse_report(_start_of(path, limits.PLAYGROUND_REPORT_BYTES + 1), path.name)
    except OSError as error:
        raise InputError(f"The file {path.name} cannot be read: {error.strerror}") from None


def parse_report(content: bytes, name: str) -> Report:
    if len(content) > limits.PLAYGROUND_REPORT_BYTES:
        raise InputError(f"The file {name} is over the limit of {limits.PLAYGROUND_REPORT_BYTES // limits.MIB} MiB")
    try:
        return Report.model_validate(json.loads(content))
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}" if first["loc"] else "it holds no JSON object"
    except (ValueError, RecursionError) as error:
        cause = f"it is not valid JSON: {error}"
    raise InputError(f"The file {name} is not a report of `wirelab load --json` ({cause})")


def _start_of(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)
