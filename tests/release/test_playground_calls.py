"""Clicks, side effects, saving and logins in Chromium, on servers that start at once. The tests share one tab."""

import json
import os
import shlex
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.browser.driving import Tab, chromium, held_up, playground
from tests.servers.canned import canned, response
from tests.servers.protected import protected
from tests.support import disposable
from tests.support.demo_servers import running
from tests.support.labs import PUPPET, broken
from tests.support.shop import shop

BY_URL = "Another, by URL…"
LONG = [f"{PUPPET} --build {name}" for name in ("north", "south", "east", "west")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    (folder / "a.md").write_text("alpha\nbeta\n")
    with canned(lambda _: response(201, {"id": "<b>ch_1</b>"}, content_type="application/json")) as (api, _):
        files = {"stdio": {"command": ["sh", "-c", f"echo low on space >&2; exec {disposable.COMMAND}"]}}
        servers = {"mine": broken("stdio"), "shop": shop(PAY_URL="${helpers.pay.url}"), "files": files}
        (folder / "lab.yaml").write_text(json.dumps({"servers": servers, "helpers": {"pay": {"url": api}}}))
        yield folder


@pytest.fixture(scope="module")
def only_tab(folder):
    targets, home = ("mine", "shop", "files", *LONG), str(folder / "config")
    with chromium() as browser, playground(folder, *targets, XDG_CONFIG_HOME=home) as url:
        yield Tab(browser, url)


@pytest.fixture
def tab(only_tab):
    yield only_tab
    expect(only_tab.page.get_by_test_id("stException")).to_have_count(0)


def test_a_click_calls_only_the_tool_that_is_shown_and_is_never_lost(tab):
    tab.choose_tool("remember")
    tab.fill("note", "unseen")
    tab.settle()
    with held_up():
        tab.select_at_once("Tool", "recall")
        tab.press("Call")
    tab.shows("Nothing was sent: the click was on the form of remember")

    for number in (1, 2, 3):
        with held_up():  # the click, and at once something else that redraws the page
            tab.press("Call")
            tab.pick("As JSON")
        expect(tab.result).to_contain_text(f"Call {number}")
        tab.settle()
    expect(tab.result).not_to_contain_text("unseen")


def test_a_call_shows_what_it_sent_upstream_and_what_it_changed(tab, folder):
    tab.select("Server", "shop")
    tab.choose_tool("charge")
    tab.pick("As JSON")
    tab.fill("Arguments", '{"dollars": 3}')
    tab.press("Call")
    effects = tab.wire.locator(".wl-effect")
    expect(effects).to_have_text(
        'upstream pay: POST /charges?v=2 → 201sent: {"cents": 300} received: {"id": "<b>ch_1</b>"}'
    )

    tab.select("Server", "files")
    tab.pick("Disposable files")
    tab.choose_tool("append")
    tab.fill("path", "a.md")
    tab.fill("text", "gamma")
    tab.press("Call")
    expect(effects).to_have_text("file changed: a.md@@ -1,2 +1,3 @@ alpha beta +gamma")
    tab.choose_tool("read")
    tab.fill("path", "a.md")
    tab.press("Call")
    expect(tab.result).to_contain_text("gamma")
    expect(effects).to_have_count(0)
    assert replay(tab.save("appended"), folder).returncode == 0
    assert (folder / "a.md").read_text() == "alpha\nbeta\n"
    tab.pick("Disposable files")


def test_a_failed_call_shows_what_is_new_in_the_log_and_whether_the_files_refused_it(tab, folder):
    (folder / "docs").mkdir()
    tab.select("Server", "files")
    tab.pick("Disposable files")
    tab.choose_tool("rename")
    tab.fill("path", "missing")
    tab.press("Call")
    expect(tab.result).to_contain_text("low on space")
    expect(tab.result).not_to_contain_text("Disposable files")
    tab.fill("path", str(folder / "docs"))  # an overlay cannot rename it, and a copy does not have this path
    tab.press("Call")
    expect(tab.result).to_contain_text("turn Disposable files off in the sidebar")
    expect(tab.result).not_to_contain_text("low on space")
    tab.pick("Disposable files")


def replay(line, folder, **variables):
    command = f"{shlex.quote(sys.executable)} -m wirelab {line}"
    return subprocess.run(command, shell=True, cwd=folder, env=os.environ | variables, timeout=300)


def test_a_typed_token_is_saved_as_a_variable_and_the_command_stays(tab, folder):
    with protected() as server:
        server.tokens["typed-token-789"] = "read"
        tab.select("Server", BY_URL)
        tab.fill("Bearer token", "typed-token-789")
        tab.fill("URL", server.url, enter=True)
        tab.shows("with the typed token")
        tab.press("Call")
        expect(tab.result).to_contain_text("scope: read")
        line = tab.save("typed")
        tab.shows("Set TOKEN in the environment first")
        assert replay(line, folder, TOKEN="typed-token-789").returncode == 0

        tab.press("Save")
        tab.press("Call")
        expect(tab.result).to_contain_text("Call 2")
        tab.shows(line)
        expect(tab.main).not_to_contain_text("exists already")
        tab.press("Save")
        tab.shows("exists already")
        tab.shows(line)


def test_a_login_that_has_expired_says_so_and_so_does_a_server_without_one(tab):
    with protected() as server:
        tab.select("Server", BY_URL)
        tab.fill("URL", server.url, enter=True)
        tab.shows("use Log in or Bearer token in the sidebar")
        tab.press("Log in")
        with tab.page.expect_popup() as opened:
            tab.page.get_by_role("link", name="Open the login page").click()
        expect(opened.value.locator("body")).to_contain_text("go back to Wirelab")
        opened.value.close()
        tab.shows("with the stored login")
        server.tokens.clear()
        tab.press("Call")
        tab.shows("The stored login has expired")
        tab.press("Reconnect")
        tab.shows("Not connected")
        tab.shows("The stored login has expired")
        expect(tab.sidebar).not_to_contain_text("A login is stored")
        tab.press("Log out")
        tab.shows("use Log in or Bearer token in the sidebar")

    with running("-S", "-m", "services.broken", "--transport", "streamable-http") as server:
        tab.fill("URL", f"{server.origin}/mcp", enter=True)
        tab.shows("9 tools")
        tab.press("Log in")
        expect(tab.sidebar).to_contain_text("there is nothing to log in to")


def test_long_targets_can_be_told_apart(tab):
    tab.select("Server", "…south")
    expect(tab.sidebar).to_contain_text(LONG[1])
    tab.page.get_by_role("combobox", name="Server").click()
    expect(tab.page.get_by_role("option")).to_contain_text(["…north", "…south", "…east", "…west"])
