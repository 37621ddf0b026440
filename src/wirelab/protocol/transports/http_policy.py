"""The one policy for every HTTP request: which client sends it, through which proxy, and whom it trusts."""

import os
import sys
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from wirelab._util.errors import InputError
from wirelab.protocol.transports.base import NO_TLS, Tls
from wirelab.protocol.transports.http import HttpClient, is_loopback, origin
from wirelab.protocol.transports.lean_client import LeanClient


def http_client(url: str, tls: Tls = NO_TLS) -> HttpClient:
    """A client for the URL's origin: the lean one, unless a proxy is in the way. Raises InputError."""
    direct = LeanClient(url, tls)
    if not proxy_for(url):
        return direct
    from wirelab.protocol.transports.httpx_client import HttpxClient

    return HttpxClient(httpx_settings(url, tls), direct)


def httpx_settings(url: str, tls: Tls = NO_TLS) -> dict[str, Any]:
    """The same policy as keyword arguments of an httpx2 client, for libraries that want one. Raises InputError."""
    from wirelab.protocol.transports.tls import context

    # Loading the authorities is slow, and plain HTTP has no use for them.
    verify = context(tls) if origin(url)[0] == "https" else True
    return {"verify": verify, "proxy": proxy_for(url), "trust_env": False}


def proxy_for(url: str) -> str | None:
    """The proxy that the environment names for a URL. None for loopback, which no proxy could reach."""
    if is_loopback(url) or (sys.platform == "linux" and not any(key.lower().endswith("_proxy") for key in os.environ)):
        return None
    from urllib.request import getproxies, proxy_bypass

    scheme, host, port = origin(url)
    proxies = getproxies()
    kind = scheme if proxies.get(scheme) else "all"
    if not proxies.get(kind) or proxy_bypass(f"{host}:{port}"):
        return None
    proxy = proxies[kind] if "://" in proxies[kind] else f"http://{proxies[kind]}"
    variable, way_out = f"{kind.upper()}_PROXY", f"or add {host} to NO_PROXY"
    try:
        origin(proxy)
    except ValueError:
        raise InputError(f"{variable} is not a valid URL: correct it, {way_out}") from None
    protocol = urlsplit(proxy).scheme
    if protocol not in ("http", "https", "socks5", "socks5h"):
        raise InputError(f"{variable} names a proxy of the kind '{protocol}': use http, https or socks5, {way_out}")
    if protocol.startswith("socks") and not find_spec("socksio"):
        raise InputError(f"{variable} names a SOCKS proxy: pip install 'httpx2[socks]' to use it, {way_out}")
    return proxy
