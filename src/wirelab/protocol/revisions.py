"""The protocol's revisions and transports. Revisions are dates, so they compare as text."""

STDIO, SSE, STREAMABLE_HTTP = TRANSPORTS = ("stdio", "sse", "streamable-http")

HANDSHAKE_REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
NEWEST_HANDSHAKE = HANDSHAKE_REVISIONS[-1]
STATELESS = "2026-07-28"
REVISIONS = (*HANDSHAKE_REVISIONS, STATELESS)


def era(revision: str) -> str:
    return "stateless" if revision == STATELESS else "handshake"
