import pytest

from tests.servers.flaky_server import FlakyServer, on_stdio
from tests.support import ROOT
from wirelab.client import client as client_module


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    slept = []

    async def sleep(seconds):
        slept.append(seconds)

    monkeypatch.setattr(client_module, "sleep", sleep)
    monkeypatch.chdir(ROOT)
    return slept


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "calls log"
    path.touch()
    return path


@pytest.fixture
def server(log):
    with FlakyServer(log) as server:
        yield server


@pytest.fixture(params=["stdio", "http"])
def flaky(request, log):
    return on_stdio(log) if request.param == "stdio" else request.getfixturevalue("server").url
