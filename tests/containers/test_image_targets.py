"""docker:IMAGE as a TARGET."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.support.cli import wirelab
from tests.support.docs import commands, example
from tests.support.shell_examples import assert_as_shown
from wirelab.lab.containers import docker

DOCKERFILE = """
FROM python:3.11-slim
COPY broken services/broken
EXPOSE 8000
ENTRYPOINT ["python", "-m", "services.broken", "--host", "0.0.0.0"]
"""


@pytest.fixture
def image(empty_folder):
    name = f"wirelab-test-{os.urandom(4).hex()}"
    yield name
    left = docker("ps", "--all", "--quiet", "--filter", f"ancestor={name}").stdout
    docker("image", "rm", "--force", "--no-prune", name)  # its layers serve the next run
    assert left == ""


def test_an_image_on_stdio_and_on_its_port(image):
    shutil.copytree(ROOT / "services" / "broken", "broken", ignore=shutil.ignore_patterns("__pycache__"))
    Path("Dockerfile").write_text(DOCKERFILE)
    assert docker("build", "--tag", image, ".", seconds=600).returncode == 0

    ran = wirelab("call", f"docker:{image}", "add", "a=1", "b=2", "--json", "-", "-e", "BROKEN_FAULTS=output-mistyped")
    assert ran.json["structuredContent"] == {"sum": "3"}
    over_http = [f"docker:{image} --transport streamable-http", "--transport", "streamable-http"]
    assert wirelab("init", *over_http, "--tools", "echo").status == 0
    ran = wirelab("run", "scenarios")
    assert (ran.status, "streamable-http" in ran.out) == (0, True), ran.out


def test_the_container_in_the_manual(image):
    Path("server.py").write_text(example("server.py"))
    Path("Dockerfile").write_text(example("own-dockerfile"))
    assert_as_shown(commands("own-container"), swap=("shipping", image))
