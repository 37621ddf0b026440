"""Finds what an MCP App's page loads that its host's content security policy would block. Nothing is fetched."""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from html.parser import HTMLParser
from urllib.parse import urljoin, urlsplit

from wirelab._util.text import one_line

_RESOURCE, _CONNECT, _FRAME = "resourceDomains", "connectDomains", "frameDomains"
_LOADED = dict.fromkeys(("script", "img", "video", "audio", "source"), _RESOURCE) | {"iframe": _FRAME}
_LITERAL = r"""\s*\(?\s*["'`]((?:https?|wss?)://[^"'`\s${]+)["'`?]"""
_IN_CODE = {_CONNECT: r"\b(?:fetch|WebSocket|EventSource)" + _LITERAL, _RESOURCE: r"\b(?:from|import)" + _LITERAL}
_IN_STYLE = r"""(?:url\(|@import)\s*["']?(https?://[^"')\s]+)"""
_HANDWRITTEN = 20_000  # characters; a longer script is a bundle, whose libraries hold URLs that they never use


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.uses: list[tuple[str, str]] = []  # the key of the policy that must allow it, and a URL
        self.base = self._open = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        self._open = tag
        if tag == "base" and given.get("href"):
            self.base = given["href"]
            self.uses.append(("baseUriDomains", self.base))
        elif tag == "link" and {"stylesheet", "modulepreload"} & {*given.get("rel", "").lower().split()}:
            self.uses.append((_RESOURCE, given.get("href", "")))
        elif tag in _LOADED:
            self.uses.append((_LOADED[tag], given.get("src", "")))

    def handle_endtag(self, tag: str) -> None:
        self._open = ""

    def handle_data(self, data: str) -> None:
        if self._open == "style" and len(data) < _HANDWRITTEN:
            self.uses += [(_RESOURCE, url) for url in re.findall(_IN_STYLE, data)]
        elif self._open == "script" and len(data) < _HANDWRITTEN:
            code = re.sub(r"^\s*(//|/?\*).*", "", data, flags=re.M)
            self.uses += [(key, url) for key, pattern in _IN_CODE.items() for url in re.findall(pattern, code)]


def is_html(page: str) -> bool:
    """A fragment will do, as a browser makes a document of it."""
    return bool(re.search(r"<(!doctype html|[a-z][\w-]*[\s/>])", page, re.I))


def blocked_in(page: str, policy: Mapping[str, list[str] | None]) -> Iterator[str]:
    """A clause for each URL that would not load."""
    parsed = _Page()
    try:
        parsed.feed(page)
        for key, reference in dict.fromkeys(parsed.uses):
            if not reference or re.match(r"data:|blob:|about:|#|.*[{$]", reference):
                continue
            url = urljoin(parsed.base or "https:", reference.strip())
            if not urlsplit(url).netloc:
                if key != "baseUriDomains":
                    yield f"loads {one_line(reference, 80)}, a relative URL that leads nowhere in a host"
            elif not any(_allows(source, url) for source in policy.get(key) or ()):
                yield f"uses {one_line(url, 100)}, whose origin is not in its csp.{key}"
    except (ValueError, AssertionError):  # markup or a URL that cannot be parsed shows nothing for certain
        return


def _allows(source: str, url: str) -> bool:
    """As a browser matches a source expression, but for its path and port."""
    wanted = urlsplit(url)
    scheme, _, place = source.lower().rpartition("://")
    if source in ("*", f"{wanted.scheme}:"):
        return True
    host = re.sub(r"(:(\d+|\*))?(/.*)?$", "", place)
    is_same_scheme = not scheme or wanted.scheme in (scheme, f"{scheme}s")
    return is_same_scheme and fnmatchcase(wanted.hostname or "", host.strip("[]"))
