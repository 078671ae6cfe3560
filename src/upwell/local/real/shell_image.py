"""The images that a real node starts with, made from one static busybox. Pure."""

import hashlib
import io
import json
import platform
import tarfile
from collections.abc import Iterable, Mapping

from upwell.local.real.config import PAUSE_IMAGE, SHELL_IMAGE

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())

_COMMANDS = {
    f"{SHELL_IMAGE}:latest": ["sh"],
    PAUSE_IMAGE: ["sh", "-c", "while :; do sleep 1000000; done"],  # A shell, since a pod's pid 1 must reap orphans.
}
_ETC = {
    "etc/passwd": b"root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n",
    "etc/group": b"root:x:0:\nnogroup:x:65534:\n",
    "etc/nsswitch.conf": b"passwd: files\ngroup: files\nhosts: files dns\nservices: files\n",
}


def archive(busybox: bytes, applets: Iterable[str], commands: Mapping[str, list[str]] = _COMMANDS) -> bytes:
    """Return an image for each name in `commands`, as `docker save` would write them."""
    extras = [_entry(name, tarfile.DIRTYPE, mode) for name, mode in (("bin", 0o755), ("etc", 0o755), ("tmp", 0o1777))]
    extras += [_entry(f"bin/{name}", tarfile.SYMTYPE, link="busybox") for name in applets if name != "busybox"]
    layer = _tar({"bin/busybox": busybox, **_ETC}, extras)
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
    files, manifest = {"layer.tar": layer}, []
    for number, (name, command) in enumerate(commands.items()):
        settings = {"Env": ["PATH=/bin"], "Cmd": command}
        image = {"os": "linux", "architecture": ARCHITECTURE, "rootfs": rootfs, "config": settings}
        files[f"{number}.json"] = json.dumps(image).encode()
        manifest.append({"Config": f"{number}.json", "RepoTags": [name], "Layers": ["layer.tar"]})
    return _tar(files | {"manifest.json": json.dumps(manifest).encode()})


def _tar(files: Mapping[str, bytes], extras: Iterable[tarfile.TarInfo] = ()) -> bytes:
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as tar:
        for entry in extras:
            tar.addfile(entry)
        for name, content in files.items():
            entry = _entry(name, tarfile.REGTYPE)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return data.getvalue()


def _entry(name: str, kind: bytes, mode: int = 0o755, link: str = "") -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name)
    entry.type, entry.mode, entry.linkname = kind, mode, link
    return entry
