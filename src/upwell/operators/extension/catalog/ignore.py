"""`.indexignore`: which files of a catalog's folder are no part of the catalog. Pure."""

import posixpath
from collections.abc import Iterator

from pathspec import PathSpec

from upwell import decode_text
from upwell.operators.extension.fetch import Files

IGNORE_FILE = ".indexignore"


def included(files: Files) -> Iterator[str]:
    """Yield the paths that are not ignored, in order. The last pattern that matches decides, and deeper ones come last.

    Raises `SetupError` for an ignore file that is not text, and ValueError for a bad pattern.
    """
    specs = {
        path.removesuffix(IGNORE_FILE): PathSpec.from_lines("gitignore", decode_text(data, source=path).splitlines())
        for path, data in sorted(files.items(), key=lambda item: item[0].count("/"))
        if posixpath.basename(path) == IGNORE_FILE
    }
    for path in sorted(files):
        ignored = posixpath.basename(path) == IGNORE_FILE
        for folder, spec in specs.items() if not ignored else ():
            if path.startswith(folder) and (verdict := spec.check_file(path.removeprefix(folder)).include) is not None:
                ignored = verdict
        if not ignored:
            yield path
