"""Finds scenario files and loads them."""

import base64
import copy
import os
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from wirelab._util import limits
from wirelab._util.errors import InputError, suggestion
from wirelab._util.files import read_bytes, shown_path
from wirelab._util.source import Source, key_of
from wirelab._util.templates import Template, as_text, references
from wirelab._util.validation import validate
from wirelab._util.yaml_file import read_yaml
from wirelab.program.expansion import Expander
from wirelab.program.model import FileModel, ScenarioModel
from wirelab.program.rows import Row
from wirelab.program.steps import ScenarioStep
from wirelab.program.variables import RUN_ID, Variables, new_run_id
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.envelopes import ASKS

SUFFIXES = (".mcp.yaml", ".mcp.yml")
_FOLDER = re.compile(r"files\.(project|home|tmp|code|folder\d+)")
_NOT_OURS = ("node_modules", "site-packages")


class Scenario:
    def __init__(self, name: str, source: Source, model: ScenarioModel, variables: Mapping[str, str]) -> None:
        self.name = name
        self.source = source
        self.model = model
        expander = Expander(source)
        self.rows = expander.rows(source, ("each",), model.each)
        self.row_number: int | None = None  # in a scenario that `by_row` made
        self.steps = expander.steps(model)  # those of setup and teardown too
        self.files = expander.files
        self._folders = {name for _, name in references(source.data) if _FOLDER.fullmatch(name)}
        self._to_make = [(Template(path), self._content(path, given)) for path, given in model.files.items()]
        self.needs_files = bool(model.files or self._folders or any(step.reads_files for step in self.steps))
        if self.needs_files and not model.isolated:
            raise source.error(("scenario",), "`files`, `$.files` and ${files.NAME} need `isolated: true`")
        self._variables = Variables(source, {**dict.fromkeys(self._folders, ""), **variables}, self.rows, self.steps)
        self.identities = self._variables.foresee(self.rows, self.steps)
        self.changing = _changing_variables(self.steps) | {name: set[str]() for name in self._folders}

        verbs = {step.verb for step in self.steps}
        answered = {kind for step in self.steps if step.model.answer for kind in step.model.answer.given()}
        self.capabilities: dict[str, Any] = {kind: {} for kind in ASKS if kind in answered}
        if any(_takes_urls(step.model.answer.elicitation) for step in self.steps if step.model.answer):
            self.capabilities["elicitation"] = {"form": {}, "url": {}}
        self.calls_tools = "call" in verbs
        self.listens = bool(
            answered or "await" in verbs or any(s.model.progress or s.model.log_level for s in self.steps)
        )
        self.has_faults = any(step.model.fault for step in self.steps)
        self.service_actions = {step.value for step in self.steps if step.verb == "service"}
        replicas = [dig(step.model.with_, "replica") for step in self.steps if step.verb == "service"]
        self.highest_replica = max([1, *(number for number in replicas if isinstance(number, int))])
        self.stubs = {name for step in self.steps for name in step.stubs}
        self.uses_stubs = bool(self.stubs) or any(step.reads_upstream for step in self.steps)
        alone = next((f"a `{step.verb}` step" for step in self.steps if step.kind.runs_alone), "")
        alone = alone or ("`$.upstream`" if self.uses_stubs else "")
        self.runs_alone = bool(alone) and not model.isolated
        alone = "`isolated`" if model.isolated else alone
        self.why_not_under_load = alone and f"a scenario with {alone} cannot be played by many users at once"
        self.needs: set[str] = set(model.needs)
        if self.service_actions:
            self.needs.add("lifecycle")
        if any((step.verb, step.value) == ("connect", "resume") for step in self.steps):
            self.needs |= {"streamable-http", "handshake"}

    def _content(self, path: str, given: str | FileModel) -> Template | bytes:
        if isinstance(given, str):
            return Template(given)
        try:
            if not given.file:
                return base64.b64decode("".join((given.base64 or "").split()), validate=True)
            self.files.append(beside := self.source.path.parent / given.file)
            return read_bytes(beside, limits.FRAME_BYTES)
        except (ValueError, InputError) as error:
            cause = str(error) if given.file else f"this is not base64: {error}"
            raise self.source.error(("files", path), cause) from None

    def with_folders(self, folders: Mapping[str, str]) -> "Scenario":
        """The scenario for a server with these ${files.NAME}. Raises InputError if it names another."""
        if missing := sorted(self._folders - folders.keys()):
            raise InputError(f"the server was given no such folder as ${{{missing[0]}}}; it has {', '.join(folders)}")
        scenario = copy.copy(self)
        scenario._variables = self._variables.with_values({**folders, RUN_ID: new_run_id()})
        return scenario

    def files_to_make(self) -> list[tuple[str, bytes]]:
        scope = self.new_scope(self.rows[0] if self.rows else None)
        return [
            (
                as_text(path.render(scope)),
                given if isinstance(given, bytes) else as_text(given.render(scope)).encode(errors="replace"),
            )
            for path, given in self._to_make
        ]

    @property
    def title(self) -> str:
        """With the cells of its row filled in, if it has one."""
        cells = self.rows[0].cells if self.row_number else {}
        return re.sub(r"\$\{([^{}]+)\}", lambda found: as_text(cells.get(found[1], found[0])), self.model.scenario)

    def new_scope(self, row: Row | None = None) -> dict[str, Any]:
        """The variables at the start of one execution."""
        return self._variables.new_scope(row)

    def by_row(self, numbers: Collection[int] = ()) -> list["Scenario"]:
        """One scenario for each row of a top-level `each`, or for those with these numbers, from 1."""
        scenarios = []
        for number, row in enumerate(self.rows, 1):
            if number in numbers or not numbers:
                scenario = copy.copy(self)
                scenario.name, scenario.rows, scenario.row_number = f"{self.name} (row {number})", [row], number
                scenarios.append(scenario)
        return scenarios if self.rows else [self]


class Selection(NamedTuple):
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


def _changing_variables(steps: Sequence[ScenarioStep]) -> dict[str, set[str]]:
    """The variables that are new in each execution, each with the names under which its value is read or sent."""
    keys: dict[str, set[str]] = {RUN_ID: set()}
    for step in steps:
        for name, path in step.assertions.captures.items():
            keys.setdefault(name, {name}).add(key_of(path.sample.steps or ()))
    for step in steps if len(keys) > 1 else ():
        for where, reference in references(step.model.with_):
            name, *fields = reference.split(".")
            keys.get(name, set()).update([key_of(where), *fields[-1:]])
    return keys


def _takes_urls(script: Any) -> bool:
    """Whether an `elicitation` answers a question that is asked by URL."""
    answers = script if isinstance(script, list) else [script or {}]
    return any("action" in answer and answer.get("mode") == "url" for answer in answers)
