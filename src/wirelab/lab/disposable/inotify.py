"""Tells which folders have been written in, so that a look at a large copy need not read them all."""

import ctypes
import os
import struct
import sys

_WRITES = 0x2 | 0x4 | 0x40 | 0x80 | 0x100 | 0x200  # modified, attributes, moved out and in, made, deleted
_NEEDS_A_FULL_LOOK = 0x40000000 | 0x4000  # the entry is a folder; events were lost
_EVENT = struct.Struct("iIII")


class Inotify:
    """Where the system has none, or has run out of watches, every folder always counts as written in."""

    def __init__(self) -> None:
        self._folders: dict[int, str] = {}
        self._descriptor = -1
        if sys.platform == "linux":
            self._libc = ctypes.CDLL(None)
            self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)

    def watch(self, folder: str) -> None:
        if sys.platform == "linux" and self._descriptor >= 0:
            if (watch := self._libc.inotify_add_watch(self._descriptor, os.fsencode(folder), _WRITES)) < 0:
                self.close()
            self._folders[watch] = folder

    def written(self) -> set[str] | None:
        """The folders whose files have changed since the last time; None if it could be any."""
        if self._descriptor < 0:
            return None
        folders: set[str] = set()
        seen = 0
        while True:
            try:
                events, offset = os.read(self._descriptor, 65536), 0
            except BlockingIOError:
                return None if seen & _NEEDS_A_FULL_LOOK else folders
            while offset < len(events):
                watch, mask, _, length = _EVENT.unpack_from(events, offset)
                offset, seen = offset + _EVENT.size + length, seen | mask
                folders.add(self._folders.get(watch, ""))

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor = -1
