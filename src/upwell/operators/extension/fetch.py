"""Fetching content, and parsing each digest of it only once."""

import asyncio
import hashlib
import os
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from upwell import Cause, Failure, Stalled, cause_of
from upwell.content import ContentRefused, ImageReference, pull_image, read_folder, resolve_image
from upwell.operators.extension.options import ExtensionOptions

T = TypeVar("T")

Files = dict[str, bytes]
"""Content by relative path, with forward slashes."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Format(Generic[T]):
    """How to read one kind of content."""

    wanted: Callable[[str], bool]
    """Which files matter, by their path below the content's own folder."""
    folder_in_image: str | Callable[[Mapping[str, str]], str] = "/"
    parse: Callable[[Files], T]


class Fetcher(Generic[T]):
    """Keeps the results for the last `size` digests. A refusal is kept too, so that a retry pulls no layer again."""

    def __init__(self, format: Format[T], *, size: int) -> None:
        self._format = format
        self._size = size
        self._results: OrderedDict[str, T | Cause] = OrderedDict()

    async def folder(self, path: str, options: ExtensionOptions) -> tuple[str, T]:
        """Return the digest and the content of a folder under the content root."""
        if options.content_root is None:
            message = f"cannot read the folder {path!r}: the operator was started without --content-root"
            raise Stalled("InvalidReference", message)
        files = await asyncio.to_thread(
            read_folder, options.content_root, path, wanted=self._format.wanted, max_mib=options.max_content_mib
        )
        digest = await asyncio.to_thread(digest_of_files, files)

        async def unpack() -> Files:
            return files

        return digest, await self._cached(digest, unpack)

    async def image(self, reference: ImageReference, options: ExtensionOptions) -> tuple[str, T]:
        """Return the digest and the content of an image. Once a digest is parsed, its registry is not needed."""
        digest = await resolve_image(reference, options)

        async def unpack() -> Files:
            wanted, folder = self._format.wanted, self._format.folder_in_image
            return await pull_image(reference.pinned(digest), options, wanted=wanted, folder=folder)

        return digest, await self._cached(digest, unpack)

    async def _cached(self, digest: str, unpack: Callable[[], Awaitable[Files]]) -> T:
        result = self._results.pop(digest) if digest in self._results else await self._load(unpack)
        self._results[digest] = result
        if len(self._results) > self._size:
            self._results.popitem(last=False)
        if isinstance(result, Cause):
            raise Failure.from_cause(result)
        return result

    async def _load(self, unpack: Callable[[], Awaitable[Files]]) -> T | Cause:
        try:
            files = await unpack()
        except ContentRefused as error:
            return cause_of(error)
        try:
            return await asyncio.to_thread(self._format.parse, files)
        except Failure as error:
            return cause_of(error)


def digest_of_files(files: Files) -> str:
    """Return `sha256:<hex>` of the paths and bytes of `files`."""
    hasher = hashlib.sha256()
    for path, data in sorted(files.items()):
        hasher.update(b"%s\0%d\0" % (os.fsencode(path), len(data)))
        hasher.update(data)
    return f"sha256:{hasher.hexdigest()}"
