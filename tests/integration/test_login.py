"""wirelab login, the stored login in every command, and client credentials."""

import asyncio
import json
import re
import subprocess
import sys
import time
import webbrowser
from pathlib import Path

import httpx2
import pytest

from tests.servers.protected import protected
from tests.support import ROOT
from tests.support.cli import wirelab
from tests.support.labs import write_lab, write_scenario
from wirelab import MCPClient
from wirelab.lab.oauth import browser, store

pytestmark = pytest.mark.usefixtures("empty_folder")


@pytest.fixture
def server():
    with protected() as started:
        yield started


@pytest.fixture(autouse=True)
def visited(monkeypatch, tmp_path):
    """The URLs that a browser was opened at."""
    urls = []
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setattr(webbrowser, "open", lambda url: urls.append(url) or httpx2.get(url, follow_redirects=True))
    return urls


def make_login_old(url, expires_at=2.0):
    file = store.LoginFile(url)
    login = file.read()
    login.tokens.update(issued_at=1.0, expires_at=expires_at)
    file.write(login)


def test_a_login_serves_every_command_until_logout(server):
    refused = wirelab("call", server.url, "read")
    assert refused.status == 3 and "wirelab login" in refused.err
    assert wirelab("login", server.url).out == f"Logged in to {server.url}, with the scopes read.\n"
    assert server.token_forms[0]["resource"] == server.url

    assert wirelab("call", server.url, "read").out == "scope: read\n"
    ran = wirelab("run", write_scenario("- call: read"), "--target", server.url, "--trace", "--json=-")
    assert ran.status == 0 and "s3cret" not in ran.out + ran.err

    async def through_the_client():
        async with MCPClient(server.url) as client:
            return (await client.invoke_tool("read")).content

    assert asyncio.run(through_the_client()) == "scope: read"

    assert wirelab("logout", server.url).out == f"Logged out of {server.url}.\n"
    assert not [token for token in server.tokens if token.startswith("refresh")]
    assert wirelab("call", server.url, "read").status == 3


def test_a_login_is_private_for_one_resource_and_yields_to_other_credentials(server):
    wirelab("login", server.url)
    (path,) = store.folder().iterdir()
    assert (path.stat().st_mode & 0o777, store.folder().stat().st_mode & 0o777) == (0o600, 0o700)
    for arguments in (
        [f"{server.origin}/other/mcp"],
        [server.url, "-H", "X-Api-Key: k"],
        [server.url, "--as=anonymous"],
    ):
        write_lab(mine={"streamable-http": {"url": server.url}})
        server.requests.clear()
        assert wirelab("list", *arguments).status == 3
        assert server.requests and not any("authorization" in request.headers for request in server.requests)


@pytest.mark.parametrize("cause", ["expired", "withdrawn"])
def test_a_token_is_refreshed_and_the_new_refresh_token_kept(server, cause):
    wirelab("login", server.url)
    for _ in range(2):
        if cause == "expired":
            make_login_old(server.url)
        server.tokens = {token: scope for token, scope in server.tokens.items() if not token.startswith("access")}
        assert wirelab("call", server.url, "read").out == "scope: read\n"
    assert [form["grant_type"] for form in server.token_forms] == ["authorization_code", *["refresh_token"] * 2]


def test_an_unattended_run_opens_no_browser_and_says_what_to_run(server, visited):
    wirelab("login", server.url)
    denied = wirelab("call", server.url, "write")
    assert denied.status != 0 and f"run `wirelab login {server.url} --scope write`" in denied.err
    make_login_old(server.url)
    server.tokens.clear()
    ended = wirelab("call", server.url, "read")
    assert ended.status == 3 and f"'invalid_grant'; run `wirelab login {server.url}`" in ended.err
    assert len(visited) == 1


def test_a_person_is_asked_for_more_scope_and_keeps_the_old(server, monkeypatch):
    wirelab("login", server.url)
    monkeypatch.setattr(browser, "someone_is_there", lambda: True)
    assert wirelab("run", write_scenario("- call: write\n  outcome: http-error"), "--target", server.url).status == 0
    assert wirelab("call", server.url, "write").out == "scope: read write\n"


def test_nobody_is_there_in_ci_even_on_a_terminal(monkeypatch):
    for stream in ("stdin", "stderr"):
        monkeypatch.setattr(sys, stream, type("Terminal", (), {"isatty": lambda _: True})())
    monkeypatch.delenv("CI", raising=False)
    assert browser.someone_is_there()
    monkeypatch.setenv("CI", "true")
    assert not browser.someone_is_there()


def test_identities_name_logins_of_their_own(server):
    identities = {"ann": {"login": "ann", "scopes": ["write"], "client_id": "mine"}, "bob": {"login": "bob"}}
    write_lab(identities, mine={"streamable-http": {"url": server.url}})
    assert wirelab("login", "mine", "--as=ann").status == 0
    assert server.token_forms[0]["client_id"] == "mine"
    assert wirelab("call", "mine", "write", "--as=ann").out == "scope: write\n"  # the server suggests read too
    absent = wirelab("call", "mine", "read", "--as=bob")
    assert absent.status == 3 and f"wirelab login {server.url} --as bob" in absent.err
    assert wirelab("call", "mine", "read").status == 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"issuer": "https://other.example"}, "finding the authorization server failed: the metadata for .* different"),
        ({"registration_endpoint": None}, "getting a client id failed: .* give its --client-id"),
        ({"code_challenge_methods_supported": ["plain"]}, "asking for consent failed: .* S256"),
    ],
)
def test_the_trace_ends_at_the_step_that_broke(server, changes, message):
    server.metadata = changes
    ran = wirelab("login", server.url, "--trace")
    assert ran.status == 3 and re.search(f"error: {message}", ran.err)
    assert f"GET {server.origin}/meta -> 200" in ran.err and not store.folder().exists()


@pytest.mark.parametrize("departure", ["no PKCE methods", "a parent resource"])
def test_a_departure_from_the_specification_is_refused_with_the_flag_that_goes_on(server, departure):
    if departure == "no PKCE methods":
        server.metadata, url, flags = {"code_challenge_methods_supported": []}, server.url, ["--assume-pkce"]
    else:
        server.resource_path, url, flags = "/api", f"{server.origin}/api/mcp", ["--resource", f"{server.origin}/api"]
    refused = wirelab("login", url)
    assert (refused.status, flags[0] in refused.err, "specification" in refused.err) == (3, True, True), refused.err
    assert wirelab("login", url, *flags).status == 0
    make_login_old(url)
    assert wirelab("call", url, "read").out == "scope: read\n"
    assert {form["resource"] for form in server.token_forms} == {server.origin + server.resource_path}


@pytest.mark.parametrize(("seconds_left", "status"), [(25, 0), (0, 3)])
def test_an_issuer_that_is_down_matters_only_once_the_token_has_expired(server, seconds_left, status):
    wirelab("login", server.url)
    make_login_old(server.url, time.time() + seconds_left)
    server.is_down = True
    assert wirelab("call", server.url, "read").status == status
    assert server.token_forms[-1]["grant_type"] == "refresh_token"


def test_logout_finds_the_login_of_a_server_whose_port_has_changed(server):
    """Each command starts the lab's server anew, which passes all on to the protected one."""
    command = f"${{python}} {ROOT}/tests/servers/memory_servers.py proxy ${{port}} {server.origin.rpartition(':')[2]}"
    servers = {"streamable-http": {"url": "http://127.0.0.1:${port}/mcp", "command": command}}
    write_lab(mine=servers, other=servers)
    assert wirelab("login", "mine", "--resource", server.url).status == 0
    assert "There was no login" in wirelab("logout", "other").out
    assert "Logged out" in wirelab("logout", "mine").out and not list(store.folder().glob("*.json"))


def test_a_trace_of_the_whole_flow_holds_no_secret(server):
    ran = wirelab("login", server.url, "--trace", "--client-id=mine", "--client-secret=client-s3cret")
    assert ran.status == 0 and "exchanging the code:\n  POST" in ran.err and "s3cret" not in ran.err


def test_with_no_browser_the_last_url_can_be_pasted(server):
    command = [sys.executable, "-m", "wirelab", "login", server.url, "--no-browser"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as login:
        login.stderr.readline()
        last = httpx2.get(login.stderr.readline().strip()).headers["location"]
        login.communicate(f"{last}\n", timeout=60)
    assert login.returncode == 0 and wirelab("call", server.url, "read").status == 0


def test_a_damaged_login_is_named_and_can_be_removed(server):
    wirelab("login", server.url)
    store.LoginFile(server.url).path.write_text("{")
    ran = wirelab("call", server.url, "read")
    assert ran.status == 2 and "is damaged; `wirelab logout` removes it" in ran.err
    assert wirelab("logout", server.url).status == 0 and not list(store.folder().iterdir())


def as_robot(server, *command, **settings):
    robot = {"client_id": "robot", "client_secret": "client-s3cret", **settings}
    write_lab({"robot": robot}, mine={"streamable-http": {"url": server.url}, "identity": "robot"})
    return wirelab(*command or ("call", "mine", "read"))


@pytest.mark.parametrize(
    ("settings", "changes"),
    [
        ({}, {}),
        ({"scopes": ["a", "b"], "audience": "api"}, {"scope": "a b", "audience": "api"}),
        ({"resource": "api://mine"}, {"resource": "api://mine"}),
        ({"resource": False}, {"resource": None}),
        (
            {"token_endpoint_auth_method": "client_secret_post"},
            {"client_id": "robot", "client_secret": "client-s3cret"},
        ),
    ],
)
def test_what_client_credentials_ask_for(server, settings, changes):
    assert as_robot(server, **settings).status == 0
    wanted = {"grant_type": "client_credentials", "resource": server.url, "scope": "read"} | changes
    assert server.token_forms == [{key: value for key, value in wanted.items() if value}]


def test_a_token_url_takes_the_place_of_discovery(server):
    server.metadata = {"token_endpoint": None}
    assert as_robot(server).status == 3
    assert as_robot(server, token_url=f"{server.origin}/token").status == 0


@pytest.mark.parametrize(("path", "status"), [("/another-server", 3), ("", 0)])
def test_no_token_is_asked_for_another_resource(server, path, status):
    server.resource_path = path
    ran = as_robot(server)
    assert (ran.status, len(server.token_forms)) == (status, 0 if status else 1)
    assert ("is for another resource" in ran.err) == bool(status)


@pytest.mark.parametrize("credentials", ["login", "client"])
def test_tokens_are_renewed_under_load(server, credentials):
    server.expires_in = 1
    flags = ("--users=3", "--duration=1", "--protocol=2025-11-25", "--json=r.json")
    scenario = write_scenario("- call: read")
    if credentials == "login":
        wirelab("login", server.url)
        ran = wirelab("load", scenario, "--target", server.url, *flags)
    else:
        ran = as_robot(server, "load", scenario, *flags)
    assert ran.status == 0, ran.out + ran.err
    assert len(server.token_forms) > 2 and json.loads(Path("r.json").read_text())["cases"][0]["calls"] > 0
