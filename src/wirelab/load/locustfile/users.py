"""The users for a locustfile: one that plays a scenario, and one for tasks written in Python."""

import locust  # first, as it patches the standard library

# isort: split

import logging
import sys
from argparse import ArgumentParser
from collections.abc import Mapping
from functools import cache, cached_property, partial
from pathlib import Path
from time import perf_counter
from typing import Any, NoReturn

import gevent
from flask import Response, jsonify, request
from locust.env import Environment
from locust.exception import RescheduleTask, StopUser
from locust.runners import STATE_RUNNING, STATE_SPAWNING, LocalRunner, MasterRunner, WorkerRunner

from wirelab._util import limits
from wirelab._util.errors import FAILED, InputError, WirelabError
from wirelab._util.text import printable, show_json
from wirelab.lab.connector import Connector
from wirelab.load import failures
from wirelab.load.failures import FailureGroup
from wirelab.load.locustfile.hosts import Hosts, UserSettings
from wirelab.load.locustfile.master_files import serve_files
from wirelab.load.locustfile.stats import keep_fractions_of_milliseconds
from wirelab.load.virtual_user import PAUSE_AFTER_BREAK, CallCounter, VirtualUser, breaks_connection
from wirelab.program.loader import load_scenarios
from wirelab.program.runner.documents import document_of
from wirelab.program.runner.matrix import Job
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.revisions import STDIO
from wirelab.protocol.rules.single_reply import judge_replies
from wirelab.protocol.session import Session
from wirelab.protocol.session.options import DEFAULT_TIMEOUT
from wirelab.protocol.wire.codec import same_json
from wirelab.values.paths import MISSING, json_path

Document = dict[str, Any]
Object = Mapping[str, Any] | None

_TLS_FILES = {"ca": "An authority to trust", "cert": "A client certificate", "key": "The certificate's key"}

logger = logging.getLogger("wirelab")
_hosts = cache(Hosts)


class _User(locust.User):
    abstract = True
    transport: str | None = None
    protocol: str | None = None
    identity: str | None = None
    timeout: float = DEFAULT_TIMEOUT
    ignore: str = ""  # the ids of rules, with commas between them
    ca: str | None = None
    cert: str | None = None
    key: str | None = None
    _holds_process = False

    @classmethod
    def _setting(cls, environment: Environment, name: str) -> Any:
        """Reads a setting. A flag wins over the class, as --host does."""
        return getattr(environment.parsed_options, name, None) or getattr(cls, name)

    @classmethod
    def _user_settings(cls, environment: Environment) -> UserSettings:
        transport, protocol, identity = (
            cls._setting(environment, name) for name in ("transport", "protocol", "identity")
        )
        files = (Path(path) if (path := cls._setting(environment, name)) else None for name in _TLS_FILES)
        ignored = tuple(str(cls._setting(environment, "ignore")).replace(",", " ").split())
        return UserSettings(environment.host or cls.host, transport, protocol, identity, cls.timeout, ignored, *files)

    @cached_property
    def _wanted(self) -> UserSettings:
        return self._user_settings(self.environment)

    def _claim_stdio_slot(self, connector: Connector) -> None:
        hosts = _hosts(self.environment)
        if connector.address.transport == STDIO and not self._holds_process:
            if hosts.stdio_users >= limits.LOAD_STDIO_USERS:
                logger.warning("stdio is capped at %d users: each is a process of its own", limits.LOAD_STDIO_USERS)
                raise StopUser
            hosts.stdio_users += 1
            self._holds_process = True

    def _give_up(self, error: WirelabError) -> NoReturn:
        """Ends this user, and with the last of them the test, which would go on with nobody in it."""
        _hosts(self.environment).meter.failed(FailureGroup("setup", printable(str(error)), printable(str(error))))
        gevent.spawn(_stop_if_deserted, self.environment)
        raise StopUser

    def _disconnect(self) -> None:
        raise NotImplementedError

    def on_stop(self) -> None:
        hosts = _hosts(self.environment)
        with hosts.graceful_stop:
            self._disconnect()
        hosts.stdio_users -= self._holds_process


class ScenarioUser(_User):
    """Plays the file that `scenario` names, checking every answer. With no `host`, it loads the scenario's server."""

    abstract = True
    scenario: str | None = None
    _user: VirtualUser | None = None

    @classmethod
    def _path(cls, environment: Environment) -> str:
        if path := cls._setting(environment, "scenario"):
            return str(path)
        raise InputError(f"{cls.__name__} needs a scenario: set `scenario` on the class, or give --scenario")

    @locust.task
    def play(self) -> None:
        environment, hosts = self.environment, _hosts(self.environment)
        if hosts.graceful_stop.stopping.is_set():
            raise StopUser
        if self._user is None:
            try:
                scenario, connector, revision = hosts.for_scenario(
                    self._path(environment), self._wanted, type(self).__name__
                )
            except WirelabError as error:
                self._give_up(error)
            self._claim_stdio_slot(connector)
            counter, stopping = CallCounter(hosts.meter, self._wanted.ignored), hosts.graceful_stop.stopping
            self._user = VirtualUser(scenario, connector, revision, hosts.meter, stopping, counter=counter)
        with hosts.graceful_stop:
            pause = self._user.iterate()
        if pause:
            gevent.sleep(pause)

    def _disconnect(self) -> None:
        if self._user:
            self._user.connections.close()


class McpUser(_User):
    """A user with a connection to `host`, which is any TARGET.

    Each method is one request in Locust's statistics, and returns the document that a scenario's step would yield.
    `expect` maps JSONPaths to exact values, or to functions that say whether a value is right. A request that fails,
    be it by a tool error, a lost reply or `expect`, is counted as a failure and ends the task.
    """

    abstract = True
    _session: Session | None = None
    _stopped = False

    def call(self, tool: str, arguments: Object = None, *, expect: Object = None, name: str = "") -> Document:
        return self._send("call", name or tool, "tools/call", {"name": tool, "arguments": arguments or {}}, expect)

    def read(self, uri: str, *, expect: Object = None, name: str = "") -> Document:
        return self._send("read", name or uri, "resources/read", {"uri": uri}, expect)

    def prompt(self, prompt: str, arguments: Object = None, *, expect: Object = None, name: str = "") -> Document:
        return self._send(
            "prompt", name or prompt, "prompts/get", {"name": prompt, "arguments": arguments or {}}, expect
        )

    def request(self, method: str, params: Object = None, *, expect: Object = None, name: str = "") -> Document:
        return self._send("request", name or method, method, params, expect)

    def _send(self, kind: str, name: str, method: str, params: Object, expect: Object) -> Document:
        graceful_stop = _hosts(self.environment).graceful_stop
        # With --stop-timeout a task is meant to finish, and `on_stop` may always make calls.
        if graceful_stop.stopping.is_set() and not (self.environment.stop_timeout or self._stopped):
            self._stopped = True
            raise StopUser
        with graceful_stop:
            return self._send_and_judge(kind, name, method, params, expect)

    def _send_and_judge(self, kind: str, name: str, method: str, params: Object, expect: Object) -> Document:
        meter = _hosts(self.environment).meter
        try:
            reply = (self._session or self._connect()).request(method, params)
        except WirelabError as error:
            meter.failed(failures.of_connecting(error))
            gevent.sleep(PAUSE_AFTER_BREAK)
            raise RescheduleTask from None
        document = document_of(reply)
        problem: FailureGroup | None
        if reply.outcome == Outcome.OK and reply.frame:
            problem = _unmet(expect or {}, document)
            problem = problem or failures.of_violations(judge_replies([reply])[0], self._wanted.ignored)
        else:
            problem = failures.of_outcome(reply)
        meter.request(kind, name, reply, None if reply.outcome == Outcome.DISCONNECTED else reply.seconds, problem)
        if breaks_connection(reply):
            self._disconnect()
            gevent.sleep(PAUSE_AFTER_BREAK)
        if problem and problem.is_failure:
            raise RescheduleTask
        return document

    def _connect(self) -> Session:
        hosts = _hosts(self.environment)
        try:
            connector = hosts.for_tasks(wanted := self._user_settings(self.environment))
        except WirelabError as error:
            self._give_up(error)
        self._claim_stdio_slot(connector)
        started = perf_counter()
        self._session = session = connector.connect(wanted.protocol, recording=False)
        if "tools" in session.server_capabilities:
            session.list("tools")
        hosts.meter.connected(perf_counter() - started)
        return session

    def _disconnect(self) -> None:
        session, self._session = self._session, None
        if session:
            session.close()


def _stop_if_deserted(environment: Environment) -> None:
    runner = environment.runner
    if not isinstance(runner, LocalRunner):
        return
    gevent.sleep(PAUSE_AFTER_BREAK)  # until Locust has let go of the user
    while runner.state == STATE_SPAWNING:
        gevent.sleep(PAUSE_AFTER_BREAK)
    if runner.state == STATE_RUNNING and not runner.user_count:
        runner.quit() if getattr(environment.parsed_options, "headless", False) else runner.stop()


def _refuse_bad_scenario() -> Response | None:
    """Answers the web UI's Start button, whose form shows the message, before a test begins."""
    try:
        if request.path.endswith("/swarm") and (path := request.form.get("scenario")):
            load_scenarios([Path(path)])
    except WirelabError as error:
        return jsonify(success=False, message=printable(str(error)))
    return None


def _unmet(expect: Mapping[str, Any], document: Document) -> FailureGroup | None:
    for path, wanted in expect.items():
        got = json_path(path).value(document)
        if got is MISSING or not (wanted(got) if callable(wanted) else same_json(wanted, got)):
            shown = "nothing" if got is MISSING else show_json(got)
            return FailureGroup("expect", printable(f"expect {path} failed"), printable(f"{path}: got {shown}"))
    return None


def _add_flags(parser: ArgumentParser) -> None:
    parser.set_defaults(web_host="127.0.0.1")  # the page has no login, and chooses where tokens are sent
    # Not in a group of their own, as the web UI would not offer them then.
    parser.add_argument("--scenario", default="", env_var="LOCUST_SCENARIO", help="The scenario file to play")
    parser.add_argument("--transport", default="", env_var="LOCUST_TRANSPORT", help="stdio, sse or streamable-http")
    parser.add_argument("--protocol", default="", env_var="LOCUST_PROTOCOL", help="The protocol revision")
    parser.add_argument("--identity", default="", env_var="LOCUST_IDENTITY", help="Call as this identity from lab.yaml")
    parser.add_argument("--ignore", default="", env_var="LOCUST_IGNORE", help="Rules to leave out, with commas between")
    for name, held in _TLS_FILES.items():
        variable = f"LOCUST_{name.upper()}"
        parser.add_argument(f"--{name}", default="", env_var=variable, help=f"{held}, as PEM", include_in_web_ui=False)


def _prepare(environment: Environment, **_: object) -> None:
    """Sets up a test. Nobody watches a headless one, so a wrong file or a missing server ends it at once."""
    hosts, runner = _hosts(environment), environment.runner
    environment.events.quit.add_listener(lambda **_: hosts.close())
    environment.events.test_stop.add_listener(lambda **_: hosts.close())
    if (web_ui := environment.web_ui) and web_ui.app and not web_ui.web_login:  # this would run before the login
        web_ui.app.before_request(_refuse_bad_scenario)
    if isinstance(runner, MasterRunner):
        serve_files(runner, partial(_job_of, environment))
    if not getattr(environment.parsed_options, "headless", False) or isinstance(runner, WorkerRunner):
        return
    environment.events.quitting.add_listener(_conclude)
    try:
        for user in environment.user_classes:
            if issubclass(user, ScenarioUser):
                find = hosts.job if isinstance(runner, MasterRunner) else hosts.for_scenario
                find(user._path(environment), user._user_settings(environment))
    except WirelabError as error:
        logger.error("%s", printable(str(error)))
        hosts.close()
        sys.exit(error.exit_status)


def _job_of(environment: Environment, name: str) -> Job:
    user = environment.user_classes_by_name.get(name)
    if not (user and issubclass(user, ScenarioUser)):
        raise InputError(f"the master has no ScenarioUser named {name}")
    return _hosts(environment).job(user._path(environment), user._user_settings(environment))


def _conclude(environment: Environment, **_: object) -> None:
    # After Ctrl-C, Locust would choose its exit status before it has stopped the users.
    if environment.runner and environment.runner.state in (STATE_SPAWNING, STATE_RUNNING):
        environment.runner.stop()
    if not environment.stats.num_requests and environment.process_exit_code is None:
        logger.error("No call was answered, so nothing was tested")
        environment.process_exit_code = FAILED


keep_fractions_of_milliseconds()
logging.getLogger("httpx2").setLevel(logging.WARNING)  # it logs whole URLs, and they may hold secrets
locust.events.init_command_line_parser.add_listener(_add_flags)
locust.events.init.add_listener(_prepare)
