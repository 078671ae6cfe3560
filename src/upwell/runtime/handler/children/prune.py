"""Deleting the children that an attempt no longer applies, and nothing else (guarantee 9)."""

from collections.abc import Container
from typing import NamedTuple

from upwell.kube import ApiError
from upwell.objects.kinds import GroupKind
from upwell.runtime.cache.entry import Entry, Header, Key
from upwell.runtime.cache.feed import Feed
from upwell.runtime.cache.feeds import Cache
from upwell.runtime.declare.reconciler import Reconciler
from upwell.runtime.declare.rights import ALL_VERBS, is_wildcard
from upwell.runtime.handler.children.marks import HOLDS_DATA, identity_on, is_applied_for, is_of_handler, outlives
from upwell.runtime.handler.children.orphaning import current_header, has_orphans, says_orphaning
from upwell.runtime.handler.reads import Reads
from upwell.runtime.publish.events import Recorder
from upwell.runtime.publish.patcher import CONFLICT_RETRIES
from upwell.runtime.schedule.own_writes import Write
from upwell.runtime.state.subject import Subject
from upwell.runtime.telemetry import logs
from upwell.status.cause import ObjectRef


class _Unwanted(NamedTuple):
    feed: Feed
    key: Key
    entry: Entry


class Pruner:
    """Serves one call of `ctx.prune`."""

    def __init__(
        self, subject: Subject, header: Header, cache: Cache, reconciler: Reconciler, reads: Reads, recorder: Recorder
    ) -> None:
        self._subject = subject
        self._header = header
        self._cache = cache
        self._reconciler = reconciler
        self._reads = reads
        self._recorder = recorder

    async def pending(self, wanted: Container[tuple[GroupKind, Key]]) -> list[ObjectRef]:
        """Return what `prune` would delete, as far as can be seen."""
        try:
            return [child.feed.store.ref(child.key) for child in self._unwanted(await self._owned_feeds(), wanted)]
        except ApiError:  # That is for the prune itself to report.
            return []

    async def prune(self, wanted: Container[tuple[GroupKind, Key]]) -> None:
        """Delete the children that are not in `wanted`."""
        feeds = await self._owned_feeds()
        unwanted = self._unwanted(feeds, wanted)
        if not unwanted or not await self._parent_allows_it():
            return
        referenced = [child for child in unwanted if child.entry.header.has_controller_reference]
        annotated = [child for child in unwanted if not child.entry.header.has_controller_reference]
        # One that still has its owner reference shows that the garbage collector has orphaned none.
        deleted = [await self._delete(child) for child in referenced]
        if annotated and (any(deleted) or not await self._was_orphaned_unseen(feeds, annotated)):
            for child in annotated:
                await self._delete(child)

    def _unwanted(self, feeds: list[Feed], wanted: Container[tuple[GroupKind, Key]]) -> list[_Unwanted]:
        return [
            _Unwanted(feed, key, feed.store.entries[key])
            for feed in feeds
            if feed.resource.group_kind not in HOLDS_DATA
            for key in feed.store.children_of(self._subject.uid)
            if (feed.resource.group_kind, key) not in wanted and self._may_delete(feed.store.entries[key])
        ]

    async def _parent_allows_it(self) -> bool:
        now = await current_header(self._cache.client, self._subject)
        if now is None or says_orphaning(now) or self._subject.orphaning:
            return False
        # After a deletion or an edit that this attempt has not seen, what is wanted is for the next one to say.
        is_finalizing = self._header.deletion_timestamp is not None
        return is_finalizing or (now.deletion_timestamp is None and now.generation == self._header.generation)

    async def _was_orphaned_unseen(self, feeds: list[Feed], children: list[_Unwanted]) -> bool:
        if self._header.deletion_timestamp is None:
            return False
        resources = {feed.resource for feed in feeds if feed.resource.namespaced and not feed.error}
        unattributed = not all(identity_on(child.entry.metadata) for child in children)
        client, manager = self._cache.client, self._reconciler.operator
        return await has_orphans(client, self._subject, resources, manager=manager, unattributed=unattributed)

    async def _owned_feeds(self) -> list[Feed]:
        for kind in self._reconciler.owns:
            if not is_wildcard(kind) and await self._cache.is_served(kind):
                await self._reads.locate(kind, None, ALL_VERBS)
        rights, feeds = self._reconciler.rights, self._cache.feeds.items()
        owned = (feed for (kind, _, selector), feed in feeds if not selector and rights.allows(kind, ALL_VERBS))
        return [feed for feed in owned if feed.is_served]

    def _may_delete(self, entry: Entry) -> bool:
        header, uid = entry.header, self._subject.uid
        if header.deletion_timestamp or entry.parent is None or entry.parent.uid != uid:
            return False
        if self._header.deletion_timestamp and outlives(header, self._subject.ref):
            return False
        manager, handler = self._reconciler.operator, self._reconciler.name
        return is_of_handler(header, handler) and is_applied_for(entry.metadata, uid, manager=manager)

    async def _delete(self, child: _Unwanted) -> bool:
        """Delete the very version that was found to be ours. Return whether there was one."""
        feed, (namespace, name), entry = child
        for conflicts in range(CONFLICT_RETRIES + 1):
            if self._reconciler.cleanup_finalizer not in (entry.header.finalizers or ()):
                self._subject.schedule.pruning(entry.uid)  # A held Job needs another attempt, which releases it.
            try:
                version = entry.header.resource_version
                deleted = await self._cache.client.delete(
                    feed.resource, name, namespace=namespace or None, uid=entry.uid, resource_version=version
                )
                break
            except ApiError as error:
                if error.code != 409 or conflicts == CONFLICT_RETRIES:
                    raise
            latest = await feed.refresh(child.key)
            if latest is None or not self._may_delete(latest):
                return False
            entry = latest
        if deleted:
            self._subject.schedule.record(Write((feed.store, child.key), None, is_apply=True, is_pruning=True))
            where = f" in {namespace}" if namespace not in ("", self._subject.key[0]) else ""
            message = f"deleted {feed.resource.kind}/{name}{where}, which the handler no longer applies"
            logs.info(self._subject, message)
            await self._recorder.record(self._subject, "Pruned", message)
        return deleted
