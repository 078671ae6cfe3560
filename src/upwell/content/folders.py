"""The files of a folder that someone else names, which must stay inside a root."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from upwell.content.errors import invalid_reference, over_the_limit, unavailable


def read_folder(
    root: Path, path: str, *, wanted: Callable[[str], bool] = lambda _: True, max_mib: int = 1024
) -> dict[str, bytes]:
    """Return the regular files under a folder, by their path below it. This blocks: use `ctx.run_blocking`.

    Args:
        root: The content root. Links are followed, as a mounted ConfigMap needs, but never out of it.
        path: The folder, relative to `root`.
        wanted: Which files to read, by their path below the folder.
        max_mib: The most that those may hold together.

    Raises:
        Stalled: `InvalidReference`, if `path` or a link leads out of `root`.
        ContentRefused: If the files are too large.
        Failure: `SourceUnavailable`, if one cannot be read.

    Example:
        ```python
        from pathlib import Path

        from upwell.content import read_folder


        def manifests(path: str) -> dict[str, bytes]:
            return read_folder(Path("/content"), path, wanted=lambda name: name.endswith(".yaml"))
        ```
    """
    if "\0" in path:
        raise invalid_reference(f"{path!r} is not a path")
    root = Path(os.path.realpath(root))
    files: dict[str, bytes] = {}
    size, limit = 0, max_mib << 20
    try:
        for name, file in _walk(root, _within(root, root / path, path), path):
            if wanted(name):
                size += file.stat().st_size
                if size > limit:
                    raise over_the_limit(repr(f"{path}/{name}"), limit)
                files[name] = file.read_bytes()
    except OSError as error:
        shown = os.path.relpath(error.filename, root) if error.filename else path
        raise unavailable(f"cannot read {shown!r} under the content root: {error.strerror}") from None
    return files


def _walk(root: Path, top: Path, shown: str) -> Iterator[tuple[str, Path]]:
    pending, seen = [("", top)], {top}
    while pending:
        prefix, folder = pending.pop()
        for entry in sorted(folder.iterdir()):
            # A mounted ConfigMap holds each file twice: as a link, and in a folder that is named like this.
            if entry.name.startswith(".."):
                continue
            name = prefix + entry.name
            target = _within(root, entry, f"{shown}/{name}") if entry.is_symlink() else entry
            if target.is_dir() and target not in seen:
                seen.add(target)
                pending.append((f"{name}/", target))
            elif target.is_file() or not target.exists():  # Reading a broken link reports it.
                yield name, target


def _within(root: Path, path: Path, shown: str) -> Path:
    real = Path(os.path.realpath(path))
    if not real.is_relative_to(root):
        raise invalid_reference(f"{shown!r} leads out of the content root; keep paths and links inside it")
    return real
