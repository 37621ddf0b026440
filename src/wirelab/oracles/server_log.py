"""Picks out of a server's log the part that belongs to a call that went wrong."""

from collections.abc import Callable
from time import sleep

from wirelab._util import limits
from wirelab._util.tracebacks import last_python_exception
from wirelab.explore.results import Result
from wirelab.oracles import error_texts

_POLL_SECONDS = 0.01
_QUIET_POLLS = 2
_TRACEBACK_POLLS = 60


class ServerLog:
    def __init__(self, read: Callable[[], str]) -> None:
        """`read` gives the end of the log."""
        self._read, self._seen = read, ""
        self._logs_tracebacks = True  # until it has withheld an exception, and logged none

    def about(self, result: Result, patient: bool = False) -> str:
        """What has been logged since the last look, if that can say more about this call."""
        if result.refused and not error_texts.needs_the_log(result.text):
            return ""
        log, new = self._look()
        # The log is written before the reply, but another thread reads it.
        if error_texts.is_withheld(result.text) and (self._logs_tracebacks or patient):
            for _ in range(_TRACEBACK_POLLS):
                sleep(_POLL_SECONDS)
                before, (log, new) = log, self._look()
                if log == before and last_python_exception(new):  # half of one may read as another exception
                    break
            else:
                self._logs_tracebacks = bool(last_python_exception(new))
        elif patient or not result.refused or error_texts.is_vague(result.text):
            sleep(_POLL_SECONDS * (_QUIET_POLLS if patient or not result.refused else 0.2))
            log, new = self._look()
        self._seen = log
        # What a thread in the background raises may come of an earlier call, and is no reason for this refusal.
        return new.partition("Exception in thread")[0] if result.refused else new

    def _look(self) -> tuple[str, str]:
        """The log is a window on its end, which may have moved on by any number of like entries."""
        log, seen = self._read(), self._seen
        if log.startswith(seen) and len(log) < limits.KEPT_LOG_BYTES // 2:
            return log, log[len(seen) :]
        recent = log[-limits.KEPT_LOG_BYTES // 2 :]
        end = recent.rfind(seen[-2000:]) + len(seen[-2000:]) if seen and seen[-2000:] in recent else 0
        return log, recent[end:] or recent
