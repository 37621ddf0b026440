"""What can be called on a server: its tools, prompts and resources, and what their names say that they do."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import quote

from wirelab._util.errors import WirelabError
from wirelab._util.templates import as_text
from wirelab._util.text import one_line
from wirelab.explore.tool_choice import is_read_only
from wirelab.program.verbs import METHODS
from wirelab.protocol import json_schema
from wirelab.protocol.session import Outcome, Session
from wirelab.protocol.wire.codec import dig, objects
from wirelab.protocol.wire.envelopes import LISTS
from wirelab.values.varying import words_of

Json = dict[str, Any]
Lists = Mapping[str, Sequence[Json]]  # by kind: tools, prompts, resources, templates

_MOST_RESOURCES = 10
_EXPRESSION = re.compile(r"\{([+#./;?&]?)([^{}]+)\}")
# RFC 6570, by operator: what comes first, what goes between values, and whether they are named.
_OPERATORS = {
    "": ("", ",", False),
    "+": ("", ",", False),
    "#": ("#", ",", False),
    ".": (".", ".", False),
    "/": ("/", "/", False),
    ";": (";", ";", True),
    "?": ("?", "&", True),
    "&": ("&", "&", True),
}


class Role(Enum):
    MAKE = auto()
    READ = auto()
    LIST = auto()
    CHANGE = auto()
    REMOVE = auto()
    OTHER = auto()


_VERBS = {
    Role.MAKE: "add book create enqueue import insert make new open place post push put record register remember "
    "reserve save schedule set start store submit upload upsert write",
    Role.READ: "check count describe export fetch get has info inspect load lookup peek read recall retrieve show "
    "stats status summary view",
    Role.LIST: "browse filter find list query search",
    Role.CHANGE: "adjust append apply archive assign cancel change close complete decrement deposit edit increment "
    "mark merge modify move patch rename reopen replace restock restore tag toggle transfer update withdraw",
    Role.REMOVE: "clear del delete destroy discard drop erase forget purge remove reset truncate unregister wipe",
}
_ROLE_OF = {verb: role for role, verbs in _VERBS.items() for verb in verbs.split()}
_FILLERS = {"a", "all", "and", "by", "for", "from", "in", "of", "the", "to", "with"}


def singular(word: str) -> str:
    return re.sub(r"(?<=[^s])s$", "", re.sub(r"(?<=ch|sh|ss)es$|(?<=x)es$", "", re.sub(r"ies$", "y", word)))


def terms(name: str) -> list[str]:
    """The words of a name, each in the singular."""
    return list(_terms(name))


@lru_cache(maxsize=2048)
def _terms(name: str) -> tuple[str, ...]:
    return tuple(singular(word) for word in words_of(name))


@dataclass(eq=False)
class Operation:
    """A tool, a prompt, a resource or a resource template, with a JSON Schema for its arguments."""

    verb: str  # as a scenario has it, such as call, prompt or stub
    name: str  # for a resource, its URI or template
    schema: Json = field(default_factory=dict)
    entry: Json = field(default_factory=dict)  # as the server lists it
    encodes: bool = True  # whether a template's values are percent-encoded, as they should be
    basis: str = "guessed"  # how `role` and `writes` are known: declared, observed or guessed

    def __post_init__(self) -> None:
        if self.verb != "call" or isinstance(self.hint("readOnlyHint"), bool):
            self.basis = "declared"

    @property
    def label(self) -> str:
        kind = {"call": "tool", "prompt": "prompt", "read": "resource", "list": "list of"}.get(self.verb, self.verb)
        return f"the {kind} '{one_line(self.name, 80)}'"

    @property
    def is_request(self) -> bool:
        """Whether it goes to the server."""
        return self.verb in METHODS or self.verb == "list"

    @property
    def is_harmless(self) -> bool:
        """Whether it is declared to change nothing. Neither a name nor an observation can promise that."""
        return is_read_only(self.entry) if self.verb == "call" else self.verb != "hook"

    @cached_property
    def properties(self) -> Json:
        return json_schema.properties(json_schema.flatten(self.schema, self.schema))

    @cached_property
    def required(self) -> list[str]:
        return json_schema.required(json_schema.flatten(self.schema, self.schema))

    @cached_property
    def role(self) -> Role:
        """A guess from its name, until the model has seen what it does."""
        return self.named_role

    @cached_property
    def named_role(self) -> Role:
        if self.verb != "call":
            return Role.READ if self.verb == "read" else Role.OTHER
        role = next((_ROLE_OF[word] for word in words_of(self.name) if word in _ROLE_OF), Role.OTHER)
        is_sum = self.name == "add" and all(dig(schema, "type") != "string" for schema in self.properties.values())
        return Role.OTHER if is_sum else role

    @cached_property
    def nouns(self) -> frozenset[str]:
        """What it deals with, such as `ticket` for `find_tickets`."""
        words = words_of(_EXPRESSION.sub(" ", self.name))
        verb = next((word for word in words if word in _ROLE_OF), None) if self.verb == "call" else None
        return frozenset(singular(word) for word in words if word != verb) - _FILLERS

    @cached_property
    def writes(self) -> bool:
        """Whether it may change what the server answers later."""
        if self.is_harmless:
            return False
        return self.hint("readOnlyHint") is False or self.role not in (Role.READ, Role.LIST)

    @property
    def reads(self) -> bool:
        """Whether it may show what other calls have stored."""
        return not self.writes and self.verb in ("call", "read") and self.role in (Role.READ, Role.LIST, Role.OTHER)

    def said_of(self, name: str) -> str:
        """An argument's description. Many Python servers have it only in the tool's, under "Args:"."""
        line = rf"^([ \t]*)(?:[-*] )?{re.escape(name)}(?: \([^)\n]*\))?: (.*(?:\n\1[ \t]+\S.*)*)"
        found = re.search(line, str(self.entry.get("description")), re.M)
        return str(dig(self.properties.get(name), "description") or (found[2] if found else ""))

    def hint(self, name: str) -> Any:
        return dig(self.entry, "annotations", name)

    @cached_property
    def misfit(self) -> Callable[[Any], str | None]:
        """Says why some arguments break the schema, if they do."""
        return json_schema.misfit_of(self.schema)

    def request(self, arguments: Json) -> tuple[str, Json]:
        """The method and params of a call."""
        if self.verb == "list":
            return LISTS[self.name][0], {}
        if self.verb == "read":
            return METHODS["read"], {"uri": expand(self.name, arguments, self.encodes)}
        return METHODS[self.verb], {"name": self.name, "arguments": arguments}


def expand(template: str, values: Json, encodes: bool = True) -> str:
    """Fills in a URI template, with each value percent-encoded as RFC 6570 says."""

    def fill(expression: re.Match[str]) -> str:
        first, between, is_named = _OPERATORS[expression[1]]
        safe = ":/?#[]@!$&'()*+,;=" if expression[1] in ("+", "#") else ""
        given = {name: as_text(values[name]) for name in _variables(expression) if name in values}
        parts = [
            (f"{name}=" if is_named else "") + (quote(text, safe) if encodes else text) for name, text in given.items()
        ]
        return first + between.join(parts) if parts else ""

    return _EXPRESSION.sub(fill, template)


def _variables(expression: re.Match[str]) -> list[str]:
    return [re.sub(r"\*$|:\d+$", "", name) for name in expression[2].split(",")]


def tool_operation(tool: Json) -> Operation:
    schema = tool.get("inputSchema")
    return Operation("call", tool["name"], schema if isinstance(schema, dict) else {}, tool)


def operations_in(lists: Lists) -> Iterator[Operation]:
    for resource in lists.get("resources", ())[:_MOST_RESOURCES]:
        if isinstance(resource.get("uri"), str):
            yield Operation("read", resource["uri"], _texts({}, []), resource)
    yield from map(tool_operation, lists.get("tools", ()))
    for template in lists.get("templates", ()):
        if isinstance(text := template.get("uriTemplate"), str):
            found = {name: part[1] for part in _EXPRESSION.finditer(text) for name in _variables(part)}
            required = [name for name, operator in found.items() if operator not in ("?", "&", ";")]
            yield Operation("read", text, _texts(dict.fromkeys(found), required), template)
    for prompt in lists.get("prompts", ()):
        arguments = objects(prompt.get("arguments"))
        described = {str(argument.get("name")): argument.get("description") for argument in arguments}
        required = [str(argument.get("name")) for argument in arguments if argument.get("required")]
        yield Operation("prompt", prompt["name"], _texts(described, required), prompt)


def _texts(descriptions: Json, required: list[str]) -> Json:
    known = {name: {"type": "string", "description": str(text or "")} for name, text in descriptions.items()}
    return {"type": "object", "properties": known, "required": required}


def read_lists(session: Session) -> dict[str, list[Json]]:
    """The named entries of each list that the server declares."""
    lists = {}
    for kind, (_, key) in LISTS.items():
        if ("resources" if kind == "templates" else kind) in session.server_capabilities:
            reply = session.list(kind)
            is_unserved = reply.outcome == Outcome.RPC_ERROR and (kind != "tools" or dig(reply.error, "code") == -32601)
            if reply.outcome != Outcome.OK and not is_unserved:
                raise WirelabError(f"the {kind} could not be listed: {reply.describe()}")
            lists[kind] = [entry for entry in objects(dig(reply.result, key)) if isinstance(entry.get("name"), str)]
    return lists
