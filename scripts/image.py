"""Build the Containerfile with no container engine and no registry: `python -m scripts.image ARCHIVE`.

buildah runs as unprivileged ids, in a seal that keeps the machine's network so that apt and pip can download. A Debian
system with Python stands in for the published base image.
"""

import asyncio
import os
import shutil
import ssl
import sys
import tomllib
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from upwell import SetupError
from upwell.local import debian, program
from upwell.local.cache import installed, say
from upwell.local.real.tools import mounts_for
from upwell.local.sealed.seal import SYSTEM_PATH, Mount, Seal, make_readable, write_for_seal
from upwell.local.workspace import Workspace

ROOT = Path(__file__).resolve().parents[1]
NAME = f"docker.io/library/upwell:{tomllib.loads((ROOT / 'pyproject.toml').read_text())['project']['version']}"

_BASE = "docker.io/library/python:3.13-slim"
_DEBIAN = "trixie"  # Its Python is 3.13.
_OUTPUT = Path("/var/tmp/output")
_PASSED_ON = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
_SETTINGS = {
    "storage.conf": '[storage]\ndriver = "overlay"\ngraphroot = "/var/lib/containers"\nrunroot = "/run/containers"\n',
    "policy.json": '{"default": [{"type": "insecureAcceptAnything"}]}',
    "registries.conf": "",
    # buildah looks for netavark, and with the machine's network never runs it.
    "containers.conf": '[network]\nnetwork_config_dir = "/run/net"\n[engine]\nhelper_binaries_dir = ["/build"]\n',
    "netavark": "",
    "pip.conf": "[global]\ncert = /run/build/trusted.pem\nconstraint = /run/build/source/constraints.txt\n",
}
_BUILD = f"""
buildah="buildah --registries-conf=/build/registries.conf"
policy=--signature-policy=/build/policy.json
base=$($buildah from $policy --network=host scratch)
$buildah add --quiet $base /base.tar /
$buildah config --env PATH=/usr/local/bin:{SYSTEM_PATH} $base
$buildah commit $policy --quiet --rm $base {_BASE}
$buildah build $policy --network=host --pull=never --tag {NAME} \\
    --volume /build:/run/build:ro --volume /build/pip.conf:/etc/pip.conf:ro /build/source
$buildah push $policy --quiet {NAME} docker-archive:{_OUTPUT}:{NAME}
"""


@asynccontextmanager
async def _builder(output: Path, tools: Sequence[Path], *mounts: Mount) -> AsyncIterator[Seal]:
    """Yield a seal with `tools` on its PATH. What it writes to `_OUTPUT` becomes `output` if the block ends well."""
    env = {name: os.environ[name] for name in _PASSED_ON if name in os.environ} | {
        "PATH": ":".join([*(str(tool.parent) for tool in tools), SYSTEM_PATH]),
        "HOME": "/root",
        "BUILDAH_ISOLATION": "chroot",
        "CONTAINERS_CONF": "/build/containers.conf",
        "CONTAINERS_STORAGE_CONF": "/build/storage.conf",
    }
    with Workspace() as workspace:
        draft = workspace.folder / "output"
        draft.touch()
        draft.chmod(0o666)
        machine = map(Mount, [Path("/etc"), Path("/sys"), Path(os.path.realpath("/etc/resolv.conf"))])  # noqa: ASYNC240
        mounts = (*machine, *mounts_for(tools), *mounts, Mount(draft, _OUTPUT, writable=True))
        with Seal(workspace, mounts, env=env, own_network=False) as seal:
            yield seal
        draft.chmod(0o644)
        shutil.move(draft, output)


async def _bootstrap(prefix: Path, _: Path) -> None:
    tools = await debian.unpack("mmdebstrap", "debian-archive-keyring")
    say(f"Making a base image from the packages of Debian {_DEBIAN}")
    prefix.mkdir()  # noqa: ASYNC240
    async with _builder(prefix / "base.tar", [tools / "usr/bin/mmdebstrap"]) as seal:
        await seal.run(
            "mmdebstrap",
            *("--mode=root", "--variant=apt", "--format=tar", "--skip=output/dev,check/empty"),
            f"--keyring={tools}/usr/share/keyrings/debian-archive-keyring.gpg",
            '--aptopt=APT::Sandbox::User "root"',
            "--include=python3,python3-venv,python-is-python3,ca-certificates,netbase,passwd,tzdata",
            "--dpkgopt=force-unsafe-io",
            *(f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in ("doc", "man", "locale")),
            *(_DEBIAN, _OUTPUT),
        )


def _prepare(folder: Path) -> None:
    write_for_seal(folder, {name: text.encode() for name, text in _SETTINGS.items()})
    (folder / "netavark").chmod(0o755)
    shutil.copy(ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt", folder / "trusted.pem")
    shutil.copytree(ROOT / "src", folder / "source" / "src")
    for name in ("Containerfile", ".containerignore", "pyproject.toml", "constraints.txt", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder / "source")
    make_readable(folder)


async def build(archive: Path) -> None:
    """Write the image to `archive`, as `docker save` would."""
    buildah = await program("buildah")
    base = await installed(f"debian-{_DEBIAN}-with-python", _bootstrap) / "base.tar"
    say(f"Building {NAME}")
    with Workspace() as workspace:
        _prepare(workspace.folder / "build")
        mounts = Mount(workspace.folder / "build", Path("/build")), Mount(base, Path("/base.tar"))
        async with _builder(archive, [buildah], *mounts) as seal:
            await seal.run("sh", "-ec", _BUILD)


if __name__ == "__main__":
    try:
        asyncio.run(build(Path(sys.argv[1])))
    except SetupError as error:
        sys.exit(f"The image was not built: {error}")
