"""Lets the cases that are being played run their `teardown` when the run is interrupted."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from wirelab._util.text import count, printable
from wirelab.program.runner.executor import Executor

_GRACE_SECONDS = 2.0  # for a step in flight, whose reply may name what has to be removed


class Interruption:
    def __init__(self, tell: Callable[[str], None]) -> None:
        self.stopping = threading.Event()
        self._tell = tell
        self._playing: dict[Executor, str] = {}
        self._changed = threading.Condition()

    def run(self, work: Callable[[], None]) -> None:
        """Does the work on another thread, so that Ctrl-C arrives here and never in the middle of a teardown."""
        errors: list[BaseException] = []
        done = threading.Event()

        def do() -> None:
            try:
                work()
            except BaseException as error:
                errors.append(error)
            done.set()

        try:
            threading.Thread(target=do, daemon=True).start()
            done.wait()
            if errors:
                raise errors[0]
        except BaseException:
            self._wind_down()
            raise

    @contextmanager
    def guard(self, executor: Executor, case_id: str) -> Iterator[None]:
        """Marks a case that has a teardown as being played."""
        with self._changed:
            self._playing[executor] = case_id
        try:
            yield
        finally:
            for failure in executor.teardown_failures if self.stopping.is_set() else ():
                self._tell(printable(f"{case_id}: {failure}"))
            with self._changed:
                del self._playing[executor]
                self._changed.notify_all()

    def _wind_down(self) -> None:
        self.stopping.set()
        with self._changed:
            if not self._playing:
                return
            self._tell(f"Running the teardown of {count(len(self._playing), 'case')}; press Ctrl-C again to skip it.")
            self._changed.wait_for(lambda: not self._playing, _GRACE_SECONDS)
            stuck = list(self._playing)
        for executor in stuck:
            executor.abort_step()
        with self._changed:
            self._changed.wait_for(lambda: not self._playing)
