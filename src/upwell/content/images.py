"""The files of an image, from its registry or a mirror."""

import asyncio
import posixpath
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

from upwell.content.errors import ContentRefused, over_the_limit, unavailable
from upwell.content.layers import Stack
from upwell.content.options import RegistryOptions
from upwell.content.reference import ImageReference, locations
from upwell.content.registry import Repository, connect
from upwell.status.raised import Failure

T = TypeVar("T")


async def resolve_image(image: ImageReference, options: RegistryOptions) -> str:
    """Return the digest that `image` stands for now. If it has one, no registry is asked.

    Args:
        image: What to look up.
        options: Credentials, mirrors and trust.

    Raises:
        Failure: `SourceUnavailable`, with what each mirror and the registry said.

    Example:
        ```python
        from upwell.content import ImageReference, RegistryOptions, resolve_image


        async def has_moved(tag: str, digest: str, options: RegistryOptions) -> bool:
            return await resolve_image(ImageReference.parse(tag), options) != digest
        ```
    """
    return image.digest or await _from_the_first(image, options, Repository.digest)


async def pull_image(
    image: ImageReference,
    options: RegistryOptions,
    *,
    wanted: Callable[[str], bool] = lambda _: True,
    folder: str | Callable[[Mapping[str, str]], str] = "/",
) -> dict[str, bytes]:
    """Return the regular files that the layers of `image` add up to, by their path below `folder`.

    Everything is checked against its digest, and nothing is extracted to disk. Of an image for several platforms,
    linux/amd64 is taken, or else the first.

    Args:
        image: What to pull.
        options: Credentials, mirrors, trust and the size limit, toward which every file counts.
        wanted: Which files to keep, by their path below `folder`.
        folder: A folder in the image, or a function that finds it in the image's labels.

    Raises:
        ContentRefused: If the image is too large, or a layer is no archive or leaves the image's root.
        Failure: `SourceUnavailable`, with what each mirror and the registry said.

    Example:
        ```python
        from upwell.content import ImageReference, RegistryOptions, pull_image


        async def manifests(text: str, options: RegistryOptions) -> dict[str, bytes]:
            return await pull_image(ImageReference.parse(text), options, folder="/manifests")
        ```
    """
    limit = options.max_content_mib << 20

    async def unpack(repository: Repository) -> dict[str, bytes]:
        found = await repository.look_up()
        path = folder if isinstance(folder, str) else folder(await repository.labels(found))
        prefix = f"{posixpath.normpath('/' + path.lstrip('/'))}/".lstrip("/")
        size = 0
        for layer in found.layers:
            size += layer.size
            if size > limit:
                raise over_the_limit(f"the layer {layer.digest} of {image}", limit)
        stack = Stack(str(image), lambda path: path.startswith(prefix) and wanted(path.removeprefix(prefix)), limit)
        for layer in found.layers:
            with tempfile.TemporaryFile() as file:
                await repository.download(layer, file)
                await asyncio.to_thread(stack.add, layer.digest, file)
        return {path.removeprefix(prefix): data for path, data in stack.files.items()}

    return await _from_the_first(image, options, unpack)


async def _from_the_first(
    image: ImageReference, options: RegistryOptions, read: Callable[[Repository], Awaitable[T]]
) -> T:
    problems = []
    for location in locations(image, options.registry_mirror):
        try:
            async with connect(location, options) as repository:
                return await read(repository)
        except Failure as error:
            if isinstance(error, ContentRefused) or error.reason != "SourceUnavailable":
                raise
            problems.append(error.message)
    raise unavailable("; ".join(dict.fromkeys(problems)))
