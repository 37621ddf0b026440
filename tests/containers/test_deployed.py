"""Helpers, hooks and replicas on Compose, behind real nginx."""

from tests.support.deployed import BackendContract


class TestOnCompose(BackendContract):
    backend = "compose"
