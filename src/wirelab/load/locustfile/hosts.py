"""Finds the server for the users of a plain Locust test, and starts it if need be. A process's users share it."""

import contextlib
import logging
import os
import tempfile
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from locust.env import Environment
from locust.runners import WorkerRunner

from wirelab._util.errors import FAILED, InputError, WirelabError
from wirelab._util.text import printable
from wirelab.lab.connector import Connector
from wirelab.lab.finder import Finder, one_endpoint
from wirelab.lab.flags import ConnectionFlags
from wirelab.lab.opening import open_target
from wirelab.load.failures import GENERATOR, FailureGroup
from wirelab.load.locustfile.graceful_stop import GracefulStop
from wirelab.load.locustfile.master_files import MasterFiles
from wirelab.load.locustfile.stats import LocustMeter
from wirelab.load.virtual_user import watch_for_strays
from wirelab.program.loader import SUFFIXES, Scenario, load_scenarios
from wirelab.program.runner.engine import Runner, RunSettings
from wirelab.program.runner.jobs import Aim, Labs
from wirelab.program.runner.matrix import Job, unmet_need
from wirelab.protocol.revisions import REVISIONS, TRANSPORTS

Found = TypeVar("Found")


@dataclass(frozen=True)
class UserSettings:
    """The connection settings of a user, from its class and from Locust's flags."""

    host: str | None
    transport: str | None
    protocol: str | None
    identity: str | None
    timeout: float
    ignored: tuple[str, ...]  # the ids of rules
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None

    def __post_init__(self) -> None:
        for name, value, known in (("transport", self.transport, TRANSPORTS), ("protocol", self.protocol, REVISIONS)):
            if value and value not in known:
                raise InputError(f"the {name} must be one of {', '.join(known)}, not '{value}'")


class Hosts:
    def __init__(self, environment: Environment) -> None:
        self.meter = LocustMeter(environment)
        self.graceful_stop = GracefulStop(environment, self._lose_worker)
        self._environment = environment
        self._class_hosts = {user: user.host for user in environment.user_classes}
        self._master = MasterFiles(environment.runner) if isinstance(environment.runner, WorkerRunner) else None
        self.stdio_users = 0
        self._own_hosts = {environment.host, *(user.host for user in environment.user_classes)}
        self._found: dict[Hashable, Any] = {}
        self._finding = threading.Lock()
        self._closing = contextlib.ExitStack()

    def _lose_worker(self, worker: str) -> None:
        message = printable(f"the worker {worker} was lost, so the figures are incomplete")
        logging.getLogger("wirelab").error("%s", message)
        self.meter.failed(FailureGroup(GENERATOR, message, message))
        self._environment.process_exit_code = FAILED

    def job(self, path: str, wanted: UserSettings) -> Job:
        """Checks the files, and starts nothing. Of the server's transports it keeps the one to load."""
        scenario, *others = load_scenarios([Path(path)])
        if others:
            raise InputError(f"{path} holds several scenarios, and a Locust user plays one")
        if scenario.why_not_under_load:
            raise InputError(scenario.why_not_under_load)
        self._refuse_remote_command(wanted.host, scenario.source.path)
        labs = self._closing.enter_context(Labs(settings=_flags(wanted).lab_settings))
        transports = [name for name in TRANSPORTS if not unmet_need(scenario, name, wanted.protocol)]
        aim = Aim([wanted.host] if wanted.host else [], [wanted.transport] if wanted.transport else [], wanted.identity)
        job = labs.job(scenario, aim)
        [(label, target)] = job.targets.items()
        fitting = target.only(transports)
        return replace(job, targets={label: one_endpoint(fitting if fitting.endpoints else target)})

    def for_scenario(self, path: str, wanted: UserSettings, user: str = "") -> tuple[Scenario, Connector, str]:
        """Starts the scenario's server if need be, and returns the scenario, its connector and the revision.

        A worker that has nothing at `path` asks its master for the files of the class named `user`.
        """

        def find() -> tuple[Scenario, Connector, str]:
            if self._master and not any(os.path.exists(path + suffix) for suffix in ("", *SUFFIXES)):
                folder = self._closing.enter_context(tempfile.TemporaryDirectory(prefix="wirelab-worker-"))
                copy, settings = self._master.fetch(user, Path(folder))
                job = self.job(str(copy), replace(wanted, **settings))
            else:
                job = self.job(path, wanted)
            cases = Runner(RunSettings([wanted.protocol] if wanted.protocol else [])).plan([job])
            case = next((case for case in cases if not (case.unsupported or case.error)), cases[0])
            if case.unsupported or case.error:
                raise case.error or InputError(f"{case.id} is unsupported: {case.unsupported}")
            connector = job.lab.connector(case.endpoint, case.identity)
            watch_for_strays(connector, self.meter, job.scenario, wanted.ignored)
            self.meter.name_steps(job.scenario.steps)
            return job.scenario, connector, case.revision

        return self._once((path, wanted), find)

    def for_tasks(self, wanted: UserSettings) -> Connector:
        def find() -> Connector:
            if not wanted.host:
                raise InputError("an McpUser needs a host: set `host` on its class, or give --host")
            self._refuse_remote_command(wanted.host)
            connector = self._closing.enter_context(open_target(wanted.host, _flags(wanted))).connector()
            watch_for_strays(connector, self.meter, ignored=wanted.ignored)
            return connector

        return self._once(wanted, find)

    def _refuse_remote_command(self, host: str | None, near: Path | None = None) -> None:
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
        for user, host in self._class_hosts.items():
            if user.host == self._environment.host:  # Locust copied it there, where it would outlive a cleared Host
                user.host = host
        self._closing.close()


def _flags(wanted: UserSettings) -> ConnectionFlags:
    return ConnectionFlags(
        [wanted.transport] if wanted.transport else [],
        identity=wanted.identity,
        timeout=wanted.timeout,
        ca=wanted.ca,
        cert=wanted.cert,
        key=wanted.key,
        backend=os.environ.get("WIRELAB_BACKEND"),
        announce=logging.getLogger("wirelab").info,
    )
