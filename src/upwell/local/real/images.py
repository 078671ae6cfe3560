"""containerd, and the registry inside the seal that answers for every other.

So pulls are real: `imagePullPolicy: Always` works, and an image that was not loaded is not found.
"""

import asyncio
import lzma
import os
import re
import secrets
import shutil
import tarfile
import tempfile
import zlib
from pathlib import Path
from typing import IO, cast

from upwell.errors import SetupError
from upwell.local.components import starting
from upwell.local.ports import LOOPBACK, reserve_port
from upwell.local.processes import ProcessExited, run_to_end
from upwell.local.real import config, shell_image
from upwell.local.real.tools import Tools
from upwell.local.sealed.seal import Seal, write_for_seal

_REGISTRY = f"{LOOPBACK}:{config.REGISTRY_PORT}"
_SNAPSHOTTER = "/var/lib/containerd/io.containerd.snapshotter.v1.overlayfs"
_BLOBS = "/var/lib/registry"
_POLL_SECONDS = 0.05
_PLATFORM = f"linux/{shell_image.ARCHITECTURE}"
# A mistyped `shop.tar` is a valid reference too, and must not be sent to Docker Hub.
_FILE_NAME = re.compile(r"[./~].*|[^:@]*\.(tar|tgz|tar\.\w+)")


class Images:
    """Loads images onto the node. `hosts` is the folder that containerd reads its registries' addresses from."""

    def __init__(self, seal: Seal, tools: Tools, hosts: Path) -> None:
        self._seal = seal
        self._programs = tools.programs
        self._hosts = hosts

    async def start(self) -> None:
        """Start containerd and the registry, and load the images that every node has."""
        await self._seal.run("mkdir", _BLOBS)
        serve = ["registry", "serve", f"--address={_REGISTRY}", f"--disk={_BLOBS}"]
        registry = self._seal.start([self._programs["crane"], *serve])
        busybox = self._programs["busybox"]
        # If containerd starts with this folder on tmpfs, it mounts overlays without `userxattr`, and then no folder
        # of an image can be deleted. Since Linux 6.6 tmpfs has those attributes.
        await self._seal.run("mkdir", "-p", f"{_SNAPSHOTTER}/snapshots")
        await self._seal.run(busybox, "mount", "-t", "ramfs", "disguise", _SNAPSHOTTER)
        # A copy, since /etc lies in the machine's temporary folder, which may be mounted `noexec`.
        await self._seal.run("install", "/etc/containerd/runc.sh", config.RUNC)
        containerd = self._seal.start([self._programs["containerd"]])
        applets = (await self._seal.run(busybox, "--list")).split()
        async with starting(registry):
            await self._seal.wait_until_listening(registry, config.REGISTRY_PORT)
        async with starting(containerd):
            while not await self._is_serving():
                containerd.check()
                await asyncio.sleep(_POLL_SECONDS)
        await self._seal.run(busybox, "umount", "-l", _SNAPSHOTTER)  # The kubelet cannot measure a ramfs.
        with tempfile.TemporaryFile() as archive:
            archive.write(shell_image.archive(busybox.read_bytes(), applets))
            await self._import(archive)

    async def _is_serving(self) -> bool:
        # ctr waits for a socket to appear, but gives up on one that is bound and does not listen yet.
        try:
            await self._seal.run(self._programs["ctr"], "--connect-timeout=1s", "version")
        except ProcessExited:
            return False
        return True

    async def load(self, image: str | Path) -> list[str]:
        """Load an archive, or else a reference. Returns the names of the images."""
        is_archive = (
            isinstance(image, Path) or _FILE_NAME.fullmatch(image) or await asyncio.to_thread(os.path.isfile, image)
        )
        try:
            return await (self._load_archive(Path(image)) if is_archive else self.load_reference(str(image)))
        except ProcessExited as error:
            what = (
                f"it is not an image archive for {_PLATFORM}" if is_archive else "it is no file, and cannot be pulled"
            )
            raise SetupError(f"cannot load {str(image)!r}: {what} ({error.last_error})") from None

    async def _load_archive(self, path: Path) -> list[str]:
        with tempfile.TemporaryFile() as archive:
            await asyncio.to_thread(_decompress, path, archive)
            if names := await self._import(archive):
                return names
        raise SetupError(f"cannot load {str(path)!r}: its image has no name; save it by its tag, not by its id")

    async def _import(self, archive: IO[bytes]) -> list[str]:
        archive.seek(0)
        namespace = f"load-{secrets.token_hex(4)}"  # An empty one, so that what it lists is what the archive held.
        await self._ctr(namespace, "images", "import", "--no-unpack", "-", stdin=archive)
        names = (await self._ctr(namespace, "images", "list", "--quiet")).split()
        names = [name for name in names if "/" in name]
        for name in names:
            served = f"{_REGISTRY}/{_in_registry(name)}"
            # An index may list platforms that the archive lacks, as when Docker keeps its images in containerd.
            await self._ctr(namespace, "images", "convert", f"--platform={_PLATFORM}", name, served)
            await self._ctr(namespace, "images", "push", "--plain-http", served)
            await self._pull(name)
        return names

    async def load_reference(self, reference: str) -> list[str]:
        """Pull an image outside the seal, and load it. Raises `ProcessExited` if that fails."""
        name = _full_name(reference)
        # A digest is that of all platforms together.
        platform = "all" if "@" in name else _PLATFORM
        with reserve_port() as port, self._seal.relay_in(port, to_port=config.REGISTRY_PORT):
            target = f"{LOOPBACK}:{port}/{_in_registry(name)}"
            await run_to_end([self._programs["crane"], "copy", f"--platform={platform}", "--", reference, target])
        await self._pull(name)
        return [name]

    async def _pull(self, name: str) -> None:
        """Pull as the kubelet would, so that a pod that never pulls has it, and one whose tag has moved."""
        host = name.partition("/")[0]
        write_for_seal(self._hosts, {f"{host}/hosts.toml": config.registry_hosts(_in_registry(f"{host}/")).encode()})
        await self._ctr("k8s.io", "images", "pull", "--hosts-dir=/etc/containerd/certs.d", name)

    async def _ctr(self, namespace: str, *args: str, stdin: IO[bytes] | None = None) -> str:
        flags = ["--connect-timeout=2m", f"--namespace={namespace}"]
        return await self._seal.run(self._programs["ctr"], *flags, *args, stdin=stdin)


def _decompress(path: Path, output: IO[bytes]) -> None:
    try:
        with tarfile.open(path) as tar:
            plain = cast(IO[bytes], tar.fileobj)
            plain.seek(0)
            shutil.copyfileobj(plain, output)
    except OSError as error:
        raise SetupError(f"cannot load {str(path)!r}: {error.strerror or error}") from None
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError):
        raise SetupError(f"cannot load {str(path)!r}: it is not a whole tar archive, as docker save writes") from None


def _full_name(reference: str) -> str:
    """Return a reference as containerd names it: `nginx` is `docker.io/library/nginx:latest`."""
    host, _, path = reference.partition("/")
    if not path or not (host == "localhost" or "." in host or ":" in host):
        host, path = "docker.io", reference
    if host == "docker.io" and "/" not in path:
        path = f"library/{path}"
    return f"{host}/{path}" if ":" in path else f"{host}/{path}:latest"


def _in_registry(name: str) -> str:
    """Return where the node's registry keeps an image: in a folder named after the registry that it stands for."""
    host, _, rest = name.partition("/")
    return f"{host.replace(':', '-').lower()}/{rest}".removesuffix("/")
