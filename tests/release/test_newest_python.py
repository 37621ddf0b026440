import shutil
import subprocess

from tests.release.installing import install
from tests.support import ROOT, missing


def test_the_unit_tests_pass_on_the_newest_python_of_conda_forge(tmp_path, monkeypatch):
    if not shutil.which("micromamba"):
        missing("micromamba is not installed")
    create = ["micromamba", "create", "--quiet", "--yes", "--prefix", tmp_path / "python", "--channel", "conda-forge"]
    subprocess.run([*create, "python"], check=True)
    wanted = (f"{ROOT}[demo,llm,load]", "pytest", "hypothesis")
    run = install(tmp_path / "venv", *wanted, python=tmp_path / "python" / "bin" / "python")
    monkeypatch.chdir(ROOT)
    ran = run("pytest", "--quiet", "tests/unit")
    print(run("python", "--version").stdout)
    assert ran.returncode == 0, ran.stdout[-5000:]
