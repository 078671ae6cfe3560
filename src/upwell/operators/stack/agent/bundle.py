"""`python -m upwell.operators.stack.agent.bundle FOLDER`: copy the agent to where another image can run it.

An init container does this. That image may have another Python or none, and another C library, so the copy has its own
of both. `FOLDER/python` starts it, and needs only /bin/sh.
"""

import importlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path

import upwell

_ENTRY_POINTS = ("upwell.operators.stack.agent.__main__", "upwell.operators.stack.ssh")
_UNUSED = shutil.ignore_patterns(
    "site-packages", "dist-packages", "test", "idlelib", "tkinter", "ensurepip", "config-3*", "*.opt-[12].pyc"
)
_LIBRARY = re.compile(r"^\s+(?:\S+ => )?(/.+) \(0x[0-9a-f]+\)$", re.MULTILINE)


def bundle(folder: Path) -> None:
    """Fill `folder`, which must be at the same path when the copy runs."""
    standard, packages, libraries = (folder / name for name in ("standard", "packages", "libraries"))
    for each in (standard, packages, libraries):  # A restarted pod runs its init containers again.
        shutil.rmtree(each, ignore_errors=True)
    shutil.copytree(sysconfig.get_path("stdlib"), standard, ignore=_UNUSED, ignore_dangling_symlinks=True)
    packages.mkdir()
    for source in _packages():
        (shutil.copytree if source.is_dir() else shutil.copy2)(source, packages / source.name)
    libraries.mkdir()
    interpreter = shutil.copy(os.path.realpath(sys.executable), libraries / "interpreter")
    for library in _linked([Path(sys.executable), *folder.rglob("*.so")]):
        if not library.is_relative_to(folder):
            shutil.copy(library, libraries)
    loader = next(libraries.glob("ld-linux*"), None)
    if loader is None:
        raise upwell.SetupError("the agent's image must be one with glibc")
    launcher = folder / "python"
    # Arguments and a ._pth file, since variables would reach the image's own programs too.
    command = [loader, "--library-path", libraries, "--argv0", launcher, interpreter, "-X", "utf8"]
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    launcher.chmod(0o755)
    (folder / "python._pth").write_text("standard\nstandard/lib-dynload\npackages\n")


def _packages() -> set[Path]:
    """Return the top-level packages that the agent imports, without those of the standard library."""
    for name in _ENTRY_POINTS:
        importlib.import_module(name)
    _ = upwell.Client, upwell.load_config  # These load on first use.
    found: set[Path] = set()
    for name, module in list(sys.modules.items()):
        spec = getattr(module, "__spec__", None)
        if spec and name == spec.name and "." not in name and name not in sys.stdlib_module_names:
            found.update(map(Path, spec.submodule_search_locations or [spec.origin] * spec.has_location))
    # A wheel's own libraries, and its version.
    beside = ("*.libs", "upwell-*.dist-info")
    return found | {each for path in found for pattern in beside for each in path.parent.glob(pattern)}


def _linked(programs: Iterable[Path]) -> set[Path]:
    listed = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=False)
    return set(map(Path, _LIBRARY.findall(listed.stdout)))


if __name__ == "__main__":
    try:
        bundle(Path(sys.argv[1]).absolute())
    except (upwell.SetupError, OSError) as error:
        sys.exit(f"error: the agent cannot be copied: {error}")
