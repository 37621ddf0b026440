"""What one pytest process shares between its tests: the flags, the labs and the runner."""

import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click
import pytest

from wirelab._util.errors import InputError, WirelabError
from wirelab._util.text import printable
from wirelab.check.registry import known_rules
from wirelab.lab.flags import FLAG_TYPES, ConnectionFlags, pairs
from wirelab.lab.targets import Target
from wirelab.program.runner.engine import Runner, RunSettings
from wirelab.program.runner.jobs import Aim, Labs
from wirelab.program.runner.matrix import asked_revisions, has_case
from wirelab.protocol.revisions import NEWEST_HANDSHAKE, NEWEST_STATELESS
from wirelab.protocol.session.options import DEFAULT_TIMEOUT
from wirelab.reports.outcomes import ReportedTest
from wirelab.reports.record import Finding, RunRecord
from wirelab.reports.waivers import Waivers

_KEY = pytest.StashKey["PluginState"]()


class WirelabWarning(UserWarning):
    """A finding that fails nothing."""


class PluginState:
    def __init__(self, config: pytest.Config) -> None:
        given = {
            option.removeprefix("wirelab_"): _checked(option.removeprefix("wirelab_"), values)
            for option, values in vars(config.option).items()
            if option.startswith("wirelab_") and isinstance(values, list)
        }
        last = {name: values[-1] for name, values in given.items() if values}
        self.flags = flags = ConnectionFlags(
            given["transport"],
            given["protocol"],
            given["header"],
            given["env"],
            last.get("as"),
            last.get("timeout", DEFAULT_TIMEOUT),
            lab_file=last.get("lab"),
            ca=last.get("ca"),
            cert=last.get("cert"),
            key=last.get("key"),
            backend=last.get("backend") or os.environ.get("WIRELAB_BACKEND") or None,
            announce=lambda text: print(printable(text), file=sys.stderr),
        )
        self.variables = pairs(given["var"], "--wirelab-var")
        self.record = RunRecord("run", strict=config.getoption("--wirelab-strict"))
        to_repeat = [*flags.to_repeat(), *(word for variable in given["var"] for word in ("--var", variable))]
        self.aim = Aim(given["target"], flags.transports, flags.identity, to_repeat)
        update = config.getoption("--wirelab-update")
        if update and len(given["target"]) > 1:
            raise InputError("--wirelab-update takes the golden files from one server, so give at most one target")
        self.runner = Runner(
            RunSettings(flags.protocols, waivers=Waivers(known_rules(given["ignore"])), update_goldens=update)
        )
        self.labs = Labs(flags.finder, flags.lab_settings._replace(records=update))
        config.add_cleanup(self.labs.close)

    @classmethod
    def of(cls, config: pytest.Config) -> "PluginState":
        if _KEY not in config.stash:
            config.stash[_KEY] = cls(config)
        return config.stash[_KEY]

    def expected_cases(self, target: Target) -> list[tuple[str, str]]:
        """Lists each transport and revision to test. Collecting starts no server, so both eras are assumed."""
        asked = asked_revisions(self.flags.protocols)
        return [
            (endpoint.transport, revision)
            for endpoint in target.endpoints
            for revision in asked or (NEWEST_HANDSHAKE, NEWEST_STATELESS)
            if has_case(endpoint.transport, revision, asked)
        ]

    def warn(self, findings: Sequence[Finding], scenario: str) -> None:
        """Shows the findings that fail nothing."""
        for finding in findings:
            if not self.record.fails(finding):
                path, _, line = finding.location.rpartition(":")
                warning = WirelabWarning(f"{finding.message} [{finding.rule}]")
                warnings.warn_explicit(warning, WirelabWarning, path or scenario, int(line or 0))

    def conclude(self, outcome: ReportedTest, findings: Sequence[Finding]) -> None:
        """Ends the test as the outcome says."""
        self.warn(findings, outcome.scenario)
        if outcome.verdict != "passed":
            # The first line is the one that pytest's summary shows.
            pytest.fail(f"{outcome.message}\n{outcome.problems}", pytrace=False)


def _checked(name: str, values: Sequence[str]) -> list[Any]:
    try:
        return [FLAG_TYPES.get(name, click.STRING)(value) for value in values]
    except click.BadParameter as error:
        raise InputError(f"Invalid value for '--wirelab-{name}': {error.message}") from None


def check_flags(config: pytest.Config) -> None:
    """Reports a wrong flag once, before every file would."""
    try:
        PluginState.of(config)
    except WirelabError as error:
        raise pytest.UsageError(printable(str(error))) from None


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turns Wirelab's errors into test failures with no traceback."""
    try:
        yield
    except WirelabError as error:
        raise pytest.fail.Exception(printable(f"{error}\n{error.log}".strip()), pytrace=False) from None
