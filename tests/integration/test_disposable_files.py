"""Disposable files, each test in both ways: with an overlay, and with a copy under Landlock."""

import asyncio
import errno
import json
import os
import shlex
import socket
import sys
import tempfile
from pathlib import Path

import httpx2
import pytest
from mcp.server import MCPServer

from tests.support.cli import wirelab
from tests.support.disposable import COMMAND, SERVER, WAYS, call, make_folders, snapshot
from tests.support.rich_log import as_rich_logs_it
from wirelab._util.errors import InputError, Unreachable
from wirelab._util.parallel import side_by_side
from wirelab.lab.flags import ConnectionFlags
from wirelab.lab.opening import open_target

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="both ways are Linux's")


@pytest.fixture(params=WAYS)
def way(request, monkeypatch):
    monkeypatch.setenv("WIRELAB_FILES", request.param)
    return request.param


@pytest.fixture
def top(tmp_path, monkeypatch, way):
    """The user's folders, which every test must leave as they were, but for the lab.yaml that it writes."""
    for name, value in {**make_folders(tmp_path), "ANYWHERE": "1"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.chdir(tmp_path / "project")
    before = snapshot(tmp_path)
    yield tmp_path
    (tmp_path / "project/lab.yaml").unlink(missing_ok=True)
    assert snapshot(tmp_path) == before


def opened(target=COMMAND, **flags):
    return open_target(target, ConnectionFlags(disposable=True, **flags))


def in_lab(server, **rest):
    Path("lab.yaml").write_text(json.dumps({"servers": {"s": server}, **rest}))
    return opened("s")


def changes(target):
    return [(target.files.portable(path), *rest) for path, *rest in target.files.changes()]


OVER_HTTP = {"url": "http://127.0.0.1:${port}/mcp", "command": [*SERVER, "--port", "${port}"]}


def test_the_way_is_the_one_asked_for(top, way):
    with opened() as target:
        containment = target.containment()
    assert containment.is_complete
    assert {"overlay": "copy-on-write", "copy": "Landlock refused"}[way] in containment.sentence


@pytest.mark.parametrize("path", ["a.md", "docs/b.md", "~/.app/state", "~/new", "$TMPDIR/new", "$NOTES/n.md"])
def test_a_write_is_seen_by_the_server_alone(top, path):
    with opened(env=[f"NOTES={top / 'my notes'}"]) as target:
        assert call(target.connect(), "write", path, "changed") == "Done."
        assert call(target.connect(), "read", path) == "changed"


@pytest.mark.parametrize("word", ["{}", "../my notes"])
def test_a_folder_in_the_arguments_is_disposable(top, word):
    with opened(f"{COMMAND} {shlex.quote(word.format(top / 'my notes'))}") as target:
        session = target.connect()
        assert call(session, "delete", "n.md") == "Done."
        assert list(target.files.folders) == ["project", "folder1"]
        assert changes(target) == [("${files.folder1}/n.md", "removed", b"note", None, False)]


@pytest.mark.parametrize("tool", ["write", "append", "truncate", "delete", "move"])
def test_the_true_path_of_a_file_does_no_harm(top, tool):
    with opened() as target:
        session = target.connect()
        for path in ("project/a.md", "project/node_modules/dep/index.js", "home/letters/l.md", "my notes/n.md"):
            said = call(session, tool, top / path, "moved")
            assert said == "Done." or target.files.explains(said)


@pytest.mark.parametrize("path", ["a.md", "docs", "node_modules"])
def test_permissions_are_put_back_with_fresh_data_and_at_the_end(top, path):
    mode = os.stat(path).st_mode
    with opened() as target:
        assert call(target.connect(), "lock", path) == "Done."
        target.fresh_data()
        assert os.stat(path).st_mode == mode
        assert call(target.connect(), "lock", path) == "Done."


def test_what_is_not_copied_can_be_read(top):
    with opened() as target:
        session = target.connect()
        paths = ("node_modules/dep/index.js", "../my notes/n.md", "~/letters/l.md", "$TMPDIR/t.md")
        assert [call(session, "read", path) for path in paths] == ["module", "note", "letter", "temporary"]


def test_each_change_is_told_once(top):
    with opened() as target:
        session = target.connect()
        assert changes(target) == []
        for before, after in ((b"alpha", b"omega"), (b"omega", b"gamma"), (b"gamma", b"delta")):  # of one size
            call(session, "write", "a.md", after.decode())
            assert changes(target) == [("${files.project}/a.md", "changed", before, after, False)]
        call(session, "write", "a.md", "delta")
        call(session, "read", "docs/b.md")
        assert changes(target) == []
        call(session, "move", "docs", "papers")
        assert changes(target) == [
            ("${files.project}/docs", "removed", None, None, True),
            ("${files.project}/docs/b.md", "removed", b"beta", None, False),
            ("${files.project}/papers", "added", None, None, True),
            ("${files.project}/papers/b.md", "added", None, b"beta", False),
        ]
        call(session, "delete", "papers/b.md")
        assert changes(target) == [("${files.project}/papers/b.md", "removed", b"beta", None, False)]


def test_a_folder_that_is_made_again_has_lost_its_files(top):
    with opened() as target:
        session = target.connect()
        call(session, "delete_folder", "docs")
        call(session, "make_folder", "docs")
        assert changes(target) == [("${files.project}/docs/b.md", "removed", b"beta", None, False)]


def test_files_are_made_read_and_listed_as_the_server_sees_them(top):
    with opened() as target:
        session, files = target.connect(), target.files
        files.write("new/deep/c.md", b"gamma")
        files.write("empty/", b"")
        assert call(session, "read", "new/deep/c.md") == "gamma"
        assert files.read(call(session, "where", "docs/b.md")) == b"beta"
        assert (files.read("missing"), files.listing("new"), files.listing("empty")) == (None, ["deep/"], [])
        assert changes(target) == []


def test_a_link_that_the_server_made_does_not_lead_us_to_the_real_files(top, way):
    with opened() as target:
        call(target.connect(), "link", "out", top / "my notes")
        if way == "overlay":
            target.files.write("out/n.md", b"changed")
        else:
            with pytest.raises(InputError, match="outside the folders that were copied"):
                target.files.write("out/n.md", b"changed")
        assert target.fresh_data()


@pytest.mark.parametrize("server", [{"stdio": {"command": SERVER}}, {"streamable-http": OVER_HTTP}])
def test_fresh_data_is_what_was_there_at_the_start(top, server):
    with in_lab(server) as target:
        for harm in ("delete_folder", "lock", "move"):
            session = target.connect()
            assert call(session, "list") == "a.md\ndocs\nlab.yaml\nnode_modules"
            assert [call(session, "read", path) for path in ("a.md", "docs/b.md")] == ["alpha", "beta"]
            assert {call(session, *asked) for asked in [("write", "a.md"), ("write", "new"), (harm, "docs")]} == {
                "Done."
            }
            assert target.fresh_data()
            assert changes(target) == []


def test_copies_are_searched_side_by_side(top):
    def search(name):
        with target.isolated() as copy:
            session = copy.connect()
            call(session, "append", "a.md", name)
            return call(session, "read", "a.md"), copy.lab.relays.get("api").url

    with in_lab({"streamable-http": OVER_HTTP}, helpers={"api": {"stub": True}}) as target:
        call(target.connect(), "write", "a.md", "the first's")
        assert target.why_not_isolated() == ""
        texts, stubs = zip(*side_by_side(search, ["1", "2"]), strict=True)
        assert texts == ("alpha1", "alpha2")
        assert len({*stubs, target.lab.relays.get("api").url}) == 3


def test_a_copy_that_is_started_after_ctrl_c_leaves_no_folder(top):
    with opened() as target:
        copy = target.lab.copy()
    with pytest.raises(Unreachable, match="interrupted"):
        copy.start(target.target.endpoints)
    assert os.listdir(top / "tmp") == ["t.md"]


def test_hooks_and_helpers_have_the_servers_files(top):
    helpers = {"db": {"command": [*SERVER, "--port", "${port}"], "url": "http://127.0.0.1:${port}/mcp"}}
    server = {"stdio": {"command": SERVER, "env": {"DB": "${helpers.db.url}"}}, "reset": "seed"}
    with in_lab(server, helpers=helpers, hooks={"seed": ["sh", "-c", "printf ' seeded' >>a.md"]}) as target:
        with open_target(target.lab.address(target.lab.config.helpers["db"]).url, ConnectionFlags()) as helper:
            call(helper.connect(), "write", "docs/b.md", "the helper's")
        assert call(target.connect(), "read", "docs/b.md") == "the helper's"
        assert target.fresh_data()
        assert [call(target.connect(), "read", path) for path in ("a.md", "docs/b.md")] == ["alpha seeded", "beta"]
        assert target.containment().is_complete


def test_a_reset_hook_that_fails_is_said(top):
    target = in_lab({"stdio": {"command": SERVER}, "reset": "r"}, hooks={"r": "false"})
    with target, pytest.raises(Unreachable, match="the hook 'r' failed, so there is no fresh data"):
        target.fresh_data()


def test_the_server_starts_as_it_would_in_place(top, monkeypatch):
    """With the signals, and the lack of a locale, that the Python in between would have changed."""
    for name in ("LANG", "LC_ALL", "LC_CTYPE"):
        monkeypatch.delenv(name, raising=False)
    hooks = {"show": ["sh", "-c", "grep SigIgn /proc/self/status; echo $LC_CTYPE; exit 7"]}
    with in_lab({"stdio": {"command": SERVER}}, hooks=hooks) as target, open_target("s", ConnectionFlags()) as plain:
        assert target.lab.run_hook("show", b"", 60) == plain.lab.run_hook("show", b"", 60)
    with opened("no-such-program") as target, pytest.raises(Unreachable, match="'no-such-program': No such file"):
        target.connect()


def test_a_socket_in_a_disposable_folder_still_answers(top):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as database:
        database.bind(path := f"{folder}/db")
        database.listen()
        hook = [sys.executable, "-Sc", f"import socket; socket.socket(socket.AF_UNIX).connect({path!r})"]
        with in_lab({"stdio": {"command": SERVER}}, hooks={"ask": hook}) as target:
            assert target.lab.run_hook("ask", b"", 60).status == 0


@pytest.mark.parametrize(
    ("server", "helpers", "outside"),
    [
        ({"stdio": {"command": SERVER, "env": {"MODE": "test", "DB": "sqlite:///a.db"}}}, {}, []),
        ({"stdio": {"command": SERVER, "env": {"API": "${helpers.h.url}"}}}, {"stub": True}, []),
        ({"stdio": {"command": SERVER, "env": {"API_KEY": "k"}}}, {}, ["whatever API_KEY gives access to"]),
        ({"stdio": {"command": SERVER, "env": {"DB": "postgres://db.test"}}}, {}, ["whatever DB gives access to"]),
        ({"stdio": {"command": [*SERVER, "https://api.test"]}}, {}, ["the URL in the server's command"]),
        ({"stdio": {"command": SERVER, "env": {"API_KEY": "k"}}, "disposable": True}, {}, []),
        ({"stdio": {"command": SERVER}}, {"url": "redis://db.test"}, ["the helper 'h', which Wirelab did not start"]),
        ({"stdio": {"command": SERVER}}, {"url": "redis://db.test", "disposable": True}, []),
        ({"sse": {"url": "http://s.test/sse"}}, {}, ["the server, which Wirelab did not start"]),
        ({"stdio": {"command": "docker run --rm -i image"}}, {}, []),
        (
            {"stdio": {"command": "docker run --rm -v .:/d i"}},
            {},
            ["the files that the server reaches through `docker`"],
        ),
    ],
)
@pytest.mark.parametrize("way", ["overlay"], indirect=True)
def test_what_is_not_contained_is_named(top, server, helpers, outside):
    with in_lab(server, helpers={"h": helpers} if helpers else {}) as target:
        assert target.containment().outside == outside


def test_a_key_counts_until_the_server_has_been_seen_to_use_its_stub(top):
    server = {"stdio": {"command": SERVER, "env": {"API": "${helpers.h.url}", "API_KEY": "k"}}}
    with in_lab(server, helpers={"h": {"stub": True}}) as target:
        assert target.containment().outside == ["whatever API_KEY gives access to"]
        httpx2.get(target.lab.relays.get("h").url, trust_env=False)
        assert target.containment().outside == []


@pytest.mark.parametrize("way", ["overlay"], indirect=True)
@pytest.mark.parametrize(
    ("name", "counts"), [("FILE_TOKEN", True), ("NOTES_API_KEY", True), ("PGHOST", True), ("OTHER_TOKEN", False)]
)
def test_a_key_in_our_environment_counts_if_the_server_may_use_it(top, monkeypatch, name, counts):
    monkeypatch.setenv(name, "abc123def456")
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "file_server.py")).write_text("key = os.environ['NOTES_API_KEY']")
        with opened(str(script)) as target:
            assert target.containment().outside == ([f"whatever {name} gives access to"] if counts else [])


@pytest.mark.parametrize("way", ["overlay"], indirect=True)
@pytest.mark.parametrize(
    ("source", "outside"),
    [
        ("def rows():\n    import psycopg", ["whatever its source reaches through psycopg"]),
        ("const { Pool } = require('pg')", ["whatever its source reaches through pg"]),
        ("API = 'http://localhost:PORT/v1'", ["whatever is at localhost:PORT, which its source names"]),
        ("ORIGIN = 'http://localhost:10'", []),
        ("import sqlite3, pgpy  # unlike the tool from redis", []),
    ],
)
def test_a_database_that_is_fixed_in_the_source_is_not_contained(top, source, outside):
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as service:
        port = str(service.getsockname()[1])
        Path(folder, "store.py").write_text(source.replace("PORT", port))
        (script := Path(folder, "main.py")).touch()
        with opened(str(script)) as target:
            assert target.containment().outside == [phrase.replace("PORT", port) for phrase in outside]
        with opened(str(script), env=["STORE=sqlite:///a.db"]) as target:
            assert target.containment().is_complete


def test_a_folder_that_the_project_links_to_can_be_written(top):
    (link := Path("data")).symlink_to(top / "my notes")
    with opened() as target:
        session = target.connect()
        assert [call(session, "write", "data/n.md", "changed"), call(session, "lock", "data/n.md")] == ["Done."] * 2
    link.unlink()


def test_the_gate_does_not_fail_a_server_for_a_write_that_the_files_refuse(top, way):
    """The overlay cannot rename an old folder, and the copy cannot follow a path that is fixed in the code."""
    refused = {"call": "rename", "with": {"path": str(top / "project/docs"), "text": str(top / "project/papers")}}
    with tempfile.TemporaryDirectory() as folder:
        load = {"scenario": f"{folder}/a.mcp.yaml", "users": 1, "duration": 1}
        lab = {"servers": {"s": {"stdio": {"command": SERVER}}}, "gate": {"scenarios": folder, "load": load}}
        Path("lab.yaml").write_text(json.dumps(lab))
        for step, status in ((refused, 4), ({"call": "read", "with": {"path": "missing"}}, 1)):
            Path(folder, "a.mcp.yaml").write_text(json.dumps({"scenario": "A", "server": "s", "steps": [step]}))
            report = wirelab("gate", "--only", "run,load", "--json", "-").json
            assert (report["exit_status"], bool(report["findings"])) == (status, status == 1)
            assert ["--in-place" in gap["remedy"] for gap in report["gaps"]] == [True] * (status == 4)


@pytest.mark.parametrize("way", ["overlay"], indirect=True)
@pytest.mark.parametrize(("error", "status"), [("EXDEV", 4), ("TypeError", 1)])
def test_check_blames_no_crash_on_a_write_that_the_files_refuse(top, error, status):
    report = wirelab("check", COMMAND, "--tools=rename", "--probes=safe", "-e", f"DIES_OF={error}", "--json=-").json
    assert (report["exit_status"], "crash" in [found["rule"] for found in report["findings"]]) == (status, status == 1)


def test_a_start_that_the_files_refuse_names_the_remedy(top):
    refused = "echo Error: EXDEV >&2; exit 1"
    with opened(shlex.join(["sh", "-c", refused])) as target, pytest.raises(Unreachable) as raised:
        target.connect()
    assert raised.value.log.endswith(target.lab.processes.files.remedy)


def test_only_the_refusals_of_the_files_are_explained_away(top):
    with opened() as target:
        assert target.files.explains("Error: EXDEV: cross-device link not permitted, rename 'a' -> 'b'")
        assert target.files.explains("sqlite3.OperationalError: attempt to write a readonly database")
        assert not target.files.explains(log="EXDEV\n" + "served another call\n" * 20)
        assert not target.files.explains("403: Permission denied for the project")


@pytest.mark.parametrize(("number", "is_explained"), [(errno.EXDEV, True), (errno.ENOENT, False)])
def test_a_refusal_is_found_in_the_wrapped_traceback_of_the_python_sdk(top, number, is_explained):
    server = MCPServer()

    @server.tool()
    def archive():
        raise OSError(number, os.strerror(number))

    with pytest.raises(Exception, match="Error executing tool") as raised:
        asyncio.run(server.call_tool("archive", {}))
    log = as_rich_logs_it("Tool 'archive' raised an unexpected exception", raised.value)
    with opened() as target:
        assert [bool(target.files.explains(log=log)), bool(target.files.explains(log))] == [is_explained] * 2


@pytest.mark.parametrize("way", ["copy"], indirect=True)
def test_packages_that_were_never_compiled_are_compiled_once(top):
    with tempfile.TemporaryDirectory() as folder:
        (sdk := Path(folder, ".venv/lib/python3/site-packages/mcp/server")).mkdir(parents=True)
        (sdk / "tool.py").touch()
        show = "import os, tool; print(os.path.exists(tool.__cached__))"
        env = {"PYTHONPATH": str(sdk), "PYTHONDONTWRITEBYTECODE": ""}
        hooks = {"show": {"command": [sys.executable, "-Sc", show], "cwd": folder, "env": env}}
        with in_lab({"stdio": {"command": SERVER}}, hooks=hooks) as target:
            assert (target.lab.run_hook("show", b"", 60).stdout, os.listdir(sdk)) == (b"True\n", ["tool.py"])


def test_a_connection_beyond_the_lab_is_noticed(top):
    with socket.create_server(("127.0.0.1", 0)) as database:
        port = database.getsockname()[1]
        with opened(shlex.join(["bash", "-c", f"exec 9<>/dev/tcp/127.0.0.1/{port} {COMMAND}"])) as target:
            assert target.containment().is_complete
            target.connect()
            assert target.containment().outside == [f"whatever is at 127.0.0.1:{port}, to which the server connected"]


def test_in_place_the_writes_go_through(empty_folder):
    with open_target(COMMAND, ConnectionFlags(in_place=True)) as target:
        call(target.connect(), "write", "kept")
        assert (target.files, target.fresh_data(), target.why_not_isolated()) == (None, False, "--in-place was given")
        assert target.containment().sentence == "Not contained: the files of the server, as it ran in place."
    assert os.listdir() == ["kept"]


@pytest.mark.parametrize("way", ["overlay"], indirect=True)
def test_bytecode_outlives_fresh_data(top, monkeypatch):
    """Or every start would compile the server's packages again."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    with opened() as target:
        for path in ("docs/__pycache__/m.pyc", "made/__pycache__/m.pyc"):
            target.files.write(path, b"code")
        assert target.fresh_data()
        assert target.files.read("docs/__pycache__/m.pyc") == b"code"
        assert target.files.listing() == ["a.md", "docs/", "node_modules/"]


def test_what_a_launcher_installs_is_installed_once(top, way):
    with tempfile.TemporaryDirectory() as folder:
        script = f"#!/bin/sh\n[ -d ~/.npm ] || (mkdir ~/.npm; echo $$ >~/.npm/package)\nexec {COMMAND}\n"
        (npx := Path(folder, "npx")).write_text(script)
        npx.chmod(0o755)
        with opened(str(npx)) as target:
            session = target.connect()
            installed = call(session, "read", "~/.npm/package")
            call(session, "write", "~/data")
            assert [change[:2] for change in changes(target)] == [("${files.home}/data", "added")]
            assert target.fresh_data()
            assert (call(target.connect(), "read", "~/.npm/package"), target.files.read("../home/data")) == (
                installed,
                None,
            )
            with target.isolated() as copy:
                assert type(copy.files) is type(target.files)
                assert call(copy.connect(), "read", "~/.npm/package") == installed or way == "copy"


def test_a_package_may_keep_its_data_beside_its_code(top):
    with opened(f"{COMMAND} node_modules/dep") as target:
        assert call(target.connect(), "write", "memory.json") == "Done."
        assert [change[:2] for change in changes(target)] == [
            ("${files.project}/node_modules/dep/memory.json", "added")
        ]
