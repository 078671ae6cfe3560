"""Running a Job once for each distinct manifest.

A Job is created with a finalizer, so that neither its TTL nor anything else removes it before the parent has recorded
how it ended. Whenever the operator dies, either the Job or its result is there.
"""

from typing import Any

import msgspec
from msgspec.structs import replace

from upwell.kube import ApiError
from upwell.kube.encoding import MERGE_PATCH
from upwell.objects.fields import int_at, maps_at, text_at
from upwell.runtime.cache.entry import DIGEST_ANNOTATION, Entry, Key
from upwell.runtime.cache.feed import Feed
from upwell.runtime.cache.feeds import Cache
from upwell.runtime.declare.reconciler import Reconciler
from upwell.runtime.declare.rights import ALL_VERBS, JOB_KIND, kind_of
from upwell.runtime.handler.child_health import ChildHealth
from upwell.runtime.handler.children.apply import Child, Children, Options
from upwell.runtime.handler.children.ledger import Ledger, Record
from upwell.runtime.handler.children.marks import identity_for, identity_on, signed
from upwell.runtime.handler.manifest import Manifest, checked
from upwell.runtime.handler.reads import Reads
from upwell.runtime.publish.patcher import CONFLICT_RETRIES
from upwell.runtime.state.subject import Subject
from upwell.status.cause import Cause, ObjectRef
from upwell.status.raised import Stalled, Waiting
from upwell.status.text import clip

Object = dict[str, Any]

OLD_RESULTS = 32
"""How many results are kept beside those that the latest attempt has asked for."""

_MESSAGE_BYTES = 768


class Jobs:
    """Serves `ctx.run_job`."""

    def __init__(
        self,
        subject: Subject,
        cache: Cache,
        reconciler: Reconciler,
        reads: Reads,
        children: Children,
        health: ChildHealth,
        ledger: Ledger,
    ) -> None:
        self._subject = subject
        self._cache = cache
        self._finalizer = reconciler.cleanup_finalizer
        self._rights = reconciler.rights
        self._reads = reads
        self._children = children
        self._health = health
        self._ledger = ledger
        self._asked: set[str] = set()

    async def run(self, manifest: Manifest) -> Object | Cause | None:
        """Start the Job unless it has run. Return it until it has ended, and then its failure or None."""
        if (kind := kind_of(copy := checked(manifest))) != JOB_KIND:
            raise Stalled("InvalidManifest", f"ctx.run_job takes a {JOB_KIND}, not a {kind}")
        child = await self._children.prepare(copy, Options())
        applied = digest_on(child.kept)  # A Job that `ctx.apply` has made of this manifest counts too.
        job = signed(child.kept, self._subject.uid, like=signed(_as_written(child.kept, copy), self._subject.uid))
        child = child._replace(initial=job, kept=job)
        self._asked.add(digest := digest_on(job))
        if digest not in self._ledger.read().results:
            await self._reads.follow(child.feed, child.key)
            await self._settle(child.feed, child.key)
            if applied in (results := self._ledger.read().results):
                await self._ledger.change(lambda record: record.results.setdefault(digest, results[applied]))
        await self._renew_owner(child)
        record, ref = self._ledger.read(), child.feed.store.ref(child.key)
        if digest in record.results:
            if ref in record.held_jobs and not self._is_held(ref):  # The operator died just after releasing it.
                await self._forget_hold(ref)
            return record.results[digest]
        try:
            return await self._start(child, {digest, applied})
        except ApiError as error:
            error.object = ref
            raise

    async def settle(self, *, release_all: bool = False) -> None:
        """Record and release each held Job that has ended, or is being deleted."""
        for ref in self._ledger.read().held_jobs:
            if self._rights.allows(JOB_KIND, ALL_VERBS):
                feed, namespace = await self._reads.locate(JOB_KIND, ref.namespace, ALL_VERBS)
                await self._reads.follow(feed, (namespace, ref.name))
                await self._settle(feed, (namespace, ref.name), release=release_all)

    async def forget_the_rest(self) -> None:
        """Drop from the record the holds that no Job has, and the oldest results that this attempt did not ask for."""

        def forget(record: Record) -> None:
            record.held_jobs = [ref for ref in record.held_jobs if self._is_held(ref)]
            for digest in [each for each in record.results if each not in self._asked][:-OLD_RESULTS]:
                del record.results[digest]

        await self._ledger.change(forget)

    async def _start(self, child: Child, digests: set[str]) -> Object:
        store, ref = child.feed.store, child.feed.store.ref(child.key)
        entry = store.entries.get(child.key)

        def hold(record: Record) -> None:
            record.held_jobs = list(dict.fromkeys([*record.held_jobs, ref]))

        if entry and self._children.is_ours(entry):
            if not entry.header.deletion_timestamp and digest_on({"metadata": entry.metadata}) not in digests:
                await self._delete(child, entry)
                await self._settle(child.feed, child.key)
                entry = store.entries.get(child.key)
            is_held = entry is not None and self._finalizer in (entry.header.finalizers or ())
            if is_held:
                await self._ledger.write_ahead(hold)  # `kubectl replace` of the parent drops its record.
            if entry and (is_held or entry.header.deletion_timestamp):
                return store.decode(self._reads.saw(store, child.key, entry))
        await self._ledger.write_ahead(hold)
        metadata = child.kept["metadata"]
        held = child.kept | {"metadata": metadata | {"finalizers": [*metadata.get("finalizers", ()), self._finalizer]}}
        return await self._children.apply(child._replace(initial=held, kept=held))

    async def _renew_owner(self, child: Child) -> None:
        """Name the parent's present version: the garbage collector cannot follow one that is no longer served."""
        entry, uid, version = child.feed.store.entries.get(child.key), self._subject.uid, self._subject.ref.api_version
        for index, owner in enumerate(maps_at(entry.metadata, "ownerReferences") if entry else ()):
            if owner["uid"] == uid and owner["apiVersion"] != version:
                path = f"/metadata/ownerReferences/{index}"
                patch = [
                    {"op": "test", "path": f"{path}/uid", "value": uid},
                    {"op": "replace", "path": f"{path}/apiVersion", "value": version},
                ]
                await self._cache.client.patch(JOB_KIND, child.key[1], patch, namespace=child.key[0])

    async def _delete(self, child: Child, entry: Entry) -> None:
        try:
            await self._children.delete_to_recreate(child, entry, "its manifest has changed")
        except ApiError as error:
            if error.code != 409:
                raise
            await child.feed.refresh(child.key)  # It may have ended just now. The change leads to another attempt.
            raise Waiting("Recreating", f"{child.feed.store.ref(child.key)}: it is being replaced") from None

    async def _settle(self, feed: Feed, key: Key, *, release: bool = False) -> None:
        entry, ref = feed.store.entries.get(key), feed.store.ref(key)
        if entry is None or not self._ran_for_us(entry):
            return
        job = feed.store.decode(entry)
        digest, ending = digest_on(job), ending_of(job)
        if ending and digest not in self._ledger.read().results:
            own = result_of(job, ending)
            result = await self._failure(job, own) if own else None
            await self._ledger.change(lambda record: record.results.setdefault(digest, result))
        if ending or release or entry.header.deletion_timestamp:
            await self._release(feed, key)
            await self._forget_hold(ref)

    async def _forget_hold(self, ref: ObjectRef) -> None:
        def forget(record: Record) -> None:
            record.held_jobs = [each for each in record.held_jobs if each != ref]

        await self._ledger.change(forget)

    def _ran_for_us(self, entry: Entry) -> bool:
        # Also after `--cascade=orphan` has taken its owner reference, or someone has edited its digest away.
        metadata, uid = entry.metadata, self._subject.uid
        is_held_child = self._finalizer in metadata.get("finalizers", ()) and entry.parent and entry.parent.uid == uid
        return (
            bool(is_held_child) or identity_on(metadata) == identity_for(metadata, uid) or self._children.is_ours(entry)
        )

    def _is_held(self, ref: ObjectRef) -> bool:
        cached = self._cache.peek(ref)
        return bool(cached and self._finalizer in (cached[1].header.finalizers or ()) and self._ran_for_us(cached[1]))

    async def _release(self, feed: Feed, key: Key) -> None:
        entry, conflicts = feed.store.entries.get(key), 0
        while entry and self._finalizer in (finalizers := entry.header.finalizers or []):
            rest = [each for each in finalizers if each != self._finalizer]
            patch = {"metadata": {"resourceVersion": entry.header.resource_version, "finalizers": rest}}
            try:
                path = feed.resource.path(*key)
                await self._cache.client.request(
                    "PATCH", path, body=msgspec.json.encode(patch), content_type=MERGE_PATCH
                )
            except ApiError as error:
                conflicts += 1
                if error.code not in (404, 409) or conflicts > CONFLICT_RETRIES:
                    raise
            latest = await feed.refresh(key)  # Not the reply, which does not show that the Job has gone with this.
            entry = latest if latest and latest.uid == entry.uid else None

    async def _failure(self, job: Object, own: Cause) -> Cause:
        """Return the Job's failure with its first root cause, small enough for an annotation."""
        tree = (await self._health.of(job)).failure or own
        if not tree.causes and (seen := self._health.last_failure_of(ObjectRef.of(job))) and seen.causes:
            tree = seen  # Its TTL has taken its pods already.
        tree = self._subject.redactor.tree(tree).with_terminal(True)
        top, root = (
            replace(each, message=clip(each.message, max_bytes=_MESSAGE_BYTES)) for each in (tree, tree.root_cause)
        )
        return replace(top, causes=(root,)) if tree.causes else top


def _as_written(job: Object, manifest: Object) -> Object:
    """Return `job` without the marks that change with its parent's version or shard. Neither makes it a new Job."""
    theirs = {name: manifest["metadata"].get(name) or {} for name in ("annotations", "labels", "ownerReferences")}
    return job | {"metadata": job["metadata"] | theirs}


def is_made_for(metadata: Object, uid: str) -> bool:
    """Whether a held Job is of the parent with this `uid`, by its owner or, once that is gone, by its digest."""
    owners = (each.get("uid") for each in maps_at(metadata, "ownerReferences"))
    return uid in owners or identity_on(metadata) == identity_for(metadata, uid)


def result_of(job: Object, ending: Object) -> Cause | None:
    """Return the failure that a Job's `ending` itself tells of, or None for a success."""
    if ending["type"] == "Complete":
        return None
    reason, message = text_at(ending, "reason") or "Failed", clip(text_at(ending, "message"), max_bytes=_MESSAGE_BYTES)
    return Cause(object=ObjectRef.of(job), reason=reason, message=message, terminal=True)


def digest_on(job: Object) -> str:
    """Return the key of a Job's result."""
    return text_at(job, "metadata", "annotations", DIGEST_ANNOTATION).partition(".")[0]


def ending_of(job: Object) -> Object | None:
    """Return the condition that says how `job` has ended. To fail because it was deleted is no result."""
    conditions = (each for each in maps_at(job, "status", "conditions") if each.get("status") == "True")
    ending = next((each for each in conditions if each.get("type") in ("Complete", "Failed")), None)
    if ending and ending["type"] == "Failed" and (deleted := text_at(job, "metadata", "deletionTimestamp")):
        failed = text_at(ending, "lastTransitionTime")  # Both are whole seconds, in UTC.
        if failed > deleted or (failed == deleted and int_at(job, "spec", "ttlSecondsAfterFinished") != 0):
            return None
    return ending
