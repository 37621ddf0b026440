"""The manual's path from nothing to a full gate, as it is written, on both of its examples."""

from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support.docs import blocks, commands
from tests.support.node_tools import TOOLS, node_tool
from tests.support.shell_examples import assert_as_shown, shell

PAGE = "docs/your-own-server.md"


def test_the_bug_on_the_readmes_first_screen(empty_folder):
    Path("server.py").write_text(blocks(PAGE, "python")[0])
    command, shown = commands("README.md")[0]
    assert shell(command).stdout.startswith(shown)
    assert Path("found/quote-unhandled-exception.mcp.yaml").read_text().endswith(blocks("README.md", "yaml")[0])


@pytest.mark.parametrize(("language", "name", "which"), [("python", "server.py", 0), ("js", "server.mjs", 1)])
def test_from_the_first_command_to_the_ci_job(empty_folder, monkeypatch, language, name, which):
    node = Path(node_tool("mcp-inspector")[0]).parent
    Path("node_modules").symlink_to(TOOLS / "npm" / "node_modules")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    server = Path(name)
    server.write_text(blocks(PAGE, language)[0])
    check, fuzz, run, contract, load = blocks(PAGE, "sh")
    prices, workflow, lab = blocks(PAGE, "yaml")
    init, second_transport, *_ = commands(PAGE)

    def ends_with(status, script):
        done = shell(f"set -e\n{script}", node)
        assert done.returncode == status, f"{script}\n{done.stdout}"
        return done.stdout

    assert_as_shown([init], node, swap=("server.py", name))
    ends_with(0, check)
    assert 'call quote {"kilograms": []}' in ends_with(1, fuzz)
    Path("scenarios/shipping/prices.mcp.yaml").write_text(prices)
    assert "4 passed, 2 failed" in ends_with(1, run)

    before, after = (line[1:] for line in blocks(PAGE, "diff")[which].splitlines())
    server.write_text(server.read_text().replace(before, after))
    assert "6 passed" in ends_with(0, run)
    ends_with(0, contract + load)

    steps = [step.get("run", "") for step in YAML(typ="safe").load(workflow)["jobs"]["wirelab"]["steps"]]
    ends_with(0, "\n".join(step for step in steps if step.startswith("wirelab")))
    assert {"check.xml", "load.html", "run.html"} <= {path.name for path in Path("reports").iterdir()}
    assert "shipping/prices" in Path("summary.md").read_text()

    if language == "python":
        assert lab.startswith(Path("lab.yaml").read_text())
        Path("lab.yaml").write_text(lab)
        assert_as_shown([second_transport])
