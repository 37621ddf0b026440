"""A login in Chromium, against oidc-provider and the helpdesk."""

import subprocess
import sys

import httpx2
import pytest
from playwright.sync_api import expect

from tests.browser.driving import chromium
from tests.support import ROOT, free_port, wait_until
from tests.support.cli import wirelab
from tests.support.demo_servers import running
from tests.support.labs import write_lab
from tests.support.node_tools import TOOLS, node_tool
from wirelab.lab.oauth.store import LoginFile


@pytest.fixture(scope="module")
def issuer():
    node, port = node_tool("conformance")[0], free_port()
    script = ROOT / "tests/interop/oidc_provider.mjs"
    with subprocess.Popen([node, script, TOOLS / "npm/node_modules", str(port)]) as provider:
        try:
            wait_until(lambda: httpx2.get(f"http://127.0.0.1:{port}/jwks").is_success)
            yield f"http://127.0.0.1:{port}"
        finally:
            provider.kill()


@pytest.fixture
def url(issuer, empty_folder, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(empty_folder / "config"))
    settings = {"ISSUER_URL": issuer, "JWKS_URL": f"{issuer}/jwks", "HELPDESK_DB": str(empty_folder / "helpdesk.db")}
    with running("-m", "services.helpdesk", "--transport", "streamable-http", **settings) as server:
        yield f"{server.origin}/mcp"


def answer_the_issuer(page, consent):
    if consent:
        page.locator("[name=login]").fill("ann")
        page.locator("[name=password]").fill("any")
        page.get_by_role("button", name="Sign-in").click()
        page.get_by_role("button", name="Continue").click()
    else:
        page.get_by_role("link", name="Cancel").click()
    expect(page.locator("body")).to_contain_text("go back to Wirelab", timeout=60_000)


def log_in(page, url, consent):
    """The exit status of the command, and the end of what it said."""
    command = [sys.executable, "-m", "wirelab", "login", url, "--no-browser"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as login:
        try:
            assert "Visit this URL" in login.stderr.readline()
            page.goto(login.stderr.readline().strip())
            answer_the_issuer(page, consent)
            said = login.communicate(timeout=60)[1]
        finally:
            login.kill()
    return login.returncode, said


def test_a_person_declines_then_logs_in_refreshes_and_logs_out(url):
    with chromium() as browser, browser.new_page() as page:
        page.route(lambda address: not address.startswith("http://127.0.0.1:"), lambda route: route.abort())
        status, said = log_in(page, url, consent=False)
        assert status == 3 and "'access_denied'" in said
        assert log_in(page, url, consent=True)[0] == 0
    assert wirelab("call", url, "create_ticket", "title=Printer", "priority=1").status == 0

    file = LoginFile(url)
    before = file.read()
    before.tokens.update(issued_at=1.0, expires_at=2.0)
    file.write(before)
    assert "Printer" in wirelab("call", url, "find_tickets", "query=Printer").out
    after = file.read()
    assert after.tokens["access_token"] != before.tokens["access_token"]

    assert wirelab("logout", url).status == 0
    after.tokens.update(issued_at=1.0, expires_at=2.0)
    file.write(after)
    assert "invalid_grant" in wirelab("call", url, "find_tickets", "query=Printer").err


def test_client_credentials_get_the_scopes_that_they_ask_for(url):
    robot = {"client_id": "robot", "client_secret": "robot-secret", "scopes": ["tickets:read"]}
    write_lab({"robot": robot}, mine={"streamable-http": {"url": url}, "identity": "robot"})
    assert wirelab("call", "mine", "find_tickets", "query=Printer").status == 0
    assert "403" in wirelab("call", "mine", "create_ticket", "title=Printer", "priority=1").err
