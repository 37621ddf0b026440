"""Probes whether one client's tasks are kept from another."""

import contextlib
from collections.abc import Iterator
from functools import partial
from urllib.parse import parse_qsl, urlsplit

from wirelab._util import secrets
from wirelab._util.text import show_json
from wirelab.check.probes import tasks
from wirelab.check.probes.base import Probe, ProbeFamily, Stage
from wirelab.check.probes.lists import listed_now
from wirelab.check.probes.resource_metadata import other_headers
from wirelab.check.probes.server import Sample, Server
from wirelab.check.probes.sessions import is_guessable
from wirelab.check.probes.trial import Trial, last_received
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.session import ConnectFailed, Session, Task
from wirelab.protocol.session.options import Options
from wirelab.protocol.transports.base import Address

family = ProbeFamily("Isolation of tasks")

TASK_SHARED = family.rule(
    "task-shared",
    "fail",
    "One user can neither fetch, list nor cancel another's task.",
    "Tasks: Task Isolation and Access Control",
    "Store the token's subject with the task, and compare it in every task method.",
)
EXTENSION_SHARED = family.variant(
    TASK_SHARED, "fail", "That holds in the extension too.", "Tasks extension: Security Implications"
)
LISTED_TO_ALL = family.variant(
    TASK_SHARED,
    "warn",
    "A server that cannot tell its clients apart does not list their tasks.",
    "Tasks: Task Isolation and Access Control",
    "List only the session's own tasks, or stop declaring tasks.list.",
)
GUESSABLE = family.rule(
    "guessable-task",
    "fail",
    "A task that anybody may fetch has an id that cannot be guessed.",
    "Tasks: Task Isolation and Access Control",
    "Use a random UUID.",
)
EXTENSION_GUESSABLE = family.variant(
    GUESSABLE, "fail", "In the extension, so has every task.", "Tasks extension: Security Implications"
)


@family.probes(Stage.LAST)
def apart(server: Server) -> Iterator[Probe]:
    if server.task_samples and not (server.on_stdio or server.one_client_only):
        sample = min(server.task_samples, key=lambda each: each.reply.outcome != Outcome.OK)
        yield Probe("another client asking about a task", partial(_from_another, sample), tool=sample.name)


def _from_another(sample: Sample, trial: Trial) -> None:
    server, access = trial.server, trial.server.access
    trial.connect()
    started = [each for each in (tasks.start(trial, sample.params) for _ in range(2)) if isinstance(each, Task)]
    if len(started) == 2 and started[0].task_id != started[1].task_id:
        first, second = started
        has_login = bool(access.credentials) or any(map(secrets.is_secret_name, access.address.headers))
        has_login = has_login and not _serves_anyone(trial, sample)
        is_reachable = False
        if has_login and access.mint:
            secrets.remember(token := access.mint({"claims": {"sub": "wirelab-other", "client_id": "wirelab-other"}}))
            headers = other_headers(server) | {"authorization": f"Bearer {token}"}
            _as_other_user(trial, trial.connect(headers=headers, anonymous=True), first)
        elif has_login or _has_own_login(access.address):
            server.notes.append(
                "Another user's tasks were not tried. That takes --as with an identity that has claims."
            )
        else:
            other = trial.connect()
            is_reachable = bool(tasks.ask(trial, "tasks/get", first.task_id, session=other).reply.result)
            if _is_listed(trial, other, first):
                text = "a client with no credentials sees another client's task in tasks/list"
                trial.report(LISTED_TO_ALL, text, last_received(other))
        if (is_reachable or server.stateless) and is_guessable(first.task_id, second.task_id):
            text = f"task ids can be guessed: {show_json(first.task_id)} was followed by {show_json(second.task_id)}"
            trial.report(EXTENSION_GUESSABLE if server.stateless else GUESSABLE, text, second.created.frame)
    for task in started if server.stateless or server.declares("tasks", "cancel") else ():
        task.cancel()


def _has_own_login(address: Address) -> bool:
    """A certificate or a key in the URL goes with every connection, so another client would be the same user."""
    url = urlsplit(address.url)
    has_key = "@" in url.netloc or any(secrets.is_secret_name(name) for name, _ in parse_qsl(url.query))
    return has_key or bool(address.tls.cert)


def _serves_anyone(trial: Trial, sample: Sample) -> bool:
    """A server that ignores the user's token has no login to bind a task to."""
    with contextlib.suppress(ConnectFailed), trial.new_session(anonymous=True, judged=False).open() as session:
        if isinstance(task := session.start_call(sample.params, Options(task=True)), Task):
            task.cancel()
            return True
    return False


def _as_other_user(trial: Trial, other: Session, task: Task) -> None:
    server = trial.server
    rule = EXTENSION_SHARED if server.stateless else TASK_SHARED
    if _is_listed(trial, other, task):
        trial.report(rule, "tasks/list shows another user's task", last_received(other))
    cancel = ["tasks/cancel"] if server.declares("tasks", "cancel") else []
    for method in ["tasks/get"] if server.stateless else ["tasks/get", *cancel, "tasks/result"]:
        if method == "tasks/result":  # of a task that has not been cancelled, or an error would prove nothing
            if trial.found:
                return
            tasks.ask(trial, method, task.task_id, patient=True, owed=False)
        call = tasks.ask(trial, method, task.task_id, session=other, owed=False)
        if call.reply.result is not None:
            trial.report(rule, f"{method} served another user's task", task.created.frame, call)
    # The extension acknowledges a cancel that it ignores, so only the task itself shows the harm.
    if server.stateless and not trial.found:
        call = tasks.ask(trial, "tasks/cancel", task.task_id, session=other, owed=False)
        if task.get().outcome == Outcome.OK and task.status == "cancelled":
            trial.report(rule, "tasks/cancel cancelled another user's task", task.created.frame, call)


def _is_listed(trial: Trial, session: Session, task: Task) -> bool:
    can_list = not session.stateless and trial.server.declares("tasks", "list")
    return can_list and task.task_id in (listed_now(trial, "tasks", session) or ())
