import pytest

from wirelab import secrets

pytest.register_assert_rewrite("tests.cli")


@pytest.fixture(autouse=True)
def no_secret_of_an_earlier_test():
    secrets.forget_all()


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    """The current folder, for the length of the test."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
