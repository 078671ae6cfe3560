"""One image with real programs in it: Python, Java, Go, etcd and PostgreSQL, all from conda-forge."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from upwell.local import program
from upwell.local.conda import install
from upwell.local.real.shell_image import ARCHITECTURE
from upwell.local.real.tools import Tools

IMAGE = "upwell.test/programs:1"
PACKAGES = {"python": "3.12", "openjdk": "21", "postgresql": "17", "go-nocgo": None}

_SOURCES = Path(__file__).with_name("programs")
_PATH = "/bin:/opt/python/bin:/opt/java/bin:/opt/postgres/bin"


async def build(folder, version):
    """Write the image into `folder`, as `docker save` would, and return its path."""
    prefixes = [await install([name], wanted) for name, wanted in PACKAGES.items()]
    busybox = (await Tools.find(version)).programs["busybox"]
    _fill(folder / "root", *prefixes, busybox, await program("etcd"))
    return _pack(folder)


def _fill(root, python, java, postgres, go, busybox, etcd):
    for name in ("bin", "app", "etc", "tmp", "opt"):
        (root / name).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    (root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\npostgres:x:999:999::/tmp:/bin/sh\n")
    (root / "etc/nsswitch.conf").write_text("passwd: files\nhosts: files dns\n")
    for binary in (busybox, etcd):
        shutil.copy(binary, root / "bin")
    for applet in {*_run(busybox, "--list").split()} - {"busybox"}:
        (root / "bin" / applet).symlink_to("busybox")

    _copy(python, root / "opt/python", "bin/python3", "lib/python3.12")
    shutil.copy(_SOURCES / "shop.py", root / "app")
    tools = ("bin/initdb", "bin/pg_isready", "bin/postgres", "bin/psql", "lib/plpgsql.so", "lib/dict_snowball.so")
    _copy(postgres, root / "opt/postgres", *tools, "share")
    for tool in (root / "opt/postgres" / name for name in tools):  # Their prefix is compiled in, at a fixed length.
        tool.write_bytes(tool.read_bytes().replace(bytes(postgres), b"/opt/postgres".ljust(len(bytes(postgres)), b"/")))
    jdk = java / "lib/jvm/bin"
    _run(jdk / "jlink", "--add-modules=java.base,java.logging", "--strip-debug", f"--output={root}/opt/java")
    _run(jdk / "javac", "-d", root / "app", _SOURCES / "Shop.java")
    offline = {"GOCACHE": str(root.with_name("go")), "GOPROXY": "off", "GOTOOLCHAIN": "local", "CGO_ENABLED": "0"}
    _run(
        go / "bin/go", "build", "-trimpath", "-o", root / "app/shop", "shop.go", cwd=_SOURCES, env=os.environ | offline
    )

    binaries = {python: ["bin/python3", "lib/python3.12/lib-dynload/*"], postgres: tools, java: ["lib/jvm/lib/**/*.so"]}
    for (prefix, patterns), home in zip(binaries.items(), ("python", "postgres", "java"), strict=True):
        _copy_libraries([path for each in patterns for path in prefix.glob(each)], prefix, root, root / "opt" / home)
    _copy_libraries([etcd], etcd.parents[1], root, root)


def _copy(prefix, target, *names):
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        if (prefix / name).is_dir():
            unused = shutil.ignore_patterns("site-packages", "terminfo", "man", "doc", "config-3*", "idlelib")
            shutil.copytree(prefix / name, target / name, ignore=unused, ignore_dangling_symlinks=True)
        else:
            shutil.copy(prefix / name, target / name)


def _copy_libraries(binaries, prefix, root, home):
    """Copy what `binaries` link to: a package's own libraries into its `home`, and the C library to where it was."""
    listed = subprocess.run(["ldd", *binaries], capture_output=True, text=True, check=False).stdout
    for path in {Path(os.path.normpath(each)) for each in re.findall(r"(/\S+) \(0x", listed)}:
        target = home / "lib" / path.name if path.is_relative_to(prefix) else root / path.relative_to("/")
        if not target.exists() and not path.is_relative_to(prefix / "lib/jvm"):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target)


def _pack(folder):
    with tarfile.open(folder / "layer.tar", "w") as layer:
        layer.add(
            folder / "root", ".", filter=lambda entry: entry.replace(uid=0, gid=0, mode=entry.mode | 0o444, deep=False)
        )
    with (folder / "layer.tar").open("rb") as file:
        rootfs = {"type": "layers", "diff_ids": [f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"]}
    config = {"os": "linux", "architecture": ARCHITECTURE, "rootfs": rootfs, "config": {"Env": [f"PATH={_PATH}"]}}
    (folder / "config.json").write_text(json.dumps(config))
    manifest = [{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with tarfile.open(folder / "image.tar", "w") as archive:
        for name in ("layer.tar", "config.json", "manifest.json"):
            archive.add(folder / name, name)
    return folder / "image.tar"


def _run(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout
