"""Making the namespaces, and starting programs in them."""

import asyncio
import json
import shutil
import socket
import subprocess
import sys
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from upwell.errors import CannotSeal
from upwell.local.ports import LOOPBACK
from upwell.local.processes import Process, last_error_line, run_to_end
from upwell.local.sealed import init
from upwell.local.sealed.ids import IdMap
from upwell.local.sealed.relay import relay
from upwell.local.workspace import Workspace

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"

_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib64")
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Mount:
    """A file or folder of the machine, shown inside at `target`, or else at its own path."""

    source: Path
    target: Path | None = None
    writable: bool = False


class Seal:
    """New user, mount, pid, IPC, UTS and network namespaces, for the length of a `with` block.

    Inside are an empty root in memory, the machine's system folders read-only, `mounts`, and a network with no link to
    any other. Programs get `env`. All of it ends with the block or with this process, however that dies.
    `own_network=False` keeps the machine's network, for a build that downloads packages; never for a node.
    `sibling` is the `pid` of a seal whose user namespace this one shares, so that a link can join their networks.
    Raises `CannotSeal` where the machine does not allow it.
    """

    def __init__(
        self,
        workspace: Workspace,
        mounts: Iterable[Mount] = (),
        *,
        env: Mapping[str, str],
        own_network: bool = True,
        sibling: int | None = None,
    ) -> None:
        self._sibling = sibling
        self._workspace = workspace
        self._mounts = [*(Mount(path) for path in map(Path, _SYSTEM_FOLDERS) if path.exists()), *mounts]
        self._env = dict(env)
        self._own_network = own_network
        self._log = workspace.folder / "seal.log"
        self._asking = threading.Lock()

    def __enter__(self) -> Self:
        if sys.platform != "linux":
            raise CannotSeal("it needs Linux")
        ids, self._nsenter, self._setpriv = IdMap.for_this_user(), _util_linux("nsenter"), _util_linux("setpriv")
        mounts = [(str(each.source), str(each.target or each.source), each.writable) for each in self._mounts]
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with ExitStack() as stack:
            with theirs, self._log.open("wb") as log:
                holder = subprocess.Popen(
                    [sys.executable, "-I", "-S", init.__file__, json.dumps([mounts, self._own_network, self._sibling])],
                    env={},
                    stdin=theirs.fileno(),
                    stdout=log,
                    stderr=log,
                    process_group=self._workspace.group,
                )
            stack.callback(holder.wait)
            stack.enter_context(self._channel)
            stack.callback(self._channel.shutdown, socket.SHUT_RDWR)  # A fork of ours may hold it open.
            self._hear(holder)
            if self._sibling is None:
                ids.write(holder.pid)
            self._channel.send(b"!")
            self.pid = int(self._hear(holder))
            """That of the first process inside, as the machine numbers it."""
            self._channel.send(b"!")
            self._hear(holder)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._stack.close()

    def start(self, command: Sequence[str | Path]) -> Process:
        """Start a program inside, with its log in the workspace."""
        return self._workspace.start(command, env=self._env, through=self._entrance())

    async def run(self, *command: str | Path, stdin: IO[bytes] | None = None) -> str:
        """Run a program inside to its end, and return what it printed. Raises `ProcessExited` if it fails."""
        return await run_to_end(command, env=self._env, stdin=stdin, through=self._entrance())

    def new_socket(self) -> socket.socket:
        """Return a new TCP socket of the sealed network."""
        with self._asking:
            self._channel.send(b"?")
            _, descriptors, _, _ = socket.recv_fds(self._channel, 1, 1)
        if not descriptors:
            raise ConnectionResetError("the seal has ended")
        inner = socket.socket(fileno=descriptors[0])
        inner.set_inheritable(False)
        return inner

    def relay_in(self, port: int, *, to_port: int | None = None) -> AbstractContextManager[None]:
        """Make a loopback port outside lead to one inside, for the length of a `with` block."""
        return relay(port, listen=socket.socket, dial=self.new_socket, to_port=to_port)

    def relay_out(self, port: int) -> AbstractContextManager[None]:
        """Make a loopback port inside lead to the same one outside, for the length of a `with` block."""
        return relay(port, listen=self.new_socket, dial=socket.socket)

    async def wait_until_listening(self, process: Process, port: int) -> None:
        """Wait until a loopback port inside accepts connections. Raises `ProcessExited` if `process` ends first."""
        while True:
            process.check()
            with self.new_socket() as probe:
                if probe.connect_ex((LOOPBACK, port)) == 0:
                    return
            await asyncio.sleep(_POLL_SECONDS)

    def _entrance(self) -> list[str]:
        namespaces = ["--user", "--mount", "--pid", "--ipc", "--uts", *(["--net"] if self._own_network else [])]
        # nsenter passes no signal on to the program, so that is told to die with it.
        return [self._nsenter, f"--target={self.pid}", *namespaces, self._setpriv, "--pdeathsig=KILL"]

    def _hear(self, holder: subprocess.Popen[bytes]) -> bytes:
        if message := self._channel.recv(32):
            return message
        holder.wait()
        raise CannotSeal(f"{last_error_line(self._log)}; the kernel must allow unprivileged user namespaces")


def network_entrance(pid: int) -> list[str]:
    """Return the words that run a program in a seal's network, and leave it the user's own ids, files and pid."""
    return [_util_linux("nsenter"), f"--target={pid}", "--user", "--net", "--preserve-credentials"]


async def run_ip(pid: int, busybox: Path, *arguments: str) -> None:
    """Run `ip` as the root of a seal. It is given the machine's pids, by which it can name another seal's network."""
    entrance = [_util_linux("nsenter"), f"--target={pid}", "--user", "--mount", "--net"]
    await run_to_end([busybox, "ip", *arguments], env={}, through=entrance)


def write_for_seal(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write files, by their paths below a folder of the workspace, so that the mapped ids can read them.

    Other users cannot, since only its owner can enter a workspace.
    """
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    make_readable(folder)


def make_readable(folder: Path) -> None:
    """Let the mapped ids read all that is in `folder`, whatever the user's umask was."""
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)


def _util_linux(name: str) -> str:
    if path := shutil.which(name, path=SYSTEM_PATH):
        return path
    raise CannotSeal(f"{name} is not installed; install the package util-linux")
