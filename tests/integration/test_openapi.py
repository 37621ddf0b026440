"""OpenAPI descriptions: reading them, holding requests and stubs to them, and the API that is made from one."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest

from tests.support import ROOT
from wirelab._util.errors import InputError
from wirelab._util.yaml_file import read_yaml
from wirelab.lab.flags import LabSettings
from wirelab.lab.lab import Lab
from wirelab.lab.upstream.api import apis_of_flags
from wirelab.lab.upstream.messages import ApiRequest, ApiResponse
from wirelab.lab.upstream.openapi import Description

NOTES = ROOT / "tests/servers/notes.openapi.yaml"
pytestmark = pytest.mark.usefixtures("empty_folder")


@contextmanager
def stub_of(description):
    with Lab(None, LabSettings(upstreams=apis_of_flags([f"API={description}"]))) as lab:
        stub = lab.relays.start("API", "")
        with httpx2.Client(base_url=stub.url, trust_env=False, timeout=60) as http:
            yield stub, http


def test_it_remembers_what_it_was_sent():
    with stub_of(NOTES) as (stub, http):
        made = http.post("/v1/notes", json={"title": "Tea"})
        note = f"/v1/notes/{made.json()['id']}"
        assert (made.status_code, http.get(note).json()) == (201, made.json())
        assert http.patch(note, json={"state": "done"}).json() == made.json() | {"state": "done"}
        for title in ("Milk", "Jam"):
            http.post("/notes", json={"title": title})
        first = http.get("/notes?page_size=2").json()
        second = http.get("/notes", params={"page_size": 2, "cursor": first["next_cursor"]}).json()
        assert [entry["title"] for entry in first["data"] + second["data"]] == ["Tea", "Milk", "Jam"]
        assert (second["next_cursor"], second["total"]) == (None, 3)
        assert [entry["title"] for entry in http.get("/notes?state=done").json()["data"]] == ["Tea"]
        assert (http.delete(note).status_code, http.get(note).status_code) == (204, 404)
        assert http.get("/notes/nt_unheard").json()["id"] == "nt_unheard"
        assert [request for request in stub.take_requests() if "violation" in request] == []
        stub.begin_case("")
        assert "Milk" not in http.get("/notes").text


SHAPES = [
    {"type": "array", "items": {"type": "integer", "minimum": 500, "multipleOf": 7}},
    {"type": "object", "required": ["n"], "properties": {"n": {"type": "number", "exclusiveMaximum": 1, "minimum": 0}}},
    {"allOf": [{"properties": {"id": {"type": "integer"}}}, {"properties": {"at": {"format": "date-time"}}}]},
    {"oneOf": [{"type": "null"}, {"type": "object", "properties": {"kind": {"const": "a"}}, "required": ["kind"]}]},
    {"type": "object", "properties": {"code": {"type": "string", "minLength": 20, "maxLength": 22}}},
    {"type": "object", "properties": {"data": {"type": "object", "properties": {"id": {"format": "uuid"}}}}},
    {"properties": {"items": {"type": "array", "items": {}}, "meta": {"properties": {"next": {"type": "string"}}}}},
    {"type": "string", "pattern": "^[A-Z]{3}-\\d+$"},
    {"type": "object"},
]


def test_every_answer_fits_its_schema():
    paths = {}
    for number, schema in enumerate(SHAPES):
        operation = {"responses": {"200": {"description": "", "content": {"application/json": {"schema": schema}}}}}
        paths |= {f"/s{number}s{tail}": {"get": operation, "post": operation} for tail in ("", "/{id}", "/{id}/go")}
    Path("api.json").write_text(json.dumps({"openapi": "3.1.0", "paths": paths}))
    with stub_of("api.json") as (_, http):
        for operation in Description(str(Path("api.json").absolute())).operations:
            answer = http.request(operation.method, path := operation.template.replace("{id}", "x1"))
            request = ApiRequest(operation.method, path, {}, response=ApiResponse(200, answer.headers, answer.content))
            assert operation.violation(request, {}, of_response=True) is None, (path, answer.text)


def test_swaggers_file_and_the_type_in_an_example_are_no_unknown_types():
    schemas = {"Upload": {"type": "file"}, "parameters": {"type": "object", "example": {"items": {"type": "book"}}}}
    paths = {"/a": {"get": {"responses": {"204": {"description": ""}}}}}
    Path("api.json").write_text(json.dumps({"openapi": "3.0.3", "paths": paths, "components": {"schemas": schemas}}))
    with stub_of("api.json") as (_, http):
        assert http.get("/a").status_code == 204


@pytest.mark.parametrize(
    ("described", "given", "start"),
    [
        ("image/png", "image/png", b"\x89PNG"),
        ("image/*", "image/png", b"\x89PNG"),
        ("image/jpeg", "image/jpeg", b"\xff\xd8\xff"),
        ("image/webp", "image/webp", b"RIFF"),
        ("application/pdf", "application/pdf", b"%PDF-"),
        ("application/zip", "application/zip", b"PK"),
        ("text/plain", "text/plain", b"photo-"),
    ],
)
def test_a_file_is_of_the_type_that_it_is_given_as(described, given, start):
    answer = {"description": "", "content": {described: {"schema": {"type": "string", "format": "binary"}}}}
    paths = {"/photo": {"get": {"responses": {"200": answer}}}}
    Path("api.json").write_text(json.dumps({"openapi": "3.0.3", "paths": paths}))
    with stub_of("api.json") as (_, http):
        got = http.get("/photo")
        assert (got.headers["content-type"], got.content[: len(start)]) == (given, start)


@pytest.mark.parametrize(
    ("method", "target", "body", "status", "flaw"),
    [
        ("GET", "/notes?page_size=50&unlisted=1", None, 200, None),
        ("GET", "/notes?page_size=51", None, 400, ("query.page_size", "maximum")),
        ("GET", "/notes?page_size=many", None, 400, ("query.page_size", "type")),
        ("GET", "/notes?pageSize=5", None, 200, ("query.pageSize", "misspelt")),
        ("POST", "/notes", {"title": 5}, 400, ("body.title", "type")),
        ("POST", "/notes", {}, 400, ("body", "required")),
        ("GET", "/notes/a%2Fb", None, 200, None),
        ("GET", "/notes/a/b", None, 501, ("", "operation")),
        ("GET", "/v2/notes", None, 501, ("", "operation")),
    ],
)
def test_a_request_is_held_to_it(method, target, body, status, flaw):
    with stub_of(NOTES) as (stub, http):
        assert http.request(method, target, json=body).status_code == status
        violation = stub.take_requests()[0].get("violation")
        assert (violation and (violation["place"], violation["keyword"])) == flaw


@pytest.mark.parametrize(("described", "is_flaw"), [({"properties": {"query": {}}}, True), ({"type": "object"}, False)])
def test_a_query_parameter_in_the_body_breaks_it_only_if_the_body_is_described(tmp_path, described, is_flaw):
    search = {
        "parameters": [{"name": "size", "in": "query", "schema": {"type": "integer"}}],
        "requestBody": {"content": {"application/json": {"schema": described}}},
        "responses": {"200": {"description": "Found"}},
    }
    (path := tmp_path / "api.json").write_text(json.dumps({"openapi": "3.0.3", "paths": {"/search": {"post": search}}}))
    with stub_of(path) as (stub, http):
        http.post("/search", json={"size": 5})
        assert ("violation" in stub.take_requests()[0]) == is_flaw


@pytest.mark.parametrize(("encoding", "status"), [("utf-8", 201), ("latin-1", 400)])
def test_a_body_that_is_not_utf_8_breaks_it(encoding, status):
    with stub_of(NOTES) as (stub, http):
        body = '{"title": "Café"}'.encode(encoding)
        assert http.post("/notes", content=body, headers={"content-type": "application/json"}).status_code == status
        assert ("violation" in stub.take_requests()[0]) == (status == 400)


def test_a_routes_json_is_held_to_it_unless_it_is_an_error():
    note = {"id": "nt_1", "title": "Tea", "state": "open", "due": None}
    routes = [{"json": note}, {"json": {}, "status": 500}, {"text": "{}"}, {"json": note | {"title": None}}]
    with stub_of(NOTES) as (stub, http):
        for route in routes:
            stub.add_route(route)
            http.get("/notes/nt_1")
        places = [request["response"].get("violation", {}).get("place") for request in stub.take_requests()]
    assert places == [None, None, None, "body.title"]


def test_it_may_be_in_several_files_or_at_a_url():
    whole = read_yaml(NOTES).data
    Path("parts").mkdir()
    Path("parts/all.json").write_text(json.dumps({"components": whole.pop("components")}))
    Path("main.json").write_text(json.dumps(whole).replace('"#/', '"parts/all.json#/'))
    with stub_of(NOTES) as (host, _):
        for name in ("main.json", "parts/all.json"):
            host.add_route({"path": f"/{name}", "file": name})
        for location in ("main.json", f"{host.url}/main.json"):
            with stub_of(location) as (_, http):
                assert http.post("/notes", json={"title": "Tea"}).json()["state"] == "open"


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('parent: {$ref: "#', 'parent: {$ref: "ELSEWHERE/x.json#', "on another host, and is not fetched"),
        ("parent: {", "parent: {discriminator: {mapping: {a: ELSEWHERE/x}}, ", "on another host"),
        ('parent: {$ref: "#/components/schemas/Note', 'parent: {$ref: "#/components/Nte', "leads nowhere"),
        ('parent: {$ref: "#', 'parent: {$ref: "absent.yaml#', "absent.yaml cannot be read"),
        ("openapi: 3.0.3", "swagger: '2.0'", "convert this Swagger 2.0 file"),
        ("[{name: id, in: path,", "[{in: path,", "needs a `name`"),
        ("        due: {type: string,", "        due: {type: [string,", "not valid YAML"),
        ("due: {type: string,", "due: {type: strng,", "the type 'strng' is unknown"),
        ("due: {type: string,", "due: {type: [string, nil],", "the type 'nil' is unknown"),
    ],
)
def test_one_that_cannot_be_used_is_refused_with_the_place(old, new, said):
    with stub_of(NOTES) as (other_host, _):
        shutil.copy(NOTES, path := Path("api.yaml").absolute())
        path.write_text(path.read_text().replace(old, new.replace("ELSEWHERE", other_host.url)))
        with pytest.raises(InputError, match=r"api\.yaml:\d+") as refusal:
            Description(str(path))
        assert said in str(refusal.value)
        assert other_host.take_requests() == []


def test_a_type_outside_a_schema_may_be_anything():
    whole, other = read_yaml(NOTES).data, {"type": "card"}
    whole["components"]["securitySchemes"] = {"items": {"type": "http", "scheme": "bearer"}}
    whole["components"]["schemas"]["Payment"] = {
        "properties": {"type": {"type": "string"}, "items": {"type": ["array", "null"]}},
        "example": {"items": other},
        "examples": [{"items": other}],
        "x-form": {"schema": other},
    }
    Path("api.json").write_text(json.dumps(whole))
    assert Description("api.json").operations
