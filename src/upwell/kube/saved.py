"""Answers that are saved on disk between runs, and used only when the server says that they still hold."""

import hashlib
import os
import zlib
from contextlib import suppress
from pathlib import Path


def cache_folder() -> Path:
    """Return upwell's own folder in kubectl's cache."""
    return Path(os.environ.get("KUBECACHEDIR") or os.path.expanduser("~/.kube/cache"), "upwell")  # noqa: PTH111 (never raises)


class SavedAnswer:
    """The last answer from `url`, and its ETag. A file that cannot be read or written only costs the download."""

    def __init__(self, folder: Path, url: str) -> None:
        self._file = folder / hashlib.sha256(url.encode()).hexdigest()
        self.etag, self.body = "", b""
        with suppress(OSError, zlib.error):  # The checksum also catches two writers at once.
            etag, _, self.body = zlib.decompress(self._file.read_bytes()).partition(b"\n")
            self.etag = etag.decode()

    def replace(self, etag: str, body: bytes) -> bytes:
        """Save `body`, and return it."""
        with suppress(OSError, UnicodeError):
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._file.write_bytes(zlib.compress(b"%s\n%s" % (etag.encode(), body), level=1))
        return body
