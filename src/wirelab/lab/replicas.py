"""Several copies of a server behind one address, and the two balancers that can stand in front of them.

A balancer sends new requests to a pool: `all`, `without_N` while replica N is restarted, or `only_N`.
"""

import contextlib
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from time import sleep
from urllib.parse import urlsplit

from wirelab._util.errors import Unreachable
from wirelab._util.files import write_file
from wirelab._util.parallel import side_by_side
from wirelab._util.text import one_line
from wirelab.lab.containers import container_address, docker
from wirelab.lab.servers import RunningServer

NGINX_PORT = 8080
# It waits for its configuration, which names addresses that the replicas have only once they run.
NGINX_COMMAND = (
    "until [ -f /tmp/nginx.conf ]; do sleep 0.1; done; exec nginx -e stderr -c /tmp/nginx.conf -g 'daemon off;'"
)
_INSTALL_CONFIGURATION = """
cat >/tmp/new.conf
if ! cmp -s /tmp/new.conf /tmp/nginx.conf; then
    mv /tmp/new.conf /tmp/nginx.conf
    if [ -s /tmp/nginx.pid ]; then nginx -e stderr -c /tmp/nginx.conf -s reload && sleep 0.5; fi
fi
"""
_CHOOSE_POOL = 'touch "/tmp/pool-$1"; for file in /tmp/pool-*; do [ "$file" = "/tmp/pool-$1" ] || rm "$file"; done'
_DRAIN_SECONDS = 0.5  # for requests on their way to arrive. Those under way are the server's own to finish.


class ReplicaSet(RunningServer):
    """Looks like one server, at the balancer's port."""

    def __init__(self, name: str, balancer: RunningServer, replicas: Sequence[RunningServer]) -> None:
        self.name, self.port = name, balancer.port
        self._balancer, self._replicas = balancer, replicas

    @abstractmethod
    def _use_pool(self, pool: str) -> None: ...

    def _find_replicas(self) -> None:
        """Tells the balancer where they are. A process keeps its port, but a container may come back elsewhere."""

    @property
    def replicas(self) -> Sequence[RunningServer]:
        return self._replicas

    def why_stopped(self) -> str:
        stopped = ((member.name, member.why_stopped()) for member in (self._balancer, *self._replicas))
        return next((f"has lost {name}, which {why}" for name, why in stopped if why), "")

    def log(self) -> str:
        members = (self._balancer, *self._replicas)
        return "".join(f"{member.name} | {line}\n" for member in members for line in member.log().splitlines()[-50:])

    def act(self, action: str) -> None:
        for replica in self._replicas:
            replica.act(action)

    def environment(self) -> dict[str, str]:
        return self._replicas[0].environment()

    def wait_until_it_answers(self, url: str) -> None:
        side_by_side(lambda replica: replica.wait_until_it_answers(_at_port(url, replica.port)), self._replicas)
        self._find_replicas()
        self._use_pool("all")
        self._balancer.wait_until_it_answers(url)

    def wait_for_replica(self, replica: RunningServer, url: str) -> None:
        replica.wait_until_it_answers(_at_port(url, replica.port))
        self._find_replicas()

    @contextlib.contextmanager
    def without(self, replica: RunningServer) -> Iterator[None]:
        with self._pool(f"without_{self._replicas.index(replica) + 1}"):
            sleep(_DRAIN_SECONDS)
            yield

    def first_replica_only(self) -> contextlib.AbstractContextManager[None]:
        return self._pool("only_1")

    @contextlib.contextmanager
    def _pool(self, pool: str) -> Iterator[None]:
        self._use_pool(pool)
        try:
            yield
        finally:
            self._use_pool("all")


class ProcessReplicas(ReplicaSet):
    """Behind the built-in balancer."""

    def __init__(self, name: str, balancer: RunningServer, replicas: Sequence[RunningServer], pool_file: Path) -> None:
        super().__init__(name, balancer, replicas)
        self._pool_file = pool_file

    def _use_pool(self, pool: str) -> None:
        write_file(self._pool_file, pool)


class NginxReplicas(ReplicaSet):
    def __init__(
        self, name: str, balancer: RunningServer, replicas: Sequence[RunningServer], affinity: str, replica_port: int
    ) -> None:
        super().__init__(name, balancer, replicas)
        self._affinity, self._replica_port = affinity, replica_port
        self._hosts: dict[str, str] = {}

    def _use_pool(self, pool: str) -> None:
        self._run(_CHOOSE_POOL, pool)

    def _find_replicas(self) -> None:
        for replica in self._replicas:  # one that is down has no address, and is likely to get its last one again
            self._hosts[replica.name] = container_address(replica.container or "") or self._hosts.get(
                replica.name, replica.name
            )
        addresses = [f"{host}:{self._replica_port}" for host in self._hosts.values()]
        self._run(_INSTALL_CONFIGURATION, stdin=_nginx_configuration(self.name, self._affinity, addresses))

    def _run(self, script: str, *arguments: str, stdin: str = "") -> None:
        ran = docker("exec", "-i", self._balancer.container or "", "sh", "-c", script, "sh", *arguments, stdin=stdin)
        if ran.returncode:
            raise Unreachable(
                f"{self._balancer.name} could not be configured: {one_line(ran.stderr)}", self._balancer.log()
            )


def _nginx_configuration(name: str, affinity: str, addresses: Sequence[str]) -> str:
    from jinja2 import Template

    pools: list[tuple[str, Sequence[str], Sequence[str]]] = [("all", addresses, ())]
    for index, address in enumerate(addresses):
        others = [*addresses[:index], *addresses[index + 1 :]]
        pools += [(f"without_{index + 1}", others, ()), (f"only_{index + 1}", [address], others)]
    text = Path(__file__).with_name("nginx.conf").read_text(encoding="utf-8")
    values = {"name": name, "affinity": affinity, "addresses": addresses, "pools": pools, "port": NGINX_PORT}
    rendered: str = Template(text, trim_blocks=True, keep_trailing_newline=True).render(values)
    return rendered


def _at_port(url: str, port: int) -> str:
    return urlsplit(url)._replace(netloc=f"127.0.0.1:{port}").geturl()
