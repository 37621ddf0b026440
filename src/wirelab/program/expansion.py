"""Lays a scenario's `setup`, `steps` and `teardown` out as one list, with each `use` replaced by its file's steps."""

import copy
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from wirelab._util import limits
from wirelab._util.errors import InputError, suggestion
from wirelab._util.files import shown_path
from wirelab._util.source import Source, Where
from wirelab._util.templates import Template, references, variable_in
from wirelab._util.validation import validate
from wirelab._util.yaml_file import read_yaml
from wirelab.program.model import EntryModel, ScenarioModel, StepModel, StepsFileModel
from wirelab.program.rows import Row, read_rows, rows_in_place
from wirelab.program.steps import ScenarioStep, Use

PHASES = ("setup", "steps", "teardown")
_KEYS_OF_USE = ("use", "with", "each")
_NOT_TOGETHER = ("use", "each", "parallel", "until", "fault", "may_refuse")


class _Included(NamedTuple):
    """A `use`, with its file read."""

    rows: list[Use]  # one for each time that the file is played
    steps: list["ScenarioStep | _Included"]


class Expander:
    """Reads each file once, however often it is used."""

    def __init__(self, source: Source) -> None:
        self.files = [source.path]  # all that the scenario is read from
        self._source = source
        self._used: dict[Path, tuple[Source, list[ScenarioStep | _Included]]] = {}
        self._open: list[Path] = []
        self._rows: dict[Path, list[Row]] = {}

    def steps(self, model: ScenarioModel) -> list[ScenarioStep]:
        steps: list[ScenarioStep] = []
        for phase in PHASES:
            for compiled, uses in _flatten(self._compile(self._source, phase, getattr(model, phase)), ()):
                step = copy.copy(compiled) if uses else compiled
                step.place(len(steps) + 1, phase, uses)
                steps.append(step)
                if uses and len(steps) > limits.STEPS:
                    cause = f"with its used files, the scenario passes the limit of {limits.STEPS:,} steps"
                    raise uses[0].source.error(uses[0].line, cause)
        return steps

    def rows(self, source: Source, where: Where, each: str | list[dict[str, Any]] | None) -> list[Row]:
        if not isinstance(each, str):
            return rows_in_place(source, where, each or ())
        path = self._find(source, where, each)
        if path not in self._rows:
            try:
                self._rows[path] = read_rows(path)
            except InputError as error:
                raise InputError(f"{error}\n  used at {source.location(source.line(where))}") from None
        return self._rows[path]

    def _compile(self, source: Source, key: str, models: list[EntryModel]) -> list[ScenarioStep | _Included]:
        compiled: list[ScenarioStep | _Included] = []
        for index, model in enumerate(models):
            where = (key, index)
            rows = self.rows(source, (*where, "each"), model.each)
            if model.together:
                compiled += _together(source, where, model.together)
            elif model.use:
                compiled.append(self._include(source, where, model, rows))
            else:
                compiled.append(ScenarioStep(source, where, model, rows))
        return compiled

    def _include(self, source: Source, where: Where, model: StepModel, rows: list[Row]) -> _Included:
        for key in source.data[where[0]][where[1]]:
            if key not in _KEYS_OF_USE:
                raise source.error((*where, key), f"`{key}` does not go with `use`, which takes only `with` and `each`")
        if isinstance(model.with_, str):
            raise source.error((*where, "with"), "the `with` of a `use` must name its variables one by one")
        line = source.line((*where, "use"))
        path = self._find(source, (*where, "use"), model.use or "")
        real = Path(os.path.realpath(path))
        if real in self._open:
            circle = " -> ".join(map(shown_path, [*self._open[self._open.index(real) :], real]))
            raise source.error(line, f"these files use each other in a circle: {circle}")
        if len(self._open) == limits.USE_DEPTH:
            raise source.error(line, f"`use` is nested deeper than the limit of {limits.USE_DEPTH} files")
        if real not in self._used:
            self._open.append(real)
            try:
                used = read_yaml(path)
                self._used[real] = used, self._compile(used, "steps", validate(used, StepsFileModel).steps)
            except InputError as error:
                raise InputError(f"{error}\n  used at {source.location(line)}") from None
            self._open.pop()
        used, steps = self._used[real]
        given = model.with_ or {}
        defaults = {name: Template(value) for name, value in used.data.get("vars", {}).items() if name not in given}
        arguments = Template(given)
        each: list[Row | None] = [*rows] or [None]
        return _Included([Use(source, where, line, row, given, arguments, used, defaults) for row in each], steps)

    def _find(self, source: Source, where: Where, name: str) -> Path:
        """A path starts from the scenario's folder. A shared file may also name one that is beside itself."""
        if "${" in name:
            raise source.error(where, "this file is read before the run, so its name cannot hold a variable")
        paths = [Path(os.path.normpath(file.path.parent / name)) for file in (self._source, source)]
        if not (path := next(filter(os.path.isfile, paths), None)):
            siblings = sorted(os.listdir(paths[0].parent)) if os.path.isdir(paths[0].parent) else []
            raise source.error(where, f"there is no file {shown_path(paths[0])}.{suggestion(paths[0].name, siblings)}")
        self.files.append(path)
        return path


def _together(source: Source, where: Where, models: list[StepModel]) -> Iterator[ScenarioStep]:
    """The steps of a `together`, each of which sends one message."""
    entry = source.data[where[0]][where[1]]
    for key in entry:
        if key != "together":
            raise source.error((*where, key), f"`{key}` does not go with `together`; give it to the steps inside")
    if len(models) > limits.PARALLEL_COPIES:
        raise source.error(where, f"`together` has more than the limit of {limits.PARALLEL_COPIES:,} steps")
    captured: set[str] = set()
    for index, (model, written) in enumerate(zip(models, entry["together"], strict=True)):
        place = (*where, "together", index)
        for key in _NOT_TOGETHER:
            if key in written:
                raise source.error((*place, key), f"`{key}` cannot go inside `together`, whose steps leave at once")
        for inside, name in references(written, place):
            if variable_in(name, captured):
                raise source.error(inside, f"'{name}' is captured by a step that is sent at the same time as this one")
        step = ScenarioStep(source, place, model, ())
        if "parallel" not in step.kind.keys.split():
            raise source.error(place, f"`{step.verb}` cannot go inside `together`, which takes calls and requests")
        captured.update(model.capture)
        yield step


def _flatten(
    steps: list[ScenarioStep | _Included], uses: tuple[Use, ...]
) -> Iterator[tuple[ScenarioStep, tuple[Use, ...]]]:
    for step in steps:
        if isinstance(step, ScenarioStep):
            yield step, uses
        else:
            for use in step.rows:
                # A copy, since each playing of a file has variables of its own.
                yield from _flatten(step.steps, (*uses, copy.copy(use)))
