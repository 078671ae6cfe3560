"""Applying the children of one attempt."""

from collections.abc import Callable
from typing import Any

import msgspec

from upwell.kube import ApiError
from upwell.kube.encoding import APPLY_PATCH, MERGE_PATCH, encode_apply
from upwell.objects.kinds import GroupKind
from upwell.runtime.cache.entry import DIGEST_ANNOTATION, Entry, Key
from upwell.runtime.cache.feed import Feed
from upwell.runtime.cache.feeds import Cache
from upwell.runtime.cache.store import Store
from upwell.runtime.declare.reconciler import Reconciler
from upwell.runtime.declare.rights import ALL_VERBS, kind_of
from upwell.runtime.handler.children.drift import digest_of, is_applied, owned_fields, repair_of
from upwell.runtime.handler.children.marks import as_child, is_applied_for, name_handler
from upwell.runtime.handler.children.orphaning import current_header
from upwell.runtime.handler.children.takeover import without_dropped_fields
from upwell.runtime.handler.manifest import Manifest, checked
from upwell.runtime.handler.reads import Reads
from upwell.runtime.publish.patcher import CONFLICT_RETRIES
from upwell.runtime.schedule.own_writes import Repair, Write
from upwell.runtime.state.subject import Subject
from upwell.status.cause import ObjectRef
from upwell.status.raised import Failure, Stalled

Adopt = bool | Callable[[dict[str, Any]], bool]

_ONLY_IF_ABSENT = {"resourceVersion": "1"}  # No stored object has this version, and a create ignores it.


class Children:
    """Serves `ctx.apply`."""

    def __init__(self, subject: Subject, cache: Cache, reconciler: Reconciler, reads: Reads) -> None:
        self._subject = subject
        self._cache = cache
        self._reconciler = reconciler
        self._reads = reads
        self.wanted: set[tuple[GroupKind, Key]] = set()
        """Every child that the attempt has tried to apply."""

    async def apply(
        self, manifest: Manifest, *, owned: bool, adopt: Adopt, dry_run: bool, as_user: str | None
    ) -> dict[str, Any]:
        """Make the child match `manifest`, with no request if it does, and return it."""
        subject, copy = self._subject, checked(manifest)
        subject.learn_secrets(copy)
        self._cache.join_shard(copy, subject.ref)
        if self._reconciler.name:
            name_handler(copy, self._reconciler.name)
        child = copy
        try:
            feed, namespace = await self._reads.locate(
                kind_of(copy), copy["metadata"].get("namespace") or None, ALL_VERBS
            )
            if feed.resource.namespaced and not namespace:
                raise Stalled("NamespaceRequired", f"{ObjectRef.of(copy)} is in a namespace; set metadata.namespace")
            child = as_child(copy, namespace, subject.ref, subject.uid, owned=owned)
            key = (namespace, copy["metadata"]["name"])
            self.wanted.add(
                (feed.resource.group_kind, key)
            )  # Before the write: a refused update is no reason to prune.
            return await self._converge(feed, key, child, adopt=adopt, dry_run=dry_run, as_user=as_user)
        except ApiError as error:
            error.object = ObjectRef.of(child)
            raise

    async def _converge(
        self, feed: Feed, key: Key, child: dict[str, Any], *, adopt: Adopt, dry_run: bool, as_user: str | None
    ) -> dict[str, Any]:
        store = feed.store
        entry, conflicts = store.entries.get(key), 0
        while True:
            guard, repairs = _ONLY_IF_ABSENT, None
            if entry:
                live = self._decode(store, entry)
                if entry.parent is None or entry.parent.uid != self._subject.uid:
                    await self._reads.follow(feed, key)
                    if await self._is_orphaned(entry, live):
                        return live
                    await self._check_adoption(entry, live, adopt)
                if self._is_applied(store, key, child, live):
                    self._reads.saw(store, key, entry)
                    return live
                repairs = repair_of(child, live, manager=self._reconciler.operator)
                guard = {"uid": entry.uid, "resourceVersion": live["metadata"]["resourceVersion"]}
            try:
                if entry and adopt and not dry_run:
                    guard = await self._take_dropped_fields(store, key, child, live, guard)
                return await self._write(store, key, child, guard, repairs, dry_run=dry_run, as_user=as_user)
            except ApiError as error:
                conflicts += 1
                replaced = error.code == 422 and "metadata.uid" in error.message
                if not (error.code == 409 or replaced) or conflicts > CONFLICT_RETRIES:
                    raise
            await self._reads.follow(feed, key)
            if store.entries.get(key) is entry:
                await feed.refresh(key)
            entry = store.entries.get(key)

    def _decode(self, store: Store, entry: Entry) -> dict[str, Any]:
        live = store.decode(entry)  # A part that someone else has nested too deeply is no reason to fail the parent.
        self._subject.learn_secrets(live)
        return live

    def _is_applied(self, store: Store, key: Key, child: dict[str, Any], live: dict[str, Any]) -> bool:
        manager = self._reconciler.operator
        if is_applied(child, live, manager=manager):
            return True
        # The server dropped a field of this manifest, as it does behind a feature gate. Another apply cannot help.
        return store.incomplete_apply(key) == _apply_result(child, live, manager)

    async def _take_dropped_fields(
        self, store: Store, key: Key, child: dict[str, Any], live: dict[str, Any], guard: dict[str, str]
    ) -> dict[str, str]:
        """Become the only owner of the fields that `child` drops, so that they go. Return the next write's guard."""
        entries = without_dropped_fields(child, live["metadata"], manager=self._reconciler.operator)
        if entries is None:
            return guard
        reply = await self._cache.client.request(
            "PATCH",
            store.resource.path(key[0] or None, key[1]),
            body=msgspec.json.encode({"metadata": guard | {"managedFields": entries}}),
            content_type=MERGE_PATCH,
        )
        entry = store.absorb(reply)
        self._subject.schedule.wrote(store, entry.version)
        return guard | {"resourceVersion": entry.header.resource_version}

    async def _write(
        self,
        store: Store,
        key: Key,
        child: dict[str, Any],
        guard: dict[str, str],
        repairs: Repair | None,
        *,
        dry_run: bool,
        as_user: str | None,
    ) -> dict[str, Any]:
        if self._subject.gone:
            raise Failure("Deleted", f"{self._subject.ref} was deleted during the attempt")
        manager = self._reconciler.operator
        reply = await self._cache.client.request(
            "PATCH",
            store.resource.path(key[0] or None, key[1]),
            params={"fieldManager": manager, "force": "true"} | ({"dryRun": "All"} if dry_run else {}),
            body=encode_apply(child | {"metadata": child["metadata"] | guard}),
            content_type=APPLY_PATCH,
            as_user=as_user,
        )
        if dry_run:
            return store.decode(Entry(reply, "", 0, None))
        entry = self._reads.saw(store, key, store.absorb(reply, writer=self._subject))
        self._subject.schedule.wrote(store, entry.version)
        self._subject.schedule.record(Write((store, key), child, is_apply=True, repairs=repairs))
        live = self._decode(store, entry)
        if repairs and not is_applied(child, live, manager=manager):
            store.note_incomplete_apply(key, _apply_result(child, live, manager))
        return live

    async def _is_orphaned(self, entry: Entry, live: dict[str, Any]) -> bool:
        """Whether `live` is to be left as it is, because an owner reference would have it deleted with its parent."""
        subject = self._subject
        if subject.orphaning:
            return entry.parent is None
        if entry.parent or not is_applied_for(live["metadata"], subject.uid, manager=self._reconciler.operator):
            return False
        parent = await current_header(self._cache.client, subject)
        return parent is None or parent.deletion_timestamp is not None

    async def _check_adoption(self, entry: Entry, live: dict[str, Any], adopt: Adopt) -> None:
        parent = entry.parent
        # Nothing removes an annotation when its parent goes, so that one counts only while the parent may exist.
        abandoned = parent and not entry.header.has_controller_reference and await self._cache.is_gone(parent)
        controller = None if abandoned else parent
        if not self._subject.orphaning and (adopt(live) if callable(adopt) else adopt and controller is None):
            return
        ref = ObjectRef.of(live)
        if controller:
            message = f"{ref} already exists, and is controlled by {controller.kind.kind}/{controller.key[1]}"
        else:
            message = f"{ref} already exists, and was not created for {self._subject.ref}; delete or rename it"
        raise Failure("AlreadyExists", message, object=ref)


def _apply_result(child: dict[str, Any], live: dict[str, Any], manager: str) -> int:
    digests = [(obj["metadata"].get("annotations") or {}).get(DIGEST_ANNOTATION) for obj in (child, live)]
    return hash((*digests, digest_of(owned_fields(live["metadata"], manager=manager))))
