"""The cookies of one connection. A load balancer often needs them back, to keep a session on its replica."""

from email.message import Message
from http.cookiejar import CookieJar
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit
from urllib.request import Request

from wirelab._util import limits


class Cookies:
    def __init__(self) -> None:
        self._jar = CookieJar()
        self._last: tuple[str, str] | None = None  # many servers set the same cookie in each response

    def store(self, url: str, set_cookie: str) -> None:
        """`set_cookie` holds a response's Set-Cookie headers, one on each line."""
        if self._last == (url, set_cookie) and "max-age" not in set_cookie.lower():
            return
        self._last = url, set_cookie
        head = Message()
        for line in set_cookie.split("\n"):
            head["set-cookie"] = line
        response: Any = SimpleNamespace(info=lambda: head)
        self._jar.extract_cookies(response, _request(url))
        for surplus in list(self._jar)[limits.COOKIES :]:
            self._jar.clear(surplus.domain, surplus.path, surplus.name)

    def header(self, url: str) -> str | None:
        request = _request(url)
        self._jar.add_cookie_header(request)
        return request.get_header("Cookie")


def _request(url: str) -> Request:
    """The jar would take a login in the URL for part of the host's name."""
    parts = urlsplit(url)
    return Request(parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl())
