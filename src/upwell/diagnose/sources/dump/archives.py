"""The files in a tar or zip archive, read as a stream. Nothing is written to disk, and links are not followed."""

import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import IO, Any, NamedTuple

from upwell.errors import SetupError

MAX_FILES = 100_000
MAX_RATIO = 100
"""An archive may unpack to this many times its size, beyond `FREE_BYTES`. Real ones reach about 25."""
FREE_BYTES = 256 * 2**20
FREE_OBJECT_BYTES = 64 * 2**20
"""In place of `FREE_BYTES` for the YAML and JSON in it, which costs far more to parse than to unpack."""
MAGIC_BYTES = 512

_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_ZSTD = b"\x28\xb5\x2f\xfd"
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\xfd7zXZ": "lzma", b"BZh": "bz2"}
_BLOCK_BYTES = 2**16


class Damaged(Exception):
    """The rest of an archive cannot be read."""


class Member(NamedTuple):
    """A regular file. It can be opened only until the next one is asked for."""

    name: str
    """Empty for a lone file that was compressed without tar."""
    open: Callable[[], IO[bytes]]


class Allowance:
    """How many bytes may come out of an archive: `free` ones, and more for each that `packed_size` counts."""

    def __init__(self, source: str, packed_size: Callable[[], int], free: int) -> None:
        self._source = source
        self._packed_size = packed_size
        self._free = free
        self._spent = 0

    def check(self, size: int) -> None:
        """Raise `SetupError` if `size` more bytes would pass the limit."""
        if self._spent + size > (limit := self._free + MAX_RATIO * self._packed_size()):
            raise SetupError(
                f"{self._source} unpacks to more than {limit // 2**20:,} MiB, the limit for an archive of its "
                "size: if you trust it, unpack it and give the folder"
            )

    def spend(self, size: int) -> None:
        """Count `size` bytes, or raise `SetupError`."""
        self.check(size)
        self._spent += size


def is_archive(head: bytes) -> bool:
    """Whether a file that starts with these `MAGIC_BYTES` is packed or compressed."""
    return head.startswith((*_ZIP, _ZSTD, *_COMPRESSIONS)) or _is_tar(head)


def read_archive(file: IO[bytes], source: str, allowance: Allowance, visit: Callable[[Member], None]) -> None:
    """Call `visit` with each file of a seekable archive. Raises `SetupError` past a limit, and `Damaged`."""
    import tarfile  # Late, like zipfile: most dumps are not packed.
    import zipfile

    head = file.read(MAGIC_BYTES)
    file.seek(0)
    if head.startswith(_ZSTD):
        raise SetupError(f"{source} is compressed with zstd, which is not read; run: zstd -dc FILE | upwell why -f -")
    try:
        entries = _zip_entries(file, allowance) if head.startswith(_ZIP) else _tar_entries(file, head, allowance)
        for count, member in enumerate(entries, start=1):
            if count > MAX_FILES:
                raise SetupError(f"{source} has more than {MAX_FILES:,} entries: unpack it, and give a folder in it")
            if member:
                visit(member)
    except (EOFError, OSError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
        raise Damaged(str(error)) from None


def _is_tar(head: bytes) -> bool:
    return head[257:263] in (b"ustar\0", b"ustar ")


def _tar_entries(file: IO[bytes], head: bytes, allowance: Allowance) -> Iterator[Member | None]:
    import tarfile

    for magic, module in _COMPRESSIONS.items():
        if head.startswith(magic):
            file = import_module(module).open(file)
    is_tar = _is_tar(file.read(MAGIC_BYTES))
    file.seek(0)
    # Headers are counted too: tarfile holds a long name in memory, whatever size it claims.
    stream = io.BufferedReader(_Counted(file, allowance), _BLOCK_BYTES)
    if not is_tar:
        yield Member("", lambda: stream)
        return
    try:
        with tarfile.open(fileobj=stream, mode="r|", bufsize=_BLOCK_BYTES, errors="replace") as archive:
            for entry in archive:
                allowance.check(entry.size)
                is_file = entry.isfile() and not entry.issparse()
                yield Member(entry.name, partial(_extracted, archive, entry)) if is_file else None
    except (RecursionError, ValueError) as error:  # tarfile's answer to some malformed headers.
        raise Damaged(str(error)) from None


def _extracted(archive: Any, entry: Any) -> IO[bytes]:
    stream: IO[bytes] = archive.extractfile(entry)
    return stream


def _zip_entries(file: IO[bytes], allowance: Allowance) -> Iterator[Member | None]:
    import zipfile

    def opened(entry: zipfile.ZipInfo) -> IO[bytes]:
        if entry.flag_bits & 1:
            raise Damaged("it is encrypted")
        # Only these two are unpacked a block at a time, and no further than the size that they declare.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Damaged("it uses another compression than deflate")
        allowance.spend(entry.file_size)
        return archive.open(entry)

    try:
        archive = zipfile.ZipFile(file)
    except (NotImplementedError, ValueError) as error:
        raise Damaged(str(error)) from None
    with archive:
        for entry in archive.infolist():
            name = entry.filename.replace("\\", "/")  # As Windows PowerShell's Compress-Archive writes them.
            yield None if name.endswith("/") else Member(name, partial(opened, entry))


class _Counted(io.RawIOBase):
    def __init__(self, stream: IO[bytes], allowance: Allowance) -> None:
        self._stream = stream
        self._allowance = allowance

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # read1 hands over what precedes a cut in a compressed stream; read would drop it and raise.
        data = getattr(self._stream, "read1", self._stream.read)(len(buffer))
        self._allowance.spend(len(data))
        buffer[: len(data)] = data
        return len(data)
