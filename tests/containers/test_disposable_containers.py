"""What a container holds in, what it does not, and who else can reach the lab through Docker's bridge."""

import json
import os
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support.cli import wirelab
from tests.support.deployed import STATELESS, replica, said, write_deployed
from tests.support.labs import write_scenario
from wirelab.lab.containers import HOST_FROM_CONTAINER, docker
from wirelab.lab.flags import ConnectionFlags
from wirelab.lab.opening import open_target


@pytest.fixture(autouse=True)
def project(empty_folder, monkeypatch):
    monkeypatch.setenv("COMPOSE_PROJECT_NAME", name := f"wirelab-test-{os.urandom(4).hex()}")
    server = replica(env={"PAY_URL": "${helpers.pay.url}"})
    write_deployed(compose=True, helpers={"pay": {"stub": True}}, servers={"mine": server})
    yield
    docker("image", "rm", f"{name}-app")


def test_a_project_of_the_runs_own_gives_fresh_data_and_names_its_bind_mounts():
    compose = json.loads(Path("compose.yaml").read_text())
    compose["services"]["app"]["volumes"] = ["own:/own", "./read:/read:ro", "./written:/written"]
    Path("compose.yaml").write_text(json.dumps({**compose, "volumes": {"own": None}}))
    with open_target("mine", ConnectionFlags(disposable=True)) as target:
        assert target.containment().outside == [f"{Path('written').absolute()}, which is mounted in the service app"]
        said(target.connect(STATELESS), "remember", note="old")
        assert not target.fresh_data()  # as the mounted folder stays
        assert said(target.connect(STATELESS), "recall") == []

        # The stub answers the lab's container, and no other.
        target.lab.relays.get("pay").add_route({"json": "paid"})
        assert said(target.connect(STATELESS), "charge") == "paid"
        url = f"http://{HOST_FROM_CONTAINER}:{urlsplit(target.lab.relays.get('pay').url).port}"
        ask = ("python", "-c", f"import urllib.request; urllib.request.urlopen({url!r})")
        stranger = docker("run", "--rm", "--add-host", f"{HOST_FROM_CONTAINER}:host-gateway", "python:3.11-slim", *ask)
        assert "RemoteDisconnected" in stranger.stderr or "Connection reset" in stranger.stderr


def test_a_container_that_is_up_with_old_code_is_refused():
    scenario, source = write_scenario("- list: tools"), Path("replica.py")
    try:
        assert wirelab("up").status == 0
        Path("not_in_the_image.py").touch()
        assert wirelab("run", scenario).status == 0
        source.write_text(source.read_text() + "\n")
        ran = wirelab("run", scenario)
        assert (ran.status, "app is up with old code" in ran.err) == (2, True), ran.err
        assert wirelab("up").status == wirelab("run", scenario).status == 0
    finally:
        wirelab("down")
