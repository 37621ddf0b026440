"""Rewrites lab.yaml as a container on the Compose network sees it: python network_lab.py SOURCE DESTINATION

Such a container can start nothing. It finds each server running under its service's name, and has no stdio.
The scenarios beside DESTINATION that name a server which it cannot have are removed.
"""

import sys
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML


def by_service_name(endpoint: dict[str, Any]) -> dict[str, str]:
    return {"url": endpoint["url"].replace("127.0.0.1:${port}", f"{endpoint['service']}:8000")}


def main(source: Path, destination: Path) -> None:
    yaml = YAML()
    lab = yaml.load(source)
    lab["issuer"] = by_service_name(lab["issuer"])
    # Replicas, their balancer, the stub and hooks exist only when Wirelab starts them.
    del lab["servers"]["sentiment-pair"], lab["servers"]["billing"], lab["helpers"], lab["hooks"]
    for server in lab["servers"].values():
        server.pop("stdio", None)
        for transport in server.keys() & {"sse", "streamable-http"}:
            server[transport] = by_service_name(server[transport])
    yaml.dump(lab, destination)
    for path in (destination.parent / "scenarios").rglob("*.mcp.yaml"):
        if yaml.load(path).get("server") not in (None, *lab["servers"]):
            path.unlink()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
