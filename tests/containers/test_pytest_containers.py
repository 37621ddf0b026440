"""The plugin's `wirelab_containers`, from a project with its own Dockerfile and Compose file."""

import json
import os
import shutil
from pathlib import Path

from tests.support import ROOT
from tests.support.docs import example
from tests.support.projects import start_pytest
from wirelab.lab.containers import docker

DOCKERFILE = """
FROM python:3.11-slim
LABEL {label}=1
COPY broken services/broken
CMD ["python", "-m", "services.broken", "--transport", "streamable-http", "--host", "0.0.0.0", "--port", "8000"]
"""
MORE = """
import subprocess

def test_exits(wirelab_containers):
    wirelab_containers.image("my-server", 8000, env={"BROKEN_FAULTS": "dies-at-launch"})

def test_loopback(wirelab_containers):
    port = wirelab_containers.image("my-server", 8000).split(":")[2].removesuffix("/mcp")
    assert f"127.0.0.1:{port}->8000/tcp" in subprocess.getoutput("docker ps")

def test_no_file(wirelab_containers):
    wirelab_containers.compose("other.yaml")
"""


def test_the_page_s_example_passes_and_leaves_nothing(empty_folder):
    name = f"wirelab-test-{os.urandom(4).hex()}"
    shutil.copytree(ROOT / "services" / "broken", "broken", ignore=shutil.ignore_patterns("__pycache__"))
    Path("Dockerfile").write_text(DOCKERFILE.format(label=name))
    service = {"build": ".", "init": True, "ports": ["127.0.0.1::8000"]}
    Path("compose.yaml").write_text(json.dumps({"services": {"mine": service}}))
    Path("test_mine.py").write_text((example("pytest-containers") + MORE).replace("my-server", name))
    assert docker("build", "--tag", name, ".", seconds=300).returncode == 0
    try:
        ran = start_pytest("-v")
        left = docker("ps", "--all", "--quiet", "--filter", f"label={name}").stdout
    finally:
        docker("rmi", name)
    assert ran.verdicts == {
        "test_the_compose_service": "PASSED",
        "test_the_image": "PASSED",
        "test_loopback": "PASSED",
        "test_exits": "FAILED",
        "test_no_file": "FAILED",
    }, ran.out
    assert "fault dies-at-launch" in ran.out and "other.yaml does not exist" in ran.out
    assert left == ""
