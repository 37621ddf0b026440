"""One Locust process of `wirelab load`: the master, a worker, or the only one.

Orders come on standard input. Reports go through Locust to the master, which prints each as a line of JSON.
"""

import locust  # noqa: I001 - first, as it patches the standard library

import contextlib
import gc
import pickle
import sys

import gevent
from gevent.event import Event
from locust.env import Environment
from locust.rpc import Message

from wirelab._util import secrets
from wirelab.load.generator import Generator, user_class
from wirelab.load.green_socket import GreenSocket
from wirelab.load.messages import REPORT, SHAPE, STOP, Assignment, Report
from wirelab.protocol.transports.lean_client import LeanClient

MASTER = "master"
_LOOPBACK = "127.0.0.1"
_FLUSH_SECONDS = 2


def main(role: str) -> None:
    """`role` is `master`, or the number of a generator."""
    assignment: Assignment = pickle.load(sys.stdin.buffer)
    for secret, placeholder in assignment.secrets.items():
        secrets.remember(secret, placeholder)
    _allow_many_sockets()
    LeanClient.adopt = GreenSocket
    # The command sees a worker die. One that is merely busy must not have its users dealt out again.
    locust.runners.HEARTBEAT_LIVENESS = sys.maxsize
    if role == MASTER:
        _run_master(assignment)
    else:
        _run_generator(assignment, int(role))


def _run_master(assignment: Assignment) -> None:
    shape = assignment.shape
    master = Environment(user_classes=[user_class(None)]).create_master_runner(_LOOPBACK, assignment.master_port)
    master.register_message("report", _print)

    def start() -> None:
        while master.worker_count < shape.workers:
            gevent.sleep(0.02)
        master.start(shape.users, spawn_rate=shape.users)

    gevent.spawn(start)
    while _next_order():
        pass


def _run_generator(assignment: Assignment, worker: int) -> None:
    def send(report: Report) -> None:
        runner.send_message("report", {"line": REPORT.dump_json(report)})

    shape, generator, spawned = assignment.shape, Generator(assignment, worker, send), Event()
    environment = Environment(user_classes=[user_class(generator)])
    environment.events.spawning_complete.add_listener(lambda **_: spawned.set())
    runner: locust.runners.WorkerRunner | locust.runners.LocalRunner
    if shape.workers:
        runner = environment.create_worker_runner(_LOOPBACK, assignment.master_port)
    else:
        runner = environment.create_local_runner()
        runner.register_message("report", _print)
        runner.start(shape.users, spawn_rate=shape.users)
    reporter = gevent.spawn(generator.keep_reporting, spawned)
    while order := _next_order():
        if order == STOP:
            generator.stop()
            continue
        gc.freeze()  # the modules and the connections stay, so the collector need not pause to walk them
        generator.start_round(SHAPE.validate_json(order))
    reporter.kill()
    generator.stop()
    runner.user_greenlets.kill()
    generator.close()
    if shape.workers:
        gevent.sleep(_FLUSH_SECONDS)  # Locust sends in the background


def _next_order() -> bytes:
    order: bytes = gevent.get_hub().threadpool.apply(sys.stdin.buffer.readline)
    return order


def _print(msg: Message, **_: object) -> None:
    with contextlib.suppress(OSError):  # if the command was killed, there is still the closing to do
        sys.stdout.buffer.write(msg.data["line"] + b"\n")
        sys.stdout.buffer.flush()


def _allow_many_sockets() -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with contextlib.suppress(ValueError, OSError):
            # macOS calls its hard limit unlimited, and refuses more than this.
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (max(soft, 10240 if hard == resource.RLIM_INFINITY else hard), hard)
            )


if __name__ == "__main__":
    main(sys.argv[1])
