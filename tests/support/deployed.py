"""A lab of tests/servers/replica.py that runs on either backend, and the contract that both backends keep."""

import json
import shutil
import socket
import threading
import time
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import httpx2
import pytest

from tests.support import ROOT
from wirelab.lab.flags import ConnectionFlags
from wirelab.lab.opening import open_target
from wirelab.protocol.session import Options

HANDSHAKE, STATELESS = "2025-11-25", "2026-07-28"
_HOOK = "import json, os, sys; print(json.dumps([json.load(sys.stdin), os.environ['PAY_URL']])); sys.exit('no')"


def replica(transport="streamable-http", **keys):
    endpoint = {"url": "http://127.0.0.1:${port}/mcp", "command": "${python} -S replica.py ${port}", "service": "app"}
    return {transport: endpoint | keys}


def write_deployed(folder=Path(), compose=False, **top):
    """`top` holds keys of lab.yaml."""
    shutil.copy(ROOT / "tests/servers/replica.py", folder)
    (folder / "lab.yaml").write_text(json.dumps(top))
    if compose:
        (folder / "Dockerfile").write_text("FROM python:3.11-slim\nCOPY replica.py /\nENV LISTEN_ON=0.0.0.0\n")
        app = {"build": ".", "command": "python /replica.py 8000", "ports": ["127.0.0.1::8000"], "init": True}
        hook = {"image": "python:3.11-slim", "command": ["python", "-c", _HOOK]}
        (folder / "compose.yaml").write_text(json.dumps({"services": {"app": app, "other": app, "hook": hook}}))


def said(session, tool, **arguments):
    reply = session.request("tools/call", {"name": tool, "arguments": arguments}, Options(renew=False))
    return json.loads(reply.result["content"][0]["text"]) if reply.outcome == "ok" else reply.status or reply.describe()


class BackendContract:
    """A subclass names the `backend`."""

    @pytest.fixture(scope="class")
    @classmethod
    def opened(cls, tmp_path_factory):
        folder = tmp_path_factory.mktemp("deployed")
        env = {"PAY_URL": "${helpers.pay.url}"}
        write_deployed(
            folder,
            cls.backend == "compose",
            helpers={
                "pay": {"stub": True},
                "peer": replica(service="other", url="http://127.0.0.1:${port}/echo")["streamable-http"],
            },
            hooks={"tell": {"command": ["${python}", "-S", "-c", _HOOK], "service": "hook", "env": env}},
            servers={
                "spread": replica(replicas=2, env=env),
                "sticky": replica(replicas=2, balance="sticky") | replica("sse", replicas=2, balance="sticky"),
                "single": replica(env={"PAY_URL": "${helpers.peer.url}"}),
            },
        )
        flags = ConnectionFlags(lab_file=folder, backend=cls.backend)
        with open_target("spread", flags) as first:
            yield lambda name, transport="streamable-http": open_target(
                flags.finder.target(name, [transport]), flags, lab=first.lab
            )
            first.lab.undo()

    def test_requests_take_turns_and_arrive_as_they_were_sent(self, opened):
        url = urljoin(opened("spread").connector().address.url, "/echo/a%2Fb?x=1")
        with httpx2.Client(trust_env=False, timeout=30) as http:
            seen = [http.post(url, content=body).json() for body in (b"", b"x" * 3_000_000, iter([b"a", b"b"]), b"")]
        assert seen[0]["me"] == seen[2]["me"] != seen[1]["me"] == seen[3]["me"]
        assert [each["size"] for each in seen] == [0, 3_000_000, 2, 0]
        assert {(each["path"], each["host"]) for each in seen} == {("/echo/a%2Fb?x=1", urlsplit(url).netloc)}

    def test_a_sticky_session_keeps_to_its_replica_and_others_spread(self, opened):
        sessions = [opened("sticky").connect(HANDSHAKE) for _ in range(2)]
        seen = [{said(session, "whoami") for _ in range(4)} for session in sessions]
        assert [len(each) for each in seen] == [1, 1]
        assert len(seen[0] | seen[1]) == 2
        with opened("sticky").connect(STATELESS) as session:
            assert {said(session, "whoami") for _ in range(4)} == seen[0] | seen[1]

    def test_headers_with_odd_names_and_long_values_arrive(self, opened):
        sent = {"mcp-param-tenant_id": "a", "mcp-param-v1.2": "b", "authorization": "Bearer " + "x" * 30_000}
        url = urljoin(opened("spread").connector().address.url, "/echo")
        assert httpx2.post(url, headers=sent, trust_env=False, timeout=30).json()["headers"].items() >= sent.items()

    def test_a_sticky_task_is_found_on_the_replica_that_has_it(self, opened):
        with opened("sticky").connect(STATELESS) as session:
            tasks = [*{said(session, "whoami") for _ in range(2)}] * 2 + ["of neither"]
            statuses = [session.request("tasks/get", {"taskId": task}).status for task in sorted(tasks, key=len)]
        assert statuses == [400, 200, 200, 200, 200]

    def test_over_sse_messages_follow_their_stream(self, opened):
        url = opened("sticky", "sse").connector().address.url
        with httpx2.Client(trust_env=False, timeout=30) as http, http.stream("GET", urljoin(url, "/stream")) as stream:
            holder = next(stream.iter_lines()).removeprefix("data: ")
            for _ in range(3):
                assert http.post(urljoin(url, "/echo")).json()["me"] == holder
                http.get(urljoin(url, "/health"))

    def test_an_event_passes_at_once_and_so_does_hanging_up(self, opened):
        target = opened("spread")
        url = target.connector().address.url

        def open_streams():
            ports = [one.port for one in target.lab.replicas(target.endpoint)]
            return sum(httpx2.get(f"http://127.0.0.1:{port}/streams", trust_env=False).json() for port in ports)

        with socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=30) as client:
            client.sendall(b"GET /stream HTTP/1.1\r\nhost: lab\r\n\r\n")
            assert any(line.startswith(b"data: ") for line in client.makefile("rb"))
            assert open_streams() == 1
        deadline = time.monotonic() + 30
        while open_streams():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def test_a_dead_replica_is_passed_over_and_its_sessions_end(self, opened):
        target = opened("sticky")
        sessions = [target.connect(HANDSHAKE) for _ in range(2)]
        before = [said(session, "whoami") for session in sessions]
        target.lab.act(target.endpoint, "kill", replica=1)
        after = [said(session, "whoami") for session in sessions]
        assert after in ([404, before[1]], [before[0], 404])
        with target.connect(STATELESS) as session:
            assert {said(session, "whoami") for _ in range(2)} == set(after) - {404}
            target.lab.act(target.endpoint, "kill", replica=2)
            assert said(session, "whoami") in (502, 504)
            target.lab.undo()
            assert len({said(session, "whoami") for _ in range(4)} - set(before)) == 2

    def test_a_rolling_restart_loses_no_call(self, opened):
        target, seen, over = opened("spread"), [], threading.Event()

        def keep_calling(seconds):
            with target.connect(STATELESS) as session:
                while not over.wait(0.005):
                    seen.append(said(session, "whoami", seconds=seconds))

        callers = [threading.Thread(target=keep_calling, args=[seconds]) for seconds in (0, 0, 0.8)]
        with target.connect(STATELESS) as session:
            before = {said(session, "whoami") for _ in range(2)}
            for caller in callers:
                caller.start()
            try:
                target.lab.act(target.endpoint, "restart")
            finally:
                over.set()
                for caller in callers:
                    caller.join()
            after = {said(session, "whoami") for _ in range(2)}
        assert len(before | after) == 4
        assert seen and set(seen) <= before | after

    def test_everything_can_be_sent_to_one_replica(self, opened):
        target = opened("spread")
        with target.lab.on_one_replica(target.endpoint), target.connect(HANDSHAKE) as session:
            assert len({said(session, "whoami") for _ in range(4)}) == 1

    def test_the_server_reaches_the_stub(self, opened):
        target = opened("spread")
        stub = target.lab.relays.get("pay")
        stub.add_route({"method": "POST", "path": "/charges", "status": 201, "json": {"id": "ch_1"}})
        with target.connect(STATELESS) as session:
            assert said(session, "charge", cents=1200) == {"id": "ch_1"}
        [request] = stub.take_requests()
        assert (request["method"], request["path"], request["json"]) == ("POST", "/charges", {"cents": 1200})

    def test_the_server_reaches_a_helper_that_the_backend_runs(self, opened):
        with opened("single").connect(STATELESS) as session:
            assert said(session, "charge")["path"] == "/echo/charges"

    def test_a_helper_that_the_backend_runs_can_be_watched_and_answered_for(self, opened):
        single = opened("single")
        single.lab.relays.watched.add("peer")
        with single.isolated() as target:
            relay = target.lab.relays.get("peer")
            relay.add_route({"times": 1, "json": {"path": "stubbed"}})
            with target.connect(STATELESS) as session:
                assert [said(session, "charge")["path"] for _ in range(2)] == ["stubbed", "/echo/charges"]
            assert [request["answered_by"] for request in relay.take_requests()] == ["route", "upstream"]

    def test_a_hook_gets_its_input_as_data_and_the_helpers_address(self, opened):
        lab = opened("spread").lab
        ran = lab.run_hook("tell", b'"$(id); `id`"', 120)
        given, url = json.loads(ran.stdout)
        assert (ran.status, ran.stderr.strip(), given) == (1, "no", "$(id); `id`")
        assert urlsplit(url).port == urlsplit(lab.relays.get("pay").url).port
