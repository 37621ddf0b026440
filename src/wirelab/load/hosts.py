"""Finds the server for the users of a plain Locust test, and starts it if need be. A process's users share it."""

import contextlib
import logging
import os
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from locust.env import Environment

from wirelab._util.errors import InputError, WirelabError
from wirelab.lab.connector import Connector
from wirelab.lab.finding import Finder, one_endpoint
from wirelab.lab.lab import Lab, LabSettings
from wirelab.load.ending import Ending
from wirelab.load.locust_stats import LocustMeter
from wirelab.load.player import NO_SERVICE_STEPS, watch_for_strays
from wirelab.protocol.revisions import REVISIONS, TRANSPORTS
from wirelab.scenario.loader import Scenario, load_scenarios
from wirelab.scenario.runner.engine import Runner, RunSettings
from wirelab.scenario.runner.jobs import Aim, Labs
from wirelab.scenario.runner.matrix import Job, unmet_need

Found = TypeVar("Found")


@dataclass(frozen=True)
class Wish:
    """What a user class and Locust's flags say."""

    host: str | None
    transport: str | None
    protocol: str | None
    identity: str | None
    timeout: float

    def __post_init__(self) -> None:
        for name, value, known in (("transport", self.transport, TRANSPORTS), ("protocol", self.protocol, REVISIONS)):
            if value and value not in known:
                raise InputError(f"the {name} must be one of {', '.join(known)}, not '{value}'")


class Hosts:
    def __init__(self, environment: Environment) -> None:
        self.meter = LocustMeter(environment)
        self.ending = Ending(environment)
        self.stdio_users = 0
        self._own_hosts = {environment.host, *(user.host for user in environment.user_classes)}
        self._found: dict[Hashable, Any] = {}
        self._finding = threading.Lock()
        self._closing = contextlib.ExitStack()

    def job(self, path: str, wish: Wish) -> Job:
        """Checks the files, and starts nothing. Of the server's transports it keeps the one to load."""
        scenario, *others = load_scenarios([Path(path)])
        if others:
            raise InputError(f"{path} holds several scenarios, and a Locust user plays one")
        if scenario.service_actions:
            raise InputError(NO_SERVICE_STEPS)
        self._refuse_strangers_program(wish.host, scenario.source.path)
        labs = self._closing.enter_context(Labs(settings=_settings(wish)))
        transports = [name for name in TRANSPORTS if not unmet_need(scenario, name, wish.protocol)]
        aim = Aim([wish.host] if wish.host else [], [wish.transport] if wish.transport else [], wish.identity)
        job = labs.job(scenario, aim)
        [(label, target)] = job.targets.items()
        fitting = target.only(transports)
        return replace(job, targets={label: one_endpoint(fitting if fitting.endpoints else target)})

    def for_scenario(self, path: str, wish: Wish) -> tuple[Scenario, Connector, str]:
        """With the revision to speak."""

        def find() -> tuple[Scenario, Connector, str]:
            job = self.job(path, wish)
            cases = Runner(RunSettings([wish.protocol] if wish.protocol else [])).plan([job])
            case = next((case for case in cases if not (case.unsupported or case.error)), cases[0])
            if case.unsupported or case.error:
                raise case.error or InputError(f"{case.id} is unsupported: {case.unsupported}")
            connector = job.lab.connector(case.endpoint, case.identity)
            watch_for_strays(connector, self.meter, job.scenario)
            return job.scenario, connector, case.revision

        return self._once((path, wish), find)

    def for_tasks(self, wish: Wish) -> Connector:
        def find() -> Connector:
            if not wish.host:
                raise InputError("an McpUser needs a host: set `host` on its class, or give --host")
            self._refuse_strangers_program(wish.host)
            finder = Finder()
            target = one_endpoint(finder.target(wish.host, [wish.transport] if wish.transport else []))
            if not target.endpoints:
                raise InputError(f"the server '{target.label}' does not have the chosen transport")
            endpoint, identity = target.endpoints[0], wish.identity or target.identity
            lab = self._closing.enter_context(
                Lab(finder.lab() if endpoint.location or identity else None, _settings(wish))
            )
            lab.start([endpoint], [identity])
            connector = lab.connector(endpoint, identity)
            watch_for_strays(connector, self.meter)
            return connector

        return self._once(wish, find)

    def _refuse_strangers_program(self, host: str | None, near: Path | None = None) -> None:
        """Locust's web UI and its master's port have no login, so a host that came through them must run nothing."""
        if not host or host in self._own_hosts or host.startswith(("http://", "https://")):
            return
        if not Finder().named(host, near):
            raise InputError(
                "a host from the web UI or from a master must be a URL or a server in lab.yaml; "
                "to run a command, give it as --host to this process"
            )

    def _once(self, key: Hashable, find: Callable[[], Found]) -> Found:
        with self._finding:
            if key not in self._found:
                try:
                    self._found[key] = find()
                except WirelabError as error:
                    self._found[key] = error
        found: Found | WirelabError = self._found[key]
        if isinstance(found, WirelabError):
            raise found
        return found

    def close(self) -> None:
        """Stops what was started. The next test reads the files anew."""
        self._found.clear()
        self._closing.close()


def _settings(wish: Wish) -> LabSettings:
    return LabSettings(
        os.environ.get("WIRELAB_BACKEND"), timeout=wish.timeout, announce=logging.getLogger("wirelab").info
    )
