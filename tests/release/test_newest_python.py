"""Wirelab on the newest Python that conda-forge has, which is seldom the one that it is developed on."""

import shutil
import subprocess

import pytest

from tests.release.installing import install
from tests.support import ROOT, missing


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    if not shutil.which("micromamba"):
        missing("micromamba is not installed")
    folder = tmp_path_factory.mktemp("newest")
    create = ["micromamba", "create", "--quiet", "--yes", "--prefix", folder / "python", "--channel", "conda-forge"]
    subprocess.run([*create, "python"], check=True)
    wanted = (f"{ROOT}[demo,llm,load]", "pytest", "hypothesis")
    return install(folder / "venv", *wanted, python=folder / "python" / "bin" / "python")


def test_the_unit_tests_and_those_of_certificates_pass(run, monkeypatch):
    monkeypatch.chdir(ROOT)
    # They need the playground's extra, which is not installed here.
    ignored = [f"--ignore=tests/unit/test_{name}_parts.py" for name in ("playground", "testing_page")]
    ran = run("pytest", "--quiet", "tests/unit", "tests/integration/test_certificates.py", *ignored)
    assert ran.returncode == 0, run("python", "--version").stdout + ran.stdout[-5000:]


def test_the_main_commands_work(run, empty_folder):
    server = f"{run.programs / 'python'} -m services.sentiment"
    for command in (
        ["list", server],
        ["init", server, "--tools", "all"],
        ["run", "scenarios"],
        ["check", server, "--tools", "all"],
        ["fuzz", server, "--tools", "all", "--seed", 1],
        ["gate"],
        ["load", ROOT / "scenarios/sentiment/one-call", "--target", server, "--users", 1, "--duration", 1],
    ):
        ran = run("wirelab", *command, PYTHONPATH=str(ROOT))
        assert ran.returncode == 0 and "Warning:" not in ran.stderr, ran.stdout + ran.stderr
