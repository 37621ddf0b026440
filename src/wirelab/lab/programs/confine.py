"""Makes a copy-on-write view of the machine's files, or runs a command in one or under Landlock. Linux only.

    confine.py mount FOLDER OPTIONS[:LAYER...] ... -- HIDDEN    prints a line when done, and leaves when stdin ends
    confine.py enter NAMESPACE ... -- COMMAND ...
    confine.py restrict WRITABLE ... -- COMMAND ...

It runs before every start of a server, so it imports almost nothing, and it becomes the command: the server has the
process id, the streams and the exit status that it would have had without it.
"""

import ctypes
import os
import struct
import sys

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_MS_BIND, _MS_PRIVATE_BELOW = 0x1000, 0x44000
_AT_CWD, _AT_RECURSIVE, _O_PATH = -100, 0x8000, 0x200000
_PR_SET_NO_NEW_PRIVS, _SIGPIPE, _SIGXFSZ = 38, 13, 25
# These system calls have one number on every architecture that Python runs on.
_MOUNT_SETATTR, _LANDLOCK_CREATE, _LANDLOCK_ADD, _LANDLOCK_RESTRICT = 442, 444, 445, 446
_WRITE_FILE, _TRUNCATE = 1 << 1, 1 << 14
_EVERY_WRITE = _WRITE_FILE | 0x3FF0 | _TRUNCATE  # between them: removing, making and moving each kind of entry


def _call(name: str, *arguments: int | str | bytes | None) -> int:
    passed = [
        ctypes.c_long(value) if isinstance(value, int) else os.fsencode(value) if isinstance(value, str) else value
        for value in arguments
    ]
    result: int = getattr(ctypes.CDLL(None, use_errno=True), name)(*passed)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def has_landlock() -> bool:
    """Whether the kernel has version 3 or later (Linux 6.2). Earlier ones let a program truncate any file."""
    try:
        return sys.platform == "linux" and _call("syscall", _LANDLOCK_CREATE, None, 0, 1) >= 3
    except OSError:
        return False


def _mount(overlays: dict[str, str], hidden: str) -> None:
    _unshare()
    _call("mount", None, "/", None, _MS_PRIVATE_BELOW, None)
    # Nothing can connect to a socket through an overlay, so those that listen are put back on top.
    sockets = {path: _held(path) for path in _sockets_in(tuple(f"{folder}/" for folder in overlays))}
    os.chdir(hidden)  # the layers are named from here, which still works once an overlay covers this folder
    kept = {folder: [_held(layer) for layer in words.split(":")[1:]] for folder, words in overlays.items()}
    originals = {folder: _held(folder) for folder in overlays}
    for folder, words in overlays.items():
        if kept[folder] and hidden.startswith(f"{folder}/"):
            # No lower layer may lie inside another, as ours do in /tmp. An overlay of /tmp counts as another place.
            os.makedirs("empty", exist_ok=True)
            _call("mount", "tmpfs", "empty", "tmpfs", 0, None)
            _call("mount", "overlay", folder, "overlay", 0, f"lowerdir={originals[folder]}:empty,userxattr")
            originals[folder] = _held(folder)
        lower = ":".join([*kept[folder], originals[folder]])
        _call("mount", "overlay", folder, "overlay", 0, f"lowerdir={lower},{words.split(':')[0]}")
    for path, socket in sockets.items():
        _call("mount", socket, path, None, _MS_BIND, None)
    _call("mount", "tmpfs", hidden, "tmpfs", 0, None)
    _call("syscall", _MOUNT_SETATTR, _AT_CWD, "/", _AT_RECURSIVE, struct.pack("4Q", 1, 0, 0, 0), 32)  # read-only
    for folder in ("/proc", *overlays):
        _call("syscall", _MOUNT_SETATTR, _AT_CWD, folder, 0, struct.pack("4Q", 0, 1, 0, 0), 32)  # and writable again


def _held(path: str) -> str:
    """A name for what is at the path now, whatever is mounted over it later."""
    return f"/proc/self/fd/{os.open(path, _O_PATH)}"


def _unshare() -> None:
    try:
        _call("unshare", _NEW_MOUNTS)  # root needs no user namespace, and in one would lose other users' files
    except PermissionError:
        user, group = _call("geteuid"), _call("getegid")
        _call("unshare", _NEW_MOUNTS | _NEW_USERS)
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            with open(f"/proc/self/{name}", "w", encoding="ascii") as setting:
                setting.write(text)


def _sockets_in(folders: tuple[str, ...]) -> set[str]:
    with open("/proc/net/unix", "rb") as table:
        paths = {os.fsdecode(row.rstrip(b"\n").split(None, 7)[-1]) for row in table}
    return {path for path in paths if path.startswith(folders) and os.path.exists(path)}


def _enter(namespaces: list[str]) -> None:
    folder = os.getcwd()
    for descriptor in [os.open(path, os.O_RDONLY) for path in namespaces]:
        _call("setns", descriptor, 0)
    os.chdir(folder)


def _restrict(writable: list[str]) -> None:
    rules = _call("syscall", _LANDLOCK_CREATE, struct.pack("Q", _EVERY_WRITE), 8, 0)
    for path, rights in (("/dev", _WRITE_FILE), ("/proc", _WRITE_FILE), *((path, _EVERY_WRITE) for path in writable)):
        _call("syscall", _LANDLOCK_ADD, rules, 1, struct.pack("=Qi", rights, os.open(path, _O_PATH)), 0)
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _call("syscall", _LANDLOCK_RESTRICT, rules, 0)


def _main(action: str, *words: str) -> None:
    given, command = list(words[: words.index("--")]), words[words.index("--") + 1 :]
    if action == "mount":
        _mount(dict(zip(given[::2], given[1::2], strict=True)), command[0])
        print(flush=True)
        sys.stdin.read()
        return
    # As it started, Python may have set LC_CTYPE, and it chose to ignore two signals. The command inherits neither.
    with open("/proc/self/environ", "rb") as first:
        environment = dict(entry.split(b"=", 1) for entry in first.read().split(b"\0") if b"=" in entry[1:])
    for number in (_SIGPIPE, _SIGXFSZ):
        ctypes.CDLL(None).signal(number, None)
    (_enter if action == "enter" else _restrict)(given)
    os.execvpe(command[0], command, environment)


if __name__ == "__main__":
    try:
        _main(*sys.argv[1:])
    except OSError as error:
        sys.exit(f"wirelab could not start this in disposable files: {error}")
