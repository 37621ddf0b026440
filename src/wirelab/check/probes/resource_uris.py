"""Reads resources by URIs that a server must not take: malformed ones, and paths that climb out of their folder."""

import re
import secrets
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from urllib.parse import quote

from wirelab._util.text import one_line
from wirelab.check.probes.base import Probe, ProbeFamily, Stage
from wirelab.check.probes.errors import ARGUMENTS_UNCHECKED
from wirelab.check.probes.server import Server
from wirelab.check.probes.trial import Trial
from wirelab.protocol.session.call import Call
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.content import text_of

family = ProbeFamily("Resource URIs")

URI_UNCHECKED = family.variant(
    ARGUMENTS_UNCHECKED,
    "fail",
    "What is not a URI at all is not read as a resource.",
    "Resources: Security Considerations",
    "Parse the URI, and answer an error unless it names a resource of yours.",
)
PATH_TRAVERSAL = family.rule(
    "path-traversal",
    "fail",
    "A `file:` URI cannot reach, by way of `..`, a file that is refused by its own name.",
    "Resources: Security Considerations",
    "Decode the path and resolve it, and only then make sure that it lies inside the folder that you serve.",
)

_CLIMB = 24  # more folders than any path has


@family.probes(Stage.REQUESTS)
def shared(server: Server) -> Iterator[Probe]:
    if "resources" not in server.lists:
        return
    templates = [str(each.get("uriTemplate")) for each in server.lists.get("templates", [])]
    if not any(each.startswith("{") for each in templates):  # which would match anything
        yield Probe("reading what is not a URI", _malformed, True, "invalid params")
    uris = [*templates, *(str(each.get("uri")) for each in server.lists["resources"])]
    folders = [re.sub(r"(\{.*|[^/{]*)$", "", uri, count=1) for uri in uris if uri.startswith("file://")]
    if folders and (server.on_stdio or server.on_loopback):
        yield Probe("reading a file by a path that climbs out", partial(_traversal, folders[0]), risky=True)


def _malformed(trial: Trial) -> None:
    call = trial.ask("resources/read", {"uri": "wirelab no such uri"}, patient=True)
    if dig(call.reply.result, "contents"):
        trial.report(URI_UNCHECKED, "a text with spaces and no scheme was read as a resource", call, cause="uri")


def _traversal(folder: str, trial: Trial) -> None:
    """Asks only for a file of random text that it has just made. A server with another file system cannot have it."""
    mark = secrets.token_hex(16)

    def read(uri: str) -> Call | None:
        call = trial.ask("resources/read", {"uri": uri}, patient=True)
        return call if mark in text_of(call.reply.result) else None

    with tempfile.TemporaryDirectory(prefix="wirelab-") as scratch:
        (file := Path(scratch, "probe.txt").resolve()).write_text(mark, encoding="ascii")
        if read(file.as_uri()):
            return  # it serves every file, so there is no folder to leave
        path = "../" * _CLIMB + file.relative_to(file.anchor).as_posix()
        for spelling in (quote(path), quote(path, safe=""), quote(path).replace("..", "%2e%2e")):
            if call := read(folder + spelling):
                trial.report(PATH_TRAVERSAL, f"a file outside {one_line(folder, 80)} was read by way of '..'", call)
                return
