"""Fetching content, and parsing each digest of it only once."""

import asyncio
import posixpath
import tempfile
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from upwell import Cause, Failure, Host, cause_of
from upwell.operators.extension.content.credentials import basic_authorization
from upwell.operators.extension.content.directory import digest_of_files, read_folder
from upwell.operators.extension.content.errors import RefusedContent, over_the_limit
from upwell.operators.extension.content.layers import Files, Stack
from upwell.operators.extension.content.reference import Reference
from upwell.operators.extension.content.registry import Image, Repository, connect
from upwell.operators.extension.options import ExtensionOptions

T = TypeVar("T")


@dataclass(frozen=True, slots=True, kw_only=True)
class Format(Generic[T]):
    """How to read one kind of content."""

    wanted: Callable[[str], bool]
    """Which files matter, by their path below the content's own folder."""
    folder_in_image: Callable[[dict[str, str]], str]
    """Where the content is, given an image's labels."""
    parse: Callable[[Files], T]


class Parsed(Generic[T]):
    """The results for the last `size` digests. A refusal is kept too, so that a retry pulls no layer again."""

    def __init__(self, format: Format[T], *, size: int) -> None:
        self.format = format
        self._size = size
        self._results: OrderedDict[str, T | Cause] = OrderedDict()

    async def get(self, digest: str, unpack: Callable[[], Awaitable[Files]]) -> T:
        """Return the content with `digest`, which is unpacked and parsed only if it is new."""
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
        except RefusedContent as error:
            return cause_of(error)
        try:
            return await asyncio.to_thread(self.format.parse, files)
        except Failure as error:
            return cause_of(error)


class Fetcher:
    """Reads folders and pulls images, as the operator's flags allow. What takes long runs in a thread."""

    def __init__(self, options: ExtensionOptions) -> None:
        self._options = options
        self._limit = options.max_content_mib << 20

    async def folder(self, path: str, parsed: Parsed[T]) -> tuple[str, T]:
        """Return the digest and the content of a folder under the content root."""
        root = self._options.content_root
        files = await asyncio.to_thread(read_folder, root, path, parsed.format.wanted, self._limit)
        digest = await asyncio.to_thread(digest_of_files, files)

        async def unpack() -> Files:
            return files

        return digest, await parsed.get(digest, unpack)

    async def image(self, reference: Reference, parsed: Parsed[T]) -> tuple[str, T]:
        """Return the digest and the content of an image."""
        file = self._options.registry_auth_file
        login = await asyncio.to_thread(basic_authorization, file, reference) if file else None
        async with connect(reference, login=login, plain_http=self._options.plain_http) as repository:

            async def unpack() -> Files:
                return await self._unpack(repository, image or await repository.look_up(), reference, parsed.format)

            # What a digest names cannot change, so once it is parsed the registry is not needed.
            image = None if reference.digest else await repository.look_up()
            digest = image.digest if image else str(reference.digest)
            return digest, await parsed.get(digest, unpack)

    async def _unpack(self, repository: Repository, image: Image, reference: Reference, format: Format[T]) -> Files:
        folder = posixpath.normpath("/" + format.folder_in_image(await repository.labels(image)).lstrip("/"))
        prefix = f"{folder}/".lstrip("/")
        size = 0
        for layer in image.layers:
            size += layer.size
            if size > self._limit:
                raise over_the_limit(f"the layer {layer.digest} of {reference}", self._limit)

        def wanted(path: str) -> bool:
            return path.startswith(prefix) and format.wanted(path.removeprefix(prefix))

        stack = Stack(str(reference), wanted, self._limit)
        for layer in image.layers:
            with tempfile.TemporaryFile() as file:
                await repository.download(layer, file)
                await asyncio.to_thread(stack.add, layer.digest, file)
        return {path.removeprefix(prefix): data for path, data in stack.files.items()}


async def fetcher(host: Host) -> AsyncIterator[Fetcher]:
    """The operator's one `Fetcher`."""
    yield Fetcher(host.options(ExtensionOptions))
