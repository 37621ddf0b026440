"""Starts a user's own Compose file or image, through testcontainers."""

import os
import subprocess
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from time import perf_counter, sleep

from wirelab._util.errors import InputError, Unreachable, missing_extra
from wirelab._util.limits import START_SECONDS
from wirelab.lab.containers import container_log, docker
from wirelab.lab.servers import answers
from wirelab.pytest_plugin.state import plain_errors

with plain_errors():
    try:
        from docker.errors import DockerException
        from testcontainers.compose import DockerCompose
        from testcontainers.core.container import DockerContainer
        from testcontainers.core.exceptions import ContainerIsNotRunning, NoSuchPortExposed
    except ImportError:
        raise missing_extra("the fixture wirelab_containers", "docker") from None


class Stack(DockerCompose):
    """A Compose project of its own: under the folder's name, its removal would take the user's volumes along."""

    @cached_property
    def compose_command_property(self) -> list[str]:
        return [*super().compose_command_property, "--project-name", f"wirelab-test-{os.urandom(4).hex()}"]

    def url(self, service: str, port: int, path: str = "/mcp") -> str:
        """Gives the URL of the service's `port`, once it answers HTTP."""
        with plain_errors():
            try:
                container = self.get_container(service)
                host, published = self.get_service_host_and_port(service, port)
            except (ContainerIsNotRunning, NoSuchPortExposed):
                raise InputError(f"no running service '{service}' publishes the port {port}") from None
            host = "127.0.0.1" if host in (None, "0.0.0.0", "::") else host
            return _answering(f"http://{host}:{published}{path}", str(container.ID), service)


class Containers(ExitStack):
    def compose(self, file: str | os.PathLike[str], *services: str) -> Stack:
        """Builds and starts those services, or all."""
        path = Path(file).absolute()
        with plain_errors():
            if not path.is_file():
                raise InputError(f"the Compose file {path} does not exist")
            stack = Stack(path.parent, str(path), build=True, services=list(services))
            compose = stack.compose_command_property[1:]
            # Its own `stop` would leave what the chosen services depend on.
            self.callback(docker, *compose, "--profile", "*", "down", "--volumes", "--rmi", "local", "--timeout", "2")
            try:
                stack.start()
            except (subprocess.CalledProcessError, OSError) as error:
                said = error.stderr.decode(errors="replace") if isinstance(error, subprocess.CalledProcessError) else ""
                logs = docker(*compose, "logs", "--no-color", "--tail", "20").stdout
                raise Unreachable(f"Compose could not start {path.name}", (said[-2000:] or str(error)) + logs) from None
        return stack

    def image(
        self,
        name: str,
        port: int,
        path: str = "/mcp",
        *,
        command: str | None = None,
        env: Mapping[str, str] | None = None,
    ) -> str:
        """Runs the image, and gives the URL of its `port` once that answers HTTP."""
        with plain_errors():
            try:
                container = DockerContainer(name, command=command, env=dict(env or {}))
                # On loopback alone; testcontainers would publish it on every interface.
                container.ports[str(port)] = ("127.0.0.1", None)  # type: ignore[assignment]
                started = self.enter_context(container).get_wrapped_container()
                started.reload()
            except DockerException as error:
                raise Unreachable(f"the image {name} could not be run: {error}") from None
            if not (published := started.ports.get(f"{port}/tcp")):
                raise Unreachable(f"{name} exited before it answered", container_log(str(started.id)))
            return _answering(f"http://127.0.0.1:{published[0]['HostPort']}{path}", str(started.id), name)


def _answering(url: str, container: str, name: str) -> str:
    deadline = perf_counter() + START_SECONDS
    while not answers(url):
        if docker("inspect", "--format", "{{.State.Running}}", container).stdout.strip() != "true":
            raise Unreachable(f"{name} exited before it answered", container_log(container))
        if perf_counter() > deadline:
            raise Unreachable(f"{name} did not answer at {url} within {START_SECONDS:g} s", container_log(container))
        sleep(0.25)
    return url
