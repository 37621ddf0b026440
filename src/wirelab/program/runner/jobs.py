"""Pairs each scenario with its lab and its targets."""

import contextlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from wirelab._util.errors import InputError, suggestion
from wirelab.lab.connector import find_identity
from wirelab.lab.finding import Finder
from wirelab.lab.lab import Lab
from wirelab.lab.settings import LabSettings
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
        check_names(scenario, lab.config)
        if options.identity:
            find_identity(lab.identities, options.identity)
        if not options.targets:
            target = self._finder.own_server(source, scenario.model.server).only(options.transports)
            return Job(scenario, lab, {target.label: target}, options.identity, flags=options.flags)

        targets = [self._finder.target(text, options.transports, source.path) for text in options.targets]
        uses = Counter(target.label for target in targets)
        labels = [one.label if uses[one.label] == 1 else f"{one.label} #{n}" for n, one in enumerate(targets, 1)]
        naming = {label: ("--target", text) for label, text in zip(labels, options.targets, strict=True)}
        return Job(scenario, lab, dict(zip(labels, targets, strict=True)), options.identity, naming, options.flags)

    def close(self) -> None:
        self._closing.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def check_names(scenario: Scenario, config: "LabConfig | None") -> None:
    """Raises InputError for a hook, a stub or an identity that lab.yaml does not have."""
    hooks, stubs = (list(config.hooks), sorted(config.stubs)) if config else ([], [])
    for step in scenario.steps:
        if step.verb == "hook" and step.value not in hooks:
            hint = suggestion(step.value, hooks) or " A scenario can run only what is under `hooks` there."
            raise step.source.error(step.line, f"lab.yaml has no hook '{step.value}'.{hint}")
        for name, line in step.stubs.items():
            if name not in stubs:
                hint = suggestion(name, stubs) or f" Add `{name}: {{stub: true}}` under `helpers`."
                raise step.source.error(line, f"lab.yaml has no stub '{name}'.{hint}")
        if step.reads_upstream and not stubs:
            raise step.source.error(step.line, "`$.upstream` is what the stubs got, and lab.yaml has none")
    for name, (source, where) in scenario.identities.items():
        try:
            find_identity(config.identities if config else {}, name)
        except InputError as error:
            raise source.error(where, str(error)) from None
