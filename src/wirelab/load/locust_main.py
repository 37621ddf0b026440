"""One Locust process of `wirelab load`, with its share of the users.

Orders come on standard input, and each report goes to standard output as a line of JSON.
"""

import locust  # noqa: F401, I001 - first, as it patches the standard library

import contextlib
import gc
import pickle
import sys

import gevent
from gevent.event import Event
from locust.env import Environment

from wirelab._util import limits, secrets
from wirelab.load.generator import Generator, user_class
from wirelab.load.green_socket import GreenSocket
from wirelab.load.messages import REPORT, SHAPE, STOP, Assignment, Report
from wirelab.protocol.transports.lean_client import LeanClient


def main(worker: int) -> None:
    assignment: Assignment = pickle.load(sys.stdin.buffer)
    for secret, placeholder in assignment.secrets.items():
        secrets.remember(secret, placeholder)
    limits.allow_many_files()
    LeanClient.adopt = GreenSocket
    generator, spawned = Generator(assignment, worker, _print), Event()
    environment = Environment(user_classes=[user_class(generator)])
    environment.events.spawning_complete.add_listener(lambda **_: spawned.set())
    runner = environment.create_local_runner()
    users = len(range(worker, assignment.shape.users, assignment.shape.generators))
    runner.start(users, spawn_rate=users)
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


def _next_order() -> bytes:
    order: bytes = gevent.get_hub().threadpool.apply(sys.stdin.buffer.readline)
    return order


def _print(report: Report) -> None:
    with contextlib.suppress(OSError):  # if the command was killed, there is still the closing to do
        sys.stdout.buffer.write(REPORT.dump_json(report) + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(int(sys.argv[1]))
