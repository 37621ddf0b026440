"""Gives a remote Locust worker the scenario that it has no copy of, from its master.

Anyone who can reach the master's port can ask, so no secret of lab.yaml is sent.
Nothing that a worker receives can start a program.
"""

import glob
import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import gevent
from gevent.event import AsyncResult
from locust.rpc import Message
from locust.runners import MasterRunner, WorkerRunner

from wirelab._util.errors import InputError, WirelabError
from wirelab._util.files import read_text, write_file
from wirelab._util.secrets import is_secret_name
from wirelab._util.text import printable
from wirelab.lab.identities import ANONYMOUS
from wirelab.program.loader import Scenario
from wirelab.program.runner.matrix import Job

_ASK, _ANSWER = "wirelab_ask_files", "wirelab_files"
_PATIENCE_SECONDS = 60  # a master may be answering hundreds of workers at once
_VARIABLE = re.compile(r"\$\{[^{}]*\}")
_FROM_ENVIRONMENT = re.compile(r"(\w+ )?\$\{env\.\w+\}")

Bundle = dict[str, Any]


def serve_files(master: MasterRunner, job_of: Callable[[str], Job]) -> None:
    """Answers workers. They name a user class and never a path, and `job_of` gives the job of that class."""

    def answer(msg: Message, **_: object) -> None:
        try:
            bundle = _bundle(job_of(str(msg.data["user"])))
        except WirelabError as error:
            bundle = {"error": printable(str(error))}
        master.send_message(_ANSWER, bundle, msg.node_id)

    master.register_message(_ASK, answer)


def _bundle(job: Job) -> Bundle:
    [target] = job.targets.values()
    if not target.endpoints:
        raise InputError(f"the server '{target.label}' does not have the chosen transport")
    endpoint = target.endpoints[0]
    needs_lab = endpoint.command or endpoint.service or endpoint.image or endpoint.headers or "${" in endpoint.url
    may_hold_secret = endpoint.location and re.search("[?@]", endpoint.url)  # Locust itself sends a --host
    if needs_lab or may_hold_secret or not endpoint.url:
        raise InputError(f"a worker with no files cannot find '{target.label}'; give the master --host with a URL")
    paths = [Path(os.path.abspath(path)) for path in (*job.scenario.files, *_golden_files(job.scenario))]
    root = os.path.commonpath([path.parent for path in paths])
    identities = {
        name: dict(job.lab.identities[name].settings) for name in job.identities(target) if name and name != ANONYMOUS
    }
    for name, settings in identities.items():
        secrets = [value for key, value in settings.items() if key in ("token", "client_secret")]
        secrets += [value for key, value in settings.get("headers", {}).items() if is_secret_name(key)]
        if not all(_FROM_ENVIRONMENT.fullmatch(str(secret)) for secret in secrets):
            raise InputError(
                f"the identity '{name}' holds a secret, which the master does not send; write it as ${{env.NAME}} in "
                "lab.yaml, and set that for the workers"
            )
    return {
        "files": {path.relative_to(root).as_posix(): read_text(path) for path in paths},
        "scenario": paths[0].relative_to(root).as_posix(),
        "identities": identities,
        "settings": {"host": endpoint.url, "transport": endpoint.transport, "identity": job.caller(target)},
    }


def _golden_files(scenario: Scenario) -> Iterator[Path]:
    for name in {step.model.golden for step in scenario.steps if step.model.golden}:
        pattern = "*".join(map(glob.escape, _VARIABLE.split(name)))
        yield from (
            scenario.source.path.parent / match for match in glob.glob(pattern, root_dir=scenario.source.path.parent)
        )


class MasterFiles:
    """A worker's side."""

    def __init__(self, worker: WorkerRunner) -> None:
        self._worker = worker
        self._answer = AsyncResult()
        worker.register_message(_ANSWER, lambda msg, **_: self._answer.set(msg.data))

    def fetch(self, user: str, folder: Path) -> tuple[Path, dict[str, Any]]:
        """Writes the files of a user class under `folder`. Returns its scenario, and the settings to play it with."""
        self._answer = AsyncResult()
        self._worker.send_message(_ASK, {"user": user})
        try:
            bundle: Bundle = self._answer.get(timeout=_PATIENCE_SECONDS)
        except gevent.Timeout:
            raise InputError("this worker has no copy of the scenario, and its master sent none") from None
        if "error" in bundle:
            raise InputError(bundle["error"])
        if not str(bundle["settings"]["host"]).startswith(("http://", "https://")):
            raise InputError("the master named a host that is not a URL")
        for name, text in bundle["files"].items():
            write_file(_inside(folder, name), text)
        scenario = _inside(folder, bundle["scenario"])
        write_file(scenario.with_name("lab.yaml"), json.dumps({"identities": bundle["identities"]}))
        return scenario, bundle["settings"]


def _inside(folder: Path, name: str) -> Path:
    path = Path(os.path.normpath(folder / PurePosixPath(name)))
    if folder not in path.parents:
        raise InputError("the master sent a file that belongs outside the scenario's folder")
    return path
