"""From paths to the objects that they hold."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from upwell.diagnose.sources.dump.objects import Findings, Problem
from upwell.diagnose.sources.dump.parse import parse_dump
from upwell.documents.limits import MAX_BYTES, check_size
from upwell.errors import SetupError
from upwell.objects.fields import Object, group_kind, text_at

_STDIN = "standard input"
_SUFFIXES = (".yaml", ".yml", ".json")
_ADVICE = "save some with `kubectl get KIND -o yaml`"
_CHUNK_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class Dump:
    """What some files hold."""

    objects: list[Object]
    """In the order read. Of an object that appears twice, the last one."""
    problems: list[Problem]
    """What could not be read."""


def read_dump(paths: Sequence[str]) -> Dump:
    """Read files, directories (every `.yaml`, `.yml` and `.json` below them) and `-`, which is standard input.

    A broken document among good ones is a `Problem`. Raises `SetupError` if a path cannot be read, if a file is past a
    limit, or if there are no objects at all.
    """
    objects: dict[object, Object] = {}
    problems: list[Problem] = []
    for path in paths:
        found_before = len(problems)
        holds_objects = False
        for findings in _read_path(path, problems):
            objects.update((_identity(obj), obj) for obj in findings.objects)
            problems += findings.problems
            holds_objects |= bool(findings.objects)
        if not holds_objects and len(problems) == found_before:
            problems.append(Problem(_STDIN if path == "-" else path, 0, f"no Kubernetes objects: {_ADVICE}"))
    if not objects:
        raise SetupError(str(problems[0]) if problems else "no file to read: name one with -f")
    return Dump(list(objects.values()), problems)


def _read_path(path: str, problems: list[Problem]) -> Iterator[Findings]:
    try:
        if path == "-":
            yield parse_dump(_read(sys.stdin.buffer, _STDIN), _STDIN)
        elif path and Path(path).is_dir():
            yield from _read_directory(path, problems)
        else:
            yield _read_file(path)
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror or error}") from None


def _read_directory(path: str, problems: list[Problem]) -> Iterator[Findings]:
    def note(error: OSError) -> None:
        problems.append(Problem(str(error.filename), 0, f"cannot read it: {error.strerror}"))

    for folder, folders, names in os.walk(path, onerror=note):
        folders.sort()
        for file in (Path(folder, name) for name in sorted(names)):
            # `._*` files are what macOS adds to an archive. A pipe would block for ever.
            if file.suffix.lower() in _SUFFIXES and not file.name.startswith("._") and not file.is_fifo():
                try:
                    yield _read_file(str(file))
                except OSError as error:
                    note(error)


def _read_file(path: str) -> Findings:
    with Path(path).open("rb") as file:
        check_size(os.fstat(file.fileno()).st_size, path)
        return parse_dump(_read(file, path), path)


def _read(stream: BinaryIO, source: str) -> bytes:
    """A pipe has no size to check beforehand, and may never end."""
    chunks, size = [], 0
    while size <= MAX_BYTES and (chunk := stream.read(_CHUNK_BYTES)):
        chunks.append(chunk)
        size += len(chunk)
    check_size(size, source)
    return b"".join(chunks)


def _identity(obj: Object) -> object:
    name = text_at(obj, "metadata", "name")
    return (*group_kind(obj), text_at(obj, "metadata", "namespace"), name) if name else id(obj)
