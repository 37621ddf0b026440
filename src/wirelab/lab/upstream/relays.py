"""A lab's relays: which APIs get one, what a server is told of them, and how they are given orders."""

import json
import re
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from wirelab._util import secrets
from wirelab._util.errors import InputError, Unreachable
from wirelab.lab.targets import Endpoint, built_in, helpers_named_in
from wirelab.lab.upstream.api import Api
from wirelab.lab.upstream.paging import is_credential
from wirelab.protocol.revisions import STDIO
from wirelab.protocol.transports.base import Disconnected, TimedOut, spawn
from wirelab.protocol.transports.http import is_loopback, origin
from wirelab.protocol.transports.response import fetch
from wirelab.protocol.wire.codec import decode, encode

if TYPE_CHECKING:
    from wirelab.lab.lab import Lab
    from wirelab.lab.upstream.intercept import Interceptor
    from wirelab.lab.upstream.relay import Relay

CONTROL_HEADER = "x-wirelab-stub"
API_VARIABLE = "WIRELAB_API"  # tells a relay's process what it stands before
EVERY_API = "*"
_CONTROL_SECONDS = 30.0
# Tokens name their issuer's address, so a server that was given another would refuse them all.
_ISSUES_TOKENS = re.compile(r"issuer|jwks|oidc|openid|auth(?!or)|authoriz|keycloak|idp", re.I)


class RelayControl:
    """Gives orders to a running relay. Each method raises Unreachable if its process has gone."""

    def __init__(self, api: Api, url: str, local: "Relay | None") -> None:
        self.api, self.url, self.local = api, url, local

    def add_route(self, route: Mapping[str, Any], folder: Path = Path(), label: Any = None) -> None:
        """Takes the `with` of a `stub` step. Raises InputError for a file in `folder` that cannot be read."""
        self._order("route", route=route, folder=str(folder.absolute()), label=label)

    def remove_routes(self) -> list[Any]:
        """Ends their delays too, and forgets the requests. Gives the labels of those that were never used."""
        return list(self._order("reset")["unused"])

    def begin_case(self, scenario: str) -> None:
        """Has a fake API forget what it was sent, and a recording turn to this scenario's answers."""
        self._order("begin", scenario=scenario)

    def take_requests(self) -> list[dict[str, Any]]:
        """Those since the last time, as `$.upstream` has them."""
        requests: list[dict[str, Any]] = self._order("take")["requests"]
        # The server's key for its upstream must not reach a report. Its request ids and cursors are no secrets.
        for request in requests:
            secrets.remember_headers({name: text for name, text in request["headers"].items() if is_credential(name)})
            secrets.remember_named({name: str(text) for name, text in request["query"].items() if is_credential(name)})
        return requests

    def _order(self, order: str, **given: Any) -> Any:
        if self.local:
            return self.local.control(order, given)
        try:
            sent = fetch("POST", self.url, {CONTROL_HEADER: order}, encode(given), timeout=_CONTROL_SECONDS)
        except (Disconnected, TimedOut) as error:
            raise Unreachable(f"the stub '{self.api.name}' does not answer: {error}") from None
        if "error" in (answer := decode(sent.body)):
            raise InputError(answer["error"])
        return answer


class Relays:
    def __init__(self, lab: "Lab", original: "Relays | None") -> None:
        self._lab = lab
        self._declared = lab.config.apis if lab.config else {}
        if clash := self._declared.keys() & lab.settings.upstreams.keys():
            raise InputError(f"--upstream takes a variable's name, and '{min(clash)}' is a helper of lab.yaml")
        self.apis = {**self._declared, **lab.settings.upstreams}
        self.watched: set[str] = original.watched if original else set()  # add to it before the servers start
        self.running: dict[str, RelayControl] = {}
        self._interceptor: Interceptor | None = None
        self._scenario = ""
        self._lock = threading.RLock()

    def get(self, name: str) -> RelayControl:
        """The relay of one of `apis`. Raises Unreachable if the server's requests do not pass through one."""
        lab = self._lab
        if name not in self.running and lab.config and self._declared.get(name, Api(name)).is_always_relayed:
            lab.start([helper := lab.config.helpers[name]])
            self.start(name, lab.address(helper).url)
        if name not in self.running:
            raise Unreachable(
                f"the server's requests to '{name}' cannot be watched: it needs ${{helpers.{name}.url}} as an address "
                "over HTTP, or `intercept: true`; and if the lab is up, run `wirelab down` first"
            )
        return self.running[name]

    def url_for(self, user: Endpoint, helper: Endpoint, url: str, keep: bool) -> str:
        """The address that a server, a hook or another helper is given for a helper whose own is `url`."""
        api, lab = self._declared.get(helper.name), self._lab
        if not api or api.intercept or helper.is_built_in:
            return url
        if not api.is_always_relayed:
            # A server that is up has its addresses already, and a name such as a Compose service's means nothing here.
            can_watch = (
                lab.is_server(user) and (user.transport == STDIO or not lab.is_up) and re.match("https?://", url)
            )
            if not (can_watch and (is_loopback(url) or not helper.is_startable)):
                return url
            names = " ".join(
                [helper.name, *(key for key, text in user.env.items() if api.name in helpers_named_in(text))]
            )
            watches_all = lab.settings.generates or EVERY_API in self.watched
            if not (api.name in self.watched or (watches_all and not _ISSUES_TOKENS.search(names))):
                return url
        return _moved(url, self.start(helper.name, url, keep).url)

    def variables(self, keep: bool, as_seen: Callable[[str], str]) -> dict[str, str]:
        """What --upstream and `intercept` add to a server's environment. `as_seen` gives its form of a local URL."""
        flagged = self._lab.settings.upstreams.values()
        env = {api.name: as_seen(_moved(api.url, self.start(api.name, api.url).url)) for api in flagged}
        for name in (name for name, api in self._declared.items() if api.intercept):
            if keep or self._lab.is_up:
                raise InputError(f"the helper '{name}' has `intercept`, which cannot go with `wirelab up`")
            from wirelab.lab.upstream.intercept import Interceptor

            with self._lock:
                self._interceptor = self._interceptor or Interceptor(
                    self._lab.run_folder.path, self._lab.settings.announce
                )
            relay = self.get(name).local
            assert relay
            self._interceptor.relays[origin(relay.api.url)[1:]] = relay
            env |= self._interceptor.variables(as_seen(self._interceptor.listener.origin))
        return env

    def start(self, name: str, url: str, keep: bool = False) -> RelayControl:
        """Starts the relay of the API at `url`, unless it runs. Raises InputError for a file that cannot be used."""
        with self._lock:
            if name not in self.running:
                self.running[name] = self._started(self._for_this_run(self.apis[name], url), keep)
                if self.running[name].local:
                    self.running[name].begin_case(self._scenario)
            return self.running[name]

    def _for_this_run(self, api: Api, url: str) -> Api:
        settings, url = self._lab.settings, url or api.url
        if url and not re.match("https?://", url):
            raise InputError(f"the helper '{api.name}' is not reached over HTTP, so it cannot be relayed")
        records = bool(api.recording and settings.records and not api.is_stub)
        is_spared = settings.generates and not (api.is_disposable or is_loopback(url))
        return api._replace(
            url=url,
            records=records,
            may_forward=not (api.is_stub or is_spared or (api.recording and not records)),
            has_tenants=len({identity.tenant for identity in self._lab.identities.values()} - {None}) > 1,
            authority=settings.tls.ca,
        )

    def _started(self, api: Api, keep: bool) -> RelayControl:
        from wirelab.lab.upstream.relay import Relay

        relay, processes = Relay(api), self._lab.processes
        name = api.name if api.is_stub else f"{api.name}-relay"
        if not (keep or (name in processes.kept() and not processes.kept()[name].why_stopped())):
            spawn(relay.serve)
            return RelayControl(api, relay.url, relay)
        relay.close()  # it has shown that the files can be read
        env = {API_VARIABLE: json.dumps(api)}
        program = replace(built_in(name, "stub", "http://127.0.0.1:${port}", ["${port}"]), env={API_VARIABLE: "${api}"})
        server = processes.start(program, {"api": env[API_VARIABLE]}, keep)
        server.require_environment(env)
        server.wait_until_it_listens(url := f"http://127.0.0.1:{server.port}")
        return RelayControl(api, url, None)

    def stands_in_for(self, name: str) -> bool:
        """Whether nothing that the server sends reaches the real API."""
        return name in self.running and not self.running[name].api.may_forward

    @property
    def are_unused(self) -> bool:
        """Whether there are some, and none has had a request: the server may not read its variable."""
        relays = [control.local for control in list(self.running.values())]
        return bool(relays) and all(relay and not relay.was_asked for relay in relays)

    def begin_case(self, scenario: str = "") -> None:
        self._scenario = scenario
        for control in list(self.running.values()):
            control.begin_case(scenario)

    def remove_routes(self) -> None:
        for control in list(self.running.values()):
            control.remove_routes()

    def ports(self) -> set[int]:
        proxies = [self._interceptor.listener.origin] if self._interceptor else []
        return {origin(url)[2] for url in (*proxies, *(control.url for control in self.running.values()))}

    def close(self) -> None:
        if self._interceptor:
            self._interceptor.listener.close()
        for control in self.running.values():
            if control.local:
                control.local.close()


def _moved(url: str, relay_url: str) -> str:
    """The URL with the relay's address in place of its own."""
    login, at, _ = urlsplit(url).netloc.rpartition("@")
    return urlsplit(url)._replace(scheme="http", netloc=f"{login}{at}{urlsplit(relay_url).netloc}").geturl()
