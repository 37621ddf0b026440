import os
import re

import pytest
from testcontainers.compose import DockerCompose

from tests.support import ROOT, missing
from wirelab.lab.containers import docker
from wirelab.lab.servers import free_ports


@pytest.fixture(scope="session", autouse=True)
def engine():
    if docker("compose", "ls").returncode:
        missing("no Docker engine with Compose answers; on Debian, .ci/docker-engine starts one")


@pytest.fixture(scope="module")
def compose_lab():
    """Starts services of the real compose.yaml, under a project name and ports of the module's own.

    Both are in the environment, so `wirelab` finds this project as it would find a user's lab that is up.
    """
    variables = sorted(set(re.findall(r"\$\{(\w+_PORT):", (ROOT / "compose.yaml").read_text())))

    def start(*services):
        stack = DockerCompose(ROOT, build=True, services=list(services))
        stack.start()
        return stack

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COMPOSE_PROJECT_NAME", f"wirelab-test-{os.urandom(4).hex()}")
        patch.setenv("WIRELAB_BACKEND", "compose")
        for variable, port in zip(variables, free_ports(len(variables)), strict=True):
            patch.setenv(variable, str(port))
        try:
            yield start
        finally:
            docker("compose", "--project-directory", str(ROOT), "--profile", "*", "down", "--volumes", "--timeout", "1")
