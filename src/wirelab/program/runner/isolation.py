"""Gives each case of an `isolated` scenario a server of its own, with the scenario's `files`."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any

from wirelab._util.errors import InputError, Unreachable
from wirelab._util.templates import TemplateError
from wirelab._util.text import count, one_line
from wirelab.lab.lab import Lab
from wirelab.lab.targets import Endpoint
from wirelab.program.loader import Scenario
from wirelab.program.steps import ScenarioStep

if TYPE_CHECKING:
    from wirelab.lab.disposable.files import Files
    from wirelab.program.runner.matrix import MatrixCase

_SHOWN_FILES = 10  # of one call, which may unpack thousands


def why_not_isolated(scenario: Scenario, endpoint: Endpoint) -> str:
    if scenario.needs_files and not endpoint.writes_here:
        return "the scenario uses the server's files, which needs a server that Wirelab starts from a `command`"
    if scenario.model.isolated and not (endpoint.is_startable or endpoint.reset):
        return "the scenario is `isolated`, which needs a server that Wirelab starts, or a `reset` hook"
    return ""


def own_lab(scenario: Scenario, lab: Lab) -> Lab:
    """A container's files cannot be seen from here, so a scenario that uses them is played on processes."""
    return lab.copy("process" if scenario.needs_files else None)


@contextlib.contextmanager
def isolated(case: "MatrixCase") -> Iterator["MatrixCase"]:
    """The case as it is to be played: in a lab of its own if it asks for one, or with the error that prevents that."""
    job, scenario = case.job, case.job.scenario
    if not scenario.model.isolated or case.unsupported or case.error:
        yield case
        return
    with own_lab(scenario, job.lab) as lab:
        try:
            lab.make_files([case.endpoint])  # first, as a server may read its files only as it starts
            if files := lab.files if scenario.needs_files else None:
                scenario = scenario.with_folders(files.variables)
                for path, content in scenario.files_to_make():
                    files.write(path, content)
            lab.start([case.endpoint], job.identities(job.targets[case.label]))
            lab.run_reset_hooks([case.endpoint])
            own = replace(case, job=replace(job, scenario=scenario, lab=lab))
        except (InputError, TemplateError, Unreachable) as error:
            own = replace(case, error=error if isinstance(error, Unreachable) else Unreachable(str(error)))
        yield own


def change_lines(changed: dict[str, dict[str, Any]]) -> list[str]:
    """A step's `$.files` for a reader."""
    lines = [f"file {entry['change']}: {one_line(path)}" for path, entry in islice(changed.items(), _SHOWN_FILES)]
    return [*lines, f"and {count(len(changed) - len(lines), 'more file')}"] if len(changed) > len(lines) else lines


class FileWatch:
    """Collects what each step changes on disk, for its `$.files`."""

    def __init__(self, files: "Files") -> None:
        self._files = files
        self._step: ScenarioStep | None = None
        self._changed: dict[str, dict[str, Any]] = {}

    def begin(self, step: ScenarioStep) -> None:
        if not (step is self._step and step.model.until):
            self._files.changes()
            self._step, self._changed = step, {}

    def changed(self) -> dict[str, dict[str, Any]]:
        """By path: from the project if it is inside it, and else from the name of its folder, as in `home:.app/db`."""
        for path, change, before, after, is_folder in self._files.changes():
            name = self._files.short_name(path) + ("/" if is_folder else "")
            texts = {"before": before, "after": after}
            entry = {"change": change} | {
                key: raw.decode(errors="replace") for key, raw in texts.items() if raw is not None
            }
            first = self._changed.get(name, {})  # from an earlier try of the same step
            self._changed[name] = entry | {key: first[key] for key in ("change", "before") if key in first}
        return dict(self._changed)
