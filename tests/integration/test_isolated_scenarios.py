"""A scenario's `isolated`, `files` and `$.files`."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.cli import wirelab
from tests.support.disposable import SERVER, WAYS, make_folders, snapshot

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="both ways are Linux's")

SCENARIO = """
scenario: Each case has files of its own
server: s
isolated: true
files:
  new/text.md: "run ${run.id}"
  bytes.bin: {base64: aGk=}
  ${files.folder1}/copied.md: {file: beside.md}
steps:
  - {call: read, with: {path: new/text.md}, expect: {$.text: "run ${run.id}", $.files: {}}}
  - {call: read, with: {path: "${files.project}/bytes.bin"}, expect: {$.text: hi}}
  - {call: write, with: {path: unwatched}}
  - call: append
    with: {path: a.md, text: "!"}
    expect: {$.files: {a.md: {change: changed, before: alpha, after: alpha!}}}
  - call: delete
    with: {path: "${files.folder1}/copied.md"}
    expect: {$.files: {"folder1:copied.md": {change: removed, before: beside}}}
  - {call: make_folder, with: {path: made}, expect: {"$.files['made/'].change": added}}
"""


@pytest.fixture
def project(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))  # where `run` notes what failed
    monkeypatch.setenv("HOME", make_folders(tmp_path)["HOME"])
    monkeypatch.chdir(tmp_path / "project")
    env = {"ANYWHERE": 1, "NOTES": str(tmp_path / "my notes")}
    over_http = {"url": "http://127.0.0.1:${port}/mcp", "command": [*SERVER, "--port", "${port}"], "env": env}
    servers = {"s": {"stdio": {"command": SERVER, "env": env}, "streamable-http": over_http}}
    Path("lab.yaml").write_text(json.dumps({"servers": servers}))
    Path("beside.md").write_text("beside")
    return tmp_path


def run(text, *flags):
    Path("a.mcp.yaml").write_text(text)
    before = snapshot(Path(".."))
    ran = wirelab("run", "a.mcp.yaml", *flags)
    assert snapshot(Path("..")) == before
    return ran


@pytest.mark.parametrize("way", WAYS)
def test_each_case_starts_from_the_scenarios_files(project, monkeypatch, way):
    monkeypatch.setenv("WIRELAB_FILES", way)
    ran = run(SCENARIO, "--json", "-")
    assert (ran.status, [case["verdict"] for case in ran.json["cases"]]) == (0, ["passed", "passed"]), ran.err


def test_the_page_shows_what_a_call_changed_though_no_step_asks(project, tmp_path_factory):
    page = tmp_path_factory.mktemp("reports") / "page.html"
    scenario = "{scenario: A, server: s, isolated: true, steps: [{call: append, with: {path: a.md, text: x}}]}"
    assert run(scenario, "--html", page).status == 0
    assert page.read_text().count("file changed: a.md") == 2  # one for each transport


def test_an_assertion_on_files_can_fail(project):
    ran = run(SCENARIO.replace("after: alpha!", "after: alpha"), "--transport", "stdio")
    assert (ran.status, "alpha!" in ran.out, "file changed: a.md" in ran.out) == (1, True, True)


@pytest.mark.parametrize(
    ("old", "new", "status", "said"),
    [
        ("isolated: true", "", 2, "need `isolated: true`"),
        ("aGk=", "a*", 2, "this is not base64"),
        ("beside.md", "absent.md", 2, "absent.md cannot be read"),
        ("{base64: aGk=}", "{}", 2, "has either `base64` or `file`"),
        ('"run ${run.id}"\n', '"${nothing}"\n', 2, "unknown variable 'nothing'"),
        ("{call: make_folder,", "{parallel: 2, call: make_folder,", 2, "needs a step that is sent alone"),
        ("folder1", "folder7", 3, "no such folder as ${files.folder7}"),
        ("bytes.bin: {", "a.md/below: {", 3, "a.md/below cannot be made"),
    ],
)
def test_a_mistake_is_named(project, old, new, status, said):
    ran = run(SCENARIO.replace(old, new), "--transport", "stdio")
    assert (ran.status, said in ran.out + ran.err) == (status, True), ran.out + ran.err


def test_a_server_at_a_url_is_not_played_as_if_it_were_isolated(project):
    Path("lab.yaml").write_text("servers: {s: {sse: {url: 'http://server.invalid/sse'}}}")
    ran = run("{scenario: s, server: s, isolated: true, steps: [{call: delete_all}]}", "--json", "-")
    [case] = ran.json["cases"]
    assert (ran.status != 0, case["verdict"], "`reset` hook" in case["reason"]) == (True, "unsupported", True)
