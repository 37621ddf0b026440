"""Gives containers a helper's address in a form that works from inside, where loopback is not this machine's."""

from urllib.parse import urlsplit

from wirelab.lab.compose_backend import ComposeServer
from wirelab.lab.containers import HOST_FROM_CONTAINER, bridge_address
from wirelab.lab.process_backend import ProcessBackend
from wirelab.lab.servers import Server, is_taken, local_port
from wirelab.lab.targets import built_in


def url_in_container(url: str, neighbour: Server | None, processes: ProcessBackend, keep: bool, folder: str) -> str:
    """Rewrites a URL on loopback, and starts a relay for it if need be.

    `neighbour` is the helper's server, if the container is a Compose service and so may share its network.
    """
    if not (port := local_port(url)):
        return url
    if isinstance(neighbour, ComposeServer):
        place = f"{neighbour.name}:{neighbour.inner_port or port}"
    else:
        place = f"{HOST_FROM_CONTAINER}:{port}"
        if (bridge := bridge_address()) and not is_taken(relayed := f"tcp://{bridge}:{port}"):
            relay = processes.start(built_in(f"relay-{port}", "relay", "", [bridge, str(port), folder]), {}, keep)
            relay.wait_until(lambda: is_taken(relayed), f"listen on {bridge}")
    login, at, _ = urlsplit(url).netloc.rpartition("@")
    return urlsplit(url)._replace(netloc=f"{login}{at}{place}").geturl()
