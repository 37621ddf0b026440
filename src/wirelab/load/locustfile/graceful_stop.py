"""Ends a plain Locust test without losing a failure, and notices the workers that did not see it through.

Locust cuts off the calls in flight, and with them a reply that was lost. Its --stop-timeout does not mend that,
as a headless master gives its workers half a second to report.
"""

from collections.abc import Callable
from typing import Any

import gevent
from gevent.event import Event
from locust.env import Environment
from locust.runners import MasterRunner, WorkerRunner

_FINISH, _FINISHED = "wirelab_finish", "wirelab_finished"
_POLL_SECONDS = 0.05  # short, as the test's end waits for it


class GracefulStop:
    """A user does within `with graceful_stop:` what must not be cut off, and begins nothing once `stopping` is set."""

    def __init__(self, environment: Environment, on_lost_worker: Callable[[str], None]) -> None:
        self._on_lost_worker = on_lost_worker
        self._taking_part: set[str] = set()
        self.stopping = Event()
        self._busy = 0
        self._is_ending = False
        self._finished_workers: set[str] = set()
        runner, events = environment.runner, environment.events
        if isinstance(runner, MasterRunner):
            events.test_stopping.add_listener(lambda **_: self._wait_for_workers(runner))
            for event in (events.spawning_complete, events.heartbeat_sent):
                event.add_listener(lambda **_: self._note_workers(runner))
            events.test_start.add_listener(self._begin_test)
            events.worker_report.add_listener(self._take_report)
            return
        events.test_stopping.add_listener(self._wait_for_users)
        if isinstance(runner, WorkerRunner):
            runner.register_message(_FINISH, lambda **_: self.stopping.set())
            events.report_to_master.add_listener(self._add_to_report)
            events.test_start.add_listener(lambda **_: self.stopping.clear())

    def __enter__(self) -> None:
        self._busy += 1

    def __exit__(self, *_: object) -> None:
        self._busy -= 1

    def _wait_for_users(self, **_: object) -> None:
        self.stopping.set()
        while self._busy:
            gevent.sleep(_POLL_SECONDS)
        self.stopping.clear()  # an `on_stop` may make calls

    def _add_to_report(self, data: dict[str, Any], **_: object) -> None:
        data[_FINISHED] = self.stopping.is_set() and not self._busy

    def _take_report(self, client_id: str, data: dict[str, Any], **_: object) -> None:
        if data.get(_FINISHED):
            self._finished_workers.add(client_id)

    def _note_workers(self, master: MasterRunner) -> None:
        if not self._is_ending:
            self._taking_part.update(worker.id for worker in master.clients.spawning + master.clients.running)

    def _begin_test(self, **_: object) -> None:
        self._is_ending = False
        self._finished_workers.clear()

    def _wait_for_workers(self, master: MasterRunner) -> None:
        self._note_workers(master)
        asked, self._is_ending = set(self._taking_part), True
        master.send_message(_FINISH)
        while (
            asked.intersection(master.clients) - self._finished_workers - {lost.id for lost in master.clients.missing}
        ):
            gevent.sleep(_POLL_SECONDS)
        for worker in sorted(self._taking_part - self._finished_workers):
            self._on_lost_worker(worker)
        self._taking_part.clear()
