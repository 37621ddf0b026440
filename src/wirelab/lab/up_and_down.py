"""The lab that stays up between commands: `up`, `status` and `down`."""

from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter, sleep

from wirelab._util import secrets
from wirelab._util.errors import InputError, Unreachable, suggestion
from wirelab._util.limits import START_SECONDS
from wirelab.lab.compose_backend import ComposeBackend, ComposeServer, NoEngine
from wirelab.lab.config import LabConfig
from wirelab.lab.lab import Lab
from wirelab.lab.servers import answers
from wirelab.lab.targets import HELPER, Endpoint
from wirelab.protocol.revisions import STDIO


@dataclass(frozen=True)
class Status:
    name: str
    transport: str
    backend: str  # container, process, or empty
    state: str
    url: str


def chosen(config: LabConfig, names: Sequence[str]) -> list[Endpoint]:
    """Picks endpoints by the name of a server, an endpoint or a service. With no names, all but the optional."""
    groups: dict[str, Sequence[Endpoint]] = {
        name: (endpoint,)
        for endpoint in config.endpoints
        for name in (endpoint.name, endpoint.service if endpoint.replicas == 1 else "")
    }
    groups |= {name: target.endpoints for name, target in config.servers.items()}
    for name in names:
        if not name or name not in groups:
            raise InputError(f"the lab has no server '{name}'.{suggestion(name, filter(None, groups))}")
    optional = [endpoint for name in config.optional for endpoint in groups[name]]
    usual = [endpoint for endpoint in config.endpoints if endpoint not in optional and endpoint.transport != HELPER]
    usual = [*dict.fromkeys(helper for endpoint in usual for helper in config.helpers_of(endpoint)), *usual]
    return [endpoint for name in names for endpoint in groups[name]] or usual


def bring_up(lab: Lab, endpoints: Sequence[Endpoint]) -> None:
    lab.start(endpoints, keep=True)
    for endpoint in endpoints:
        lab.address(endpoint)
    # They answer already, but the engine's own checks come only every few seconds.
    deadline = perf_counter() + START_SECONDS
    while lab.compose and (
        pending := [
            container for container in lab.compose.containers().values() if container.state in ("starting", "unhealthy")
        ]
    ):
        if pending[0].state == "unhealthy" or perf_counter() > deadline:
            raise Unreachable(f"{pending[0].name} did not become healthy", pending[0].log())
        sleep(0.5)


def statuses(lab: Lab, config: LabConfig) -> list[Status]:
    containers = lab.compose.containers() if lab.compose else {}
    processes = lab.processes.kept()
    usual = chosen(config, ())
    rows = []
    for endpoint in config.endpoints:
        on_compose = bool(endpoint.service and lab.compose)
        for part in endpoint.parts(on_compose):
            server = containers.get(part) if on_compose else processes.get(part)
            runs_as = "container" if on_compose or (endpoint.image and part != endpoint.balancer_name) else "process"
            url = endpoint.url.replace("${port}", str(server.port)) if server else ""
            if endpoint.transport == STDIO:
                state = "one per connection"
            elif isinstance(server, ComposeServer):
                state = server.state
            elif server:
                is_well = endpoint.transport == HELPER or "${" in url or answers(url)
                state = "stopped" if server.why_stopped() else "healthy" if is_well else "not answering"
            elif endpoint.command or endpoint.service or endpoint.image:
                state = "down"
            else:
                runs_as, state, url = "", "not run by the lab", endpoint.url
            if server or endpoint in usual:
                secrets.remember_url(url)  # a database's may hold its password
                transport = "http" if endpoint is config.issuer else endpoint.transport
                rows.append(Status(part if endpoint.replicas > 1 else endpoint.name, transport, runs_as, state, url))
    return rows


def take_down(lab: Lab, config: LabConfig) -> int:
    """Stops the lab on both backends, and counts the servers that were there."""
    compose = lab.compose
    if not compose and config.compose_file and not lab.settings.backend:
        try:
            compose = ComposeBackend(config.compose_file, (), {}, lab.run_folder)
        except NoEngine:
            compose = None
    return lab.processes.down() + (compose.down() if compose else 0)
