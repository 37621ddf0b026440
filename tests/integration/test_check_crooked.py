"""The probes of tasks, views, answers, second clients, declarations and logins, on faults and their twins."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers.crooked.web import crooked
from tests.support.crooked_rules import CASES, HANDSHAKE, PROBE_MODULES, STATELESS
from wirelab.check import causes, registry
from wirelab.check.examination import Examination
from wirelab.check.probes import authorization
from wirelab.check.probes.answers import filled_form
from wirelab.check.probes.app_pages import blocked_in
from wirelab.check.probes.server import CheckSettings, Server, ServerAccess
from wirelab.explore.tool_choice import parse_choice
from wirelab.lab.connector import Connector
from wirelab.protocol.rules.registry import families_in
from wirelab.protocol.transports.base import Address

FAMILIES = [each for name in ("lists", *PROBE_MODULES) for each in families_in(f"{registry.PROBES}.{name}")]
ROWS = [(tools, switches, era, rule) for tools in CASES for switches, eras, rule in CASES[tools] for era in eras]
OAUTH, OPENID = "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"


def examination(origin, revision=HANDSHAKE, tools="none", headers=(), timeout=None, query="", **subject):
    connector = Connector(Address("streamable-http", f"{origin}/mcp{query}", dict(headers)))
    settings = CheckSettings(parse_choice(tools), risky=True, timeout=timeout)
    return Examination(Server(ServerAccess(connector, **subject), settings, revision))


def found_by(examined):
    seen = [each for _, each in causes.violations(examined)]
    return ", ".join(sorted({f"{each.rule.id} {each.rule.level}" for each in seen})), [each.message for each in seen]


def run(tools, switches, revision, **how):
    with crooked(*switches.split()) as (origin, app):
        examined = examination(origin, revision, tools, timeout=5 if "hangs" in switches else None, **how)
        assert examined.open(True, lambda: False)
        examined.run()
        assert not app.wiped, "a confirmation was given to a tool that writes"
        return found_by(examined)


@pytest.fixture(scope="module", autouse=True)
def only_these_probes():
    """The others take most of the time, and this server is too plain for them. The first calls are needed."""
    from wirelab.check.probes import calls
    from wirelab.check.probes.base import ProbeFamily, Stage

    first_calls = ProbeFamily("First calls")
    first_calls.probes(Stage.CALLS)(lambda server: (each for each in calls.shared(server) if each.cause == "call"))
    registry.all_rules()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry, "families_in", lambda _: [first_calls, *FAMILIES])
        yield


@pytest.fixture(scope="module")
def findings(request, only_these_probes):
    """A check mostly waits, so the selected cases run side by side."""
    items = [item for item in request.session.items if item.path == request.path and "findings" in item.fixturenames]
    rows = [item.callspec.params["row"] for item in items]
    with ThreadPoolExecutor(4) as pool:
        yield {row: pool.submit(run, *row[:3]) for row in rows}
        pool.shutdown(cancel_futures=True)


@pytest.mark.parametrize(
    "row", ROWS, ids=lambda row: f"{row[1] or 'sound-' + row[0][:8]}-{row[2][:4]}".replace(" ", "+")
)
def test_a_switch_draws_its_finding_and_no_other(row, findings):
    rules, messages = findings[row].result()
    assert rules == row[3], messages


@pytest.mark.parametrize("revision", [HANDSHAKE, STATELESS])
@pytest.mark.parametrize(("switch", "rule"), [("login", ""), ("login tasks-of-all", "task-shared fail")])
def test_another_users_task(revision, switch, rule):
    rules, messages = run("build", switch, revision, headers={"authorization": "Bearer ann"}, mint=lambda _: "bob-1")
    assert rules == rule, messages


def test_a_server_that_ignores_the_token_has_no_users_to_keep_apart():
    assert run("build", "tasks-of-all", STATELESS, headers={"authorization": "Bearer ann"}, mint=str)[0] == ""


def test_a_client_with_the_same_key_in_its_url_is_no_stranger_to_a_task():
    assert run("build", "numbered-tasks tasks-of-all", HANDSHAKE, query="?token=k3y-of-ann")[0] == ""


@pytest.mark.parametrize("choices", [{"enum": ["yes", "no"]}, {"oneOf": [{"const": "yes"}, {"const": "no"}]}])
def test_a_tool_that_may_write_is_told_no(choices):
    form = {"type": "object", "properties": {"sure": {"type": "string", **choices}}, "required": ["sure"]}
    assert filled_form({"name": "wipe"}, form) == {"sure": "no"}


def login(path=OAUTH, tenant="", status=None, **changes):
    """Follows the 401 of a server whose authorization server, on another port, has this metadata."""
    with crooked() as (origin, app), crooked() as (other, issuer):
        endpoints = {"authorization_endpoint": f"{other}/authorize", "token_endpoint": f"{other}/token"}
        offers = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
        document = {"issuer": other + tenant, **endpoints, **offers, "registration_endpoint": f"{other}/register"}
        changes = {key: value(other) if callable(value) else value for key, value in changes.items()}
        issuer.documents[path] = status or {key: value for key, value in (document | changes).items() if value != ()}
        issuer.documents["/resource"] = {"resource": f"{origin}/mcp", "authorization_servers": [other + tenant]}
        app.documents["/"], app.metadata_url = 404, f"{other}/resource"
        examined = examination(origin, headers={"x-tenant": "acme"})
        examined.failure = True  # as when the opening was refused
        examined.run_one_by_one(list(authorization.apart(examined.server))[:1])
        assert len(issuer.requests) > 1
        assert not any("x-tenant" in headers for _, headers in issuer.requests)
        return found_by(examined)[0], examined.server.notes


LOGINS = [
    ({}, ""),
    ({"path": OPENID}, ""),
    ({"path": f"{OAUTH}/a", "tenant": "/a"}, ""),
    ({"path": f"/a{OPENID}", "tenant": "/a"}, ""),
    ({"tenant": "/"}, ""),
    ({"grant_types_supported": ["client_credentials"], "code_challenge_methods_supported": ()}, ""),
    ({"tenant": "/a"}, "issuer-undiscoverable fail"),
    ({"issuer": lambda other: f"{other}/"}, "issuer-mismatch fail"),
    ({"code_challenge_methods_supported": ["plain"]}, "issuer-metadata fail"),
    ({"token_endpoint": "/token"}, "issuer-metadata fail"),
    ({"response_types_supported": ()}, "issuer-metadata fail"),
    ({"scopes_supported": None}, "issuer-metadata warn"),
    ({"token_endpoint": "http://login.example.com/token"}, "auth-without-tls fail"),  # judged by its form, not asked
]


@pytest.mark.parametrize(("metadata", "rule"), LOGINS)
def test_the_chain_from_a_401_is_followed_without_the_users_headers(metadata, rule):
    assert login(**metadata) == (rule, [])


def test_an_authorization_server_that_is_down_gets_a_note_and_no_verdict():
    rules, notes = login(status=503)
    assert (rules, "was not judged: it answered HTTP 503" in notes[0]) == ("", True)


def test_every_rule_of_these_probes_is_tried():
    tried = {each.split()[0] for row in [*ROWS, *LOGINS] for each in row[-1].split(", ") if each}
    assert {rule.id for family in FAMILIES[1:] for rule in family.rules} <= tried


@pytest.mark.parametrize(
    ("page", "key", "allowed", "refused"),
    [
        (
            '<script src="https://a.example.com/x.js">',
            "resourceDomains",
            "https://*.example.com",
            "https://example.com",
        ),
        ('<link rel=stylesheet href="//a.example/x.css">', "resourceDomains", "a.example", "https://b.example"),
        ("<style>@import 'https://a.example/x';</style>", "resourceDomains", "https:", "wss://a.example"),
        ('<script>import x from "https://a.example/x"</script>', "resourceDomains", "https://a.example/", ""),
        ("<script>fetch('https://a.example/x')</script>", "connectDomains", "*", "https://a.example.com"),
        ('<iframe src="http://a.example:8/"></iframe>', "frameDomains", "http://a.example:8", "https://a.example:8"),
    ],
)
def test_a_view_may_use_only_the_origins_that_it_declares(page, key, allowed, refused):
    assert [len(list(blocked_in(page, {key: [source]}))) for source in (allowed, refused)] == [0, 1]


def test_a_relative_url_is_blocked_and_a_link_or_a_comment_is_not():
    page = '<a href="https://a.example">a</a><script>\n// fetch("https://a.example")\n</script><script src="/main.js">'
    assert list(blocked_in(page, {})) == ["loads /main.js, a relative URL that leads nowhere in a host"]
