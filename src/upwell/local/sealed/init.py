"""The first process of a seal. It runs as a script, with the standard library alone.

Its standard input is a socket to its owner. When that closes it exits, and the kernel then ends every process, mount
and network device of the namespaces. Until then it hands out sockets of the sealed network, one for each request.
"""

import array  # noqa: F401 (`send_fds` imports it, when Python's own files are out of sight)
import ctypes
import json
import os
import signal
import socket
import sys
from pathlib import Path

_USER, _MOUNT, _PID, _IPC, _UTS, _NETWORK = 0x10000000, 0x20000, 0x20000000, 0x8000000, 0x4000000, 0x40000000
_NO_PRIVILEGE, _BIND, _RECURSIVE, _PRIVATE, _SHARED = 0xE, 0x1000, 0x4000, 0x40000, 0x100000
_SYS_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE, _READ_ONLY = 442, -100, 0x8000, 1
_DETACH, _SET_DUMPABLE = 2, 4

_STAGING = Path("/tmp")
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_FOLDERS = {"run": 0o755, "root": 0o700, "var/lib": 0o755, "var/log": 0o755, "tmp": 0o1777, "var/tmp": 0o1777}
_LINKS = {"var/run": "/run", "dev/fd": "/proc/self/fd", "dev/ptmx": "pts/ptmx"} | {
    f"dev/{name}": f"/proc/self/fd/{number}" for number, name in enumerate(("stdin", "stdout", "stderr"))
}

_libc = ctypes.CDLL(None, use_errno=True)


def main(mounts: list[tuple[str, str, bool]], own_network: bool, sibling: int | None) -> None:
    """Make the namespaces, with each of `mounts` (source, target, writable) in an otherwise empty root.

    The user namespace is that of the process `sibling`, if there is one.
    """
    owner = socket.socket(fileno=0)
    if sibling:
        with Path(f"/proc/{sibling}/ns/user").open("rb") as theirs:
            _check(_libc.setns(theirs.fileno(), _USER), "join a user namespace")
    namespaces = (0 if sibling else _USER) | _MOUNT | _PID | _IPC | _UTS | (_NETWORK if own_network else 0)
    _check(_libc.unshare(namespaces), "create a user namespace")
    owner.send(b"unshared")
    if not owner.recv(1):  # Sent once the ids are mapped.
        return
    mounts = [*mounts, *((f"/dev/{name}", f"/dev/{name}", True) for name in _DEVICES)]
    # Opened while we still have the user's own id, since the mapped one cannot pass through a home folder.
    opened = [(os.open(source, os.O_PATH), target, writable) for source, target, writable in mounts]
    os.setgroups([])
    os.setresgid(0, 0, 0)
    os.setresuid(0, 0, 0)
    _libc.prctl(_SET_DUMPABLE, 1)  # The change of id cleared it, and nsenter needs it.
    if first := os.fork():
        owner.send(str(first).encode())
        owner.close()
        os.waitpid(first, 0)
        return
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Reaps orphans.
    owner.recv(1)
    _enter_new_root(opened, own_network)
    owner.send(b"ready")
    while owner.recv(1):
        with socket.socket() as inner:
            socket.send_fds(owner, [b"!"], [inner.fileno()])


def _enter_new_root(mounts: list[tuple[int, str, bool]], own_network: bool) -> None:
    os.umask(0o022)
    _mount("none", Path("/"), flags=_RECURSIVE | _PRIVATE)
    _mount("root", _STAGING, "tmpfs", options="mode=755")  # In memory, so that a kill leaves no file behind.
    os.chdir(_STAGING)
    for folder, mode in _FOLDERS.items():
        Path(folder).mkdir(parents=True)
        Path(folder).chmod(mode)
    _mount("proc", Path("proc"), "proc", _NO_PRIVILEGE)
    _mount("devpts", Path("dev/pts"), "devpts", options="newinstance,ptmxmode=0666")
    if own_network:
        _mount("sysfs", Path("sys"), "sysfs", _NO_PRIVILEGE)
    for link, destination in _LINKS.items():
        Path(link).symlink_to(destination)
    for source, target, writable in mounts:
        _bind(Path(f"/proc/self/fd/{source}"), Path(target).relative_to("/"), writable)
        os.close(source)
    _check(_libc.pivot_root(b".", b"."), "change the root folder")
    _check(_libc.umount2(b".", _DETACH), "let go of the machine's folders")
    os.chdir("/")
    _mount("none", Path("/"), flags=_RECURSIVE | _SHARED)  # The kubelet's volume mounts must reach containers.


def _bind(source: Path, target: Path, writable: bool) -> None:
    if not source.is_dir() and not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.touch()
    _mount(str(source), target, flags=_BIND | _RECURSIVE)
    _mount("none", target, flags=_RECURSIVE | _PRIVATE)
    if not writable:
        attributes = (ctypes.c_uint64 * 4)(_READ_ONLY)
        size = ctypes.c_size_t(ctypes.sizeof(attributes))
        result = _libc.syscall(_SYS_MOUNT_SETATTR, _AT_FDCWD, bytes(target), _AT_RECURSIVE, attributes, size)
        _check(result, f"make /{target} read-only, which takes Linux 5.12")


def _mount(source: str, target: Path, kind: str = "", flags: int = 0, options: str = "") -> None:
    if not target.exists():
        target.mkdir(parents=True)
    result = _libc.mount(source.encode(), bytes(target), kind.encode(), ctypes.c_ulong(flags), options.encode())
    _check(result, f"mount {Path('/', target)}")


def _check(result: int, action: str) -> None:
    if result < 0:
        sys.exit(f"cannot {action} ({os.strerror(ctypes.get_errno())})")


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
