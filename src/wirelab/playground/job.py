"""Work on a thread of its own, as Streamlit starts a page again at every click."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from wirelab._util.errors import WirelabError
from wirelab.protocol.transports.base import spawn

T = TypeVar("T")


class BackgroundJob(Generic[T]):
    def __init__(self, work: Callable[[], T]) -> None:
        self.result: T | None = None
        self.error: WirelabError | None = None
        self.done = threading.Event()
        spawn(self._do, work)

    def _do(self, work: Callable[[], T]) -> None:
        try:
            self.result = work()
        except WirelabError as error:
            self.error = error
        except Exception as error:
            self.error = WirelabError(f"Wirelab failed with {type(error).__name__}; its terminal says where")
            raise
        finally:
            self.done.set()
