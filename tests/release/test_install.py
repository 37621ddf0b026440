"""The wheel and the git URL, each used from an empty folder."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest

from tests.release.installing import install, uv
from tests.support import ROOT, missing
from wirelab.lab.containers import docker

pytestmark = pytest.mark.usefixtures("empty_folder")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--out-dir", folder)  # by way of the source archive, which is so tested too
    [built] = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module", params=["wheel", "git"])
def source(request, wheel):
    if request.param == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return wheel.as_uri() if request.param == "wheel" else f"git+{ROOT.as_uri()}"


@pytest.fixture(scope="module")
def base(source, tmp_path_factory):
    return install(tmp_path_factory.mktemp("base"), f"mcp-wirelab @ {source}")


@pytest.fixture(scope="module")
def demo(source, tmp_path_factory):
    return install(tmp_path_factory.mktemp("demo"), f"mcp-wirelab[demo] @ {source}")


def test_the_wheel_holds_one_package(wheel):
    tops = {name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"wirelab"}


@pytest.fixture
def own_server():
    shutil.copy(ROOT / "tests/servers/own_server.py", "server.py")
    Path("add.mcp.yaml").write_text("scenario: Adds\nsteps: [{call: add, with: {a: 1, b: 2}, expect: {$.text: '3'}}]")


def test_the_base_install_checks_and_runs(base, own_server):
    checked = base("wirelab", "check", "server.py", "--html", "check.html")
    assert checked.returncode == 0, checked.stdout + checked.stderr
    ran = base("wirelab", "run", "add.mcp.yaml", "--target", "server.py", "--json", "-", "--junit", "run.xml")
    assert [case["verdict"] for case in json.loads(ran.stdout)["cases"]] == ["passed", "passed"], ran.stderr
    assert "<html" in Path("check.html").read_text(encoding="utf-8")


def test_the_base_install_has_the_issuer(base):
    Path("lab.yaml").write_text("identities: {reader: {claims: {sub: reader}}}")
    try:
        started = base("wirelab", "up")
        assert (started.returncode, "issuer" in started.stdout) == (0, True), started.stdout + started.stderr
    finally:
        base("wirelab", "down")


@pytest.mark.parametrize(
    ("extra", "arguments"),
    [
        ("load", ["load", "add.mcp.yaml", "--target", "server.py", "--users", "1", "--duration", "1"]),
        ("llm", ["chat", "server.py", "--base-url", "http://127.0.0.1:9/v1", "--model", "any"]),
        ("playground", ["playground"]),
    ],
)
def test_a_missing_extra_is_named(base, own_server, extra, arguments):
    ran = base("wirelab", *arguments)
    assert ran.returncode == 2
    assert f"[{extra}]" in ran.stderr


def test_every_command_has_help_in_the_base_install(base):
    from wirelab.cli.main import COMMANDS

    helps = {name: base("wirelab", name, "--help") for name in COMMANDS}
    assert {name: ran.stderr for name, ran in helps.items() if ran.returncode} == {}


@pytest.mark.parametrize("engine", [False, True], ids=["no docker", "docker"])
def test_the_demo_runs(demo, engine, empty_folder):
    if engine and docker("compose", "ls").returncode:
        missing("no Docker engine with Compose answers")
    env = {} if engine else {"DOCKER_HOST": f"unix://{empty_folder}/no-engine"}
    assert demo("wirelab", "init", "--demo").returncode == 0
    ran = demo("wirelab", "run", "scenarios/sentiment", "--json", "-", **env)
    assert ran.returncode == 0, ran.stderr
    assert ("containers" if engine else "local processes") in ran.stderr.splitlines()[0]
    assert {case["verdict"] for case in json.loads(ran.stdout)["cases"]} == {"passed"}
