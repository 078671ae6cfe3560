"""From paths to the objects and the logs that they hold."""

import io
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from upwell.diagnose.sources.dump import archives
from upwell.diagnose.sources.dump.archives import Allowance, Damaged, Member
from upwell.diagnose.sources.dump.lists import MAX_LIST_BYTES
from upwell.diagnose.sources.dump.logs import TAIL_BYTES, LogKey, SavedLogs, Tails, log_at, read_tails
from upwell.diagnose.sources.dump.objects import Problem
from upwell.diagnose.sources.dump.parse import parse_dump
from upwell.documents.limits import MAX_BYTES, check_size
from upwell.errors import SetupError
from upwell.objects.fields import Object, group_kind, text_at

_STDIN = "standard input"
_SUFFIXES = (".yaml", ".yml", ".json")
_ARCHIVE_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.xz", ".txz", ".tar.bz2", ".zip")
_ADVICE = "save some with `kubectl get KIND -o yaml`"
_CHUNK_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class Dump:
    """What some files hold."""

    objects: list[Object]
    """In the order read. Of an object that appears twice, the last one."""
    problems: list[Problem]
    """What could not be read."""
    logs: SavedLogs


def read_dump(paths: Sequence[str]) -> Dump:
    """Read files, folders, archives and `-`, which is standard input.

    A broken document among good ones is a `Problem`. Raises `SetupError` if a path cannot be read, if a file is past a
    limit, or if there are no objects at all.
    """
    reader = _DumpReader()
    for path in paths:
        reader.read(path)
    if not reader.objects:
        raise SetupError(str(reader.problems[0]) if reader.problems else "no file to read: name one with -f")
    return Dump(list(reader.objects.values()), reader.problems, reader.logs)


class _DumpReader:
    def __init__(self) -> None:
        self.objects: dict[object, Object] = {}
        self.problems: list[Problem] = []
        self.logs = SavedLogs()
        self._count = 0
        self._hints: list[Problem] = []
        """Why files were passed over, which is worth saying only if a path gives no object at all."""

    def read(self, path: str) -> None:
        source, before = _STDIN if path == "-" else path, (self._count, len(self.problems))
        self._hints = []
        try:
            if path == "-":
                self._read_stream(sys.stdin.buffer, source)
            elif path and Path(path).is_dir():
                self._read_folder(path)
            else:
                with Path(path).open("rb") as file:
                    self._read_stream(file, source)
        except OSError as error:
            raise SetupError(f"cannot read {path}: {error.strerror or error}") from None
        if (self._count, len(self.problems)) == before:
            self.problems.append(
                self._hints[0] if self._hints else Problem(source, 0, f"no Kubernetes objects: {_ADVICE}")
            )

    def _read_stream(self, stream: IO[bytes], source: str) -> None:
        if not stream.seekable() or stream.tell():
            stream = io.BytesIO(_read(stream, source))
        packed = archives.is_archive(stream.read(archives.MAGIC_BYTES))
        size = stream.seek(0, os.SEEK_END)
        stream.seek(0)
        if packed:
            self._read_archive(stream, source, size)
        else:
            self._parse(_read(stream, source, size=size), source, named=True)

    def _read_archive(self, stream: IO[bytes], source: str, size: int) -> None:
        # By what has been read so far, so that a large bomb is refused as early as a small one.
        for_objects = Allowance(source, stream.tell, archives.FREE_OBJECT_BYTES)

        def visit(member: Member) -> None:
            path = f"{source}/{member.name.removeprefix('./')}" if member.name else source
            if member.name.startswith("/") or ".." in member.name.split("/"):
                self.problems.append(Problem(source, 0, f"{member.name[:200]!r} leaves the archive, and was left out"))
            elif key := log_at(member.name):
                self.logs.add(read_tails(member.open(), key))
            elif not member.name or self._is_wanted(path):
                self._parse(_read(member.open(), path, for_objects), path, named=not member.name)

        try:
            archives.read_archive(stream, source, Allowance(source, lambda: size, archives.FREE_BYTES), visit)
        except Damaged as error:
            self.problems.append(Problem(source, 0, f"the archive cannot be read to its end: {error}"))

    def _read_folder(self, root: str) -> None:
        def note(error: OSError) -> None:
            self.problems.append(Problem(str(error.filename), 0, f"cannot read it: {error.strerror}"))

        for folder, folders, names in os.walk(root, onerror=note):
            folders.sort()
            for file in (Path(folder, name) for name in sorted(names)):
                if key := log_at(file.absolute().as_posix()):
                    self.logs.add_later(key, partial(_read_log, file, key))
                elif self._is_wanted(str(file)) and not file.is_fifo():  # A pipe would block for ever.
                    try:
                        with file.open("rb") as stream:
                            size = os.fstat(stream.fileno()).st_size
                            self._parse(_read(stream, str(file), size=size), str(file), named=False)
                    except OSError as error:
                        note(error)

    def _is_wanted(self, path: str) -> bool:
        name = os.path.basename(path).lower()  # noqa: PTH119
        if name.endswith(_ARCHIVE_SUFFIXES):
            self._hints.append(Problem(path, 0, "an archive is read only if it is given with -f by itself"))
        return name.endswith(_SUFFIXES) and not name.startswith("._")  # macOS adds those to an archive.

    def _parse(self, data: bytes, source: str, *, named: bool) -> None:
        """A file that was only found beside others may be anything, and is not blamed for it."""
        findings = parse_dump(data, source)
        self._count += len(findings.objects)
        self.objects.update((_identity(obj), obj) for obj in findings.objects)
        self.logs.add(findings.logs)
        meant = named or findings.objects or (b"kind" in data and b"metadata" in data)
        (self.problems if meant else self._hints).extend(findings.problems)


def _read_log(file: Path, key: LogKey) -> Tails:
    if file.is_symlink() or not file.is_file():  # A link in someone's bundle could name any file of ours.
        return {}
    try:
        with file.open("rb") as stream:
            if key.container:
                stream.seek(max(file.stat().st_size - 2 * TAIL_BYTES, 0))
            return read_tails(stream, key)
    except OSError:
        return {}


def _read(stream: IO[bytes], source: str, allowance: Allowance | None = None, *, size: int = 0) -> bytes:
    """A pipe has no `size` to check beforehand, and may never end."""
    chunk = stream.read(_CHUNK_BYTES)
    limit = MAX_LIST_BYTES if chunk.startswith(b"{") else MAX_BYTES
    data = io.BytesIO()  # It hands its buffer over, where joining chunks would hold the file twice.
    while chunk:
        check_size(max(size, data.tell() + len(chunk)), source, limit)
        if allowance:
            allowance.spend(len(chunk))
        data.write(chunk)
        chunk = stream.read(_CHUNK_BYTES)
    return data.getvalue()


def _identity(obj: Object) -> object:
    name = text_at(obj, "metadata", "name")
    return (*group_kind(obj), text_at(obj, "metadata", "namespace"), name) if name else id(obj)
