import asyncio
import uuid
from urllib.parse import parse_qs

import httpx2
import pytest
from mcp import Client
from mcp.client.oauth import BrowserAuth, ClientCredentialsAuth
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from tests.support import free_port
from tests.support.demo_servers import RawSession, bearer, client, running

EVERYTHING = "weather:read tickets:read tickets:write"
OAUTH_TOKEN_SECONDS = 4


@pytest.fixture(scope="module")
def issuer():
    with running("-m", "services.issuer", "--token-lifetime", str(OAUTH_TOKEN_SECONDS)) as server:
        yield server.origin


def start_helpdesk(transport, issuer, folder, **options):
    arguments = ("-m", "services.helpdesk", "--transport", transport)
    return running(*arguments, ISSUER_URL=issuer, HELPDESK_DB=str(folder / "helpdesk.db"), **options)


@pytest.fixture(scope="module")
def servers(issuer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("helpdesk")
    with start_helpdesk("sse", issuer, folder) as sse, start_helpdesk("streamable-http", issuer, folder) as http:
        yield {"sse": sse, "handshake": http, "stateless": http}
        for unwanted in ("Traceback", "eyJ"):  # every JWT starts with the second
            assert unwanted not in sse.log() + http.log()


class Helpdesk:
    def __init__(self, http, issuer, origin, kind):
        self.http, self.issuer, self.origin, self.kind = http, issuer, origin, kind
        self.url = origin + ("/sse" if kind == "sse" else "/mcp")

    def token(self, scope=EVERYTHING, sub="admin", claims=None, **order):
        order = {"resource": self.url, "expires_in": 300, **order}
        order["claims"] = {"sub": sub, "scope": scope, **(claims or {})}
        return self.http.post(f"{self.issuer}/lab/token", json=order).json()["access_token"]

    def connect(self, token=None):
        return RawSession(self.origin, self.kind, token or self.token())


@pytest.fixture(params=["sse", "handshake", "stateless"])
def helpdesk(request, issuer, servers):
    with client() as http:
        yield Helpdesk(http, issuer, servers[request.param].origin, request.param)


@pytest.fixture
def session(helpdesk):
    with helpdesk.connect() as session:
        yield session


def count(session, title):
    return session.call("find_tickets", query=title)["structuredContent"]["total"]


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_the_challenge_leads_to_the_issuer(helpdesk, host):
    url = helpdesk.url.replace("127.0.0.1", host)
    response = helpdesk.http.get(url)
    origin, _, path = url.rpartition("/")
    metadata_url = f"{origin}/.well-known/oauth-protected-resource/{path}"
    assert response.status_code == 401
    assert response.headers["www-authenticate"] == f'Bearer resource_metadata="{metadata_url}"'
    metadata = helpdesk.http.get(metadata_url).json()
    assert (metadata["resource"], metadata["authorization_servers"]) == (url, [helpdesk.issuer])
    assert set(metadata["scopes_supported"]) == set(EVERYTHING.split())


def test_bad_tokens_are_refused_and_create_nothing(helpdesk, session):
    title = uuid.uuid4().hex
    assert session.attempt(None, "create_ticket", title=title, priority=1).status_code == 401
    for reason, token in {
        "malformed": "not-a-token",
        "not signed": helpdesk.token(sign="none"),
        "signature is wrong": helpdesk.token(sign="foreign"),
        "another audience": helpdesk.token(resource="http://127.0.0.1:1/mcp"),
        "another issuer": helpdesk.token(claims={"iss": "https://other.example"}),
        "expired": helpdesk.token(expires_in=0),
        "not valid yet": helpdesk.token(not_before=60),
    }.items():
        response = session.attempt(token, "create_ticket", title=title, priority=1)
        assert response.status_code == 401
        assert response.headers["www-authenticate"].startswith('Bearer error="invalid_token"')
        assert reason in response.json()["error_description"]
    assert count(session, title) == 0
    session.token = helpdesk.token()
    session.call("create_ticket", title=title, priority=1)
    assert count(session, title) == 1


def test_the_host_header_cannot_choose_the_audience(helpdesk):
    token = helpdesk.token(resource=helpdesk.url.replace(helpdesk.origin, "http://127.0.0.1:1"))
    assert helpdesk.http.get(helpdesk.url, headers={"Host": "127.0.0.1:1", **bearer(token)}).status_code == 401


@pytest.mark.parametrize("scope", ["", *EVERYTHING.split(), "tickets tickets:write:all"])
def test_each_tool_needs_its_scope_and_a_misspelt_one_is_no_denial(helpdesk, scope):
    with helpdesk.connect(helpdesk.token(scope)) as session:
        for tool, needed, arguments in [
            ("get_weather", "weather:read", {"city": "Tokyo"}),
            ("create_ticket", "tickets:write", {"title": "Grid", "priority": 1}),
            ("get_ticket", "tickets:read", {"id": 1}),
            ("find_tickets", "tickets:read", {"query": "Grid"}),
        ]:
            response = session.attempt(session.token, tool, **arguments)
            if scope == needed:
                assert response.is_success
            else:
                assert response.status_code == 403
                assert 'error="insufficient_scope"' in response.headers["www-authenticate"]
                assert f'scope="{needed}"' in response.headers["www-authenticate"]
        assert "Unknown tool" in session.call("create_tickets")["content"][0]["text"]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ('{"jsonrpc":"2.0","id":9,"method":"tools/call","params":{"name":"get_weather","name":"create_ticket"}}', 403),
        ('[{"jsonrpc":"2.0","id":9,"method":"tools\\/call","params":{"name":"create\\u005fticket"}}]', 403),
        ("{", 400),
        pytest.param("[" * 100_000, 400, id="deep"),
    ],
)
def test_an_odd_body_does_not_slip_past_the_scope_check(helpdesk, session, body, status):
    headers = {"Content-Type": "application/json", **session.headers, **bearer(helpdesk.token("weather:read"))}
    assert helpdesk.http.post(session.url, content=body, headers=headers).status_code == status


@pytest.mark.parametrize("helpdesk", ["sse", "handshake"], indirect=True)
def test_one_identity_cannot_use_anothers_session(helpdesk, session):
    intruder, title = helpdesk.token(sub="intruder"), uuid.uuid4().hex
    assert session.attempt(intruder, "create_ticket", title=title, priority=1).status_code == 404
    if helpdesk.kind == "handshake":
        for method in ("GET", "DELETE"):
            assert (
                session.http.request(method, session.url, headers=session.headers | bearer(intruder)).status_code == 404
            )
    assert count(session, title) == 0


def test_a_rotated_key_is_picked_up_and_the_old_one_still_works(helpdesk, session):
    helpdesk.http.post(f"{helpdesk.issuer}/lab/rotate").raise_for_status()
    for token in (helpdesk.token(), session.token):
        assert session.attempt(token, "get_weather", city="Tokyo").is_success


@pytest.mark.parametrize("priority", [True, "2", 2.5, 0, 6, None])
@pytest.mark.parametrize("helpdesk", ["stateless"], indirect=True)
def test_priority_is_an_integer_from_one_to_five(session, priority):
    result = session.call("create_ticket", title="Printer", priority=priority)
    assert result["isError"]
    assert "priority" in result["content"][0]["text"]


def test_an_acknowledged_ticket_and_its_key_survive_a_kill(issuer, tmp_path):
    port, tickets = free_port(), []
    for _ in range(2):
        with start_helpdesk("streamable-http", issuer, tmp_path, port=port) as server, client() as http:
            with Helpdesk(http, issuer, server.origin, "stateless").connect() as session:
                assert count(session, "Printer") == len(tickets)
                tickets.append(session.call("create_ticket", title="Printer", priority=2, idempotency_key="k"))
            server.process.kill()
    assert [ticket["structuredContent"] for ticket in tickets] == [{"id": 1, "title": "Printer", "priority": 2}] * 2


async def use_sdk_client(helpdesk, auth, work):
    async with httpx2.AsyncClient(auth=auth, timeout=30, trust_env=False) as http:
        if helpdesk.kind == "sse":
            transport = sse_client(helpdesk.url, auth=auth, timeout=30)
        else:
            transport = streamable_http_client(helpdesk.url, http_client=http)
        async with Client(transport, mode="auto" if helpdesk.kind == "stateless" else "legacy") as mcp:
            return await work(mcp)


def test_the_sdk_logs_in_with_client_credentials(helpdesk):
    robot = {"client_id": "lab-robot", "client_secret": "lab-only-not-a-secret", "scopes": ["weather:read"]}
    auth = ClientCredentialsAuth(helpdesk.url, issuer=helpdesk.issuer, **robot)
    result = asyncio.run(use_sdk_client(helpdesk, auth, lambda mcp: mcp.call_tool("get_weather", {"city": "Tokyo"})))
    assert result.structured_content["temperature"] == 21


@pytest.mark.parametrize("helpdesk", ["sse", "stateless"], indirect=True)
def test_the_sdk_logs_in_with_a_code_and_refreshes(helpdesk):
    grants, visits = [], []

    async def note_grant(request):
        if request.url.path == "/token":
            grants.append(parse_qs(request.content.decode()))

    async def browse(url):
        async with httpx2.AsyncClient(follow_redirects=True, timeout=30, trust_env=False) as browser:
            await browser.get(url)

    async def open_url(url):
        visits.append(asyncio.create_task(browse(url)))

    async def work(mcp):
        created = await mcp.call_tool("create_ticket", {"title": "Logged in", "priority": 3})
        await asyncio.sleep(OAUTH_TOKEN_SECONDS)
        return await mcp.call_tool("get_ticket", {"id": created.structured_content["id"]})

    def oauth_client():
        return httpx2.AsyncClient(event_hooks={"request": [note_grant]}, timeout=30, trust_env=False)

    auth = BrowserAuth("test", open_url=open_url, http_client_factory=oauth_client)
    assert asyncio.run(use_sdk_client(helpdesk, auth, work)).structured_content["title"] == "Logged in"
    login, *refreshes = grants
    assert (login["grant_type"], login["resource"], len(visits)) == (["authorization_code"], [helpdesk.url], 1)
    assert "code_verifier" in login
    assert {grant["grant_type"][0] for grant in refreshes} == {"refresh_token"}
