"""The files of a folder under `--content-root`."""

import hashlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from upwell.operators.extension.content.errors import invalid_reference, over_the_limit, unavailable
from upwell.operators.extension.content.layers import Files


def read_folder(root: Path | None, path: str, wanted: Callable[[str], bool], limit: int) -> Files:
    """Return the `wanted` regular files under `path`. Links are followed, but never out of `root`."""
    if root is None:
        raise invalid_reference(f"cannot read the folder {path!r}: the operator was started without --content-root")
    if "\0" in path:
        raise invalid_reference(f"{path!r} is not a path")
    root = Path(os.path.realpath(root))
    files: Files = {}
    size = 0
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


def digest_of_files(files: Files) -> str:
    """Return `sha256:<hex>` of the paths and bytes of `files`."""
    hasher = hashlib.sha256()
    for path, data in sorted(files.items()):
        hasher.update(b"%s\0%d\0" % (os.fsencode(path), len(data)))
        hasher.update(data)
    return f"sha256:{hasher.hexdigest()}"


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
