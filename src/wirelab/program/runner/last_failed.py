"""Remembers which scenarios did not pass, for `run --last-failed`. The list is kept outside the project."""

import json
import os
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from wirelab._util.errors import InputError
from wirelab._util.files import write_file
from wirelab._util.text import printable
from wirelab.program.loader import Scenario
from wirelab.reports.outcomes import outcomes
from wirelab.reports.record import RunRecord


def last_failed(scenarios: Sequence[Scenario]) -> list[Scenario]:
    """Those that did not pass when they were last run from this folder."""
    failed = _read()
    return [scenario for scenario in scenarios if _key(scenario) in failed]


def note_failures(scenarios: Sequence[Scenario], record: RunRecord) -> None:
    """A scenario that was not played keeps what was known of it. A list that cannot be written costs no verdict."""
    played = {case.scenario for case in record.cases if case.verdict != "unsupported"}
    results = outcomes(record) if record.exit_status else ()
    wrong = {outcome.scenario for outcome in results if outcome.verdict not in ("passed", "unsupported")}
    names = {_key(scenario): printable(scenario.name) for scenario in scenarios}
    before = _read()
    now = {key for key in before if names.get(key) not in played} | {key for key in names if names[key] in wrong}
    with suppress(InputError, OSError):
        if now:
            write_file(_path(), json.dumps(sorted(now)))
        elif before:
            _path().unlink()


def _key(scenario: Scenario) -> str:
    return f"{os.path.abspath(scenario.source.path)}:{scenario.row_number or ''}"


def _read() -> set[str]:
    try:
        return set(json.loads(_path().read_bytes()))
    except (OSError, ValueError):
        return set()


def _path() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state, "wirelab", f"failed-{zlib.crc32(os.getcwdb()):08x}.json")
