"""Turns a rule's citation, "Page: Section", into the title and the link of that section in one revision.

A rule cites the section by the name that it has in 2025-11-25 or, if it is newer, in the revision that added it. The
tables say where it stands in the others.
"""

import re
from typing import NamedTuple

from wirelab.protocol.rules.base import Rule

NOT_IN_SPEC = "none: the specification allows this, but it is known to cause harm"

_SITE = "https://modelcontextprotocol.io/specification"
_FIRST, _LAST_HANDSHAKE, _STATELESS = "2024-11-05", "2025-11-25", "2026-07-28"


class _SpecPage(NamedTuple):
    path: str
    first: str = _FIRST
    last: str = "9999"


_PAGES = {
    "Base protocol": _SpecPage("basic/index"),
    "Messages": _SpecPage("basic/messages", last=_FIRST),
    "Lifecycle": _SpecPage("basic/lifecycle", last=_LAST_HANDSHAKE),
    "Versioning": _SpecPage("basic/versioning", _STATELESS),
    "Architecture": _SpecPage("architecture/index"),
    "Transports": _SpecPage("basic/transports"),
    "stdio": _SpecPage("basic/transports/stdio", _STATELESS),
    "Streamable HTTP": _SpecPage("basic/transports/streamable-http", _STATELESS),
    "HTTP with SSE": _SpecPage("basic/transports#http-with-sse", last=_FIRST),
    "Authorization": _SpecPage("basic/authorization", "2025-03-26"),
    "Authorization Server Discovery": _SpecPage("basic/authorization/authorization-server-discovery", _STATELESS),
    "Authorization Security": _SpecPage("basic/authorization/security-considerations", _STATELESS),
    "Security Best Practices": _SpecPage("basic/security_best_practices", "2025-06-18", _LAST_HANDSHAKE),
    "Ping": _SpecPage("basic/utilities/ping", last=_LAST_HANDSHAKE),
    "Progress": _SpecPage("basic/utilities/progress"),
    "Cancellation": _SpecPage("basic/utilities/cancellation"),
    "Tasks": _SpecPage("basic/utilities/tasks", _LAST_HANDSHAKE, _LAST_HANDSHAKE),
    "Subscriptions": _SpecPage("basic/patterns/subscriptions", _STATELESS),
    "Message Patterns": _SpecPage("basic/patterns/index", _STATELESS),
    "Multi Round-Trip Requests": _SpecPage("basic/patterns/mrtr", _STATELESS),
    "Discovery": _SpecPage("server/discover", _STATELESS),
    "Tools": _SpecPage("server/tools"),
    "Resources": _SpecPage("server/resources"),
    "Prompts": _SpecPage("server/prompts"),
    "Completion": _SpecPage("server/utilities/completion"),
    "Logging": _SpecPage("server/utilities/logging"),
    "Pagination": _SpecPage("server/utilities/pagination"),
    "Caching": _SpecPage("server/utilities/caching", _STATELESS),
    "Elicitation": _SpecPage("client/elicitation", "2025-06-18"),
    "Sampling": _SpecPage("client/sampling"),
    "Schema reference": _SpecPage("schema", "2025-06-18"),
}
_EXTENSIONS = {
    "Tasks extension": "https://modelcontextprotocol.io/seps/2663-tasks-extension",
    "Skills extension": "https://modelcontextprotocol.io/seps/2640-skills-extension",
    "MCP Apps": "https://github.com/modelcontextprotocol/ext-apps/blob/main/specification/2026-01-26/apps.mdx",
}
_OTHER_DOCUMENTS = {
    "RFC 8414: Metadata": "https://www.rfc-editor.org/rfc/rfc8414#section-2",
    "RFC 8414: Validation": "https://www.rfc-editor.org/rfc/rfc8414#section-3.3",
    "JSON-RPC 2.0: Request object": "https://www.jsonrpc.org/specification#request_object",
    "JSON-RPC 2.0: Response object": "https://www.jsonrpc.org/specification#response_object",
    "JSON-RPC 2.0: Error object": "https://www.jsonrpc.org/specification#error_object",
    "RFC 8259: Objects": "https://www.rfc-editor.org/rfc/rfc8259#section-4",
    "RFC 9112: Transfer-Encoding": "https://www.rfc-editor.org/rfc/rfc9112#section-6.1",
    "Fetch Standard: CORS protocol": "https://fetch.spec.whatwg.org/#http-cors-protocol",
}
# Before the revision, a citation is replaced. The oldest comes last, as one may be replaced more than once.
_BEFORE = {
    _LAST_HANDSHAKE: {
        "Base protocol: Error Responses": "Base protocol: Responses",
        "Tools: Tool Names": "Tools: Tool",
        "Elicitation: Requested Schema": "Elicitation: Request Schema",
        "Authorization: Protected Resource Metadata Discovery Requirements": (
            "Authorization: Authorization Server Location"
        ),
    },
    "2025-06-18": {
        "Tools: Structured Content": "Tools: Tool Result",
        "Resources: Custom URI Schemes": "Resources: Common URI Schemes",
        "Transports: Protocol Version Header": "Transports: Streamable HTTP",
        "Schema reference": "Base protocol: Schema",
    },
    "2025-03-26": {
        "Base protocol: Messages": "Messages",
        "Base protocol: Requests": "Messages: Requests",
        "Base protocol: Responses": "Messages: Responses",
        "Base protocol: Notifications": "Messages: Notifications",
        "Completion: Capabilities": "Completion",
        "Completion: Error Handling": "Completion",
    },
}
# From the revision on, a citation is replaced, and so is the path of a page.
_FROM = {
    _STATELESS: {
        "Lifecycle: Initialization": "Discovery",
        "Lifecycle: Version Negotiation": "Versioning: Protocol Version Negotiation",
        "Lifecycle: Capability Negotiation": "Architecture: Capability Negotiation",
        "Lifecycle: Operation": "Base protocol: _meta",
        "Lifecycle: Shutdown": "stdio: Shutdown",
        "Transports": "Transports: Messages",
        "Transports: stdio": "stdio",
        "Transports: Streamable HTTP": "Streamable HTTP",
        "Transports: Security Warning": "Streamable HTTP: Security & Endpoint",
        "Transports: Sending Messages to the Server": "Streamable HTTP: Sending Messages",
        "Transports: Multiple Connections": "Streamable HTTP: Receiving Messages",
        "Transports: Protocol Version Header": "Streamable HTTP: Protocol Version Header",
        "Authorization: Authorization Server Location": "Authorization Server Discovery: Authorization Server Location",
        "Authorization: Protected Resource Metadata Discovery Requirements": (
            "Authorization Server Discovery: Protected Resource Metadata Discovery Requirements"
        ),
        "Authorization: Communication Security": "Authorization Security: Communication Security",
        "Authorization: Authorization Code Protection": "Authorization Security: Authorization Code Protection",
        "Logging: Setting Log Level": "Logging: Per-request log level",
        "basic/transports": "basic/transports/index",
        "basic/authorization": "basic/authorization/index",
        "basic/utilities/progress": "basic/patterns/progress",
        "basic/utilities/cancellation": "basic/patterns/cancellation",
    },
}
# Sections that only some revisions have. For another, the nearest of these is cited.
_SECTIONS = {
    "Base protocol: Batching": ("2025-03-26", "2025-03-26"),
    "Base protocol: _meta": ("2025-06-18", "9999"),
    "Transports: Streamable HTTP": ("2025-03-26", "9999"),
    "Transports: Sending Messages to the Server": ("2025-03-26", "9999"),
    "Transports: Multiple Connections": ("2025-03-26", "9999"),
    "Transports: Protocol Version Header": ("2025-06-18", "9999"),
    "Transports: Listening for Messages from the Server": ("2025-03-26", _LAST_HANDSHAKE),
    "Transports: Resumability and Redelivery": ("2025-03-26", _LAST_HANDSHAKE),
    "Transports: Session Management": ("2025-03-26", _LAST_HANDSHAKE),
    "Authorization: Authorization Server Location": ("2025-06-18", "9999"),
    "Authorization: Protected Resource Metadata Discovery Requirements": ("2025-06-18", "9999"),
    "Authorization: Communication Security": ("2025-06-18", "9999"),
    "Authorization: Authorization Code Protection": ("2025-06-18", "9999"),
    "Authorization: Overview": ("2025-06-18", "9999"),
    "Tools: Output Schema": ("2025-06-18", "9999"),
    "Base protocol: Result Responses": (_LAST_HANDSHAKE, "9999"),
    "Base protocol: ResultType": (_STATELESS, "9999"),
    "Base protocol: Schema Validation": (_LAST_HANDSHAKE, "9999"),
    "Elicitation: URL Mode Elicitation Requests": (_LAST_HANDSHAKE, "9999"),
    "Elicitation: URL Elicitation Required Error": (_LAST_HANDSHAKE, _LAST_HANDSHAKE),
    "Sampling: Message Content Constraints": (_LAST_HANDSHAKE, "9999"),
    "Base protocol: Error Codes": (_STATELESS, "9999"),
    "Base protocol: Statelessness": (_STATELESS, "9999"),
    "Logging: Per-request log level": (_STATELESS, "9999"),
}


class Citation(NamedTuple):
    title: str
    url: str = ""


def cite(rule: Rule, revision: str = "") -> Citation:
    """Where `revision` says what the rule requires. Without a revision, the newest with a handshake is taken."""
    if rule.url or not rule.spec:
        return Citation(rule.spec or rule.url or NOT_IN_SPEC, rule.url)
    return locate(rule.spec, revision or _LAST_HANDSHAKE)


def locate(citation: str, revision: str) -> Citation:
    if page := _EXTENSIONS.get(citation.partition(": ")[0]):
        return Citation(citation, page + _anchor(citation.partition(": ")[2]))
    if citation in _OTHER_DOCUMENTS or citation.partition(": ")[0] not in _PAGES:
        return Citation(citation, _OTHER_DOCUMENTS.get(citation, ""))
    first, last = _SECTIONS.get(citation, (_FIRST, revision))
    revision = min(max(revision, first), last)
    changes = [table for since, table in _BEFORE.items() if revision < since]
    changes += [table for since, table in _FROM.items() if revision >= since]
    for table in changes:
        citation = table.get(citation, citation)
    title, _, section = citation.partition(": ")
    path, first, last = _PAGES[title]
    if not first <= revision <= last:
        return locate(citation, min(max(revision, first), last))
    for table in changes:
        path = table.get(path, path)
    return Citation(citation, f"{_SITE}/{revision}/{path.removesuffix('/index')}{_anchor(section)}")


def _anchor(section: str) -> str:
    return section and "#" + re.sub(r"[()_$]", "", section).lower().replace(" ", "-").replace("&", "%26")
