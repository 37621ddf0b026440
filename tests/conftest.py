import signal

import pytest

from wirelab._util import secrets

pytest.register_assert_rewrite("tests.support.cli", "tests.support.deployed")

# A job that a shell put in the background ignores Ctrl-C, and so would each program that a test starts and interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file stays on one worker. So do all container tests: one's image build can stall the engine for another."""
    for item in items:
        folder = item.path.parent.name
        item.add_marker(pytest.mark.xdist_group(folder if folder == "containers" else f"{folder}-{item.path.stem}"))


@pytest.fixture(autouse=True)
def no_secret_of_an_earlier_test():
    secrets.forget_all()


@pytest.fixture(autouse=True, scope="session")
def own_list_of_failed_scenarios(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    """The current folder, for the length of the test."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
