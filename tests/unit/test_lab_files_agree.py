"""The demo's lab.yaml and compose.yaml describe the same servers, and every container is hardened."""

import re
from urllib.parse import urlsplit

import pytest
from ruamel.yaml import YAML

from scripts import network_lab
from tests.support import ROOT
from wirelab.lab.config import load_lab

LAB = YAML(typ="safe").load(ROOT / "lab.yaml")
PAIR = LAB["servers"].pop("sentiment-pair")
SERVICES = YAML(typ="safe").load(ROOT / "compose.yaml")["services"]
BUILDER = SERVICES.pop("image")
DATABASE = SERVICES.pop("billing-db")
# Wirelab itself, from the top Dockerfile. These are no part of the lab.
TOOLS = {name: SERVICES.pop(name) for name in list(SERVICES) if SERVICES[name]["image"] != BUILDER["image"]}
SUFFIXES = {"stdio": "stdio", "sse": "sse", "streamable-http": "http"}
ENDPOINTS = [
    (server, transport) for server, keys in LAB["servers"].items() for transport in SUFFIXES if transport in keys
]
LISTENERS = [name for name in SERVICES if "ports" in SERVICES[name]]


def test_both_files_name_the_same_services():
    named = [LAB["servers"][server][transport]["service"] for server, transport in ENDPOINTS]
    assert named == [f"{server}-{SUFFIXES[transport]}" for server, transport in ENDPOINTS]
    assert sorted([*named, LAB["issuer"]["service"], LAB["hooks"]["billing-sql"]["service"]]) == sorted(SERVICES)


@pytest.mark.parametrize(("server", "transport"), ENDPOINTS)
def test_both_backends_run_the_same_program(server, transport):
    endpoint = LAB["servers"][server][transport]
    service = SERVICES[endpoint["service"]]
    program = f"-m services.{server} --transport {transport}"
    if transport == "stdio":
        assert (endpoint["command"], service["command"]) == ("${python} " + program, f"python {program}")
        assert service["profiles"] == ["stdio"]
        assert "ports" not in service
    else:
        assert endpoint["command"] == "${python} " + program + " --port ${port}"
        assert service["command"] == f"python {program} --host 0.0.0.0"
        assert endpoint["url"] == "http://127.0.0.1:${port}" + ("/sse" if transport == "sse" else "/mcp")
        assert ("profiles" in service) == LAB["servers"][server].get("optional", False)
    assert set(endpoint.get("env", ())) <= set(service.get("environment", ()))


@pytest.mark.parametrize("transport", ["sse", "streamable-http"])
def test_the_pair_is_two_of_the_sentiment_server(transport):
    assert PAIR[transport] == {**LAB["servers"]["sentiment"][transport], "replicas": 2, "balance": "sticky"}


@pytest.mark.parametrize("name", SERVICES | TOOLS)
def test_every_service_is_hardened(name):
    service = (SERVICES | TOOLS)[name]
    assert service["user"] == "10001:10001"
    assert service["read_only"] is service["init"] is True
    assert service["cap_drop"] == ["ALL"]
    assert service["security_opt"] == ["no-new-privileges:true"]
    assert {"mem_limit", "pids_limit"} <= set(service)
    assert not {"privileged", "cap_add", "pid", "devices", "container_name"} & set(service)
    offline = ("sentiment-stdio", "showcase-stdio", "helpdesk-stdio")
    assert service.get("network_mode") == ("none" if name in offline else None)
    assert service.get("volumes", []) == (["helpdesk:/data"] if name.startswith("helpdesk") else [])


def test_the_database_is_hardened_too_and_publishes_no_port():
    assert (DATABASE["user"], DATABASE["read_only"], DATABASE["cap_drop"]) == ("999:999", True, ["ALL"])
    assert not {"ports", "volumes", "cap_add", "privileged"} & set(DATABASE)


def test_the_databases_log_leaves_room_in_its_memory():
    [megabytes] = re.findall(r"max_wal_size=(\d+)MB", DATABASE["command"])
    assert 4 * int(megabytes) <= int(DATABASE["mem_limit"].removesuffix("m"))


@pytest.mark.parametrize("name", LISTENERS)
def test_a_listener_has_a_health_check_and_one_movable_loopback_port(name):
    service = SERVICES[name]
    [port] = service["ports"]
    assert re.fullmatch(rf"127\.0\.0\.1:\$\{{{name.upper().replace('-', '_')}_PORT:-\d+\}}:8000", port)
    assert service["environment"]["ALLOWED_HOSTS"] == name
    assert (ROOT / service["healthcheck"]["test"][-1]).is_file()


@pytest.mark.parametrize("name", TOOLS)
def test_a_tool_waits_for_its_profile_and_publishes_only_on_loopback(name):
    assert TOOLS[name]["profiles"]
    assert all(port.startswith("127.0.0.1:") for port in TOOLS[name].get("ports", []))


def test_the_tools_lab_reaches_every_listener_by_its_name(tmp_path):
    network_lab.main(ROOT / "lab.yaml", tmp_path / "lab.yaml")
    lab = load_lab(tmp_path / "lab.yaml")
    wanted = [f"{name}:8000" for name in LISTENERS if name != "billing-http"]  # which needs the lab's stub
    assert sorted(urlsplit(endpoint.url).netloc for endpoint in lab.endpoints) == sorted(wanted)
    assert not any(endpoint.command or endpoint.service for endpoint in lab.endpoints)
    assert list(lab.identities) == list(LAB["identities"])


def test_default_ports_differ():
    assert len({SERVICES[name]["ports"][0].partition(":-")[2] for name in LISTENERS}) == len(LISTENERS)


def test_one_service_builds_the_image_for_all():
    assert (BUILDER["build"], BUILDER["scale"]) == ("services", 0)
    for service in SERVICES.values():
        assert (service["image"], service.get("build")) == (BUILDER["image"], None)
        assert "image" in service["depends_on"]


@pytest.mark.parametrize("name", ["helpdesk-sse", "helpdesk-http"])
def test_tokens_name_the_published_addresses(name):
    def published(service):
        return "http://" + SERVICES[service]["ports"][0].removesuffix(":8000")

    environment = SERVICES[name]["environment"]
    assert environment["ISSUER_URL"] == published("issuer") == SERVICES["issuer"]["command"].split("--url ")[1]
    assert environment["PUBLIC_URLS"].split(",")[0] == published(name)


def test_the_images_dependencies_are_pinned_with_no_address():
    lines = [line.partition("#")[0].strip() for line in (ROOT / "services/requirements.txt").read_text().splitlines()]
    assert any(lines)
    assert [line for line in lines if line and not re.fullmatch(r"[\w.-]+==[\w.]+", line)] == []
