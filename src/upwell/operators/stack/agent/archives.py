"""Downloading and unpacking an artifact of Flux."""

import hashlib
import http.client
import tarfile
import tempfile
import urllib.request
import zlib
from pathlib import Path
from typing import IO

MAX_BYTES = 1024**3
"""Of an archive, and of the files in it."""

_ALGORITHMS = ("sha256", "sha384", "sha512")
_SILENCE_SECONDS = 60


class ArchiveError(Exception):
    """The archive cannot be had, or is refused."""


def unpack(url: str, digest: str, folder: Path) -> None:
    """Put the files of the archive at `url` into `folder`. Nothing is unpacked unless it has that `digest`."""
    algorithm, _, expected = digest.partition(":")
    if algorithm not in _ALGORITHMS:
        raise ArchiveError(f"the digest {digest} is not one of: {', '.join(_ALGORITHMS)}")
    with tempfile.TemporaryFile(dir=folder.parent) as file:
        if (found := _download(url, algorithm, file)) != expected:
            raise ArchiveError(f"{url} has the digest {algorithm}:{found}, and not {digest}")
        file.seek(0)
        try:
            with tarfile.open(fileobj=file) as archive:
                size = 0
                for member in archive:
                    if (size := size + member.size + tarfile.BLOCKSIZE) > MAX_BYTES:
                        raise ArchiveError(f"{url} unpacks to more than {MAX_BYTES >> 20} MiB")
                    archive.extract(member, folder, filter="data")  # It refuses what leads outside the folder.
        except (tarfile.TarError, EOFError, zlib.error) as error:
            raise ArchiveError(f"{url} cannot be unpacked: {error}") from None


def _download(url: str, algorithm: str, file: IO[bytes]) -> str:
    if not url.startswith(("http://", "https://")):
        raise ArchiveError(f"{url} is not an HTTP URL")
    hashed = hashlib.new(algorithm)
    try:
        with urllib.request.urlopen(url, timeout=_SILENCE_SECONDS) as response:
            while data := response.read(1 << 20):
                hashed.update(data)
                file.write(data)
                if file.tell() > MAX_BYTES:
                    raise ArchiveError(f"{url} is larger than {MAX_BYTES >> 20} MiB")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise ArchiveError(f"{url} cannot be downloaded: {error}") from None
    return hashed.hexdigest()
