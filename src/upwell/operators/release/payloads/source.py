"""Fetching a payload's files, from a folder, a ConfigMap or an OCI image."""

import base64
import os
import re
from collections.abc import Iterator
from pathlib import Path

from upwell import Context, Failure
from upwell.content import ContentRefused, ImageReference, pull_image
from upwell.operators._shared import holds_documents
from upwell.operators.release.options import ReleaseOptions
from upwell.operators.release.payloads.load import METADATA, TEMPLATES, VERBATIM, Files

MAX_FILES = 10_000
MAX_BYTES = 64 * 2**20

_BY_DIGEST = re.compile(r"@sha(256|512):")
_CONFIG_MAP = re.compile(r"configmap://([a-z0-9][a-z0-9-]*)/([a-z0-9][a-z0-9.-]*)")


Pulled = dict[str, Files | ContentRefused]
"""What each image turned out to hold. A digest never stands for anything else."""


async def retrieve(ctx: Context, image: str, pulled: Pulled) -> Files:
    """Return the files of the payload `image`, or raise a `Failure` that says why not."""
    if "://" in image:
        return await _read_config_map(ctx, image)
    options = ctx.options(ReleaseOptions)
    releases = options.release_dir or os.environ.get("UPWELL_RELEASE_DIR")
    if _BY_DIGEST.search(image) and (not releases or not await ctx.run_blocking(Path(releases, image).exists)):
        return await _pull(image, options, pulled)
    if not releases:
        message = f"the operator has no release folder; set UPWELL_RELEASE_DIR or --release-dir{_digest_hint(image)}"
        raise Failure("NoReleaseFolder", message)
    return await ctx.run_blocking(read_folder, Path(releases), image)


async def _pull(image: str, options: ReleaseOptions, pulled: Pulled) -> Files:
    if image not in pulled:
        try:
            pulled[image] = await pull_image(ImageReference.parse(image), options, wanted=_is_payload_file)
        except ContentRefused as error:
            pulled[image] = error
    if isinstance(found := pulled[image], ContentRefused):
        raise found.with_traceback(None)
    _check_size(sum(map(len, found.values())), len(found))
    return found


def _is_payload_file(path: str) -> bool:
    return path.rpartition("/")[0] in (TEMPLATES, VERBATIM) and (holds_documents(path) or path == METADATA)


def _check_size(size: int, count: int) -> None:
    if size > MAX_BYTES or count > MAX_FILES:
        limit = f"{MAX_BYTES // 2**20} MiB" if size > MAX_BYTES else f"{MAX_FILES} files"
        raise Failure("PayloadTooLarge", f"the payload has more than the limit of {limit}")


def _digest_hint(image: str) -> str:
    return "; an OCI image must be named by its digest, as REPOSITORY@sha256:..." if ":" in image else ""


def read_folder(releases: Path, image: str) -> Files:
    """Return the files of the folder `image`. Nothing outside `releases` is opened, by `..` or through a link."""
    releases = Path(os.path.realpath(releases))
    files: dict[str, bytes] = {}
    room = MAX_BYTES
    try:
        for name, path in _listing(releases, image):
            with path.open("rb") as file:
                files[name] = file.read(min(path.stat().st_size, room) + 1)
            room -= len(files[name])
            _check_size(MAX_BYTES - room, len(files))
    except OSError as error:
        raise Failure("Unreadable", f"cannot read {error.filename or image}: {error.strerror}") from None
    return files


def _listing(releases: Path, image: str) -> Iterator[tuple[str, Path]]:
    if not _inside(releases, releases / image, image).is_dir():
        raise Failure("NotFound", f"there is no folder {image} in {releases}{_digest_hint(image)}")
    for part in (TEMPLATES, VERBATIM):
        folder = _inside(releases, releases / image / part, f"{image}/{part}")
        if not folder.is_dir():
            if part == TEMPLATES:
                continue
            raise Failure("NotFound", f"{image} is not a release: it has no folder {VERBATIM}")
        with os.scandir(folder) as entries:
            for entry in entries:
                name, path = f"{part}/{entry.name}", Path(entry.path)
                if not _is_payload_file(name):
                    continue
                if entry.is_symlink():
                    path = _inside(releases, path, f"{image}/{name}")
                if entry.is_file():
                    yield name, path
                elif not entry.is_dir():  # A broken link; or a pipe, which would never end.
                    raise Failure("Unreadable", f"{image}/{name} is not a regular file")


def _inside(releases: Path, path: Path, shown_as: str) -> Path:
    real = Path(os.path.realpath(path))
    if not real.is_relative_to(releases):
        raise Failure("PathNotAllowed", f"{shown_as} leaves the release folder; put the release inside {releases}")
    return real


async def _read_config_map(ctx: Context, image: str) -> Files:
    match = _CONFIG_MAP.fullmatch(image)
    if match is None:
        raise Failure("InvalidImage", "write configmap://NAMESPACE/NAME, a folder's name, or an image with no scheme")
    namespace, name = match.groups()
    found = await ctx.get("v1/ConfigMap", name, namespace=namespace)
    if found is None:
        raise Failure("NotFound", f"there is no ConfigMap {name} in the namespace {namespace}")
    files = {key: text.encode() for key, text in (found.get("data") or {}).items()}
    # Where kubectl puts a file that is not UTF-8.
    files |= {key: base64.b64decode(data) for key, data in (found.get("binaryData") or {}).items()}
    return {f"{VERBATIM}/{key}": data for key, data in files.items()}
