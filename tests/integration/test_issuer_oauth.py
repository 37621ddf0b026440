import base64
import hashlib
import subprocess
import sys
from urllib.parse import parse_qsl, urlsplit

import jwt
import pytest

from tests.support import ROOT
from tests.support.demo_servers import client, running

RESOURCE = "http://127.0.0.1:1/mcp"
CALLBACK = "http://127.0.0.1:1/callback"
VERIFIER = "v" * 43
ROBOT = ("lab-robot", "lab-only-not-a-secret")


@pytest.fixture(scope="module")
def http():
    with running("-m", "services.issuer") as issuer, client() as http:
        http.base_url = issuer.origin
        yield http
        assert "Traceback" not in issuer.log()


@pytest.fixture
def app(http):
    return register(http)


def register(http):
    metadata = {"redirect_uris": [CALLBACK], "token_endpoint_auth_method": "none"}
    return http.post("/register", json=metadata).json()["client_id"]


def claims(http, response):
    """Verified as a user's own server would: from the metadata, through the published keys."""
    token = response.raise_for_status().json()["access_token"]
    metadata = http.get("/.well-known/oauth-authorization-server").json()
    key = jwt.PyJWKSet.from_dict(http.get(metadata["jwks_uri"]).json())[jwt.get_unverified_header(token)["kid"]]
    return jwt.decode(token, key, ["RS256"], issuer=metadata["issuer"], audience=RESOURCE)


def authorize(http, app, **changes):
    challenge = base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest()).decode().rstrip("=")
    query = {"response_type": "code", "client_id": app, "code_challenge": challenge, "resource": RESOURCE}
    query |= {"scope": "own:read own:write", "state": "s", **changes}
    response = http.get("/authorize", params={name: value for name, value in query.items() if value})
    return dict(parse_qsl(urlsplit(response.headers["location"]).query))


def redeem(http, app, code, **changes):
    form = {"grant_type": "authorization_code", "client_id": app, "code": code, "code_verifier": VERIFIER}
    return http.post("/token", data=form | changes)


def refresh(http, app, tokens, **changes):
    form = {"grant_type": "refresh_token", "client_id": app, "refresh_token": tokens.json()["refresh_token"]}
    return http.post("/token", data=form | changes)


def error(response):
    return response.status_code, response.json()["error"]


def test_client_credentials_in_the_header_or_the_form(http):
    form = {"grant_type": "client_credentials", "resource": RESOURCE, "scope": "own:read"}
    in_form = {"client_id": ROBOT[0], "client_secret": ROBOT[1]}
    for response in (http.post("/token", data=form, auth=ROBOT), http.post("/token", data=form | in_form)):
        token = claims(http, response)
        assert (token["sub"], token["scope"], token["exp"] - token["iat"]) == ("lab-robot", "own:read", 300)
        assert response.headers["cache-control"] == "no-store"
        assert "refresh_token" not in response.json()


@pytest.mark.parametrize(
    ("auth", "resource", "expected"),
    [
        (None, RESOURCE, (401, "invalid_client")),
        (("lab-robot", "wröng"), RESOURCE, (401, "invalid_client")),
        (("nobody", ROBOT[1]), RESOURCE, (401, "invalid_client")),
        *((ROBOT, bad, (400, "invalid_target")) for bad in ([], "/mcp", RESOURCE + "#x", [RESOURCE, RESOURCE + "2"])),
    ],
)
def test_client_credentials_refused(http, auth, resource, expected):
    form = {"grant_type": "client_credentials", "resource": resource}
    assert error(http.post("/token", data=form, auth=auth)) == expected


def test_a_code_works_once(http, app):
    answer = authorize(http, app)
    assert answer["state"] == "s"
    token = claims(http, redeem(http, app, answer["code"], resource=RESOURCE))
    assert (token["sub"], token["client_id"], token["scope"]) == ("lab-user", app, "own:read own:write")
    assert error(redeem(http, app, answer["code"])) == (400, "invalid_grant")


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"code_challenge": None}, "invalid_request"),
        ({"code_challenge_method": "plain"}, "invalid_request"),
        ({"response_type": "token"}, "unsupported_response_type"),
        ({"resource": None}, "invalid_target"),
    ],
)
def test_authorization_refused(http, app, change, expected):
    answer = authorize(http, app, **change)
    assert (answer["error"], answer.get("code")) == (expected, None)


def test_a_code_is_bound_to_its_verifier_client_and_resource(http, app):
    assert error(redeem(http, app, authorize(http, app)["code"], code_verifier="w" * 43)) == (400, "invalid_grant")
    assert error(redeem(http, register(http), authorize(http, app)["code"])) == (400, "invalid_grant")
    assert error(redeem(http, app, authorize(http, app)["code"], resource=RESOURCE + "2")) == (400, "invalid_target")


def test_a_refresh_may_narrow_but_not_widen(http, app):
    first = redeem(http, app, authorize(http, app)["code"])
    assert error(refresh(http, app, first, scope="more")) == (400, "invalid_scope")
    assert error(refresh(http, app, first, resource=RESOURCE + "2")) == (400, "invalid_target")
    second = refresh(http, app, first, scope="own:read")
    assert claims(http, second)["scope"] == "own:read"
    assert claims(http, refresh(http, app, second))["scope"] == "own:read own:write"


def test_replaying_a_refresh_token_ends_the_login(http, app):
    first = redeem(http, app, authorize(http, app)["code"])
    second = refresh(http, app, first).raise_for_status()
    assert error(refresh(http, app, first)) == (400, "invalid_grant")
    assert error(refresh(http, app, second)) == (400, "invalid_grant")


def test_plain_http_redirects_are_for_loopback_only(http):
    response = http.post("/register", json={"redirect_uris": ["http://app.example/callback"]})
    assert error(response) == (400, "invalid_redirect_uri")


def test_rotation_publishes_only_public_keys_that_are_still_needed(http):
    old = http.post("/lab/token", json={"resource": RESOURCE, "claims": {"sub": "old"}})
    unused, newest = (http.post("/lab/rotate").json()["kid"] for _ in range(2))
    keys = {key["kid"]: key for key in http.get("/jwks.json").json()["keys"]}
    assert unused not in keys
    assert set(keys[newest]) == {"kty", "use", "alg", "kid", "n", "e"}
    assert claims(http, old)["sub"] == "old"
    new = http.post("/lab/token", json={"resource": RESOURCE}).json()["access_token"]
    assert jwt.get_unverified_header(new)["kid"] == newest


@pytest.mark.parametrize(
    ("body", "named"),
    [("{", "JSON"), ("{}", "resource"), ('{"sign": "x"}', "sign"), ('{"expire_in": 1}', "expire_in")],
)
def test_a_bad_order_for_a_token_names_its_fault(http, body, named):
    response = http.post("/lab/token", content=body)
    assert response.status_code == 400
    assert named in response.json()["error_description"]


def test_a_web_page_cannot_order_a_token(http):
    order = {"resource": RESOURCE}
    assert http.post("/lab/token", json=order, headers={"Origin": "https://page.example"}).status_code == 403
    assert http.post("/lab/token", json=order, headers={"Host": "page.example"}).status_code == 421


def test_it_refuses_an_address_beyond_loopback():
    command = [sys.executable, "-m", "services.issuer", "--url", "http://issuer.example"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=90)
    assert result.returncode == 2
    assert "http://issuer.example is not http on loopback" in result.stderr
