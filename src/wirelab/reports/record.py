"""The run record: all that a report may show. It holds plain, printable text with no secrets in it."""

from dataclasses import dataclass, field, fields, is_dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from wirelab._util import limits
from wirelab._util.errors import FAILED, INCOMPLETE, PASSED, UNREACHABLE
from wirelab._util.secrets import REDACTED, is_secret_name, redact_data
from wirelab._util.text import excerpt, one_line, printable, show_json
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.frames import Frame, Transcript

FORMAT = 1

Level = Literal["fail", "warn"]
Verdict = Literal["passed", "failed", "error", "unsupported", "incomplete"]
StepVerdict = Literal["passed", "failed", "known", "ignored", "incomplete"]


@dataclass
class FrameRecord:
    at_ms: float  # since the case began
    direction: str  # sent or received
    kind: str  # message, http, event or note
    summary: str  # a few words, such as "tools/call #3" or "200 text/event-stream"
    text: str = ""  # the bytes of a message, an event or an error page
    headers: dict[str, str] | None = None  # over HTTP
    event_id: str | None = None  # of a server-sent event
    exchange: int | None = None  # frames of one HTTP request share it
    connection: int = 1  # from 1
    step: int | None = None  # from 1


@dataclass
class Finding:
    rule: str  # a rule's id, a step's key such as `expect`, `difference`, `unreachable` or `bad-opening`
    level: Level  # fail or warn
    message: str  # the cause, in one sentence
    case: str | None = None  # the id of the case that showed it
    step: int | None = None  # from 1
    scenario: str | None = None  # its name; from `fuzz`, the file that `--save` wrote
    title: str = ""  # of the step, or of whatever else provoked it
    location: str = ""  # file:line
    details: list[str] = field(default_factory=list)  # lines to show beneath, already laid out
    frames: list[FrameRecord] = field(default_factory=list)  # the proof
    spec: str = ""  # the section of the specification
    fix: str = ""  # how to mend it
    subject: str = ""  # what it is about, such as a tool or a method; the same in every run, as a baseline names it
    requirement: str = ""  # what a correct server does
    spec_url: str = ""  # the page of the revision that was spoken
    origin: Literal["sdk"] | None = None  # the server has it from an official SDK
    tool: str | None = None  # the one that it is about, if any
    cause: str = ""  # with the rule and the subject, what the finding is known by; the same in every run
    steps: list[dict[str, Any]] | None = None  # the calls that show it, as a scenario's steps
    source: str = ""  # the place in the server's own code where that is known, such as `server.py, line 9`
    rerun: str = ""  # the command that shows it again

    @property
    def key(self) -> tuple[str, str, str]:
        return self.rule, self.subject, self.cause

    def __post_init__(self) -> None:
        self.message, self.title, self.subject = printable(self.message), printable(self.title), printable(self.subject)
        self.tool = self.tool and printable(self.tool)
        self.details = [printable(line) for line in self.details]


@dataclass
class StepRecord:
    number: int  # from 1
    title: str
    verdict: StepVerdict  # passed, failed, known, ignored or incomplete
    elapsed_ms: float
    rules: list[str] = field(default_factory=list)  # those that it broke, where a finding stands for many steps


@dataclass
class CaseRecord:
    id: str  # such as `add[stdio,2025-11-25]`, with the target first if there are several
    scenario: str  # its name
    target: str
    transport: str
    revision: str
    verdict: Verdict = "passed"  # passed, failed, incomplete, unsupported, or error if it was not reached
    reason: str = ""  # for an error or an unsupported case
    seconds: float = 0.0
    rerun: str = ""  # the command that runs this case alone
    log: str = ""  # the end of the server's stderr or container log, for a case that went wrong
    steps: list[StepRecord] = field(default_factory=list)
    frames: list[FrameRecord] = field(default_factory=list)  # all that crossed the wire
    title: str = ""  # of the scenario


@dataclass
class Difference:
    step: int
    title: str
    path: str  # a JSONPath
    values: dict[str, str]  # by case id, as JSON text


@dataclass
class Comparison:
    scenario: str
    cases: list[str]  # their ids
    verdict: Literal["same", "different", "not compared"]
    rerun: bool = False  # whether the cases ran a second time, to tell volatile paths from real differences
    differences: list[Difference] = field(default_factory=list)  # up to 20
    volatile: list[Difference] = field(default_factory=list)  # up to 20


@dataclass
class Ignored:
    """A rule that was left out of the verdict."""

    rule: str
    by: Literal["ignore", "baseline"]
    subjects: list[str]  # of the findings that were left out; none if the rule was not broken


@dataclass
class Share:
    total: int
    covered: int
    missing: list[str]  # the names of what was not exercised


@dataclass
class ToolCoverage:
    """What of one tool a run exercised: each part by its name, and whether it was."""

    name: str
    called: bool
    arguments: dict[str, bool]
    enum_values: dict[str, bool]
    outcomes: dict[str, bool]


@dataclass
class Coverage:
    """What of one server a run exercised. Arguments, enum values and outcomes are those of what was called."""

    target: str
    percent: float  # of the tools
    tools: Share
    arguments: Share
    enum_values: Share
    outcomes: Share
    prompts: Share
    resources: Share
    identities: Share
    by_tool: list[ToolCoverage] = field(default_factory=list)


@dataclass
class ToolRecord:
    """How far `fuzz` got with one tool."""

    name: str
    calls: int
    succeeded: int


@dataclass
class StageRecord:
    """One of the commands that `gate` ran."""

    name: str
    verdict: str  # passed, failed, incomplete, error or skipped
    seconds: float = 0.0
    note: str = ""  # what it saw, or why it had nothing to do


@dataclass(unsafe_hash=True)
class Gap:
    """Something that Wirelab was asked to test and could not. It makes the verdict INCOMPLETE."""

    cause: str
    remedy: str
    case: str | None = None  # the id of the case that it stopped, if any

    def __post_init__(self) -> None:
        self.cause, self.remedy = printable(self.cause), printable(self.remedy)


@dataclass
class RunRecord:
    command: str  # gate, run, check, fuzz or load
    started: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))  # in UTC
    seconds: float = 0.0
    strict: bool = False  # warnings fail
    notes: list[str] = field(default_factory=list)  # what a reader should know, such as what was skipped
    seen: list[str] = field(default_factory=list)  # for the headline, such as "12 of 14 tools"
    gaps: list[Gap] = field(default_factory=list)  # what could not be tested
    uncalled: list[str] = field(default_factory=list)  # tools that a server lists, and of which no call worked
    listed_tools: int | None = None  # how many the server has; of `check`
    cases: list[CaseRecord] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    ignored: list[Ignored] = field(default_factory=list)  # rules that were left out
    coverage: list[Coverage] | None = None  # if it was asked for
    seed: int | None = None  # of `fuzz`
    tools: list[ToolRecord] | None = None  # those that `fuzz` was allowed to call
    stages: list[StageRecord] | None = None  # of `gate`

    def fails(self, finding: Finding) -> bool:
        return self.strict or finding.level == "fail"

    @property
    def exit_status(self) -> int:
        verdicts = {case.verdict for case in self.cases}
        if "error" in verdicts:
            return UNREACHABLE
        if "failed" in verdicts or any(map(self.fails, self.findings)):
            return FAILED
        if self.gaps or "incomplete" in verdicts:
            return INCOMPLETE
        return PASSED if "passed" in verdicts else FAILED

    @property
    def verdict(self) -> str:
        """The word that opens a report's headline, in lower case."""
        return {PASSED: "passed", INCOMPLETE: "incomplete"}.get(self.exit_status, "failed")

    def gaps_of(self, case: CaseRecord) -> list[Gap]:
        """Those that name the case. If it is the only one, every gap is its own."""
        return [gap for gap in self.gaps if gap.case == case.id or len(self.cases) == 1]

    def verdict_of(self, case: CaseRecord) -> Verdict:
        """A case with a gap has not passed."""
        return "incomplete" if case.verdict == "passed" and self.gaps_of(case) else case.verdict

    def as_json(self) -> dict[str, Any]:
        report = {"format": FORMAT, "exit_status": self.exit_status, "verdict": self.verdict, **_as_json(self)}
        for case, shown in zip(self.cases, report["cases"], strict=True):
            shown["verdict"] = self.verdict_of(case)
        # These are filled in late, straight from what was sent or listed.
        report |= {key: [*map(printable, report[key])] for key in ("seen", "uncalled", "notes")}
        for finding in report["findings"]:
            late = {"cause", "steps", "source", "rerun"} & finding.keys()
            finding |= {key: redact_data(finding[key]) for key in late}
        return report


def _as_json(value: Any) -> Any:
    """Like `asdict`, but it leaves out each None, and does not spend most of its time on copying text."""
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if is_dataclass(value):
        return {key.name: _as_json(item) for key in fields(value) if (item := getattr(value, key.name)) is not None}
    return {key: _as_json(item) for key, item in value.items()} if isinstance(value, dict) else value


def case_id(scenario: str, transport: str, revision: str, target: str = "") -> str:
    return f"{scenario}[{','.join(filter(None, (target, transport, revision)))}]"


def record_frames(transcripts: list[Transcript], began: float) -> list[FrameRecord]:
    """The frames of a case's connections, in the order of time."""
    records = [
        record_frame(frame, began, number)
        for number, transcript in enumerate(transcripts, 1)
        for frame in list(transcript.frames)
    ]
    return sorted(records, key=lambda record: record.at_ms) if len(transcripts) > 1 else records


def record_frame(frame: Frame, began: float, connection: int = 1) -> FrameRecord:
    record = FrameRecord(round((frame.at - began) * 1000, 2), frame.direction, frame.kind, "")
    record.connection, record.step = connection, frame.step
    record.event_id = None if frame.event_id is None else one_line(frame.event_id)
    exchange = frame.exchange
    record.exchange = exchange.number if exchange else None
    if frame.kind == "http" and exchange:
        sent = frame.direction == "sent"
        summary = f"{exchange.method} {exchange.url}" if sent else f"{exchange.status} {exchange.content_type}"
        record.summary = one_line(summary, 500)
        headers = exchange.request_headers if sent else exchange.response_headers
        record.headers = {one_line(name): _shown_header(name, value) for name, value in headers.items()}
        record.text = "" if sent else excerpt(exchange.body, limits.REPORTED_FRAME_CHARACTERS)
    elif frame.kind == "message":
        record.summary = summary_of(frame)
        record.text = excerpt(frame.data, limits.REPORTED_FRAME_CHARACTERS)
    else:
        record.summary = one_line(frame.data, 500)
    return record


def _shown_header(name: str, value: str) -> str:
    return REDACTED if is_secret_name(name) and name != "www-authenticate" else one_line(value, 1000)


def summary_of(frame: Frame) -> str:
    message = frame.message
    if not isinstance(message, dict):
        return "a batch" if isinstance(message, list) else "not JSON-RPC"
    what = message.get("method") or ("error" if "error" in message else "result")
    name = dig(message, "params", "name")
    own_id = message.get("id")
    number = f"#{own_id if type(own_id) is int else show_json(own_id, 40)}" if "id" in message else ""
    return one_line(f"{what} {name if isinstance(name, str) else ''}", 160) + f" {number}".rstrip()
