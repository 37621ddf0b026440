"""The wire client: a blocking MCP conversation over any transport, at any revision, with every frame recorded."""

from wirelab.protocol.outcomes import Cause, Outcome
from wirelab.protocol.session.options import Answerer, Credentials, Fault, Options
from wirelab.protocol.session.reply import ConnectFailed, Reply, RevisionRefused
from wirelab.protocol.session.session import Session
from wirelab.protocol.session.tasks import Task

__all__ = [
    "Answerer",
    "Cause",
    "ConnectFailed",
    "Credentials",
    "Fault",
    "Options",
    "Outcome",
    "Reply",
    "RevisionRefused",
    "Session",
    "Task",
]
