"""The keys of lab.yaml, format 1. Their descriptions go into the reference and the schema for editors."""

from typing import Any, Literal

from wirelab._util import limits
from wirelab._util.models import Field, Strict, Versioned

Scalar = str | int | float | bool


class ProgramModel(Strict):
    command: str | list[Scalar] = Field("", description="Starts the program, without a shell")
    service: str = Field("", description="A Compose service, used in place of command when an engine answers")
    image: str = Field("", description="Runs it from this image; command is then the container's")
    env: dict[str, Scalar] = Field({}, description="Added to the command's environment")
    cwd: str = Field(".", description="The command's folder")


class DataModel(Strict):
    disposable: bool = Field(False, description="Generated calls may change and destroy its data")
    reset: str = Field("", description="The hook that gives it fresh data")


class HelperModel(ProgramModel, DataModel):
    url: str = Field("", description="What ${helpers.NAME.url} gives, in any scheme. It may hold ${port}")
    stub: bool = Field(False, description="The built-in stub, which answers as a scenario says")
    openapi: str = Field("", description="Its OpenAPI description, a file or a URL, to which requests are held")
    recording: str = Field("", description="A HAR file with its answers, which `run --update` writes")
    intercept: bool = Field(False, description="Its address is fixed in the server's code: use the proxy variables")


class EndpointModel(ProgramModel):
    url: str = Field("", description="${port} is a free port, or the one that Compose published")
    replicas: int = Field(1, ge=1, le=limits.REPLICAS, description="So many copies, behind one address")
    balance: Literal["round-robin", "sticky"] = Field("round-robin", description="By request, or by session")
    ca: str = Field("", description="A PEM file with an authority to trust, besides the system's")
    cert: str = Field("", description="A PEM file with the client's certificate")
    key: str = Field("", description="A PEM file with the certificate's key, unless that file holds it too")
    headers: dict[str, Scalar] = Field({}, description="Sent with every request")


class ServerModel(DataModel):
    stdio: EndpointModel | None = Field(None, description="A transport")
    sse: EndpointModel | None = Field(None, description="A transport")
    streamable_http: EndpointModel | None = Field(None, alias="streamable-http", description="A transport")
    identity: str | None = Field(None, description="Who a step without `as` is")
    optional: bool = Field(False, description="Left out of `wirelab up` unless it is named")


class IdentityModel(Strict):
    token: str | None = Field(None, description="A bearer token")
    headers: dict[str, Scalar] = Field({}, description="Headers that prove who calls")
    client_id: str | None = Field(None, description="For the client credentials grant, or for a login")
    client_secret: str | None = Field(None, description="That client's secret")
    private_key: str | None = Field(None, description="In PEM, to sign the client's assertion in place of a secret")
    algorithm: str = Field("RS256", description="Of the private key")
    token_endpoint_auth_method: Literal["client_secret_basic", "client_secret_post"] | None = Field(
        None, description="Else each is tried"
    )
    scopes: list[str] = Field([], description="By default, those that the server's 401 names")
    issuer: str | None = Field(None, description="The authorization server, in place of the one that the server names")
    token_url: str | None = Field(None, description="The token endpoint, in place of discovery")
    audience: str | None = Field(None, description="Sent with the token request, as Auth0 wants")
    resource: str | Literal[False] | None = Field(None, description="In place of the server's own; false sends none")
    login: str | None = Field(None, description="The name of a login that `wirelab login --as` stores")
    claims: dict[str, Any] | None = Field(None, description="For the lab's issuer to sign")
    expires_in: int | None = Field(None, description="Seconds; negative for a token that has expired")
    not_before: int | None = Field(None, description="Seconds until the token becomes valid")
    sign: Literal["current", "none", "foreign"] | None = Field(None, description="Which key signs the token")
    rotate: bool = Field(False, description="The issuer rotates its key before it signs")
    tenant: str | None = Field(None, description="Identities of different tenants must never see each other's data")
    renew: bool = Field(True, description="Whether a token that runs out is replaced")


class GateLoadModel(Strict):
    scenario: str = Field(description="The scenario file that each user plays, over and over")
    users: int = Field(4, ge=1, le=limits.LOAD_USERS, description="Users at once")
    duration: float = Field(3, ge=0.1, le=limits.SECONDS, description="Seconds, for each case")
    max_p95: float | None = Field(None, ge=0, description="Fail if the 95th percentile is more milliseconds")
    both_eras: bool = Field(False, description="Load each transport in both eras, not only the first that it speaks")


class GateModel(Strict):
    tools: str | list[str] | None = Field(None, description="What check and fuzz may call: none, read-only, all, names")
    scenarios: str | None = Field(None, description="A file or folder; by default `scenarios`, if that exists")
    contract: str | None = Field(
        None, description="A snapshot, or a folder with a NAME.json for each server; by default `contract.json`"
    )
    accept: str | None = Field(None, description="The changes to the contract that pass, as for `compare --accept`")
    baseline: str | None = Field(None, description="The findings that pass; by default `baseline.json`")
    ignore: list[str] = Field([], description="Rules to leave out of the verdict")
    seed: int = Field(0, ge=0, description="For fuzz: the same seed gives the same calls")
    fuzz_duration: float | None = Field(None, gt=0, le=limits.SECONDS, description="Seconds, as for `fuzz --duration`")
    load: GateLoadModel | None = Field(None, description="A load test, which runs last and alone")


class LabModel(Versioned):
    compose: str | None = Field(None, description="The Compose file, if it has an unusual name or place")
    issuer: EndpointModel | None = Field(None, description="Your own issuer, in place of the built-in one")
    helpers: dict[str, HelperModel] = Field({}, description="What the servers need, such as a database")
    hooks: dict[str, str | list[Scalar] | ProgramModel] = Field({}, description="The programs that a scenario may run")
    servers: dict[str, ServerModel] = Field({}, description="By name, each with one or more transports")
    identities: dict[str, IdentityModel] = Field({}, description="Who may call, by name")

    gate: GateModel | None = Field(None, description="What `wirelab gate` does")
