"""The hooks and fixtures that pytest loads. Every project with Wirelab installed pays for this import, so it has no
other: the package's modules load when a scenario file, the marker or a fixture is met."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from wirelab.pytest_plugin.connection import Connection
    from wirelab.pytest_plugin.containers import Containers
    from wirelab.pytest_plugin.fixtures import RunningLab

_CURRENT_PATH = pytest.StashKey[Path]()
SUFFIXES = (".mcp.yaml", ".mcp.yml")
# The flags of `wirelab run` that pytest takes as --wirelab-NAME.
FLAGS = {
    "target": "TARGET",
    "transport": "NAME",
    "protocol": "REVISION",
    "as": "IDENTITY",
    "header": "'NAME: VALUE'",
    "env": "NAME=VALUE",
    "var": "NAME=VALUE",
    "timeout": "SECONDS",
    "ignore": "RULE",
    "lab": "FILE",
    "backend": "NAME",
    "ca": "FILE",
    "cert": "FILE",
    "key": "FILE",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("wirelab", "MCP scenarios; each flag is that of `wirelab run`")
    for name, value in FLAGS.items():
        group.addoption(f"--wirelab-{name}", action="append", default=[], metavar=value, help=f"As --{name}.")
    group.addoption("--wirelab-strict", action="store_true", help="As --strict.")
    group.addoption("--wirelab-update", action="store_true", help="As --update.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "wirelab(target, identity=None, answer=None): the server that `wirelab_connection` connects to"
    )
    if any(config.getoption(f"--wirelab-{name}") for name in FLAGS):
        from wirelab.pytest_plugin.state import check_flags

        check_flags(config)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    if ignored := config.getoption("--wirelab-ignore"):
        terminalreporter.write_line(f"Left out by --wirelab-ignore: {', '.join(ignored)}.")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not file_path.name.endswith(SUFFIXES):
        return None
    from wirelab.pytest_plugin.items import ScenarioCollector

    return ScenarioCollector.from_parent(parent, path=file_path)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "wirelab_connection" in metafunc.fixturenames:
        from wirelab.pytest_plugin.fixtures import parametrize

        parametrize(metafunc)


def pytest_itemcollected(item: pytest.Item) -> None:
    if "wirelab_lab" in getattr(item, "fixturenames", ()):
        from wirelab.pytest_plugin.fixtures import watch_upstream

        watch_upstream(item)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    item.config.stash[_CURRENT_PATH] = item.path
    if fixtures := sys.modules.get("wirelab.pytest_plugin.fixtures"):  # only a project that uses them has loaded them
        fixtures.begin_test(item)


def pytest_sessionfinish(session: pytest.Session, exitstatus: int) -> None:
    """As with `wirelab run`, a session of which nothing was executed does not pass."""
    terminal: Any = session.config.pluginmanager.get_plugin("terminalreporter")
    if exitstatus or not terminal or terminal.stats.get("passed") or hasattr(session.config, "workerinput"):
        return
    skipped = terminal.stats.get("skipped", ())
    if any(
        report.nodeid.partition("::")[0].endswith(SUFFIXES) or "wirelab" in dict(report.user_properties)
        for report in skipped
    ):
        terminal.write("\nwirelab: nothing was executed", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture
def wirelab_connection(request: pytest.FixtureRequest) -> Iterator["Connection"]:
    """A connection to the server of the `wirelab` marker. The test runs once for each transport and era."""
    from wirelab.pytest_plugin.fixtures import connection_for

    with connection_for(request) as connection:
        yield connection


@pytest.fixture
def wirelab_connect(request: pytest.FixtureRequest) -> Iterator[Callable[..., "Connection"]]:
    """A function that connects to any TARGET, such as a URL from `wirelab_containers`."""
    from wirelab.pytest_plugin.fixtures import connector_for

    with connector_for(request) as connect:
        yield connect


@pytest.fixture
def wirelab_fuzz(request: pytest.FixtureRequest) -> Callable[..., dict[str, Any]]:
    """A function that runs `wirelab fuzz` on a TARGET, fails the test on a finding, and gives the JSON report."""
    from wirelab.pytest_plugin.commands import fuzzer_for

    return fuzzer_for(request)


@pytest.fixture
def wirelab_gate(request: pytest.FixtureRequest) -> Callable[..., dict[str, Any]]:
    """A function that runs `wirelab gate` on the lab, fails the test unless it passes, and gives the JSON."""
    from wirelab.pytest_plugin.commands import gate_for

    return gate_for(request)


@pytest.fixture(scope="session")
def wirelab_lab(pytestconfig: pytest.Config) -> "RunningLab":
    """The lab of the current test or scenario: its `data` folder, and `url`, `stub`, `requests` and `hook`."""
    from wirelab.pytest_plugin.fixtures import RunningLab

    return RunningLab(pytestconfig, lambda: pytestconfig.stash[_CURRENT_PATH])


@pytest.fixture(scope="session")
def wirelab_containers() -> Iterator["Containers"]:
    """Starts a Compose file or an image, and removes it when the tests end."""
    from wirelab.pytest_plugin.containers import Containers

    with Containers() as containers:
        yield containers
