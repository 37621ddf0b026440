"""The transports, and the table of the protocol's revisions with their features.

Ask `has(revision, Feature.X)`; compare dates nowhere else. A new revision is one row of `_CHANGES`, plus code for
the features that it is the first to have.
"""

from enum import Enum, auto
from functools import lru_cache

STDIO, SSE, STREAMABLE_HTTP = TRANSPORTS = ("stdio", "sse", "streamable-http")


class Feature(Enum):
    """Something that only some revisions have."""

    STATELESS = auto()  # no handshake and no session: each request stands alone
    BATCHES = auto()
    VERSION_HEADER = auto()
    OAUTH = auto()
    RESOURCE_METADATA = auto()
    CHALLENGE_REQUIRED = auto()  # a 401 must have a WWW-Authenticate header
    PKCE_ADVERTISED = auto()  # a client refuses an authorization server whose metadata does not offer PKCE
    ORIGIN_403 = auto()  # the status for a foreign Origin is prescribed
    STREAM_POLLING = auto()  # a server may close a resumable stream, to be asked for the rest
    ELICITATION = auto()
    URL_ELICITATION = auto()
    CORE_TASKS = auto()  # tasks as part of the protocol, asked for in each request
    TASKS_EXTENSION = auto()  # tasks as an extension, at the server's choice
    AUDIO = auto()
    RESOURCE_LINKS = auto()
    TOOL_ANNOTATIONS = auto()
    TITLES = auto()
    STRUCTURED_OUTPUT = auto()
    LAST_MODIFIED = auto()
    ICONS = auto()
    COMPLETIONS_CAPABILITY = auto()
    SINGLE_MESSAGES = auto()  # a line, a body or an event holds one message, never a batch
    BINDING_CAPABILITIES = auto()  # keeping to what was negotiated is a MUST
    META_KEYS = auto()  # the keys of `_meta` have a grammar
    DEFAULT_DIALECT = auto()  # a schema that names no dialect is JSON Schema 2020-12
    ERROR_WITHOUT_ID = auto()  # an error for an unreadable request leaves the id out, where JSON-RPC has null
    TOOL_NAMES = auto()  # the characters of a tool's name are recommended
    MULTI_SELECT = auto()  # in elicitation


# Oldest first: the features that each revision adds to the one before, and those that it drops.
_CHANGES: dict[str, tuple[str, str]] = {
    "2024-11-05": ("", ""),
    "2025-03-26": ("BATCHES OAUTH AUDIO TOOL_ANNOTATIONS COMPLETIONS_CAPABILITY", ""),
    "2025-06-18": (
        "VERSION_HEADER RESOURCE_METADATA CHALLENGE_REQUIRED ELICITATION RESOURCE_LINKS TITLES STRUCTURED_OUTPUT "
        "LAST_MODIFIED SINGLE_MESSAGES BINDING_CAPABILITIES META_KEYS",
        "BATCHES",
    ),
    "2025-11-25": (
        "ORIGIN_403 STREAM_POLLING URL_ELICITATION CORE_TASKS ICONS DEFAULT_DIALECT ERROR_WITHOUT_ID TOOL_NAMES "
        "MULTI_SELECT PKCE_ADVERTISED",
        "CHALLENGE_REQUIRED",
    ),
    "2026-07-28": ("STATELESS TASKS_EXTENSION", "STREAM_POLLING CORE_TASKS"),
}


@lru_cache(maxsize=64)
def features(revision: str) -> frozenset[Feature]:
    """A revision that is not in the table is taken to be like the last one before its date."""
    names: set[str] = set()
    for date, (added, dropped) in _CHANGES.items():
        if date <= revision:
            names = (names | {*added.split()}) - {*dropped.split()}
    return frozenset(Feature[name] for name in names)


def has(revision: str, feature: Feature) -> bool:
    return feature in features(revision)


def revisions_with(feature: Feature) -> tuple[str, ...]:
    return tuple(revision for revision in _CHANGES if has(revision, feature))


def is_stateless(revision: str) -> bool:
    return has(revision, Feature.STATELESS)


def era(revision: str) -> str:
    return "stateless" if is_stateless(revision) else "handshake"


def older_than(revision: str) -> tuple[str, ...]:
    """The earlier revisions of the same era, oldest first."""
    return tuple(each for each in _CHANGES if each < revision and era(each) == era(revision))


def carries(transport: str, revision: str) -> bool:
    return not (transport == SSE and is_stateless(revision))


REVISIONS = tuple(_CHANGES)
STATELESS_REVISIONS = revisions_with(Feature.STATELESS)
HANDSHAKE_REVISIONS = tuple(revision for revision in REVISIONS if not is_stateless(revision))
NEWEST_HANDSHAKE, NEWEST_STATELESS = HANDSHAKE_REVISIONS[-1], STATELESS_REVISIONS[-1]
