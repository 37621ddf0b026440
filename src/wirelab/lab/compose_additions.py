"""What the lab adds to the user's Compose file: replicas, nginx, and the variables that only it knows."""

import os
from collections.abc import Mapping
from typing import Any

from wirelab._util.errors import InputError
from wirelab.lab.containers import HOST_FROM_CONTAINER, authority_mounts
from wirelab.lab.replicas import NGINX_COMMAND, NGINX_PORT
from wirelab.lab.targets import Endpoint

Service = dict[str, Any]  # as `docker compose config` prints it, where a dollar is written twice

_NGINX_IMAGE = "nginx:stable"


def with_environment(env: Mapping[str, str]) -> Service:
    service: Service = {"environment": {name: value.replace("$", "$$") for name, value in env.items()}}
    if any(HOST_FROM_CONTAINER in value for value in env.values()):
        service["extra_hosts"] = [f"{HOST_FROM_CONTAINER}=host-gateway"]
    return service | ({"volumes": mounts} if (mounts := authority_mounts(env)) else {})


def inner_port(endpoint: Endpoint, service: Service) -> int:
    if not service.get("ports"):
        raise InputError(f"the service {endpoint.service} publishes no port, so the lab cannot tell where it listens")
    return int(service["ports"][0]["target"])


def replicated(
    endpoint: Endpoint, original: Service, added: Service, project: str, takes_port: bool
) -> dict[str, Service]:
    """A copy of the service for each replica, and nginx. With `takes_port`, nginx publishes the original's port."""
    replica = {key: value for key, value in original.items() if key not in ("container_name", "scale")}
    replica["deploy"] = {key: value for key, value in replica.get("deploy", {}).items() if key != "replicas"}
    replica["environment"] = {**replica.get("environment", {}), **added["environment"]}
    replica["extra_hosts"] = [*replica.get("extra_hosts", ()), *added.get("extra_hosts", ())]
    replica["volumes"] = [*replica.get("volumes", ()), *added.get("volumes", ())]
    replica["ports"] = [f"127.0.0.1::{inner_port(endpoint, original)}"]  # for the lab to see when it is ready
    replica["networks"] = dict.fromkeys(original.get("networks", ()))
    first, *others = endpoint.replica_names
    copy = replica
    if "build" in replica:  # only once, as builds that run side by side fight over the image's name
        copy = {key: value for key, value in replica.items() if key != "build"}
        copy |= {"image": replica.get("image", f"{project}-{first}"), "pull_policy": "never"}
        copy["depends_on"] = {**replica.get("depends_on", {}), first: {"condition": "service_started"}}
    nginx = {
        "image": os.environ.get("WIRELAB_NGINX_IMAGE", _NGINX_IMAGE),
        "entrypoint": ["sh", "-c", NGINX_COMMAND],
        "ports": [{**original["ports"][0], "target": NGINX_PORT} if takes_port else f"127.0.0.1::{NGINX_PORT}"],
        "networks": replica["networks"],
        "user": "10001:10001",
        "read_only": True,
        "tmpfs": ["/tmp"],
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges:true"],
        "init": True,
        "stop_signal": "SIGTERM",
    }
    return {first: replica, **dict.fromkeys(others, copy), endpoint.balancer_name: nginx}
