"""What its handlers are given, and how they answer."""

from collections.abc import Callable
from dataclasses import dataclass


class Refusal(Exception):
    def __init__(self, code, message="Refused", **more):
        self.error = {"code": code, "message": message, **more}


class Deferred(Exception):
    """A stateless request that needs input first. Its argument is the result that says so."""


@dataclass
class Request:
    id: object
    params: dict
    client: object
    stateless: bool
    user: str | None
    send: Callable  # on the request's own stream


def text(words, failed=False):
    return {"content": [{"type": "text", "text": words}], "isError": failed}
