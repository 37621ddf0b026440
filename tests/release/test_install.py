"""The wheel and the git URL, each used from an empty folder."""

import json
import shlex
import shutil
import subprocess
import sys
import zipfile
from itertools import takewhile
from pathlib import Path

import pytest

from tests.release.installing import install, uv
from tests.servers.protected import protected
from tests.support import ROOT, missing
from tests.support.deployed import STATELESS, replica, write_deployed
from tests.support.labs import broken, write_lab, write_scenario
from tests.support.shop import ONE_CASE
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


def test_the_wheel_holds_every_template_style_and_table(wheel):
    files = (path for path in (ROOT / "src").rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    assert {path.relative_to(ROOT / "src").as_posix() for path in files} <= set(zipfile.ZipFile(wheel).namelist())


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


def test_the_base_install_goes_from_nothing_to_a_gate_that_can_fail(base, own_server):
    written = base("wirelab", "init", "server.py", "--tools", "all")
    assert written.returncode == 0, written.stdout + written.stderr
    gated = base("wirelab", "gate", "--json", "-")
    assert gated.returncode == 0, gated.stdout + gated.stderr
    verdicts = {stage["name"]: stage["verdict"] for stage in json.loads(gated.stdout)["stages"]}
    assert [verdicts[name] for name in ("compare", "check", "run", "fuzz")] == ["passed"] * 4

    Path("server.py").write_text(Path("server.py").read_text().replace("def add(", "def plus("))
    assert base("wirelab", "gate", "--only", "compare").returncode == 1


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
    assert f"pip install 'mcp-wirelab[{extra}]'" in ran.stderr


def test_every_command_has_help_in_the_base_install(base):
    from wirelab.cli.main import COMMANDS

    helps = {name: base("wirelab", name, "--help") for name in COMMANDS}
    assert {name: ran.stderr for name, ran in helps.items() if ran.returncode} == {}


def test_the_demo_has_all_its_files(base):
    from wirelab.lab.demo import write_demo

    def files(folder):
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    assert base("wirelab", "init", "--demo").returncode == 0
    installed = files(Path())
    write_demo(Path("from the checkout"))
    assert installed.keys() == files(Path("from the checkout")).keys()
    assert base("wirelab", "validate", "scenarios").returncode == 0


def test_fuzz_finds_a_bug_and_its_scenario_shows_it_again(base):
    write_lab(mine=broken("stdio", stdio="output-mistyped"))
    ran = base("wirelab", "fuzz", "mine", "--tools", "add", "--save", "found", "--html", "page.html")
    assert (ran.returncode, "output-schema" in Path("page.html").read_text(encoding="utf-8")) == (1, True), ran.stderr
    again = base("wirelab", "run", "found", *ONE_CASE)
    assert (again.returncode, "output-schema" in again.stdout) == (1, True), again.stderr


def test_a_login_is_used_until_logout(base, empty_folder):
    visit = "import sys, urllib.request as web; web.build_opener(web.ProxyHandler({})).open(sys.argv[1])"
    env = {"XDG_CONFIG_HOME": str(empty_folder), "BROWSER": shlex.join([sys.executable, "-S", "-c", visit, "%s"])}
    with protected() as server:
        lines = [["login"], ["call", "read"], ["logout"], ["call", "read"]]
        ran = [base("wirelab", name, server.url, *more, **env) for name, *more in lines]
    assert [one.returncode for one in ran] == [0, 0, 0, 3], [one.stderr for one in ran]


def test_a_stub_and_replicas_serve_a_watched_run_with_coverage_and_markdown(base):
    write_replicas()
    steps = """
        - {stub: pay, with: {method: POST, path: /charges, json: {id: one}}}
        - {call: charge, with: {cents: 5}, expect: {$.json.id: one, "$.upstream.pay[0].json.cents": 5}}
    """
    flags = ["--watch", "--coverage", "--markdown", "summary.md", "--backend", "process", *ONE_CASE]
    command = [base.programs / "wirelab", "run", write_scenario(steps), *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
        try:
            shown = "".join(takewhile(lambda line: not line.startswith("Watching"), run.stdout))
        finally:
            run.terminate()
    assert "PASSED" in shown and "Coverage of mine" in shown, shown
    assert "passed" in Path("summary.md").read_text(encoding="utf-8")


def test_the_load_extra_has_the_gates(source, tmp_path_factory):
    installed = install(tmp_path_factory.mktemp("load"), f"mcp-wirelab[load] @ {source}")
    write_replicas()
    flags = ["--disrupt", "restart", "--users", 2, "--duration", 2, "--protocol", STATELESS, "--backend", "process"]
    ran = installed("wirelab", "load", write_scenario("- call: whoami"), *flags, "--json", "-", "--html", "page.html")
    [case] = json.loads(ran.stdout)["cases"]
    assert (case["calls"] > 0, len(case["disruptions"])) == (True, 2), ran.stderr
    assert "<svg" in Path("page.html").read_text(encoding="utf-8")


def write_replicas():
    pair = replica(replicas=2, balance="sticky", env={"PAY_URL": "${helpers.pay.url}"})
    write_deployed(helpers={"pay": {"stub": True}}, servers={"mine": pair})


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
