"""Works out, from the frames of a run, what each server offers that no scenario exercised."""

import glob
import json
import re
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

from wirelab._util import limits
from wirelab._util.errors import InputError, Unreachable
from wirelab._util.text import one_line
from wirelab._util.yaml_file import read_yaml
from wirelab.lab.finder import one_endpoint
from wirelab.lab.lab import Lab
from wirelab.program.loader import find_files
from wirelab.program.runner.matrix import Job, MatrixCase
from wirelab.program.runner.results import CaseResult
from wirelab.protocol.json_schema import flatten, properties
from wirelab.protocol.outcomes import METHOD_NOT_FOUND, Outcome
from wirelab.protocol.revisions import REVISIONS, STDIO
from wirelab.protocol.rules.conversation import Conversation, Message
from wirelab.protocol.session.reply import DENIALS
from wirelab.protocol.wire.codec import dig, objects
from wirelab.protocol.wire.envelopes import LISTS
from wirelab.protocol.wire.frames import Transcript
from wirelab.reports.record import Coverage, Finding, Gap, Level, RunRecord, Share, ToolCoverage

_NAMED_BY = {"tools": "name", "prompts": "name", "resources": "uri", "templates": "uriTemplate"}
_LISTED_BY = {method: kind for kind, (method, _) in LISTS.items() if kind in _NAMED_BY}
_USED_BY = {"tools/call": "tools", "prompts/get": "prompts", "resources/read": "resources"}
_SUCCESS, _ERROR = "a success", "an error"


@dataclass
class _Use:
    """What the requests to one tool, prompt or resource came to."""

    arguments: set[str] = field(default_factory=set)
    values: set[tuple[str, str]] = field(default_factory=set)
    outcomes: set[str] = field(default_factory=set)


@dataclass
class _Server:
    case: MatrixCase  # the one to ask the server by: of those that were played, that of the newest revision
    rank: tuple[bool, int] = (False, -1)
    offered: dict[str, dict[str, dict[str, Any]]] = field(default_factory=lambda: {kind: {} for kind in _NAMED_BY})
    used: dict[str, dict[str, _Use]] = field(default_factory=lambda: {kind: {} for kind in _NAMED_BY})
    identities: dict[str | None, None] = field(default_factory=dict)
    has_scenarios: bool = True

    def take_uses_of(self, twin: "_Server") -> None:
        self.identities |= twin.identities
        for kind, uses in twin.used.items():
            for name, use in uses.items():
                own = self.used[kind].setdefault(name, _Use())
                own.arguments |= use.arguments
                own.values |= use.values
                own.outcomes |= use.outcomes


class CoverageMeter:
    def __init__(self) -> None:
        self._servers: dict[tuple[Lab, str], _Server] = {}
        self._lock = threading.Lock()

    def note(self, result: CaseResult, transcripts: Iterable[Transcript]) -> None:
        """Takes in one case."""
        case = result.case
        with self._lock:
            server = self._servers.setdefault((case.job.lab, case.label), _Server(case))
            if (rank := (bool(result.steps), REVISIONS.index(case.revision))) > server.rank:
                server.case, server.rank = case, rank
            for transcript in transcripts:
                _note_conversation(server, Conversation(transcript))
            for played in result.steps if case.endpoint.transport != STDIO else ():  # stdio carries no identity
                for attempt in played.attempts:
                    if played.step.kind.connects and attempt.reply.started:
                        server.identities[played.step.identity.render(attempt.scope) or case.identity] = None

    def add_untested(self, jobs: Sequence[Job]) -> None:
        """Takes in each server of the jobs' labs that no scenario in its project names."""
        for lab, job in {job.lab: job for job in jobs if not job.target_flags}.items():
            named = {label for other in jobs if other.lab is lab for label in other.targets}
            if not lab.config or not (others := lab.config.servers.keys() - named - lab.config.optional):
                continue
            with suppress(InputError):  # the folder holds no scenario, or one that cannot be read
                for path in find_files([lab.config.folder]):
                    others.discard(str(dig(read_yaml(path).data, "server")))
            for label in others:
                target = one_endpoint(lab.config.servers[label])
                case = MatrixCase(replace(job, targets={label: target}), label, target.endpoints[0], "")
                self._servers[lab, label] = _Server(case, has_scenarios=False)

    def add_to(self, record: RunRecord, least: float | None) -> None:
        """Asks each server for its lists, and holds the share of its tools that worked to `least` percent."""
        record.coverage = []
        distinct: dict[str, tuple[str, _Server]] = {}
        for (_, label), server in sorted(
            self._servers.items(), key=lambda pair: (not pair[1].has_scenarios, pair[0][1])
        ):
            if why := _list_everything(server):
                message = f"the coverage of {label} is not known, as it could not be listed: {why}"
                level: Level = "warn" if least is None else "fail"
                record.findings.append(Finding("coverage-unknown", level, message, title="coverage", subject=label))
                continue
            # Two entries that offer the very same tools are one server, such as the same code behind a balancer.
            offer = json.dumps(_tools_offered(server) or label, sort_keys=True)
            if (first := distinct.setdefault(offer, (label, server))[1]) is not server:
                first.take_uses_of(server)
        for label, server in distinct.values():
            record.coverage.append(coverage := _coverage(label, server))
            if least and not coverage.tools.total and server.has_scenarios:
                cause = f"{label} lists no tools, so --min-coverage has nothing to measure"
                record.gaps.append(Gap(cause, "Leave --min-coverage out, or use an identity that is offered tools."))
            elif least is not None and 100 * coverage.tools.covered < least * coverage.tools.total:
                why = f"{coverage.percent:g}% of the tools of {label} were called with success"
                message = (
                    f"{why if server.has_scenarios else f'{label} has no scenario'}, and --min-coverage is {least:g}%"
                )
                record.findings.append(Finding("min-coverage", "fail", message, title="coverage", subject=label))


def _tools_offered(server: _Server) -> dict[str, Any]:
    """What of each tool is the same at every revision."""
    return {name: [tool.get("description"), tool.get("inputSchema")] for name, tool in server.offered["tools"].items()}


def _note_conversation(server: _Server, conversation: Conversation) -> None:
    tasks: dict[str, _Use] = {}  # a call that became a task has its outcome in a later reply
    for request in conversation.messages:
        if not (request.sent and request.is_request):
            continue
        reply = request.partner.body if request.partner else {}
        result = reply.get("result")
        if kind := _LISTED_BY.get(request.method):
            _note_listing(server, kind, result)
        elif use := _note_use(server, request) or tasks.get(str(request.param("taskId"))):
            if task := dig(result, "task", "taskId") or dig(result, "taskId"):
                tasks[str(task)] = use
                result = dig(result, "result")
            if "error" in reply or dig(result, "isError") is True:
                use.outcomes.add(_ERROR)
            elif dig(result, "content") is not None:
                use.outcomes.add(_SUCCESS)


def _note_use(server: _Server, request: Message) -> _Use | None:
    status = request.frame.exchange.status if request.frame.exchange else 0
    was_turned_away = status in DENIALS or (status >= 400 and not request.partner)
    if was_turned_away or not (kind := _USED_BY.get(request.method)):
        return None
    use = server.used[kind].setdefault(str(request.param(_NAMED_BY[kind])), _Use())
    for path, value in _sent(request.param("arguments"), ""):
        use.arguments.add(path)
        if not isinstance(value, dict | list):
            use.values.add((path, _spelt(value)))
    return use


def _note_listing(server: _Server, kind: str, result: Any) -> None:
    for item in objects(dig(result, LISTS[kind][1])):
        server.offered[kind][str(item.get(_NAMED_BY[kind]))] = item


def _list_everything(server: _Server) -> str:
    """Lists as each identity that was used, since they may be offered different things. Returns why none could."""
    case, reasons = server.case, []
    if server.has_scenarios and (case.error or not server.rank[0]):
        return str(case.error or "none of its cases was played")
    for identity in {case.identity: None, **server.identities}:
        try:
            if not server.has_scenarios:
                case.job.lab.start([case.endpoint], {identity})
            with case.job.lab.connector(case.endpoint, identity).connect(case.revision or None) as session:
                for kind in _NAMED_BY:
                    if ("resources" if kind == "templates" else kind) in session.server_capabilities:
                        reply = session.list(kind)
                        is_optional = kind == "templates" and dig(reply.error, "code") == METHOD_NOT_FOUND
                        if reply.outcome != Outcome.OK and not is_optional:
                            raise Unreachable(f"{LISTS[kind][0]}: {reply.describe()}")
                        _note_listing(server, kind, reply.result)
        except Unreachable as error:
            reasons.append(str(error))
        else:
            reasons.append("")
    return reasons[0] if all(reasons) else ""


def _coverage(label: str, server: _Server) -> Coverage:
    offered, used = server.offered, server.used
    by_tool = [_tool_coverage(name, tool, used["tools"].get(name)) for name, tool in offered["tools"].items()]
    called = [tool for tool in by_tool if tool.called]
    arguments = {f"{tool.name}.{path}": was for tool in called for path, was in tool.arguments.items()}
    values = {f"{tool.name}.{value}": was for tool in called for value, was in tool.enum_values.items()}
    outcomes = {f"{outcome} of {tool.name}": was for tool in called for outcome, was in tool.outcomes.items()}
    for name in offered["prompts"].keys() & used["prompts"].keys():
        for argument in (str(declared.get("name")) for declared in objects(offered["prompts"][name].get("arguments"))):
            arguments[f"prompt {name}.{argument}"] = argument in used["prompts"][name].arguments

    resources = {uri: uri in used["resources"] for uri in offered["resources"]}
    unlisted = used["resources"].keys() - resources.keys()
    for template in offered["templates"]:
        pattern = "*".join(map(glob.escape, re.split(r"\{[^{}]*\}", template)))
        resources[template] = any(fnmatchcase(uri, pattern) for uri in unlisted)

    # A tool that was only ever refused has had none of its own code tested.
    tools = _share({tool.name: tool.outcomes[_SUCCESS] for tool in by_tool})
    prompts = _share({name: name in used["prompts"] for name in offered["prompts"]})
    identities = {name: name in server.identities for name in _identities_for(server)}
    percent = 1000 * tools.covered // tools.total / 10 if tools.total else 0.0  # down, so that 100 means all
    shares = _share(arguments), _share(values), _share(outcomes), prompts, _share(resources), _share(identities)
    return Coverage(one_line(label), percent, tools, *shares, by_tool)


def _tool_coverage(name: str, tool: dict[str, Any], use: _Use | None) -> ToolCoverage:
    found, use = ToolCoverage(one_line(name), use is not None, {}, {}, {}), use or _Use()
    for path, choices in declared_arguments(tool.get("inputSchema")):
        found.arguments |= {} if path.endswith("[]") else {one_line(path): path in use.arguments}
        found.enum_values |= {
            one_line(f"{path} = {value}"): (path, value) in use.values for value in map(_spelt, choices)
        }
    found.outcomes = {outcome: outcome in use.outcomes for outcome in (_SUCCESS, _ERROR)}
    return found


def _identities_for(server: _Server) -> Iterable[str]:
    """A lab's identities are not tied to servers. They count for its only server, and for any that got one."""
    job, label = server.case.job, server.case.label
    config, over_http = job.lab.config, any(endpoint.transport != STDIO for endpoint in job.targets[label].endpoints)
    applies = config and over_http and (any(server.identities) or len(config.servers) == 1)
    return config.identities if config and applies else ()


def _share(exercised: dict[str, bool]) -> Share:
    missing = sorted(one_line(name) for name, was in exercised.items() if not was)
    return Share(len(exercised), len(exercised) - len(missing), missing)


def declared_arguments(root: Any) -> Iterator[tuple[str, list[Any]]]:
    """Each argument of a schema, nested ones included, with its enum values. A path may come more than once."""
    waiting: deque[tuple[str, Any, tuple[Any, ...]]] = deque([("", root, ())])
    for _ in range(limits.COVERED_SCHEMAS):
        if not waiting:
            return
        path, schema, references = waiting.popleft()
        reference = dig(schema, "$ref")
        flat = {} if reference in references else flatten(schema, root)  # a recursive schema is followed once
        references += (reference,) if reference else ()
        if path:
            choices = [flat["const"]] if "const" in flat else flat.get("enum")
            choices = choices if isinstance(choices, list) else []
            yield path, [choice for choice in choices if not isinstance(choice, dict | list)]
        inner = [(f"{path}.{name}" if path else name, member) for name, member in properties(flat).items()]
        inner += [(path, option) for key in ("anyOf", "oneOf") for option in objects(flat.get(key))]
        inner += [(f"{path}[]", flat["items"])] if isinstance(flat.get("items"), dict) else []
        waiting.extend((where, part, references) for where, part in inner)


def _sent(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if path:
        yield path, value
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _sent(item, f"{path}.{name}" if path else name)
    elif isinstance(value, list):
        for item in value:
            yield from _sent(item, f"{path}[]")


def _spelt(value: Any) -> str:
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value, ensure_ascii=False)
