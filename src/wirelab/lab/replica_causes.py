"""Names the likely cause of a failure that shows only with several replicas."""

from collections.abc import Collection

from wirelab.lab.targets import Endpoint
from wirelab.protocol.revisions import is_stateless

REPLICAS = "replicas"  # the id of the finding
_UNKNOWN_SESSION = {400, 404}


def lost_session(endpoint: Endpoint, revision: str, statuses: Collection[int]) -> str:
    """The cause, if these HTTP statuses look like a session that reached the wrong replica; otherwise nothing."""
    spread = endpoint.replicas > 1 and endpoint.affinity == "none" and not is_stateless(revision)
    if not (spread and _UNKNOWN_SESSION.intersection(statuses)):
        return ""
    return (
        "a session is known only to the replica that opened it, and its next request went to another; "
        "set `balance: sticky`, or keep sessions in a shared store"
    )


def likely_cause(endpoint: Endpoint, revision: str, statuses: Collection[int], sent: str, waited: bool) -> str:
    """From the HTTP statuses, the text that was sent, and whether a notification was waited for in vain."""
    if cause := lost_session(endpoint, revision, statuses):
        return cause
    if '"requestState"' in sent:
        return "a replica cannot read the requestState that another one made; give them all the same key"
    if 401 in statuses:
        return "a token is known only to the replica that issued it; share the keys, or the store of tokens"
    if waited:
        return "only the replica that made a change tells its clients; pass changes between the replicas"
    return (
        "a call left something in one replica's memory or files, and a later call went to another; use a shared store"
    )


def only_with_several(cause: str) -> list[str]:
    """The lines to add to a finding that is gone on one replica."""
    return ["this fails only with several replicas: it passes on one", f"likely cause: {cause}"]
