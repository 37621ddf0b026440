"""An eval file, format 1."""

import contextlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from wirelab._util import limits
from wirelab._util.errors import InputError, suggestion
from wirelab._util.files import shown_path
from wirelab._util.models import Field, Strict, Versioned
from wirelab._util.source import Source, Where
from wirelab._util.templates import references
from wirelab._util.validation import validate
from wirelab._util.yaml_file import read_yaml
from wirelab.program.loader import SUFFIXES as SCENARIO_SUFFIXES
from wirelab.program.loader import find_files, scenario_name
from wirelab.program.matching import Assertions
from wirelab.protocol.wire.codec import dig

SUFFIXES = (".eval.yaml", ".eval.yml")
DOCUMENT_KEYS = ("arguments",)

Words = Annotated[str, Field(min_length=1)]


class CaseModel(Strict):
    prompt: Words = Field(description="What the user says")
    tool: Words | None = Field(description="The tool that should be called; null for none, and some text")
    name: Words | None = Field(None, description="A label for reports; else the case's number")
    expect: dict[str, Any] = Field({}, description="JSONPath to an exact value")
    match: dict[str, Any] = Field({}, description="JSONPath to a JSON Schema")
    absent: list[str] | str = Field([], description="Paths that must select nothing")


class EvalModel(Versioned):
    eval: Words = Field(description="What the eval shows")
    server: Words | None = Field(None, description="A name in lab.yaml; --target overrides it")
    system: str | None = Field(None, description="The system prompt; else the server's instructions")
    runs: int = Field(15, ge=1, le=limits.EVAL_RUNS, description="How often each case is asked")
    threshold: float = Field(0.9, ge=0, le=1, description="The lowest pass rate that passes")
    cases: list[CaseModel] = Field(min_length=1, description="The questions to ask")


class EvalQuestion:
    def __init__(self, source: Source, index: int, model: CaseModel) -> None:
        self.where: Where = ("cases", index)
        self.name = model.name or str(index + 1)
        self.prompt = model.prompt
        self.tool = model.tool
        self.location = source.location(source.line(self.where))
        if not model.prompt.strip():
            raise source.error((*self.where, "prompt"), "'prompt' must not be empty")
        absent = [model.absent] if isinstance(model.absent, str) else model.absent
        for where, name in references({"expect": model.expect, "match": model.match, "absent": absent}, self.where):
            raise source.error(where, f"an eval has no variables; for the text itself write $${{{name}}}")
        self.assertions = Assertions(source, self.where, model.expect, model.match, absent)
        for path in self.assertions.paths:
            root = path.sample.root
            if root is not None and root not in DOCUMENT_KEYS:
                raise source.error(path.line, f"a call has no '{root}'.{suggestion(root, DOCUMENT_KEYS)}")
            if model.tool is None:
                raise source.error(path.line, "a case with `tool: null` has no arguments to check")


class Suite:
    def __init__(self, path: Path, name: str) -> None:
        self.name = name
        self.source = read_yaml(path)
        self.model = validate(self.source, EvalModel)
        self.cases = [EvalQuestion(self.source, index, case) for index, case in enumerate(self.model.cases)]
        names: set[str] = set()
        for case in self.cases:
            if case.name in names:
                raise self.source.error((*case.where, "name"), f"another case is already named '{case.name}'")
            names.add(case.name)

    def require_tools(self, offered: Sequence[str]) -> None:
        """Before any request is paid for: a model cannot choose a tool that it is not given."""
        if not offered:
            raise self.source.error(("server",), "the server has no tools to choose from")
        for case in self.cases:
            if case.tool is not None and case.tool not in offered:
                cause = f"the server has no tool '{case.tool}'.{suggestion(case.tool, offered)}"
                raise self.source.error((*case.where, "tool"), cause)


def is_eval(path: Path) -> bool:
    """By its ending, or else by its `eval` key: a file that is named on the command line may have any name."""
    if not path.name.endswith((*SUFFIXES, *SCENARIO_SUFFIXES)):
        with contextlib.suppress(InputError):  # whoever loads the file will say so
            return dig(read_yaml(path).data, "eval") is not None
    return path.name.endswith(SUFFIXES)


def load_suites(paths: Sequence[Path]) -> list[Suite]:
    """Raises one InputError that names every faulty file."""
    names = {file: scenario_name(file).removesuffix(".eval") for file in find_files(paths, SUFFIXES)}
    uses = Counter(names.values())
    suites, errors = [], []
    for file, name in names.items():
        try:
            suites.append(Suite(file, name if uses[name] == 1 else shown_path(file)))
        except InputError as error:
            errors.append(str(error))
    if errors:
        raise InputError("\nerror: ".join(errors))
    return suites
