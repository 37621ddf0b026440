"""Finds scenario files and loads them."""

import os
from collections import ChainMap, Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from wirelab._util import limits
from wirelab._util.errors import InputError, suggestion
from wirelab._util.files import shown_path
from wirelab._util.source import Source, Where
from wirelab._util.templates import ENV, Template, TemplateError, from_environment, references
from wirelab._util.validation import validate
from wirelab._util.yaml_file import read_yaml
from wirelab.protocol.wire.envelopes import ASKS
from wirelab.scenario.model import ScenarioModel
from wirelab.scenario.steps import Step, wanted_outcomes

SUFFIXES = (".mcp.yaml", ".mcp.yml")
RUN_ID = "run.id"
_NOT_OURS = ("node_modules", "site-packages")


class Scenario:
    def __init__(self, name: str, source: Source, model: ScenarioModel, variables: Mapping[str, str]) -> None:
        self.name = name
        self.source = source
        self.model = model
        self.steps = [Step(source, index, step) for index, step in enumerate(model.steps)]
        self._given: dict[str, Any] = dict(variables)
        self._vars = {name: Template(value) for name, value in model.vars.items() if name not in variables}
        self._check_names()
        _refuse_runaway_variables(source)
        self.identities = self._check_what_can_be_foreseen()

        verbs = {step.verb for step in self.steps}
        answered = {
            kind for step in self.steps if step.model.answer for kind, script in step.model.answer if script is not None
        }
        self.capabilities: dict[str, Any] = {kind: {} for kind in ASKS if kind in answered}
        self.calls_tools = "call" in verbs
        self.listens = bool(
            answered or "await" in verbs or any(s.model.progress or s.model.log_level for s in self.steps)
        )
        self.has_faults = any(step.model.fault for step in self.steps)
        self.service_actions = {step.value for step in self.steps if step.verb == "service"}
        alone = next((step.verb for step in self.steps if step.kind.runs_alone), "")
        self.runs_alone = bool(alone)
        self.why_not_under_load = alone and f"a scenario with a `{alone}` step cannot be played by many users at once"
        self.needs: set[str] = set(model.needs)
        if self.service_actions:
            self.needs.add("lifecycle")
        if any((step.verb, step.value) == ("connect", "resume") for step in self.steps):
            self.needs |= {"streamable-http", "handshake"}

    def new_scope(self) -> dict[str, Any]:
        """The variables at the start of one execution."""
        scope = {**self._given, RUN_ID: f"r{os.urandom(6).hex()}"}
        for name, template in self._vars.items():
            scope[name] = template.render(scope)
        return scope

    def _check_names(self) -> None:
        defined = {RUN_ID, *self._given}
        for name in self._vars:
            self._resolve(self.model.vars[name], ("vars", name), defined)
            defined.add(name)
        for step in self.steps:
            written = dict(self.source.data["steps"][step.number - 1])
            rows = written.pop("each", None) or [{}]
            self._resolve(rows, (*step.where, "each"), defined)
            local = {key for key in rows[0] if all(key in row for row in rows)} | (
                {"index"} if step.model.parallel else set()
            )
            self._resolve(written, step.where, defined, local, rows)
            defined.update(step.model.capture)

    def _resolve(
        self, value: Any, start: Where, defined: set[str], local: set[str] | None = None, rows: Sequence[Any] = ()
    ) -> None:
        for where, name in references(value, start):
            if name in defined or name in (local or ()):
                continue
            if name.startswith(ENV):
                try:
                    self._given[name] = from_environment(name)
                except TemplateError as error:
                    raise self.source.error(where, str(error)) from None
            elif any(name in row for row in rows):
                lacking = next(index for index, row in enumerate(rows) if name not in row)
                raise self.source.error((*start, "each", lacking), f"this row has no '{name}', which the step uses")
            else:
                known = sorted(defined | (local or set()))
                raise self.source.error(where, f"unknown variable '{name}'.{suggestion(name, known)}")

    def _check_what_can_be_foreseen(self) -> dict[str, Where]:
        """Returns each identity that is named, with the place of its first use."""
        try:
            scope = self.new_scope()
        except TemplateError as error:
            raise self.source.error(("vars",), str(error)) from None
        identities: dict[str, Where] = {}
        for step in self.steps:
            try:
                for outcome in step.foreseen(step.outcome, scope):
                    wanted_outcomes(outcome)
            except TemplateError as error:
                raise self.source.error(step.outcome_line, str(error)) from None
            for key, template in (("as", step.identity), ("connection", step.connection)):
                for name in filter(None, step.foreseen(template, scope)):
                    identities.setdefault(str(name), (*step.where, key))
            for name in step.model.capture:
                scope.pop(name, None)
        return identities


def _refuse_runaway_variables(source: Source) -> None:
    """Variables made of variables multiply, as aliases do. Their size is worked out before any is built."""

    def size(value: Any, where: Where, known: Mapping[str, int]) -> int:
        total = len(str(value)) + sum(known.get(name, 0) for _, name in references(value))
        if total > limits.FRAME_BYTES:
            cause = f"with its variables filled in, this passes the limit of {limits.FRAME_BYTES // limits.MIB} MiB"
            raise source.error(where, cause)
        return total

    sizes: dict[str, int] = {}
    for name, value in source.data.get("vars", {}).items():
        sizes[name] = size(value, ("vars", name), sizes)
    for index, step in enumerate(source.data["steps"]):
        where, cells = ("steps", index), dict[str, int]()
        for name, value in (cell for row in step.get("each") or () for cell in row.items()):
            cells[name] = max(cells.get(name, 0), size(value, (*where, "each"), sizes))
        size({**step, "each": None}, where, ChainMap(cells, sizes))


@dataclass(frozen=True)
class Selection:
    tags: Sequence[str] = ()  # any of them
    skip_tags: Sequence[str] = ()
    names: Sequence[str] = ()  # parts of a scenario's name or title, or globs

    def takes(self, name: str, model: ScenarioModel) -> bool:
        texts = (name.lower(), model.scenario.lower())
        named = any(part in text or fnmatchcase(text, part) for part in map(str.lower, self.names) for text in texts)
        tags = set(model.tags)
        return (
            (named or not self.names)
            and bool(tags & set(self.tags) or not self.tags)
            and not tags & set(self.skip_tags)
        )


def load_scenario(path: Path, variables: Mapping[str, str] | None = None) -> Scenario:
    source = read_yaml(path)
    return Scenario(scenario_name(path), source, validate(source, ScenarioModel), variables or {})


def load_scenarios(
    paths: Sequence[Path], variables: Mapping[str, str] | None = None, selection: Selection | None = None
) -> list[Scenario]:
    """Raises one InputError that names every faulty file."""
    files = find_files(paths)
    uses = Counter(map(scenario_name, files))
    scenarios, errors = [], []
    for path in files:
        name = scenario_name(path) if uses[scenario_name(path)] == 1 else shown_path(path)
        try:
            source = read_yaml(path)
            model = validate(source, ScenarioModel)
            if selection is None or selection.takes(name, model):
                scenarios.append(Scenario(name, source, model, variables or {}))
        except InputError as error:
            errors.append(str(error))
    if errors:
        raise InputError("\nerror: ".join(errors))
    if not scenarios:
        raise InputError("no scenario has the chosen tag or name")
    return scenarios


def find_files(paths: Sequence[Path], suffixes: Sequence[str] = SUFFIXES) -> list[Path]:
    found: dict[Path, Path] = {}
    for path in paths:
        if path.is_dir():
            files = sorted(file for suffix in suffixes for file in path.rglob(f"*{suffix}") if _is_ours(file, path))
            if not files:
                raise InputError(f"{shown_path(path)} holds no *{suffixes[0]} file")
        else:
            # `scenarios/sentiment/golden` is how a report names the file, so it may be typed that way.
            files = [file for file in (path, *(Path(f"{path}{suffix}") for suffix in suffixes)) if file.exists()][:1]
            if not files:
                siblings = sorted(sibling.name for sibling in path.parent.glob("*"))
                raise InputError(f"{shown_path(path)} does not exist.{suggestion(path.name, siblings)}")
        for file in files:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def _is_ours(file: Path, folder: Path) -> bool:
    return not any(part.startswith(".") or part in _NOT_OURS for part in file.relative_to(folder).parts)


def scenario_name(path: Path) -> str:
    """The path below the nearest `scenarios` folder, or else the file's name, without its ending."""
    *folders, file = Path(os.path.abspath(path)).parts
    below = folders[len(folders) - folders[::-1].index("scenarios") :] if "scenarios" in folders else []
    return "/".join([*below, Path(file).stem.removesuffix(".mcp")])
