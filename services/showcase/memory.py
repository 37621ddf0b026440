"""What the server remembers between requests, all of it bounded."""

from collections import OrderedDict
from typing import Any, TypeVar

from mcp.server.connection import Connection
from mcp.server.context import ServerRequestContext

K = TypeVar("K")
V = TypeVar("V")


class Recent(OrderedDict[K, V]):
    """A mapping that keeps the `limit` keys last written."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self._limit = limit

    def __setitem__(self, key: K, value: V) -> None:
        super().__setitem__(key, value)
        self.move_to_end(key)
        if len(self) > self._limit:
            del self[next(iter(self))]


def connection_of(request: ServerRequestContext[Any]) -> Connection:
    """The client's connection, whose `state` and `exit_stack` end with it. The SDK has no public way to it."""
    return request.session._connection
