"""Says which of a server's effects end with the run, and which may outlast it."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab._util.files import read_bytes
from wirelab._util.secret_names import is_secret_name, is_setting
from wirelab._util.templates import references
from wirelab.lab.servers import peers_of
from wirelab.lab.sources import dotenv_in, files_below, is_source
from wirelab.lab.targets import HELPER, Endpoint
from wirelab.protocol.transports import processes

if TYPE_CHECKING:
    from wirelab.lab.disposable.files import Files
    from wirelab.lab.lab import Lab

_URL = re.compile(r"\b(?!file:|sqlite|duckdb)[a-z][a-z\d+.-]*://(?!/)", re.I)
_DATABASE_URL = re.compile(r"(jdbc:)?(postgres|mysql|mariadb|mssql|mongodb|redis|amqp|neo4j|bolt|clickhouse)[\w+]*://")
_SERVICE_NAME = re.compile(r"PG(HOST|DATABASE|SERVICE)|\w+_(DSN|CONNECTION_STRING)|(DB|DATABASE|MYSQL|REDIS)_HOST")
_IN_SOURCE = re.compile(
    rb"""(?:^\s*(?:import|from) |\bfrom ["']|require\(["'])"""
    rb"(?P<client>psycopg2?|asyncpg|pg|postgres|pymysql|mysql2?|pymongo|motor|mongodb|mongoose|redis|ioredis|neo4j"
    rb"|elasticsearch|docker|dockerode|kubernetes)(?![\w-])"
    rb"""|["'][a-z\d+]+://(?:[^\s"'/@]{1,99}@)?(?:localhost|127\.0\.0\.1):(?P<port>\d{2,5})\b""",
    re.M,
)
_SQLITE = re.compile(r"\bsqlite3?:|\.(db|sqlite3?)$")  # a server that is given one has no use for its other clients
_COMMON = {"npm", "npx", "pip", "pipx", "node", "python", "cargo", "docker", "server", "run"}  # these name no service
_SEARCHED_FILES = 2000  # of a server's source, which takes about a tenth of a second
_MOUNT_FLAG = re.compile(r"-v.*|--(volume|mount|volumes-from)(=.*)?")


class Containment(NamedTuple):
    inside: str  # a sentence on what was contained; empty if nothing was
    outside: Sequence[str]  # what was not, each as a phrase

    @property
    def is_complete(self) -> bool:
        return not self.outside

    @property
    def sentence(self) -> str:
        return f"{self.inside} Not contained: {'; '.join(self.outside)}.".strip() if self.outside else self.inside


def containment(lab: "Lab", endpoints: Sequence[Endpoint]) -> Containment:
    """Judges started endpoints by how they were started, what they were given, and what they are connected to now."""
    inside, outside = "", list[str]()
    for endpoint in endpoints:
        if endpoint.disposable:
            inside = "lab.yaml says that the server's data is disposable."
            continue
        for program in lab.with_helpers([endpoint]):
            outside += [] if program.disposable else _uncontained(lab, program)
        for name, api in lab.settings.upstreams.items():
            outside += [] if api.is_disposable or lab.relays.stands_in_for(name) else [f"the API at {name}"]
        if lab.in_container(endpoint):
            inside = "The server ran in a container, whose own files were thrown away."
        elif lab.files and endpoint.writes_here and not lab.is_shared(endpoint):
            inside = lab.files.summary
            outside += [*filter(None, [lab.files.leak]), *_connections(lab)]
    return Containment(inside, list(dict.fromkeys(outside)))


def _uncontained(lab: "Lab", program: Endpoint) -> Iterator[str]:
    name = f"the helper '{program.name}'" if program.transport == HELPER else "the server"
    if program.is_built_in or lab.relays.stands_in_for(program.name):
        return
    if not program.is_startable:
        yield f"{name}, which Wirelab did not start"
        return
    if lab.is_shared(program):
        yield f"{name}, which `wirelab up` started"
    given = {**program.env, **lab.settings.env}
    if program.service and lab.compose:
        yield from lab.compose.lasting_data(program)
    elif program.command and not (program.writes_here or program.image):
        words = program.command
        if words[1:2] != ("run",) or "--rm" not in words or any(map(_MOUNT_FLAG.fullmatch, words)):
            yield f"the files that {name} reaches through `{Path(words[0]).stem}`"
    elif not program.image:
        if not lab.files:
            yield f"the files of {name}, as it ran in place"
        given = {**dotenv_in(lab.folder / program.cwd if program.cwd else Path()), **given}
        has_sqlite = any(map(_SQLITE.search, (*program.command, *given.values())))
        if lab.files and program.transport != HELPER and not (has_sqlite or program.helpers or lab.relays.running):
            yield from _fixed_in_source(_own_code(program, lab.files), frozenset(lab.ports()))
        given = {**_inherited(program.command, tuple(lab.files.code) if lab.files else ()), **given}
    if program.transport != HELPER:
        has_address = bool(program.helpers or lab.relays.running) and not lab.relays.are_unused
        yield from _services(program, given, has_address)


def _inherited(command: Sequence[str], code: tuple[Path, ...]) -> dict[str, str]:
    """The variables of our own environment that the server is likely to use to reach something.

    That is a database's, one whose name begins with a word of the command, as GITHUB_TOKEN does for
    `npx server-github`, and one that the server's source mentions.
    """
    words = {word for part in command for word in re.findall(r"[a-z]{3,}", os.path.basename(part).lower())} - _COMMON
    reaching = [name for name, value in os.environ.items() if is_secret_name(name) or _URL.match(value)]
    reaching = [name for name in reaching if not name.upper().endswith("_PROXY")]
    used = {name for name in reaching if name.lower().split("_")[0] in words} | _mentioned(tuple(reaching), code)
    return {name: value for name, value in os.environ.items() if name in used or _names_database(name, value)}


def _sources(folders: Sequence[Path]) -> Iterator[bytes]:
    paths = (path for folder in folders for path in islice(files_below(folder), limits.WATCHED_FILES))
    for path in islice(filter(is_source, paths), _SEARCHED_FILES):
        with contextlib.suppress(InputError):
            yield read_bytes(Path(path), limits.FRAME_BYTES)


@lru_cache(maxsize=16)
def _mentioned(names: tuple[str, ...], folders: tuple[Path, ...]) -> set[str]:
    return {name for source in _sources(folders if names else ()) for name in names if os.fsencode(name) in source}


def _own_code(server: Endpoint, files: "Files") -> tuple[Path, ...]:
    """For `python -m`, that is the package's folder, as its project may hold other servers."""
    modules = [name.replace(".", "/") for flag, name in pairwise(server.command) if flag == "-m"]
    places = (files.code[0] / module for module in modules)
    return tuple(place if place.is_dir() else place.parent for place in places) or tuple(files.code)


@lru_cache(maxsize=16)
def _fixed_in_source(folders: tuple[Path, ...], our_ports: frozenset[int]) -> list[str]:
    """The databases and local services that need no setting. A connection for each call is too brief to be seen."""
    import psutil

    found = [match for source in _sources(folders) for match in _IN_SOURCE.finditer(source)]
    clients = sorted({match["client"].decode() for match in found if match["client"]})
    if ports := {int(match["port"]) for match in found if match["port"]} - our_ports:
        with contextlib.suppress(psutil.Error):
            ports &= {link.laddr.port for link in psutil.net_connections("tcp") if link.laddr and not link.raddr}
    return [
        *(f"whatever its source reaches through {client}" for client in clients),
        *(f"whatever is at localhost:{port}, which its source names" for port in sorted(ports)),
    ]


def _names_database(name: str, value: str) -> bool:
    return bool(value and (_DATABASE_URL.match(value) or _SERVICE_NAME.fullmatch(name)))


def _services(server: Endpoint, env: Mapping[str, str], has_address: bool) -> Iterator[str]:
    """What the server's settings suggest that it calls. A key with no address beside it is for a fixed address."""
    flags = [word.partition("=") for word in server.command if word.startswith("--")]
    for name, value in (*env.items(), *((name, value or "given") for name, _, value in flags)):
        is_ours = any(not variable.startswith("env.") for _, variable in references(value))
        is_key = is_secret_name(name) and not is_setting(name, value) and not has_address
        if value and not is_ours and (is_key or _URL.search(_filled(value)) or _names_database(name, value)):
            yield f"whatever {name} gives access to"
    words = [_filled(word) for word in server.command if not word.startswith(("--", "git+"))]
    if any(_URL.search(word) and "${" not in word for word in words):
        yield "the URL in the server's command"


def _filled(text: str) -> str:
    return re.sub(r"\$\{env\.(\w+)(?::-([^}]*))?\}", lambda found: os.environ.get(found[1]) or found[2] or "", text)


def _connections(lab: "Lab") -> list[str]:
    """Where the lab's processes have been seen connected, apart from to the lab's own parts."""
    for peer in peers_of((member.pid for pid in lab.pids() for member in processes.tree(pid)), but=lab.ports()):
        lab.peers[f"whatever is at {peer}, to which the server connected"] = None
    return list(lab.peers)
