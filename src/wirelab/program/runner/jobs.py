"""Pairs each scenario with its lab and its targets."""

import contextlib
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from wirelab._util.errors import InputError, suggestion
from wirelab.lab.connector import find_identity
from wirelab.lab.finder import Finder
from wirelab.lab.flags import LabSettings
from wirelab.lab.lab import Lab
from wirelab.lab.targets import HELPER, Target
from wirelab.lab.upstream.relays import EVERY_API
from wirelab.program.loader import Scenario
from wirelab.program.runner.matrix import Job

if TYPE_CHECKING:
    from wirelab.lab.config import LabConfig


class Aim(NamedTuple):
    """The flags that choose a job's targets, transports and identity."""

    targets: Sequence[str] = ()
    transports: Sequence[str] = ()
    identity: str | None = None
    flags: Sequence[str] = ()  # the others that a rerun must repeat


class Labs:
    """One lab for each lab.yaml that the scenarios lead to. Leaving the `with` block closes them all."""

    def __init__(self, finder: Finder | None = None, settings: LabSettings | None = None) -> None:
        self._finder = finder or Finder()
        self._settings = settings
        self._labs: dict[LabConfig | None, Lab] = {}
        self._closing = contextlib.ExitStack()

    def near(self, path: Path) -> Lab:
        config = self._finder.lab(path)
        if config not in self._labs:
            self._labs[config] = self._closing.enter_context(Lab(config, self._settings))
        return self._labs[config]

    def job(self, scenario: Scenario, options: Aim) -> Job:
        """Starts nothing. Raises InputError for a server or an identity that is not known."""
        source = scenario.source
        lab = self.near(source.path)
        check_names(scenario, lab.config, lab.relays.apis)
        if options.identity:
            find_identity(lab.identities, options.identity)
        if not options.targets:
            target = self._finder.own_server(source, scenario.model.server).only(options.transports)
            _watch_upstream(scenario, lab, [target])
            return Job(scenario, lab, {target.label: target}, options.identity, flags=options.flags)

        targets = [self._finder.target(text, options.transports, source.path) for text in options.targets]
        _watch_upstream(scenario, lab, targets)
        uses = Counter(target.label for target in targets)
        labels = [
            server.label if uses[server.label] == 1 else f"{server.label} #{n}" for n, server in enumerate(targets, 1)
        ]
        naming = {label: ("--target", text) for label, text in zip(labels, options.targets, strict=True)}
        return Job(scenario, lab, dict(zip(labels, targets, strict=True)), options.identity, naming, options.flags)

    def close(self) -> None:
        self._closing.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _watch_upstream(scenario: Scenario, lab: Lab, targets: Sequence[Target]) -> None:
    """Has the lab relay the APIs that the scenario looks at. With a description or a recording, they all do."""
    reads_all = any(step.reads_upstream and not step.stubs for step in scenario.steps)
    lab.relays.watched.update(scenario.stubs, [EVERY_API] if reads_all else [])
    helpers = lab.with_helpers([endpoint for target in targets for endpoint in target.endpoints])
    names = {*lab.settings.upstreams, *(helper.name for helper in helpers if helper.transport == HELPER)}
    if any(api.openapi or api.recording for name, api in lab.relays.apis.items() if name in names):
        scenario.uses_stubs = scenario.runs_alone = True


def check_names(scenario: Scenario, config: "LabConfig | None", apis: Collection[str]) -> None:
    """Raises InputError for a hook, a stub or an identity that lab.yaml does not have."""
    hooks, stubs = list(config.hooks) if config else [], sorted(apis)
    for step in scenario.steps:
        if step.verb == "hook" and step.value not in hooks:
            hint = suggestion(step.value, hooks) or " A scenario can run only what is under `hooks` there."
            raise step.source.error(step.line, f"lab.yaml has no hook '{step.value}'.{hint}")
        for name, line in step.stubs.items():
            if name not in stubs:
                hint = suggestion(name, stubs) or f" Add `{name}: {{stub: true}}` under `helpers`."
                raise step.source.error(line, f"lab.yaml has no stub, nor a helper over HTTP, named '{name}'.{hint}")
        if step.reads_upstream and not stubs:
            raise step.source.error(step.line, "`$.upstream` is what the helpers over HTTP got, and lab.yaml has none")
    for name, (source, where) in scenario.identities.items():
        try:
            find_identity(config.identities if config else {}, name)
        except InputError as error:
            raise source.error(where, str(error)) from None
