"""The files that an image's layers add up to. Nothing is ever extracted to disk."""

import gzip
import io
import posixpath
import sys
import tarfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

from upwell.content.errors import ContentRefused, over_the_limit

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Files = dict[str, bytes]
"""Content by relative path, with forward slashes."""

_GZIP = b"\x1f\x8b"
_ZSTD = b"\x28\xb5\x2f\xfd"
_WHITEOUT = ".wh."
_OPAQUE = ".wh..wh..opq"


class Stack:
    """Layers on top of each other. It keeps the regular files that are `wanted`; all count toward `limit`."""

    def __init__(self, image: str, wanted: Callable[[str], bool], limit: int) -> None:
        self.files: Files = {}
        self._image = image
        self._wanted = wanted
        self._limit = limit
        self._unpacked = 0

    def add(self, name: str, layer: IO[bytes]) -> None:
        """Apply a `layer`, or raise `ContentRefused`."""
        where = f"the layer {name} of {self._image}"
        stream = _Metered(_decompressed(layer), self._count, where)
        try:
            with tarfile.open(fileobj=stream, mode="r|") as archive:
                self._apply(archive, where)
        except (tarfile.TarError, gzip.BadGzipFile, zlib.error, zstd.ZstdError, EOFError) as error:
            raise ContentRefused(f"{where} is not a tar, tar+gzip or tar+zstd archive: {error}") from None

    def _apply(self, archive: tarfile.TarFile, where: str) -> None:
        added: Files = {}
        removed: set[str] = set()  # These go from the layers below, with all that is under them.
        folders: set[str] = set()
        for member in archive:
            path = _inside_root(member.name, where)
            folder, name = posixpath.split(path)
            if self._unpacked + member.size > self._limit:
                raise over_the_limit(f"{member.name!r} in {where}", self._limit)
            if name.startswith(_WHITEOUT):
                removed.add(folder if name == _OPAQUE else posixpath.join(folder, name.removeprefix(_WHITEOUT)))
            elif member.isdir():
                folders.add(path)
            else:
                removed.add(path)
                added.pop(path, None)
                if self._wanted(path) and (data := self._content(archive, member, added, where)) is not None:
                    added[path] = data
        below = self.files.items()
        self.files = {path: data for path, data in below if path not in folders and removed.isdisjoint(_lineage(path))}
        self.files |= added

    def _content(self, archive: tarfile.TarFile, member: tarfile.TarInfo, added: Files, where: str) -> bytes | None:
        # A hard link and a sparse file take no room in the archive, but they do here.
        if member.islnk():
            target = _inside_root(member.linkname, where)
            data = added.get(target, self.files.get(target))
            self._count(len(data or b""), f"{member.name!r} in {where}")
            return data
        if member.issparse():
            self._count(member.size, f"{member.name!r} in {where}")
        file = archive.extractfile(member) if member.isreg() else None
        return file.read() if file else None

    def _count(self, size: int, where: str) -> None:
        self._unpacked += size
        if self._unpacked > self._limit:
            raise over_the_limit(where, self._limit)


class _Metered(io.RawIOBase):
    """Counts what is read, because headers can be a bomb as well as files."""

    def __init__(self, stream: IO[bytes] | io.BufferedIOBase, count: Callable[[int, str], None], where: str) -> None:
        self._stream = stream
        self._count = count
        self._where = where

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        self._count(len(data), self._where)
        buffer[: len(data)] = data
        return len(data)


def _decompressed(layer: IO[bytes]) -> IO[bytes] | io.BufferedIOBase:
    # By its first bytes, as containerd does: tools push layers under the wrong media type.
    layer.seek(0)
    magic = layer.read(4)
    layer.seek(0)
    if magic.startswith(_GZIP):
        return gzip.GzipFile(fileobj=layer, mode="rb")
    return zstd.ZstdFile(layer) if magic == _ZSTD else layer


def _inside_root(name: str, where: str) -> str:
    path = posixpath.normpath(name.lstrip("/"))
    if path.partition("/")[0] == "..":
        raise ContentRefused(f"{name!r} in {where} is outside the image's root; rebuild the image without it")
    return "" if path == "." else path


def _lineage(path: str) -> Iterator[str]:
    while path:
        yield path
        path = posixpath.dirname(path)
    yield ""
