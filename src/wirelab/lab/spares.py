"""Keeps the stdio servers that discovery started, so that a case can take one over instead of starting another."""

import threading

from wirelab.protocol.session import Session

# A server may wait for a lock that another copy of it holds, so no spare may be kept for long.
KEPT_SECONDS = 2.0


class Spares:
    """One endpoint's open sessions, by revision. Each has had nothing but its opening, and goes to one case alone."""

    def __init__(self) -> None:
        self._sessions: dict[str, Session] = {}
        self._lock = threading.Lock()
        self._closed = False

    def keep(self, session: Session) -> None:
        with self._lock:
            is_kept = not self._closed and self._sessions.setdefault(session.revision, session) is session
        if not is_kept:
            return session.close()
        timer = threading.Timer(KEPT_SECONDS, self._drop, [session.revision])
        timer.daemon = True
        return timer.start()

    def take(self, revision: str) -> Session | None:
        """Gives none that has said more than its greeting, as a launcher such as npx does only at its first start."""
        with self._lock:
            session = self._sessions.pop(revision, None)
        if session and (session.router.ended or len(session.transcript.messages("received")) > 1):
            session.close()
            return None
        return session

    def close(self) -> None:
        """Ends those that are left, and any that come later."""
        with self._lock:
            self._closed = True
        for revision in list(self._sessions):
            self._drop(revision)

    def _drop(self, revision: str) -> None:
        if session := self.take(revision):
            session.close()
