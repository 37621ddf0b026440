"""The temporary folder of one command, with notes of what it started, so that a killed command can be cleared up."""

import contextlib
import json
import os
import sys
import tempfile
import threading
import zlib
from pathlib import Path
from typing import Any

from wirelab._util.files import remove_tree
from wirelab.lab.containers import docker
from wirelab.lab.locks import try_lock
from wirelab.protocol.transports import processes

_NOTES = "started.jsonl"


class RunFolder:
    """Made at first use. Its owner keeps it locked, so an unlocked one with notes in it is a dead command's."""

    def __init__(self, lab_folder: Path) -> None:
        self._prefix = f"wirelab-{zlib.crc32(os.fsencode(lab_folder)):08x}-"
        self._path: Path | None = None
        self._descriptor: int | None = None
        self._processes: list[tuple[int, float, str | None]] = []
        self._making = threading.Lock()

    @property
    def path(self) -> Path:
        with self._making:
            if not self._path:
                self._path = Path(tempfile.mkdtemp(prefix=self._prefix))
                self._descriptor = try_lock(self._path)
                (self._path / _NOTES).touch()
            return self._path

    def note_process(self, pid: int, container: str | None = None) -> None:
        """`container` is the one that the process runs."""
        self._note(pid=pid, born=(born := birth_of(pid)))
        if container:
            self.note_container(container)
        self._processes.append((pid, born, container))

    def note_container(self, name: str) -> None:
        self._note(container=name)

    def note_project(self, name: str) -> None:
        self._note(project=name)

    def _note(self, **note: Any) -> None:
        with (self.path / _NOTES).open("a", encoding="utf-8") as notes:
            notes.write(json.dumps(note) + "\n")

    def close(self) -> None:
        """Removes the folder, and ends what still runs, such as a hook that another thread waits for."""
        while self._processes:
            pid, born, container = self._processes.pop()
            if members := tree_born_at(pid, born):
                processes.end_tree(pid, members, grace=0)
                if container:
                    processes.remove_container(container)
        if self._path:
            remove_tree(self._path)
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._path = self._descriptor = None

    def clear_leftovers(self) -> int:
        """Removes what killed commands of this lab left behind, and counts those commands."""
        cleared = 0
        for notes in Path(tempfile.gettempdir()).glob(f"{self._prefix}*/{_NOTES}"):
            if (descriptor := try_lock(notes.parent)) is None:
                continue
            with contextlib.suppress(OSError):  # another command may have cleared it first
                # Another user's notes could name any process of ours.
                if sys.platform != "win32" and os.fstat(descriptor).st_uid == os.getuid():
                    for line in notes.read_text(encoding="utf-8").split("\n")[:-1]:
                        _clear(json.loads(line))
                    remove_tree(notes.parent)
                    cleared += 1
            os.close(descriptor)
        return cleared


def _clear(note: dict[str, Any]) -> None:
    if "project" in note:
        options = ("--volumes", "--remove-orphans", "--rmi", "local", "--timeout", "2")
        docker("compose", "--project-name", note["project"], "down", *options, seconds=120)
    elif "container" in note:
        processes.remove_container(note["container"])
    elif members := tree_born_at(note["pid"], note["born"]):
        processes.end_tree(note["pid"], members, grace=1)


def birth_of(pid: int) -> float:
    """With the pid, this tells a process from a later one that got the same number."""
    return next((member.create_time() for member in processes.tree(pid)), 0.0)


def tree_born_at(pid: int, born: float) -> list[Any]:
    """The process and its descendants, if it still runs."""
    members = processes.tree(pid)
    return members if members and processes.is_alive(members[0]) and abs(members[0].create_time() - born) < 2 else []
