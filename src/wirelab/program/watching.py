"""Notices changes to scenarios and to their servers' source, for `--watch`.

It polls, which needs no dependency and also works on mounted and network folders, where no events arrive.
"""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from wirelab._util import limits
from wirelab.lab.sources import SOURCE_ENDINGS, files_below, programs_in
from wirelab.lab.targets import Target
from wirelab.program.runner.matrix import Job

if TYPE_CHECKING:
    from wirelab.lab.config import LabConfig

_SOURCE = (".mcp.yaml", ".mcp.yml", ".steps.yaml", "lab.yaml", *SOURCE_ENDINGS)
# A run may write such files itself, so they count only when they change between runs.
_DATA = (".json", ".yaml", ".yml", ".csv", ".tsv", ".toml", ".ini", ".env", ".md", ".html", ".jar")
_BUILT = {"dist", "build", "out", "bin", "obj", "target"}
_PAUSE_SECONDS = 0.3  # between scans; long enough for an editor to finish saving

Stamps = dict[str, tuple[int, int]]  # the time and size of each file


class Watcher:
    def __init__(self) -> None:
        self.is_partial = False  # there were more files than the limit
        self._folders: dict[str, None] = {}
        self._files: set[str] = set()  # named one by one, so they count whatever their ending
        self._stamps: Stamps = {}

    def add(self, paths: Iterable[Path]) -> None:
        """Watches these files and folders too, from now on."""
        for path in dict.fromkeys(map(os.path.abspath, paths)):
            if os.path.isdir(path):
                self._folders[path] = None
            else:
                self._files.add(path)
        self._stamps = self._scan() | self._stamps

    def wait(self) -> list[Path]:
        """Waits for a change, and for the files to come to rest. An edit that was made during the run counts."""
        before, latest = self._stamps, self._scan()
        changed = {path for path in _differing(before, latest) if self._is_source(path)}
        while True:
            began = time.monotonic()
            before, latest = latest, self._scan()
            if changed and before == latest:
                self._stamps = latest
                return sorted(map(Path, changed))
            changed |= _differing(before, latest)
            time.sleep(max(_PAUSE_SECONDS, 5 * (time.monotonic() - began)))  # a large tree must not cost a core

    def _is_source(self, path: str) -> bool:
        inside = min((os.path.relpath(path, top) for top in self._folders if path.startswith(top)), key=len, default="")
        return path in self._files or (path.endswith(_SOURCE) and not _BUILT.intersection(Path(inside).parts))

    def _scan(self) -> Stamps:
        stamps = {}
        for path in (*self._files, *(path for folder in self._folders for path in self._walk(folder))):
            with suppress(OSError):
                status = os.stat(path)
                stamps[path] = status.st_mtime_ns, status.st_size
        return stamps

    def _walk(self, top: str) -> Iterator[str]:
        paths = list(islice(files_below(top, but=self._folders), limits.WATCHED_FILES + 1))
        self.is_partial |= len(paths) > limits.WATCHED_FILES
        return (path for path in paths if path.endswith(_SOURCE + _DATA))


def paths_of(job: Job) -> Iterator[Path]:
    """The scenario's files and folder, the lab's folder, and the folders that its servers' commands lead to."""
    yield from (*job.scenario.files, job.scenario.source.path.parent)
    yield from server_paths(job.lab.config, job.targets.values())


def server_paths(config: "LabConfig | None", targets: Iterable[Target]) -> Iterator[Path]:
    if config:
        yield config.folder
    for endpoint in (endpoint for target in targets for endpoint in target.endpoints):
        if endpoint.command and not endpoint.image:
            folder = (config.folder if config and endpoint.location else Path()) / (endpoint.cwd or "")
            named = programs_in(endpoint.command, folder)
            scripts = [path.parent for path in named if path.name.endswith(_SOURCE)]
            yield from scripts or [folder]
            yield from (path for path in named if os.access(path, os.X_OK))  # a compiled server


def _differing(before: Stamps, after: Stamps) -> set[str]:
    return {path for path, _ in before.items() ^ after.items()}
