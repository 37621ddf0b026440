"""Reading and writing the user's files."""

import errno
import os
import stat
from pathlib import Path

import pytest

from wirelab._util.errors import InputError
from wirelab._util.files import read_text, write_file


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_text_is_read_as_it_was_saved(tmp_path, encoding):
    (tmp_path / "f").write_text("café: 1", encoding)
    assert read_text(tmp_path / "f") == "café: 1"


def test_another_encoding_is_refused_with_its_line(empty_folder):
    Path("f").write_text("one\ncafé", "cp1252")
    with pytest.raises(InputError, match=r"save it as UTF-8\n  f:2"):
        read_text(Path("f"))


def test_a_full_disk_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "f").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        write_file(tmp_path / "f", "new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"f": "old"}


def test_a_link_and_the_permissions_outlive_a_write(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch()
    real.chmod(0o640)
    link.symlink_to(real)
    write_file(link, "new")
    assert (link.is_symlink(), real.read_text(), stat.S_IMODE(real.stat().st_mode)) == (True, "new", 0o640)
    write_file(real, "secret", private=True)
    assert stat.S_IMODE(real.stat().st_mode) == 0o600
