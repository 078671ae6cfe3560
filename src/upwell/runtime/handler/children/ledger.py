"""What a parent records of the things that the garbage collector cannot clean up after it.

That is the objects that it contributes to, the Jobs that a finalizer holds for it, and how its Jobs have ended. Each is
recorded before it is done, and the parent has a finalizer for as long as anything is left to undo.
"""

import asyncio
import logging
from collections.abc import Callable
from functools import lru_cache

import msgspec

from upwell.kube import ApiError
from upwell.runtime.cache.entry import Header
from upwell.runtime.cache.feed import explain
from upwell.runtime.cache.store import Store
from upwell.runtime.declare.reconciler import Reconciler
from upwell.runtime.declare.rights import kind_name
from upwell.runtime.publish.patcher import Patch, Patcher, Stored
from upwell.runtime.state.subject import Subject
from upwell.status.cause import Cause, ObjectRef
from upwell.status.raised import Failure


class Record(msgspec.Struct, rename="camel", omit_defaults=True):
    """The value of the annotation. Its uid is the parent's, so that it means nothing on a copy."""

    uid: str
    contributions: list[ObjectRef] = []
    held_jobs: list[ObjectRef] = []
    results: dict[str, Cause | None] = {}
    """By the digest of each Job's manifest, oldest first. None is a success."""


def record_on(header: Header, reconciler: Reconciler) -> Record:
    """Return an object's record."""
    text, empty = (header.annotations or {}).get(reconciler.record_annotation), Record(header.uid)
    try:
        record = msgspec.json.decode(text, type=Record) if text else empty
    except (msgspec.DecodeError, RecursionError):  # Someone has edited it. It is written anew as it is needed.
        return empty
    return record if record.uid == empty.uid else empty


class Ledger:
    """Reads and writes the record of one object."""

    def __init__(self, subject: Subject, store: Store, patcher: Patcher, reconciler: Reconciler) -> None:
        self._subject = subject
        self._store = store
        self._patcher = patcher
        self._reconciler = reconciler
        self._writing = asyncio.Lock()

    def read(self) -> Record:
        """Return the record, which is never older than our last write of it."""
        entry = self._store.entries.get(self._subject.key)
        return self._record_on(entry.header if entry else Header())

    async def write_ahead(self, edit: Callable[[Record], object]) -> None:
        """Like `change`, for what is about to be done. Raises if no finalizer would make sure that it is undone."""
        await self.change(edit)
        entry = self._store.entries.get(self._subject.key)
        header = entry.header if entry and entry.uid == self._subject.uid else None
        if header is None or self._reconciler.finalizers.isdisjoint(header.finalizers or ()):
            raise Failure("Deleted", f"{self._subject.ref} was deleted during the attempt")

    async def change(self, edit: Callable[[Record], object]) -> None:
        """Have `edit` change the record in place, and store that, with no request if nothing changes."""

        def patch(stored: Stored) -> Patch | None:
            header, name = stored.metadata, self._reconciler.cleanup_finalizer
            record, finalizers = self._record_on(header), header.finalizers or []
            before = msgspec.json.encode(record)
            edit(record)
            wanted = finalizers
            if not header.deletion_timestamp and bool(record.contributions or record.held_jobs) != (name in finalizers):
                wanted = [each for each in finalizers if each != name] if name in finalizers else [*finalizers, name]
            if (after := msgspec.json.encode(record)) == before and wanted == finalizers:
                return None
            if not self._reconciler.patches_its_objects:
                _warn_of_missing_rule(kind_name(self._reconciler.kind))
            annotations = {self._reconciler.record_annotation: None if record == Record(record.uid) else after.decode()}
            guard = {"resourceVersion": header.resource_version}
            return {"metadata": guard | {"annotations": annotations, "finalizers": wanted}}

        try:
            async with self._writing:
                await self._patcher.patch(self._subject, patch)
        except ApiError as error:
            cause = explain(error, self._patcher.resource, verbs="patch")
            raise Failure(error.reason, f"cannot record a Job or a contribution: {cause}") from None

    def _record_on(self, header: Header) -> Record:
        return record_on(header, self._reconciler) if header.uid == self._subject.uid else Record(self._subject.uid)


@lru_cache(maxsize=64)
def _warn_of_missing_rule(kind: str) -> None:
    logging.getLogger("upwell").warning(
        '`upwell manifests` grants no patch of %s, which ctx.contribute needs; add uses={"%s": ["patch"]}', kind, kind
    )
