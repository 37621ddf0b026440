"""wirelab up, down, status and logs"""

import json
import re
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from time import sleep

import click

from wirelab._util import secrets
from wirelab._util.errors import InputError
from wirelab._util.templates import ENV
from wirelab._util.text import count, printable
from wirelab.cli.options import backend_option, lab_option, pairs
from wirelab.cli.output import announce, say, say_all, write
from wirelab.lab import up_and_down
from wirelab.lab.config import LabConfig
from wirelab.lab.finder import Finder
from wirelab.lab.flags import LabSettings
from wirelab.lab.lab import Lab
from wirelab.lab.oauth import store
from wirelab.lab.process_backend import ProcessServer
from wirelab.lab.servers import RunningServer
from wirelab.reports.console import table
from wirelab.reports.record import FORMAT

_TOKEN = re.compile(r"(?<=\b[Bb]earer )(?=[\w.~+/-]*\d)[\w.~+/-]{8,}=*|\beyJ[\w-]+\.[\w-]+\.[\w-]*")

json_option = click.option(
    "--json", "destination", metavar="FILE", help="Write the result as JSON; - is standard output."
)


def _lab(lab_file: Path | None, backend: str | None, env: Sequence[str] = ()) -> tuple[Lab, LabConfig]:
    config = Finder(lab_file).required_lab()
    return Lab(config, LabSettings(backend, env=pairs(env, "--env"), announce=announce)), config


def _show(lab: Lab, config: LabConfig, destination: str | None) -> None:
    rows = [{key: printable(value) for key, value in asdict(row).items()} for row in up_and_down.statuses(lab, config)]
    if destination:
        write(destination, json.dumps({"format": FORMAT, "servers": rows}, indent=2) + "\n")
    say_all(
        table([["SERVER", "TRANSPORT", "RUNS AS", "STATE", "URL"], *([*row.values()] for row in rows)]),
        destination == "-",
    )


@click.command("up")
@click.argument("servers", nargs=-1)
@click.option("--env", "-e", multiple=True, metavar="NAME=VALUE", help="Add this to the servers' environment.")
@lab_option
@backend_option
@json_option
def up(
    servers: tuple[str, ...], env: tuple[str, ...], lab_file: Path | None, backend: str | None, destination: str | None
) -> None:
    """Start the lab, or just SERVERS, and leave it running."""
    lab, config = _lab(lab_file, backend, env)
    with lab:
        up_and_down.bring_up(lab, up_and_down.chosen(config, servers))
        _show(lab, config, destination)


@click.command("down")
@lab_option
@backend_option
def down(lab_file: Path | None, backend: str | None) -> None:
    """Stop the lab, and remove its containers, network, volumes and logs."""
    lab, config = _lab(lab_file, backend)
    if killed := lab.run_folder.clear_leftovers():
        say(f"Removed what was left by {count(killed, 'killed command')}.")
    stopped = up_and_down.take_down(lab, config)
    say(f"Stopped and removed {count(stopped, 'server')}." if stopped else "The lab was not up.")


@click.command("status")
@lab_option
@backend_option
@json_option
def status(lab_file: Path | None, backend: str | None, destination: str | None) -> None:
    """Show the state and the URL of each of the lab's servers."""
    _show(*_lab(lab_file, backend), destination)


@click.command("logs")
@click.argument("servers", nargs=-1)
@click.option("--follow", "-f", is_flag=True, help="Keep showing new lines.")
@lab_option
@backend_option
def logs(servers: tuple[str, ...], follow: bool, lab_file: Path | None, backend: str | None) -> None:
    """Show the logs of the lab that is up, or of SERVERS in it."""
    lab, config = _lab(lab_file, backend)
    endpoints = up_and_down.chosen(config, servers) if servers else config.endpoints
    kept = lab.processes.kept()
    processes = [kept[name] for endpoint in endpoints for name in endpoint.parts(on_compose=False) if name in kept]
    containers = lab.compose.containers() if lab.compose else {}
    services = [name for endpoint in endpoints for name in endpoint.parts(on_compose=True) if name in containers]
    _remember_secrets(config, [*processes, *(containers[name] for name in services)])
    if not processes and not services:
        say("No such server is up, so there are no logs.")
    if lab.compose and services:
        for endpoint in endpoints:
            if endpoint.balancer_name in services:
                lab.compose.describe(endpoint, {})
        with (
            lab,
            subprocess.Popen(
                lab.compose.logs_command(services, follow), stdout=subprocess.PIPE, encoding="utf-8", errors="replace"
            ) as compose,
        ):
            for line in compose.stdout or ():
                say(_shown(line))
    readers = [_reader(server) for server in processes]
    while readers:
        say_all(line for read in readers for line in read())
        if not follow:
            break
        sleep(0.3)


def _remember_secrets(config: LabConfig, servers: Sequence[RunningServer]) -> None:
    """Earlier commands gave these to the servers, which may have logged them."""
    for server in servers:
        secrets.remember_named(server.environment())
    for endpoint in config.endpoints:
        with suppress(InputError):
            endpoint.filled({name: "1" for name in endpoint.variables if not name.startswith(ENV)})
    for identity in config.identities.values():
        with suppress(InputError):
            identity.filled()
    for path in store.folder().glob("*.json"):
        with suppress(InputError):
            store.read_login(path)


def _shown(line: str) -> str:
    """A token that has been replaced since, or that the issuer signed for one command, is known only by its form."""
    return printable(_TOKEN.sub(secrets.REDACTED, line.rstrip()))


def _reader(server: ProcessServer) -> Callable[[], Iterator[str]]:
    """Each call gives the lines that have come since the last."""
    position = 0

    def read() -> Iterator[str]:
        nonlocal position
        with server.log_path.open("rb") as log:
            log.seek(position)
            lines = log.readlines()
            position = log.tell()
        return (_shown(f"{server.name} | {line.decode(errors='replace')}") for line in lines)

    return read
