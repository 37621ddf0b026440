"""What one pytest process shares between its tests: the flags, the labs and the runner."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields

import click
import pytest

from wirelab._util.errors import InputError, WirelabError
from wirelab._util.text import printable
from wirelab.check.registry import known_rules
from wirelab.cli import run
from wirelab.cli.options import ConnectionFlags, pairs
from wirelab.lab.targets import Target
from wirelab.protocol.revisions import NEWEST_HANDSHAKE, NEWEST_STATELESS
from wirelab.pytest_plugin import FLAGS
from wirelab.reports.outcomes import Outcome
from wirelab.reports.record import Finding, RunRecord
from wirelab.scenario.runner.engine import Runner, RunSettings
from wirelab.scenario.runner.jobs import Aim, Labs
from wirelab.scenario.runner.matrix import asked_revisions, carries

_KEY = pytest.StashKey["Bench"]()


class WirelabWarning(UserWarning):
    """A finding that fails nothing."""


class Bench:
    def __init__(self, config: pytest.Config) -> None:
        # Parsed by `wirelab run` itself, so that the two cannot come to differ.
        words = [f"--{name}={value}" for name in FLAGS for value in config.getoption(f"--wirelab-{name}")]
        try:
            given = run.command.make_context("run", [".", *words]).params
        except click.ClickException as error:
            raise InputError(error.format_message().replace("'--", "'--wirelab-")) from None
        self.flags = flags = ConnectionFlags(**{field.name: given[field.name] for field in fields(ConnectionFlags)})
        self.variables = pairs(given["variables"], "--wirelab-var")
        self.record = RunRecord("run", strict=config.getoption("--wirelab-strict"))
        to_repeat = [*flags.to_repeat(), *(word for variable in given["variables"] for word in ("--var", variable))]
        self.aim = Aim(given["targets"], flags.transports, flags.identity, to_repeat)
        self.runner = Runner(RunSettings(flags.protocols, ignored_rules=known_rules(given["ignored"])))
        self.labs = Labs(flags.finder, flags.lab_settings)
        config.add_cleanup(self.labs.close)

    @classmethod
    def of(cls, config: pytest.Config) -> "Bench":
        if _KEY not in config.stash:
            config.stash[_KEY] = cls(config)
        return config.stash[_KEY]

    def foreseen(self, target: Target) -> list[tuple[str, str]]:
        """Each transport and revision. Collecting starts no server, so both eras are assumed."""
        asked = asked_revisions(self.flags.protocols)
        return [
            (endpoint.transport, revision)
            for endpoint in target.endpoints
            for revision in asked or (NEWEST_HANDSHAKE, NEWEST_STATELESS)
            if carries(endpoint.transport, revision, asked)
        ]

    def conclude(self, outcome: Outcome, findings: Sequence[Finding]) -> None:
        """Ends the test as the outcome says."""
        for finding in findings:
            if not self.record.fails(finding):
                path, _, line = finding.location.rpartition(":")
                warning = WirelabWarning(f"{finding.message} [{finding.rule}]")
                warnings.warn_explicit(warning, WirelabWarning, path or outcome.scenario, int(line or 0))
        if outcome.verdict != "passed":
            # The first line is the one that pytest's summary shows.
            pytest.fail(f"{outcome.message}\n{outcome.problems}", pytrace=False)


def check_flags(config: pytest.Config) -> None:
    """Once, or every file would report the same mistake."""
    try:
        Bench.of(config)
    except WirelabError as error:
        raise pytest.UsageError(printable(str(error))) from None


@contextmanager
def plain_errors() -> Iterator[None]:
    """A wrong file or a server that is not there is told in words, with no traceback."""
    try:
        yield
    except WirelabError as error:
        raise pytest.fail.Exception(printable(f"{error}\n{error.log}".strip()), pytrace=False) from None
