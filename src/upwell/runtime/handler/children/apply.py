"""Applying the children of one attempt."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import msgspec

from upwell.kube import ApiError
from upwell.kube.encoding import APPLY_PATCH, MERGE_PATCH, encode_apply
from upwell.objects.fields import maps_at, text_at
from upwell.objects.kinds import GroupKind
from upwell.runtime.cache.entry import DIGEST_ANNOTATION, Entry, Key
from upwell.runtime.cache.feed import Feed
from upwell.runtime.cache.feeds import Cache
from upwell.runtime.cache.store import Store
from upwell.runtime.declare.reconciler import Reconciler
from upwell.runtime.declare.rights import ALL_VERBS, kind_of
from upwell.runtime.handler.children import immutable
from upwell.runtime.handler.children.drift import digest_of, is_applied, owned_fields, repair_of
from upwell.runtime.handler.children.fields import leave
from upwell.runtime.handler.children.fields.takeover import (
    handed_over,
    replaced_entries,
    rival_members,
    sparing_unowned,
)
from upwell.runtime.handler.children.marks import as_child, is_applied_for, is_of_handler, name_handler, signed
from upwell.runtime.handler.children.orphaning import current_header
from upwell.runtime.handler.manifest import Manifest, checked
from upwell.runtime.handler.reads import Reads
from upwell.runtime.publish.events import Recorder
from upwell.runtime.publish.patcher import CONFLICT_RETRIES
from upwell.runtime.schedule.own_writes import Repair, Write
from upwell.runtime.state.subject import Subject
from upwell.runtime.telemetry import logs
from upwell.status.cause import ObjectRef
from upwell.status.raised import Failure, Stalled

Object = dict[str, Any]
Adopt = bool | Callable[[Object], bool]

JOB = GroupKind("batch", "Job")

_ONLY_IF_ABSENT = {"resourceVersion": "1"}  # No stored object has this version, and a create ignores it.
# A StatefulSet's successor takes over its pods. A Job's must not run beside them.
_PROPAGATION: dict[GroupKind, Literal["Foreground", "Orphan"]] = {immutable.STATEFUL_SET: "Orphan", JOB: "Foreground"}


@dataclass(slots=True, kw_only=True)
class Options:
    """The arguments of `ctx.apply`."""

    owned: bool = True
    adopt: Adopt = False
    replaces: Collection[str] = ()
    leave: Collection[str] = ()
    recreate: bool = False
    dry_run: bool = False
    as_user: str | None = None


class Child(NamedTuple):
    """A manifest that is ready to be sent."""

    feed: Feed
    key: Key
    initial: Object
    """What it is created with."""
    kept: Object
    """What is kept applied: `initial` without the fields that are `left`."""
    left: list[leave.Path]
    options: Options


class _Recreated(dict[tuple[GroupKind, Key], Object]):
    """The last version of each child that was deleted to be created again."""


class Children:
    """Serves `ctx.apply`."""

    def __init__(
        self, subject: Subject, cache: Cache, reconciler: Reconciler, reads: Reads, recorder: Recorder
    ) -> None:
        self._subject = subject
        self._cache = cache
        self._manager = reconciler.operator
        self._handler = reconciler.name
        self._reads = reads
        self._recorder = recorder
        self.wanted: set[tuple[GroupKind, Key]] = set()
        """Every child that the attempt has tried to apply."""

    async def prepare(self, manifest: Manifest, options: Options) -> Child:
        """Return `manifest` with our marks. It is not pruned from then on, even if its write is refused."""
        subject, copy = self._subject, checked(manifest)
        subject.learn_secrets(copy)
        self._cache.join_shard(copy, subject.ref)
        name_handler(copy, self._handler)
        kind = kind_of(copy)
        try:
            feed, namespace = await self._reads.locate(kind, copy["metadata"].get("namespace") or None, ALL_VERBS)
        except ApiError as error:
            error.object = ObjectRef.of(copy)
            raise
        if feed.resource.namespaced and not namespace:
            raise Stalled("NamespaceRequired", f"{ObjectRef.of(copy)} is in a namespace; set metadata.namespace")
        key = (namespace, copy["metadata"]["name"])
        self.wanted.add((feed.resource.group_kind, key))
        initial = as_child(copy, namespace, subject.ref, subject.uid, owned=options.owned)
        left = leave.parsed(options.leave, kind)
        kept = signed(leave.without(initial, left), subject.uid)
        return Child(feed, key, signed(initial, subject.uid, like=kept) if left else kept, kept, left, options)

    async def apply(self, child: Child) -> Object:
        """Make the child match its manifest, with no request if it does, and return it."""
        feed, key, conflicts = child.feed, child.key, 0
        while True:
            entry = feed.store.entries.get(key)
            try:
                if live := await (self._update(child, entry) if entry else self._create(child)):
                    return live
            except ApiError as error:
                conflicts += 1
                replaced = error.code == 422 and "metadata.uid" in error.message
                if not (error.code == 409 or replaced) or conflicts > CONFLICT_RETRIES:
                    error.object = feed.store.ref(key)
                    raise
                await self._reads.follow(feed, key)
                if feed.store.entries.get(key) is entry:
                    await feed.refresh(key)

    async def delete_to_recreate(self, child: Child, entry: Entry, why: str) -> Entry | None:
        """Delete this version of the child, if its successor would be accepted. Return it while it is still there."""
        store, (namespace, name), client = child.feed.store, child.key, self._cache.client
        try:
            await client.request(
                "POST",
                store.resource.path(namespace or None),
                params={"dryRun": "All", "fieldValidation": "Strict"},
                body=msgspec.json.encode(child.initial),
                as_user=child.options.as_user,
            )
        except ApiError as error:
            if not immutable.is_only_in_the_way(error):
                raise
        if await client.delete(
            store.resource,
            name,
            namespace=namespace or None,
            uid=entry.uid,
            resource_version=entry.header.resource_version,
            propagation=_PROPAGATION.get(store.resource.group_kind, "Background"),
        ):
            self._subject.schedule.record(Write((store, child.key), None, is_apply=True, is_pruning=True))
            if child.left:
                self._subject.memory(_Recreated)[store.resource.group_kind, child.key] = store.decode(entry)
            message = f"deleted {store.ref(child.key)} to create it again, since {why}"
            logs.info(self._subject, message)
            await self._recorder.record(self._subject, "Recreated", message)
        return await child.feed.refresh(child.key)

    def is_ours(self, entry: Entry) -> bool:
        """Whether this operator has applied `entry` for this object, and so may delete it (guarantee 9)."""
        uid = self._subject.uid
        is_child = entry.parent is not None and entry.parent.uid == uid and is_of_handler(entry.header, self._handler)
        return is_child and is_applied_for(entry.metadata, uid, manager=self._manager)

    async def _create(self, child: Child) -> Object:
        if not child.left:
            return await self._write(child, child.initial, _ONLY_IF_ABSENT)
        recreated, name = self._subject.memory(_Recreated), (child.feed.resource.group_kind, child.key)
        body = child.initial
        if before := recreated.get(name):
            before["metadata"].pop("managedFields", None)
            body = leave.with_current_values(body, child.left, before, manager=self._manager)
        live = await self._write(child, body, _ONLY_IF_ABSENT)
        if not child.options.dry_run:
            recreated.pop(name, None)
        return live

    async def _update(self, child: Child, entry: Entry) -> Object | None:
        """Return the child, or None if it was deleted and is to be created."""
        store, options = child.feed.store, child.options
        live = self._decode(store, entry)
        if entry.parent is None or entry.parent.uid != self._subject.uid:
            await self._reads.follow(child.feed, child.key)
            if await self._is_orphaned(entry, live):
                return live
            await self._check_adoption(entry, live, options.adopt)
        if self._is_applied(child, live) or (options.recreate and live["metadata"].get("deletionTimestamp")):
            self._reads.saw(store, child.key, entry)
            return live
        repairs = repair_of(child.kept, live, manager=self._manager)
        current = live if options.dry_run else await self._take_over(child, live)
        body = sparing_unowned(self._body(child, current), current, manager=self._manager)
        try:
            return await self._write(child, body, _guard(current), repairs)
        except ApiError as error:
            if fields := immutable.immutable_fields(error, child.kept, live):
                return await self._recreate(child, entry, fields, error)
            if options.dry_run and _is_about(error, rival_members(child.kept, live, manager=self._manager)):
                return live  # A real apply takes those members away first.
            raise

    def _body(self, child: Child, live: Object) -> Object:
        if not child.left:
            return child.kept
        return leave.with_current_values(child.initial, child.left, live, manager=self._manager)

    def _decode(self, store: Store, entry: Entry) -> Object:
        live = store.decode(entry)  # A part that someone else has nested too deeply is no reason to fail the parent.
        self._subject.learn_secrets(live)
        return live

    def _is_applied(self, child: Child, live: Object) -> bool:
        manager = self._manager
        if child.options.replaces and replaced_entries(live["metadata"], child.options.replaces, manager=manager):
            return False
        if is_applied(child.kept, live, manager=manager):
            return True
        # The server dropped a field of this manifest, as it does behind a feature gate. Another apply cannot help.
        return child.feed.store.incomplete_apply(child.key) == _apply_result(child.kept, live, manager)

    async def _take_over(self, child: Child, live: Object) -> Object:
        """Become the only owner of the fields that the next apply must remove, and return the child."""
        store, options = child.feed.store, child.options
        entries = handed_over(
            self._body(child, live), live, manager=self._manager, replaces=options.replaces, adopted=bool(options.adopt)
        )
        if entries is None:
            return live
        # The digest goes too, so that the apply is still owed after a crash.
        metadata = _guard(live) | {"managedFields": entries, "annotations": {DIGEST_ANNOTATION: None}}
        reply = await self._cache.client.request(
            "PATCH",
            store.resource.path(child.key[0] or None, child.key[1]),
            params={"fieldManager": self._manager},
            body=msgspec.json.encode({"metadata": metadata}),
            content_type=MERGE_PATCH,
            as_user=options.as_user,
        )
        entry = store.absorb(reply)
        self._subject.schedule.wrote(store, entry.version)
        return store.decode(entry)

    async def _recreate(self, child: Child, entry: Entry, fields: list[str], error: ApiError) -> Object | None:
        store, options = child.feed.store, child.options
        live = store.decode(entry)
        obstacle = immutable.obstacle(child.initial, live)
        if not options.recreate:
            obstacle = "undo the change" + ("" if obstacle else ", delete it, or apply it with recreate=True")
        elif self._subject.orphaning or not self.is_ours(entry):
            obstacle = "only a child that this operator has applied is recreated, so delete it or undo the change"
        if obstacle:
            raise immutable.refusal(error, fields, live, obstacle) from None
        if options.dry_run:
            return live
        going = await self.delete_to_recreate(child, entry, f"{', '.join(fields)} cannot change")
        return self._decode(store, going) if going and going.uid == entry.uid else None

    async def _write(self, child: Child, body: Object, guard: Object, repairs: Repair | None = None) -> Object:
        if self._subject.gone:
            raise Failure("Deleted", f"{self._subject.ref} was deleted during the attempt")
        store, key, options, manager = child.feed.store, child.key, child.options, self._manager
        reply = await self._cache.client.request(
            "PATCH",
            store.resource.path(key[0] or None, key[1]),
            params={"fieldManager": manager, "force": "true"} | ({"dryRun": "All"} if options.dry_run else {}),
            body=encode_apply(body | {"metadata": body["metadata"] | guard}),
            content_type=APPLY_PATCH,
            as_user=options.as_user,
        )
        if options.dry_run:
            return store.decode(Entry(reply, "", 0, None))
        entry = self._reads.saw(store, key, store.absorb(reply, writer=self._subject))
        self._subject.schedule.wrote(store, entry.version)
        self._subject.schedule.record(Write((store, key), child.kept, is_apply=True, repairs=repairs))
        live = self._decode(store, entry)
        if repairs and not is_applied(child.kept, live, manager=manager):
            store.note_incomplete_apply(key, _apply_result(child.kept, live, manager))
        return live

    async def _is_orphaned(self, entry: Entry, live: Object) -> bool:
        """Whether `live` is to be left as it is, because an owner reference would have it deleted with its parent."""
        subject = self._subject
        if subject.orphaning:
            return entry.parent is None
        if entry.parent or not is_applied_for(live["metadata"], subject.uid, manager=self._manager):
            return False
        parent = await current_header(self._cache.client, subject)
        return parent is None or parent.deletion_timestamp is not None

    async def _check_adoption(self, entry: Entry, live: Object, adopt: Adopt) -> None:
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


def _guard(live: Object) -> Object:
    return {name: live["metadata"][name] for name in ("uid", "resourceVersion")}


def _is_about(error: ApiError, members: Object) -> bool:
    """Whether `error` objects only to unions that hold one of `members`, a field set."""
    causes = maps_at(error.details, "causes")
    holders = _holders(members)
    return bool(causes) and all(holders & set(text_at(cause, "field").replace("[", ".").split(".")) for cause in causes)


def _holders(members: Object, holder: str = "") -> set[str]:
    inner = (_holders(below, name[2:] if name[0] == "f" else holder) for name, below in members.items() if below)
    return ({holder} if {} in members.values() else set()).union(*inner)


def _apply_result(child: Object, live: Object, manager: str) -> int:
    digests = [(obj["metadata"].get("annotations") or {}).get(DIGEST_ANNOTATION) for obj in (child, live)]
    return hash((*digests, digest_of(owned_fields(live["metadata"], manager=manager))))
