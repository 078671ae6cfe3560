"""Objects in Secrets, which hold more than a revision can and keep a bundle's own Secrets private. Pure."""

import base64
import gzip
import hashlib
import io
import zlib
from dataclasses import dataclass

import msgspec

from upwell import Cause, Failure, ObjectRef
from upwell.operators._shared import Object, canonical, digest_of
from upwell.operators.extension import keys
from upwell.operators.extension.bundle.phases import BUNDLE_TOO_LARGE, Phases
from upwell.operators.extension.kinds import ClusterExtension
from upwell.operators.extension.kinds.revision import Phase, PhaseObject, SecretKey
from upwell.operators.extension.objects import controlled_by

MAX_SECRET_BYTES = 900 * 2**10
MAX_OBJECT_BYTES = 10 * 2**20
_GZIP_MAGIC = b"\x1f\x8b"


@dataclass(frozen=True, slots=True)
class Packed:
    """Phases of references, and the Secrets that they refer to."""

    phases: list[Phase]
    secrets: list[Object]


def pack(phases: Phases, *, revision: str, extension: ClusterExtension, namespace: str) -> Packed:
    """Return `phases` as immutable Secrets in `namespace`, owned by `extension`, or raise `BundleTooLarge`."""
    compressed: dict[str, bytes] = {}
    listed: dict[str, list[str]] = {name: [] for name in phases}
    oversized: list[Cause] = []
    for name, objects in phases.items():
        for obj in objects:
            plain = canonical(obj)
            key = hashlib.sha256(plain).hexdigest()
            compressed[key] = gzip.compress(plain, compresslevel=6, mtime=0)
            listed[name].append(key)
            if problem := _oversize(len(plain), len(compressed[key])):
                oversized.append(
                    Cause(reason=BUNDLE_TOO_LARGE, message=f"{ObjectRef.of(obj)} {problem}", terminal=True)
                )
    if oversized:
        raise Failure.from_causes(BUNDLE_TOO_LARGE, oversized, summary="the bundle cannot be stored")
    secrets = [_secret(data, revision, extension, namespace) for data in _fill(compressed)]
    refs = {
        key: SecretKey(name=secret["metadata"]["name"], namespace=namespace, key=key)
        for secret in secrets
        for key in secret["data"]
    }
    return Packed(
        [Phase(name=name, objects=[PhaseObject(ref=refs[key]) for key in members]) for name, members in listed.items()],
        secrets,
    )


def unpack(value: str) -> Object:
    """Return the object in one value of a Secret's `data`, or raise ValueError."""
    return msgspec.json.decode(inflate(base64.b64decode(value), limit=MAX_OBJECT_BYTES), type=Object)


def inflate(data: bytes, *, limit: int) -> bytes:
    """Return `data`, unpacked if it is gzipped, or raise ValueError."""
    if not data.startswith(_GZIP_MAGIC):
        return data
    try:
        plain = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limit + 1)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise ValueError(f"its gzip data is damaged: {error}") from None
    if len(plain) > limit:
        raise ValueError(f"it unpacks to more than the limit of {limit >> 20} MiB")
    return plain


def _oversize(plain: int, compressed: int) -> str | None:
    if plain > MAX_OBJECT_BYTES:
        return f"has {plain >> 10} KiB, and the limit is {MAX_OBJECT_BYTES >> 10} KiB"
    if compressed > MAX_SECRET_BYTES:
        return f"has {compressed >> 10} KiB when gzipped, and the limit is {MAX_SECRET_BYTES >> 10} KiB"
    return None


def _fill(values: dict[str, bytes]) -> list[dict[str, bytes]]:
    bins: list[dict[str, bytes]] = []
    room = 0
    for key, value in values.items():
        if len(value) > room:
            bins.append({})
            room = MAX_SECRET_BYTES
        bins[-1][key] = value
        room -= len(value)
    return bins


def _secret(data: dict[str, bytes], revision: str, extension: ClusterExtension, namespace: str) -> Object:
    # With the uid, a new extension of the same name never counts on a Secret that is about to be collected.
    content_hash = digest_of([extension.metadata.uid, *data])[-16:]
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {
            "name": f"{revision}-{content_hash}",
            "namespace": namespace,
            "labels": keys.owner_labels(extension.metadata.name),
            "ownerReferences": [controlled_by(extension)],
        },
        "type": keys.OBJECT_DATA,
        "immutable": True,
        "data": {key: base64.b64encode(value).decode() for key, value in data.items()},
    }
