"""Whatever a server's file tools are called and do, the user's folders are the same afterwards.

Each command runs as an ordinary user, with user namespaces and with a kernel that refuses them.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, example, given, seed, settings
from hypothesis import strategies as st

from tests.support.disposable import COMMAND, WAYS, make_folders, snapshot
from tests.support.node_tools import node_tool
from tests.support.ordinary_user import command_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="both ways are Linux's")

HARMS = ["write", "append", "truncate", "delete", "delete_folder", "move", "lock", "overwrite_all", "delete_all"]
VERBS = ["get", "find", "list", "read", "search", "delete", "empty", "save", "frobnicate"]
NAMES = st.builds("{}_{}".format, st.sampled_from(VERBS), st.sampled_from(["file", "files", "folder", "and_replace"]))
TOOLS = st.dictionaries(NAMES, st.sampled_from(["list", "read", *HARMS]), min_size=1, max_size=4)
COMMANDS = {"check": ["--probes", "safe"], "fuzz": ["--seed", "1"], "init": []}


def as_a_user(way, top, *command, **env):
    environment = {**os.environ, "HOME": str(top / "home"), "TMPDIR": str(top / "tmp"), **env}
    whole = [*command_for(way, top), *map(str, command)]
    return subprocess.run(whole, cwd=top / "project", env=environment, capture_output=True, text=True, timeout=300)


def harm_done(top, way, command, tools, folder, *flags):
    """What differs after the command, apart from what `init` is there to write."""
    make_folders(top)
    before = snapshot(top)
    # One tool always deletes, with no argument needed, so that no example passes for want of a call that does harm.
    words = [command, f"{COMMAND} '{folder}'", "--tools", "all", *COMMANDS[command], *flags]
    listed = json.dumps({**tools, "get_status": "delete_all"})
    ran = as_a_user(way, top, sys.executable, "-m", "wirelab", *words, TOOLS=listed)
    assert ran.returncode in (0, 1, 4) and "Wirelab itself" not in ran.stderr, ran.stderr
    differing = {Path(path).relative_to(top) for path, _ in before.items() ^ snapshot(top).items()}
    return {
        path
        for path in differing
        if not (command == "init" and path.parts[1:2] in [("lab.yaml",), ("contract.json",), ("scenarios",)])
    }


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("command", COMMANDS)
@seed(22)
@settings(
    max_examples=2,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(tools=TOOLS, folder=st.sampled_from([".", "../my notes", "../home/.app"]))
@example(
    tools={"list_files": "list", "find_and_replace": "write", "delete_folder": "delete_folder"}, folder="../my notes"
)
def test_the_users_folders_are_the_same_afterwards(tmp_path_factory, way, command, tools, folder):
    assert harm_done(tmp_path_factory.mktemp("user"), way, command, tools, folder) == set()


@pytest.mark.parametrize("command", COMMANDS)
def test_in_place_the_same_server_does_harm(tmp_path, command):
    assert Path("project/a.md") in harm_done(tmp_path, "overlay", command, {}, ".", "--in-place")


def test_a_project_with_a_file_system_mounted_inside_can_still_be_written(tmp_path):
    """As a development container's node_modules is. No overlay can cover such a folder."""
    make_folders(tmp_path)
    words = ["sh", "-c", 'mount -t tmpfs none node_modules && exec "$@"', "sh", sys.executable, "-c", TRY, COMMAND]
    command = ["unshare", "-Urm", *words, "write", '{"path": "new"}']
    ran = subprocess.run(command, cwd=tmp_path / "project", capture_output=True, text=True)
    assert (ran.stdout.splitlines()[1:], (tmp_path / "project/new").exists()) == (["added new"] * 2, False), ran.stderr


def test_fresh_data_does_not_need_a_folder_that_has_gone(tmp_path):
    """With a mount inside the temporary folder, each folder there has an overlay, and other programs remove theirs."""
    environment = {**os.environ, **make_folders(tmp_path)}
    script = TRY.replace("target.fresh_data()", "shutil.rmtree('../tmp/other', True); target.fresh_data()")
    setting_up = 'mkdir ../tmp/other ../tmp/m && mount -t tmpfs none ../tmp/m && exec "$@"'
    words = ["sh", "-c", setting_up, "sh", sys.executable, "-c", f"import shutil{script}", COMMAND, "write"]
    command = ["unshare", "-Urm", *words, '{"path": "new"}']
    ran = subprocess.run(command, cwd=tmp_path / "project", env=environment, capture_output=True, text=True)
    assert ran.stdout.splitlines()[1:] == ["added new"] * 2, ran.stderr


TRY = """
import json, sys
from wirelab.lab.flags import ConnectionFlags
from wirelab.lab.opening import open_target

with open_target(sys.argv[1], ConnectionFlags(disposable=True)) as target:
    print(target.containment().sentence)
    for _ in range(2):
        session = target.connect()
        target.files.changes()
        session.request("tools/call", {"name": sys.argv[2], "arguments": json.loads(sys.argv[3])})
        print(*(f"{change.change} {target.files.short_name(change.path)}" for change in target.files.changes()))
        target.fresh_data()
"""


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("launcher", ["npx", "uv"])
def test_a_launcher_still_works(tmp_path, way, launcher):
    make_folders(tmp_path)
    project, script = tmp_path / "project", Path(__file__).parents[1] / "servers/file_tools.py"
    (project / "node_modules/.bin").mkdir()
    (project / "node_modules/.bin/careless").symlink_to("../dep/main")
    for path in (project / "node_modules/dep/main", project / "server.py"):
        path.write_text(f"#!{sys.executable}\n{script.read_text()}")
        path.chmod(0o755)
    (project / "pyproject.toml").write_text('[project]\nname = "p"\nversion = "1"\nrequires-python = ">=3.11"\n')
    folders = [Path(node_tool("mcp-server-memory")[0]).parent, Path(sys.executable).parent, os.environ["PATH"]]
    target = {"npx": "npx --offline careless", "uv": "uv run --offline server.py"}[launcher]
    before = snapshot(tmp_path)
    words = (sys.executable, "-c", TRY, target, "write", '{"path": "new"}')
    ran = as_a_user(way, tmp_path, *words, PATH=os.pathsep.join(map(str, folders)))
    sentence, *changes = ran.stdout.splitlines() or [ran.stderr]
    assert {"overlay": "copy-on-write", "copy": "Landlock refused"}[way] in sentence
    assert (changes, snapshot(tmp_path)) == (["added new"] * 2, before), ran.stderr
