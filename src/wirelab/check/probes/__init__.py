"""Probes provoke behaviour. A family's module has its rules, and generators of probes of three kinds:

shared(server)      probes that take turns on one connection; later ones may use what earlier ones learnt
apart(server)       probes that make connections of their own; on stdio, beside the shared ones
afterwards(server)  the same, once the shared ones have ended
"""

from collections.abc import Callable, Iterator

from wirelab.check.probes import (
    asking,
    authorization,
    calls,
    connecting,
    endpoints,
    errors,
    features,
    lifecycle,
    lines,
    liveness,
    malformed,
    overlap,
    sessions,
    stateless,
    unusual,
)
from wirelab.check.probes.server import Server
from wirelab.check.probes.trial import Probe

Family = Callable[[Server], Iterator[Probe]]

FAMILIES = (
    connecting,
    liveness,
    lifecycle,
    features,
    errors,
    unusual,
    malformed,
    calls,
    asking,
    overlap,
    stateless,
    sessions,
    endpoints,
    authorization,
)
# The likeliest to end a server come last, as one that Wirelab did not start stays down.
SHARED: tuple[Family, ...] = (
    features.shared,
    errors.shared,
    lines.shared,
    unusual.shared,
    stateless.shared,
    calls.shared,
    asking.shared,
    overlap.shared,
    sessions.shared,
    endpoints.shared,
    malformed.shared,
    lifecycle.shared,
)
APART: tuple[Family, ...] = (
    endpoints.apart,
    authorization.apart,
    stateless.apart,
    lifecycle.apart,
    calls.apart,
    sessions.apart,
    overlap.apart,
)
AFTERWARDS: tuple[Family, ...] = (lifecycle.afterwards, asking.afterwards)
# Causes whose probes all run even after one did harm, as each is about another tool, resource or prompt.
EACH_ITS_OWN = ("call", "read", "prompt")
