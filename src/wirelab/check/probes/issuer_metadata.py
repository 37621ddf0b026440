"""Judges the metadata of an authorization server that a protected resource names."""

from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import urlsplit

from wirelab._util.text import one_line, show_json
from wirelab.check.probes.base import ProbeFamily
from wirelab.check.probes.server import Json
from wirelab.check.probes.trial import Trial
from wirelab.protocol.revisions import Feature, has
from wirelab.protocol.wire.frames import Frame

family = ProbeFamily("The authorization server")

ISSUER_UNDISCOVERABLE = family.rule(
    "issuer-undiscoverable",
    "fail",
    "An authorization server that the resource names has metadata at one of its well-known URLs.",
    "Authorization: Overview",
    "Name the issuer itself in authorization_servers, not an endpoint, and serve its metadata with no login.",
)
ISSUER_MISMATCH = family.rule(
    "issuer-mismatch",
    "fail",
    "That metadata's `issuer` is the URL that the resource names, to the last character.",
    "RFC 8414: Validation",
    "Copy one to the other, with or without the final slash: strict clients refuse to log in otherwise.",
)
ISSUER_METADATA = family.rule(
    "issuer-metadata",
    "fail",
    "It has the endpoints and the response types that a login needs.",
    "RFC 8414: Metadata",
    "Add the field that is named, with whole URLs.",
)
NO_PKCE = family.variant(
    ISSUER_METADATA,
    "fail",
    "It offers PKCE with `S256`, without which a client must refuse to log in.",
    "Authorization: Authorization Code Protection",
    'Add "code_challenge_methods_supported": ["S256"].',
)
PKCE_UNSAID = family.variant(ISSUER_METADATA, "warn", "Before 2025-11-25, it should say so too.", "", NO_PKCE.fix)
NULL_MEMBER = family.variant(
    ISSUER_METADATA, "warn", "None of its fields is null.", "", "Leave it out: clients that validate reject the whole."
)

OAUTH_PATH, _OPENID_PATH = "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
_ABSENT = (200, 400, 401, 404, 405, 410)  # any other answer may be a firewall's, an outage or a redirect


class Fetched(NamedTuple):
    status: int  # 0 if it was not asked for, or no answer came
    document: Json | None = None
    frames: tuple[Frame, ...] = ()


def metadata_urls(issuer: str) -> list[str]:
    """In the order in which a client tries them. Raises ValueError."""
    parts = urlsplit(issuer)
    root, path = f"{parts.scheme}://{parts.netloc}", parts.path.rstrip("/")
    return list(dict.fromkeys([root + OAUTH_PATH + path, root + _OPENID_PATH + path, root + path + _OPENID_PATH]))


def follow(trial: Trial, issuer: str, fetch: Callable[[str], Fetched]) -> Fetched | None:
    """Finds and judges the issuer's metadata, and returns it."""
    tried: list[Fetched] = []
    for url in metadata_urls(issuer):
        tried.append(found := fetch(url))
        if found.document and found.document.keys() & {"issuer", "token_endpoint"}:
            _judge(trial, issuer, found.document, found.frames)
            return found
        if not found.status:
            break
    shown = one_line(issuer, 100)
    if all(each.status in _ABSENT for each in tried):
        text = f"the authorization server {shown} has no metadata at any of its {len(tried)} well-known URLs"
        trial.report(ISSUER_UNDISCOVERABLE, text, *tried[0].frames)
    else:
        status = next(each.status for each in tried if each.status not in _ABSENT)
        why = f"it answered HTTP {status}" if status else "it is out of reach, or not safe to ask"
        trial.server.notes.append(f"The authorization server {shown} was not judged: {why}.")
    return None


def _judge(trial: Trial, issuer: str, document: Json, frames: tuple[Frame, ...]) -> None:
    server, lead = trial.server, f"the metadata of {one_line(issuer, 100)}"
    if document.get("issuer") != issuer:
        trial.report(ISSUER_MISMATCH, f"{lead} names the issuer {show_json(document.get('issuer'), 100)}", *frames)
    grants = document.get("grant_types_supported")
    has_users = not isinstance(grants, list) or "authorization_code" in grants
    for key in ("token_endpoint", "authorization_endpoint") if has_users else ("token_endpoint",):
        if not str(document.get(key)).startswith(("https://", "http://")):
            trial.report(ISSUER_METADATA, f"{lead} has no URL as its {key}", *frames, cause="field")
    if has_users and not _lists(document, "response_types_supported", "code"):
        trial.report(ISSUER_METADATA, f"{lead} does not list code in response_types_supported", *frames, cause="field")
    if has_users and not _lists(document, "code_challenge_methods_supported", "S256"):
        is_needed = has(server.revision, Feature.PKCE_ADVERTISED)
        text = f"{lead} does not list S256 in code_challenge_methods_supported"
        trial.report(NO_PKCE if is_needed else PKCE_UNSAID, text, *frames, cause="pkce")
    for key in [key for key, value in document.items() if value is None][:1]:
        trial.report(NULL_MEMBER, f"{lead} has null as {one_line(key, 60)}", *frames, cause="null")
    if has_users and not (
        document.get("registration_endpoint") or document.get("client_id_metadata_document_supported")
    ):
        server.notes.append(f"A client cannot register itself at {one_line(issuer, 100)}, so each needs an id by hand.")


def _lists(document: Json, key: str, value: str) -> bool:
    return isinstance(listed := document.get(key), list) and value in listed
