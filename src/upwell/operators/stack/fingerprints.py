"""Telling that secret values have changed, in a field that anyone may read."""

import asyncio
import hashlib
from functools import lru_cache

from upwell.operators._shared import digest_of


async def fingerprint(values: object, *, salt: str) -> str:
    """Return a digest of `values` that makes guessing them as slow as guessing a stored password."""
    return await asyncio.to_thread(_stretched, digest_of(values), salt)


@lru_cache(maxsize=4096)
def _stretched(digest: str, salt: str) -> str:
    return "scrypt:" + hashlib.scrypt(digest.encode(), salt=salt.encode(), n=2**14, r=8, p=1, dklen=16).hex()
