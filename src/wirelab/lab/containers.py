"""Single containers: running one from an image, and acting on one."""

import contextlib
import json
import os
import socket
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

from wirelab._util import limits
from wirelab._util.errors import InputError, Unreachable, missing_extra
from wirelab._util.text import one_line

AUTHORITY_FILE = "wirelab-authority.pem"
HOST_FROM_CONTAINER = "host.docker.internal"
_COMMAND_SECONDS = 60.0  # a busy engine is slow, but one that takes longer has hung
_ADDRESSES = "{{range .NetworkSettings.Networks}}{{.IPAddress}} {{end}}"
_LISTEN, _DOCKERS_DNS = "0A", "0B00007F:"  # a state and 127.0.0.11, as /proc/net/tcp writes them


def docker(
    *arguments: str, env: Mapping[str, str] | None = None, seconds: float = _COMMAND_SECONDS, stdin: str = ""
) -> "subprocess.CompletedProcess[str]":
    """Runs the docker command, and never raises: a missing or hanging `docker` is a failed command like any other."""
    try:
        return subprocess.run(
            ["docker", *arguments],
            env={**os.environ, **(env or {})},
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=seconds,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(arguments, 1, "", f"docker could not be run: {error}")


def run_image(
    image: str, name: str, env: Mapping[str, str], command: Sequence[str], ports: str = ""
) -> tuple[str, ...]:
    """Builds a `docker run` command. Values of `env` stay in the environment, where `ps` does not show them."""
    passed = [word for variable in env for word in ("--env", variable)]
    link = ("--publish", f"127.0.0.1:{ports}") if ports else ("--interactive",)
    if any(HOST_FROM_CONTAINER in text for text in (*command, *env.values())):
        passed += ["--add-host", f"{HOST_FROM_CONTAINER}:host-gateway"]
    passed += [word for mount in authority_mounts(env) for word in ("--volume", mount)]
    return ("docker", "run", "--rm", "--name", name, *link, *passed, "--", image, *command)


def authority_mounts(env: Mapping[str, str]) -> list[str]:
    """What lets a container read the authority of `intercept`, at the path that its variables name."""
    return [f"{path}:{path}:ro" for path in set(env.values()) if path.endswith(AUTHORITY_FILE)]


def exposed_port(image: str) -> int:
    inspect = ("image", "inspect", "--format", "{{json .Config.ExposedPorts}}", "--", image)
    if docker(*inspect).returncode and (pulled := docker("pull", "--", image, seconds=600)).returncode:
        raise Unreachable(f"the image {image} could not be had: {one_line(pulled.stderr)}")
    ports = list(json.loads(docker(*inspect).stdout or "null") or {})
    if len(ports) != 1:
        raise InputError(f"the image {image} must EXPOSE exactly one port, or be told ${{port}} in `command` or `env`")
    return int(ports[0].partition("/")[0])


def container_log(container: str) -> str:
    logs = docker("logs", "--tail", "200", container)
    return (logs.stdout + logs.stderr)[-limits.KEPT_LOG_BYTES :]


def listens_inside(container: str) -> bool:
    """Whether the container has a listening TCP socket of its own. One without `cat` cannot tell, and counts as yes."""
    rows = [
        line.split() for line in docker("exec", container, "cat", "/proc/net/tcp", "/proc/net/tcp6").stdout.splitlines()
    ]
    return not rows or any(row[3:4] == [_LISTEN] and not row[1].startswith(_DOCKERS_DNS) for row in rows)


def container_address(container: str) -> str:
    """Its IP address on its first network; empty while it is stopped or isolated."""
    shown = docker("inspect", "--format", _ADDRESSES, container)
    return next(iter(shown.stdout.split()), "")


def addresses_of_lab(folder: str) -> set[str]:
    """The IP addresses of the containers that Wirelab runs, from images or from the Compose file in `folder`."""
    filters = ("name=^/?wirelab-", f"label=com.docker.compose.project.working_dir={folder}")
    ids = [found for chosen in filters for found in docker("ps", "--quiet", "--filter", chosen).stdout.split()]
    return set(docker("inspect", "--format", _ADDRESSES, *ids).stdout.split())


def bridge_address() -> str:
    """Where containers reach this machine. Empty under Docker Desktop, which leads them to loopback by itself."""
    import psutil

    return next(
        (address.address for address in psutil.net_if_addrs().get("docker0", ()) if address.family == socket.AF_INET),
        "",
    )


def engine() -> Any:
    try:
        from docker import DockerClient
    except ImportError:
        raise missing_extra("acting on a container", "docker") from None
    return DockerClient.from_env()


class ContainerControl:
    """The actions of a `service` step, by the docker SDK."""

    def __init__(self, container: str) -> None:
        self._container = container
        self._left_networks: dict[str, list[str]] = {}
        self._held_port: socket.socket | None = None

    def act(self, action: str, port: int = 0) -> None:
        """Does the action. `port` is the one that the container publishes."""
        if self._held_port and action == "rejoin":
            self._held_port.close()
            self._held_port = None
        try:
            client = engine()
            try:
                self._act(client, client.containers.get(self._container), action)
            finally:
                client.close()
        except InputError:
            raise
        except Exception as error:  # the SDK passes on those of requests and urllib3 as well as its own
            raise Unreachable(f"the container could not be told to {action}: {one_line(str(error))}") from None
        if action == "isolate" and port and not self._held_port:
            # The engine has given the port up. Held, nothing else can take it, and callers wait as for a lost host.
            with contextlib.suppress(OSError):
                self._held_port = socket.create_server(("127.0.0.1", port))

    def _act(self, client: Any, container: Any, action: str) -> None:
        if container.status == "paused" and action in ("unpause", "kill", "restart"):
            container.unpause()
        if action == "isolate":
            for network, link in container.attrs["NetworkSettings"]["Networks"].items():
                self._left_networks[network] = link.get("Aliases") or []
                client.networks.get(network).disconnect(container)
        elif action == "rejoin":
            while self._left_networks:
                network, aliases = self._left_networks.popitem()
                client.networks.get(network).connect(container, aliases=aliases if network != "bridge" else None)
        elif action == "kill" and container.status in ("running", "paused"):
            container.kill()
            container.wait()
        elif action in ("restart", "start") or (action == "pause" and container.status == "running"):
            getattr(container, action)()
