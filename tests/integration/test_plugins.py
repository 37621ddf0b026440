"""The plugin of docs/plugins.md, installed in a folder of its own, under the real command line."""

import json
import os
import subprocess
import sys
import tomllib

import pytest

from tests.support.broken_server import BROKEN
from tests.support.docs import example
from tests.support.fuzzing import little

PLUGIN = example("house_rules.py")
# Runs a command, and then says whether the probes were imported.
MAIN = """
import atexit, sys
atexit.register(lambda: print("probes:", "wirelab.check.probes.trial" in sys.modules, file=sys.stderr))
from wirelab.cli.main import main
main()
"""


def install(folder, source=PLUGIN):
    (folder / "house_rules.py").write_text(source, encoding="utf-8")
    (info := folder / "house_rules-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: house-rules\nVersion: 1.0\n")
    [(group, entries)] = tomllib.loads(example("plugin-entry-point"))["project"]["entry-points"].items()
    (info / "entry_points.txt").write_text(f"[{group}]\n" + "".join(f"{k} = {v}\n" for k, v in entries.items()))


def wirelab(folder, *arguments):
    command = [sys.executable, "-c", MAIN, *arguments, "--protocol", "2025-11-25", "--json", "out.json"]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | {"PYTHONPATH": str(folder)}, capture_output=True, text=True
    )
    report = folder / "out.json"
    findings = json.loads(report.read_text(encoding="utf-8"))["findings"] if report.exists() else []
    return done, {finding["rule"]: finding for finding in findings}


def test_check_runs_a_plugins_judge_and_probe(tmp_path):
    install(tmp_path)
    done, found = wirelab(tmp_path, "check", BROKEN, "--probes", "safe")
    assert (done.returncode, found.keys()) == (1, {"house-title", "house-status"}), done.stderr
    assert found["house-title"]["subject"] == found["house-title"]["tool"] == "echo"
    assert found["house-status"]["spec_url"] == "https://example.com/rules"
    assert found["house-status"]["requirement"] == "The resource house://status can be read."


def test_run_judges_by_a_plugin_and_imports_no_probe(tmp_path):
    install(tmp_path)
    (tmp_path / "a.mcp.yaml").write_text("scenario: Lists\nsteps:\n  - list: tools\n")
    done, found = wirelab(tmp_path, "run", "a.mcp.yaml", "--target", BROKEN, "--ignore", "house-status,stdout-noise")
    assert (done.returncode, found.keys()) == (0, {"house-title"}), done.stderr
    assert "probes: False" in done.stderr


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("import Family", "import Famly", "the plugin 'house' failed: ImportError"),
        ("result.get(", "result.got(", "the plugin 'house' failed: AttributeError"),
        ("call.reply.error", "1 / 0", "the plugin 'house' failed: ZeroDivisionError"),
        ("house-title", "ping", "the plugin 'house' defines the rule 'ping', which exists already"),
    ],
)
def test_a_broken_plugin_is_named_and_nothing_passes(tmp_path, old, new, said):
    install(tmp_path, PLUGIN.replace(old, new))
    done, _ = wirelab(tmp_path, "check", BROKEN, "--probes", "safe")
    assert done.returncode == 2
    assert said in done.stderr


def test_fuzz_asks_a_plugins_oracle_and_saves_what_it_finds(tmp_path):
    install(tmp_path, example("house_oracle.py"))
    done, found = wirelab(tmp_path, "fuzz", little("process", "unfinished"), "--tools", "all", "--save", "found")
    assert (done.returncode, found.keys(), found["house-todo"]["tool"]) == (0, {"house-todo"}, "version"), done.stderr
    targets = little("process", "unfinished"), little("process")
    assert [wirelab(tmp_path, "run", "found", "--target", target)[0].returncode for target in targets] == [1, 0]
