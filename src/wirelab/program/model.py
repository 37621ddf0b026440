"""A scenario file as it is written, format 1. The descriptions are what editors show."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from wirelab._util import limits
from wirelab._util.models import Field, Strict, Versioned
from wirelab.program.verbs import VERBS, Text, Variable
from wirelab.protocol.revisions import REVISIONS

Outcome = Literal[
    "ok", "tool-error", "rpc-error", "error", "http-error", "input-required", "disconnected", "timeout", "silence"
]
OUTCOMES: tuple[str, ...] = get_args(Outcome)
Need = Literal["http", "stdio", "sse", "streamable-http", "handshake", "stateless", "lifecycle", "tasks"]
Transport = Literal["stdio", "sse", "streamable-http"]
if TYPE_CHECKING:
    Revision = str
else:
    Revision = Literal[REVISIONS]
LogLevel = Literal["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]
Object = dict[str, Any]
Rows = Annotated[list[Object], Field(min_length=1)] | Text


class FaultModel(Strict):
    kind: Literal["cut", "cancel", "stall", "half-request", "repeat"]
    after_messages: int = Field(0, ge=0, description="Messages received for this step first, its reply included")


class AnswerModel(Strict):
    elicitation: Object | list[Object] | None = Field(None, description="{action, content}; a list answers in turn")
    sampling: str | Object | list[str | Object] | None = Field(None, description="The model's text, or a whole result")
    roots: list[str | Object] | None = Field(None, description="Each a URI, or {uri, name}")


class CaptureModel(Strict):
    path: Text = Field(description="A JSONPath")
    pattern: str = Field("", description="A regular expression with one group, which picks a part of the text")
    type: Literal["string", "integer"] = "string"


class KnownModel(Strict):
    reason: Text = Field(description="Shown in reports")
    transports: list[Transport] = Field(default=[], description="All of them if left out")
    revisions: list[Revision] = Field(default=[], description="All of them if left out")


if TYPE_CHECKING:
    _VerbFields = Strict
else:
    _fields = {f"{name}_": Field(None, alias=name, description=verb.description) for name, verb in VERBS.items()}
    _types = {f"{name}_": verb.value | None for name, verb in VERBS.items()}
    _VerbFields = type("_VerbFields", (Strict,), {**_fields, "__annotations__": _types})


class StepModel(_VerbFields):
    use: Text | None = Field(None, description="Plays the steps of this file; `with` gives its variables")

    with_: Object | Variable | None = Field(None, alias="with", description="The arguments, or the params")
    outcome: Outcome | Annotated[list[Outcome], Field(min_length=1)] | Variable = "ok"
    expect: Object = Field({}, description="JSONPath to an exact value")
    match: Object = Field({}, description="JSONPath to a JSON Schema")
    absent: list[str] = Field([], description="Paths that must select nothing")
    capture: dict[str, str | CaptureModel] = Field({}, description="A variable's name to a path that selects one value")
    volatile: list[str] = Field([], description="Paths whose value is free, but not its presence or type")
    each: Rows | None = Field(None, description="Runs the step once per row: rows, or a CSV, JSON or YAML file")
    until: float | None = Field(None, gt=0, le=limits.SECONDS, description="Seconds to repeat it for, until it passes")
    golden: Text | None = Field(None, description="A JSON file with the step's payload, which `run --update` writes")
    may_refuse: bool = Field(False, description="An error from the server ends the scenario here, as passed")
    parallel: int | None = Field(
        None, ge=1, le=limits.PARALLEL_COPIES, description="Copies in flight at once, on one connection"
    )
    progress: bool = Field(False, description="Sends a progress token")
    task: bool | None = Field(None, description="Calls the tool as a task, or never; if left out, when it needs one")
    log_level: LogLevel | None = Field(None, description="Asks for log messages from this level up")
    answer: AnswerModel | None = Field(None, description="Scripted replies to what the server asks")
    fault: FaultModel | None = Field(None, description="Makes the client misbehave")
    known: Text | KnownModel | None = Field(None, description="Why, and where, this step is known to fail")
    as_: Text | None = Field(None, alias="as", description="An identity from lab.yaml")
    connection: Text | None = Field(None, description="Sends the step on this other identity's connection")
    name: Text | None = Field(None, description="A label for reports")
    timeout: float | None = Field(None, gt=0, le=limits.SECONDS, description="Seconds; else --timeout")
    headers: dict[str, str | int | None] = Field({}, description="For HTTP; null removes one")

    @classmethod
    def prepare(cls, data: Any) -> Any:
        """Takes one path for a list of one."""
        if not isinstance(data, dict):
            return data
        return {**data, **{key: [data[key]] for key in ("absent", "volatile") if isinstance(data.get(key), str)}}


class EntryModel(StepModel):
    """An entry of a list of steps."""

    together: Annotated[list[StepModel], Field(min_length=1)] | None = Field(None, description="Sends these at once")


class FileModel(Strict):
    base64: str | None = Field(None, description="Its bytes")
    file: Text | None = Field(None, description="A file beside the scenario, to copy")

    def check(self) -> None:
        if len(self.given()) != 1:
            raise ValueError("a file is text, or has either `base64` or `file`")


class ScenarioModel(Versioned):
    scenario: Text = Field(description="What the scenario shows")
    server: Text | None = Field(None, description="A name in lab.yaml; --target overrides it")
    tags: list[str] = Field([], description="For --tag and --skip-tag")
    needs: list[Need] = Field([], description="A case that cannot meet these is unsupported")
    isolated: bool = Field(False, description="Each case gets a server of its own, whose writes are thrown away")
    files: dict[str, str | FileModel] = Field({}, description="Made in an isolated server's files, by their paths")
    vars: Object = Field({}, description="Variables; one may use those above it")
    each: Rows | None = Field(None, description="Runs the scenario once per row: rows, or a CSV, JSON or YAML file")
    setup: list[EntryModel] = Field([], description="Steps that come first, and prepare for the others")
    steps: list[EntryModel] = Field(min_length=1, description="Each has one verb")
    teardown: list[EntryModel] = Field([], description="Steps that come last, whatever happened")


class StepsFileModel(Versioned):
    """A file that a scenario names with `use`."""

    vars: Object = Field({}, description="Defaults for the variables that `with` does not give")
    steps: list[EntryModel] = Field(min_length=1, description="Each has one verb")
