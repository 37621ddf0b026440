"""Gets a contract: from a running server, or from the file in which it was saved."""

import json
from pathlib import Path
from typing import Any

from wirelab._util import limits
from wirelab._util.errors import InputError, WirelabError
from wirelab._util.files import read_text
from wirelab._util.secrets import redact_data
from wirelab.contract.changes import Json, flaw, snapshot
from wirelab.lab.opening import OpenTarget
from wirelab.protocol.outcomes import METHOD_NOT_FOUND, Outcome
from wirelab.protocol.session import Session
from wirelab.protocol.wire.codec import decode, dig
from wirelab.protocol.wire.envelopes import LISTS


def take_snapshot(opened: OpenTarget) -> Json:
    revision = opened.flags.one_revision
    revisions = [revision] if revision else opened.discover().revisions
    spares = opened.lab.spares.get(opened.endpoint)
    with (spares and spares.take(max(revisions))) or opened.connect(max(revisions)) as session:
        lists = {key: _items(session, kind) for kind, (_, key) in LISTS.items()}
    instructions = dig(session.greeting.result, "instructions")
    taken: Json = redact_data(snapshot(session.server_capabilities, lists, revisions, instructions))
    return json.loads(opened.files.as_in_place(json.dumps(taken))) if opened.files else taken


def _items(session: Session, kind: str) -> list[Any]:
    """A list that cannot be had is an error: an empty one in its place would read as a removal."""
    if ("resources" if kind == "templates" else kind) not in session.server_capabilities:
        return []
    (method, key), reply = LISTS[kind], session.list(kind)
    if dig(reply.error, "code") == METHOD_NOT_FOUND:
        return []
    if reply.outcome != Outcome.OK:
        raise WirelabError(f"{method} failed, so there is no snapshot: {reply.describe()}")
    if not isinstance(items := dig(reply.result, key), list):
        raise WirelabError(f"the {method} result has no list of {key}, so there is no snapshot")
    return items


def read_snapshot(path: Path) -> Json:
    try:
        document = json.loads(read_text(path, limits.FRAME_BYTES))
        decode(json.dumps(document))  # holds it to the limit on nesting
    except ValueError as error:
        raise InputError(f"{path} is not JSON: {error}") from None
    except (RecursionError, limits.LimitExceeded):
        raise InputError(f"{path} is nested deeper than the limit of {limits.FRAME_DEPTH} levels") from None
    if why := flaw(document):
        raise InputError(f"{path} cannot be compared: {why}")
    return dict(document)
