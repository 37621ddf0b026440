"""Runs a command as a user who is not root: ordinary_user.py overlay|copy COMMAND...

For `copy`, the kernel truly refuses that user a namespace, as Ubuntu 24.04 does: it gives none inside a chroot. Only
root can set that up. Anyone else is an ordinary user already, and gets the way by WIRELAB_FILES.
"""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

USER = 65534
_NEW_MOUNTS = 0x20000


def command_for(way: str, folder: Path) -> list[str]:
    """What goes before a command. The folder becomes the user's."""
    if os.getuid() != 0:
        return ["env", f"WIRELAB_FILES={way}"]
    subprocess.run(["chown", "-hR", f"{USER}:{USER}", folder], check=True)
    return [sys.executable, __file__, way, str(folder)]


def _mount(*words: object, keep: tuple[int, ...] = ()) -> None:
    subprocess.run(["mount", "--no-canonicalize", *map(str, words)], check=True, pass_fds=keep)


def _open_the_way_to(folders: list[Path]) -> None:
    """Root's own folders may hold Python, the checkout or the test. Each is covered by one that anyone may enter."""
    held = {folder: os.open(folder, os.O_PATH) for folder in sorted(folders)}
    for folder, descriptor in held.items():
        if closed := [above for above in folder.parents if above.exists() and not above.stat().st_mode & 0o001]:
            _mount("-t", "tmpfs", "-o", "mode=755", "tmpfs", closed[-1])
        if not folder.exists():
            folder.mkdir(parents=True)
            _mount("--bind", f"/proc/self/fd/{descriptor}", folder, keep=(descriptor,))


if __name__ == "__main__":
    way, folder, *command = sys.argv[1:]
    here = os.getcwd()
    assert ctypes.CDLL(None).unshare(_NEW_MOUNTS) == 0
    _mount("--make-rprivate", "/")
    _open_the_way_to([Path(sys.base_prefix).resolve(), Path(__file__).resolve().parents[2], Path(folder)])
    if way == "copy":
        _mount("--rbind", "/", "/mnt")
        os.chroot("/mnt")
    os.chdir(here)
    os.setgroups([])
    os.setgid(USER)
    os.setuid(USER)
    os.execvp(command[0], command)
