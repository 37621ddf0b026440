"""The manual's path from nothing to a full gate, as it is written, on both of its examples."""

from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support.docs import commands, example
from tests.support.node_tools import TOOLS, node_tool
from tests.support.shell_examples import assert_as_shown, shell


def test_the_bug_on_the_readmes_first_screen(empty_folder):
    Path("server.py").write_text(example("server.py"))
    [(command, shown)] = commands("readme-fuzz")
    assert shell(command).stdout.startswith(shown)
    assert Path("found/quote-unhandled-exception.mcp.yaml").read_text().endswith(example("readme-found"))


@pytest.mark.parametrize("name", ["server.py", "server.mjs"])
def test_from_the_first_command_to_the_ci_job(empty_folder, monkeypatch, name):
    node = Path(node_tool("mcp-inspector")[0]).parent
    Path("node_modules").symlink_to(TOOLS / "npm" / "node_modules")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    server = Path(name)
    server.write_text(example(name))
    prices, workflow, lab = map(example, ("own-prices", "own-workflow", "own-lab"))
    init, second_transport = commands("own-init", "own-two-transports")

    def ends_with(status, script):
        done = shell(f"set -e\n{script}", node)
        assert done.returncode == status, f"{script}\n{done.stdout}"
        return done.stdout

    assert_as_shown([init], node, swap=("server.py", name))
    assert 'call quote {"kilograms": []}' in ends_with(1, example("own-gate"))
    ends_with(1, example("own-fuzz"))
    Path("scenarios/shipping/prices.mcp.yaml").write_text(prices)
    assert "4 passed, 2 failed" in ends_with(1, "wirelab run")

    before, after = (line[1:] for line in example(f"mend-{name}").splitlines())
    server.write_text(server.read_text().replace(before, after))
    Path("lab.yaml").write_text(Path("lab.yaml").read_text() + example("own-load"))

    steps = [step.get("run", "") for step in YAML(typ="safe").load(workflow)["jobs"]["wirelab"]["steps"]]
    printed = ends_with(0, "\n".join(step for step in steps if step.startswith("wirelab")))
    assert "skipped" not in printed and Path("reports/gate.html").exists()
    assert "PASSED" in Path("summary.md").read_text()

    if name == "server.py":
        assert lab.startswith(Path("lab.yaml").read_text().partition("\ngate:")[0])
        Path("lab.yaml").write_text(lab)
        assert_as_shown([second_transport])
