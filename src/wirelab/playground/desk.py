"""The state of each browser tab, kept in the process so that it outlives a rerun, a change of page and a reload."""

import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

_SECONDS_AWAY = 120  # after which a tab that has not come back loses its connection
_SECONDS_BETWEEN_ROUNDS = 10
_MOST_LEFT = 100  # desks that no tab shows


@dataclass(eq=False)
class Desk:
    browser: str = field(repr=False)  # its cookie, so that the page's address alone gives nobody a typed token
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    values: dict[str, Any] = field(default_factory=dict, repr=False)  # of the widgets, by key
    things: dict[str, Any] = field(default_factory=dict, repr=False)  # whatever else a page keeps
    is_shown: Callable[[], bool] = lambda: True
    on_leave: Callable[[], object] = lambda: None
    lock: threading.Lock = field(default_factory=threading.Lock)
    seen: float = field(default_factory=monotonic)


class Desks:
    def __init__(self) -> None:
        self._desks: dict[str, Desk] = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._keep_tidy, daemon=True).start()

    def take(self, browser: str, wanted: str | None) -> Desk:
        """The desk that this browser left under the id, or else a new one. A copied tab gets a copy of the values."""
        with self._lock:
            earlier = self._desks.get(wanted or "")
            if earlier and earlier.browser != browser:
                earlier = None
            if earlier and not earlier.is_shown():
                return earlier
            desk = Desk(browser, values=dict(earlier.values) if earlier else {})
            self._desks[desk.id] = desk
            return desk

    def tidy(self, now: float) -> None:
        """Ends what the tabs that are gone had open, and forgets the oldest of them."""
        with self._lock:
            for desk in self._desks.values():
                if desk.is_shown():
                    desk.seen = now
            left = [desk for desk in self._desks.values() if now - desk.seen > _SECONDS_AWAY]
            for desk in sorted(left, key=lambda desk: -desk.seen)[_MOST_LEFT:]:
                del self._desks[desk.id]
        for desk in left:
            desk.on_leave()

    def close(self) -> None:
        self._closed.set()

    def _keep_tidy(self) -> None:
        while not self._closed.wait(_SECONDS_BETWEEN_ROUNDS):
            self.tidy(monotonic())
