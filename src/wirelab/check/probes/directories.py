"""`check --profile`: what the directories' published review rules ask of a tool, as far as its listing shows it."""

import re
from collections.abc import Callable, Iterator
from functools import partial

from wirelab._util.text import one_line
from wirelab.check.probes.base import Probe, ProbeFamily, Stage
from wirelab.check.probes.server import Json, Server
from wirelab.check.probes.trial import Trial
from wirelab.protocol.json_schema import flatten, properties
from wirelab.protocol.rules import Rule
from wirelab.protocol.rules.usability import invisible_character
from wirelab.protocol.wire.codec import dig

family = ProbeFamily("The directories' review rules, under --profile")

_SOURCES = {
    "claude": ("Claude's review criteria", "https://claude.com/docs/connectors/building/review-criteria"),
    "openai": ("OpenAI's submission guidelines", "https://developers.openai.com/apps-sdk/app-submission-guidelines"),
}
_SAFE_METHODS, _UNSAFE_METHODS = {"GET", "HEAD", "OPTIONS"}, {"POST", "PUT", "PATCH", "DELETE"}
_UNICODE_TAG = re.compile(r"[\U000e0000-\U000e007f]")
_RESTRICTED = {"password", "apikey", "otp", "mfacode", "cardnumber", "cvv", "ssn", "socialsecuritynumber"}

# Says what is wrong with a tool, in words that follow its name.
_Criterion = Callable[[Json], str | None]
_CRITERIA: dict[str, list[tuple[Rule, _Criterion]]] = {profile: [] for profile in _SOURCES}


def _criterion(profile: str, name: str, requirement: str, fix: str) -> Callable[[_Criterion], None]:
    title, url = _SOURCES[profile]
    rule = family.rule(f"{profile}-{name}", "fail", requirement, title, fix, url)
    return lambda function: _CRITERIA[profile].append((rule, function))


def _hint(tool: Json, name: str) -> bool | None:
    return hint if isinstance(hint := dig(tool, "annotations", name), bool) else None


def _arguments(tool: Json) -> Json:
    root = tool.get("inputSchema")
    return {name: flatten(schema, root) for name, schema in properties(flatten(root, root)).items()}


@_criterion("claude", "title", "Each tool has a title.", "Set `title`, or `annotations.title`.")
def _title(tool: Json) -> str | None:
    return None if str(tool.get("title") or dig(tool, "annotations", "title") or "").strip() else "has no title"


@_criterion(
    "claude", "hints", "Each tool says that it only reads, or whether it destroys.", "Set the one that applies."
)
def _applicable_hint(tool: Json) -> str | None:
    is_marked = _hint(tool, "readOnlyHint") or _hint(tool, "destructiveHint") is not None
    return None if is_marked else "has neither readOnlyHint: true nor a destructiveHint"


@_criterion("claude", "name-length", "A tool's name has at most 64 characters.", "Shorten it.")
def _name_length(tool: Json) -> str | None:
    return f"has a name of {length} characters" if (length := len(str(tool.get("name")))) > 64 else None


@_criterion("claude", "catch-all", "No tool takes both safe and unsafe HTTP methods.", "Split reading from writing.")
def _catch_all(tool: Json) -> str | None:
    for name, schema in _arguments(tool).items():
        listed = dig(schema, "enum")
        choices = {str(choice).upper() for choice in listed} if isinstance(listed, list) else set()
        if choices & _SAFE_METHODS and choices & _UNSAFE_METHODS and choices <= _SAFE_METHODS | _UNSAFE_METHODS:
            return f"takes both safe and unsafe HTTP methods as '{one_line(name, 60)}'"
    return None


@_criterion("claude", "hidden-text", "A description holds no hidden text.", "Remove the Unicode tag characters.")
def _hidden_text(tool: Json) -> str | None:
    return "has text in Unicode tags" if invisible_character(tool, among=_UNICODE_TAG) else None


@_criterion("openai", "description", "Each tool has a description.", "Say what it does.")
def _description(tool: Json) -> str | None:
    return None if str(tool.get("description") or "").strip() else "has no description"


@_criterion("openai", "hints", "Each tool sets `readOnlyHint`, `destructiveHint` and `openWorldHint`.", "Set them all.")
def _all_hints(tool: Json) -> str | None:
    missing = [name for name in ("readOnlyHint", "destructiveHint", "openWorldHint") if _hint(tool, name) is None]
    return f"does not set {', '.join(missing)}" if missing else None


@_criterion(
    "openai",
    "restricted-data",
    "No tool asks for credentials, card data or government identifiers.",
    "Take credentials through OAuth, and payments on your own site.",
)
def _restricted_data(tool: Json) -> str | None:
    names = [name for name in _arguments(tool) if "".join(filter(str.isalnum, name.lower())) in _RESTRICTED]
    return f"asks for '{one_line(names[0], 60)}'" if names else None


@family.probes(Stage.FEATURES)
def probes(server: Server) -> Iterator[Probe]:
    for profile in dict.fromkeys(server.settings.profiles):
        yield Probe(f"holding the tools to {_SOURCES[profile][0]}", partial(_review, profile))


def _review(profile: str, trial: Trial) -> None:
    for tool in trial.server.lists.get("tools", []):
        for rule, criterion in _CRITERIA[profile]:
            if flaw := criterion(tool):
                name = one_line(str(tool.get("name")), 80)
                trial.report(rule, f"the tool '{name}' {flaw}", subject=name)
