"""Setting some fields of someone else's object, and withdrawing them."""

from collections.abc import Mapping
from typing import Any

from upwell.kube import ApiError
from upwell.kube.encoding import APPLY_PATCH, MERGE_PATCH, encode_apply
from upwell.objects.fields import text_at
from upwell.runtime.cache.entry import Entry, Key
from upwell.runtime.cache.feed import Feed
from upwell.runtime.cache.feeds import Cache
from upwell.runtime.declare.reconciler import Reconciler
from upwell.runtime.declare.rights import CONTRIBUTE_VERBS, kind_of
from upwell.runtime.handler.children.drift import digest_of, lost_field, owned_fields, taken_back
from upwell.runtime.handler.children.fields.fieldsets import is_apply_of
from upwell.runtime.handler.children.fields.takeover import sparing_unowned
from upwell.runtime.handler.children.ledger import Ledger, Record
from upwell.runtime.handler.children.marks import with_encoded_data
from upwell.runtime.handler.manifest import Manifest, checked
from upwell.runtime.handler.reads import Reads
from upwell.runtime.publish.events import Recorder
from upwell.runtime.publish.patcher import CONFLICT_RETRIES
from upwell.runtime.schedule.own_writes import Write
from upwell.runtime.state.subject import Subject
from upwell.runtime.telemetry import logs
from upwell.status.cause import ObjectRef
from upwell.status.raised import Stalled

Object = dict[str, Any]


class Contributions:
    """Serves `ctx.contribute`. Each parent has a field manager of its own, since several may share one object."""

    def __init__(
        self, subject: Subject, cache: Cache, reconciler: Reconciler, reads: Reads, recorder: Recorder, ledger: Ledger
    ) -> None:
        self._subject = subject
        self._cache = cache
        self._rights = reconciler.rights
        self._reads = reads
        self._recorder = recorder
        self._ledger = ledger
        self._manager = f"{reconciler.operator}/{subject.uid}{reconciler.suffix}"
        self._annotation = f"{reconciler.operator}.upwell.dev/{subject.uid}{reconciler.suffix}"
        self._wanted: dict[ObjectRef, Object] = {}

    async def contribute(self, manifest: Manifest) -> tuple[ObjectRef, Object | None]:
        """Set the fields of `manifest`, with no request if they are set. Return the object, if there is one."""
        copy = checked(manifest)
        self._subject.learn_secrets(copy)
        if "uid" in copy["metadata"]:  # All of its fields would become ours, and be withdrawn.
            raise Stalled(
                "InvalidManifest", f"give ctx.contribute only the fields to set, not all of {ObjectRef.of(copy)}"
            )
        if copy.get("status") and isinstance(manifest, Mapping):  # A class has one whether it was given or not.
            raise Stalled(
                "InvalidManifest", 'ctx.contribute sets no status; use ctx.api.patch with subresource="status"'
            )
        feed, key = await self._locate(kind_of(copy), ObjectRef.of(copy))
        ref, body = feed.store.ref(key), self._marked(copy, key)
        if self._wanted.setdefault(ref, body) != body:  # This would withdraw what the first call has set.
            raise Stalled("InvalidManifest", f"give all the fields for {ref} to one call of ctx.contribute")
        if key not in feed.store.entries:
            return ref, None

        def add(record: Record) -> None:
            record.contributions = list(dict.fromkeys([*record.contributions, ref]))

        await self._ledger.write_ahead(add)
        entry = await self._converge(feed, key, body)
        return ref, self._reads.decode(feed.store, self._reads.saw(feed.store, key, entry)) if entry else None

    async def withdraw(self, *, keep_wanted: bool) -> None:
        """Withdraw the recorded contributions: all, or those that this attempt has not made."""
        kept = self._wanted if keep_wanted else {}
        unwanted = [ref for ref in self._ledger.read().contributions if ref not in kept]
        wanted = {(ref.group_kind, ref.namespace, ref.name) for ref in kept}  # Perhaps in another version.
        for ref in unwanted:
            if not (self._subject.orphaning or (ref.group_kind, ref.namespace, ref.name) in wanted):
                await self._withdraw(ref)

        def remove(record: Record) -> None:
            record.contributions = [ref for ref in record.contributions if ref not in unwanted]

        await self._ledger.change(remove)

    async def _withdraw(self, ref: ObjectRef) -> None:
        kind = ref.qualified_kind
        if not (self._rights.allows(kind, CONTRIBUTE_VERBS) and await self._cache.is_served(kind)):
            logs.warning(self._subject, f"the fields set on {ref} stay, as its kind is no longer declared or served")
            return
        feed, key = await self._locate(kind, ref)
        entry = feed.store.entries.get(key)
        if not (entry and owned_fields(entry.metadata, manager=self._manager)):
            return
        reason, message = "Withdrawn", f"withdrew the fields that it had set on {ref}"
        try:
            entry = await self._converge(feed, key, None)
        except ApiError as error:
            if error.code != 422:
                raise
            # The object is invalid without them, as without an image. That must not hold its contributor for ever.
            reason, message = "NotWithdrawn", f"left the fields that it had set on {ref}: {error.message}"
        if entry and owned_fields(entry.metadata, manager=self._manager):  # Those, or a map with keys of nobody's.
            await self._converge(feed, key, None, keep_values=True)
        logs.info(self._subject, message)
        await self._recorder.record(self._subject, reason, message, warning=reason != "Withdrawn")

    async def _locate(self, kind: str, ref: ObjectRef) -> tuple[Feed, Key]:
        feed, namespace = await self._reads.locate(kind, ref.namespace, CONTRIBUTE_VERBS)
        if feed.resource.namespaced and not namespace:
            raise Stalled("NamespaceRequired", f"{ref} is in a namespace; set metadata.namespace")
        await self._reads.follow(feed, (namespace, ref.name))
        return feed, (namespace, ref.name)

    def _marked(self, manifest: Object, key: Key) -> Object:
        metadata = manifest["metadata"] | {"namespace": key[0] or None}
        body = {name: value for name, value in with_encoded_data(manifest).items() if name != "status"}
        annotations = (metadata.get("annotations") or {}) | {self._annotation: digest_of(body)}
        return body | {"metadata": metadata | {"annotations": annotations}}

    async def _converge(self, feed: Feed, key: Key, body: Object | None, *, keep_values: bool = False) -> Entry | None:
        """Make `body` all that this parent has to say about the object. Return that, unless it is gone."""
        entry, conflicts = feed.store.entries.get(key), 0
        while entry:
            try:
                return await self._write(feed, key, entry, body, keep_values=keep_values)
            except ApiError as error:
                conflicts += 1
                is_stale = error.code in (404, 409) or "metadata.uid" in error.message
                if not is_stale or conflicts > CONFLICT_RETRIES:
                    error.object = feed.store.ref(key)
                    raise
            entry = await feed.refresh(key)
        return None

    async def _write(self, feed: Feed, key: Key, entry: Entry, body: Object | None, *, keep_values: bool) -> Entry:
        store, manager, repairs = feed.store, self._manager, None
        live = store.decode(entry)
        if body and len({text_at(each, "metadata", "annotations", self._annotation) for each in (body, live)}) == 1:
            if (path := lost_field(body, live, manager=manager)) is None:
                return entry
            repairs = taken_back(path, live["metadata"], manager=manager)
        # With a uid, an apply cannot create the object.
        guard = {"name": key[1], "uid": entry.uid, "resourceVersion": live["metadata"]["resourceVersion"]}
        sent = body or {"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": {}}
        sent = sparing_unowned(sent, live, manager=manager)
        if keep_values:
            others = [each for each in live["metadata"]["managedFields"] if not is_apply_of(each, manager)]
            sent = {"metadata": {"managedFields": others or [{}], "annotations": {self._annotation: None}}}
        reply = await self._cache.client.request(
            "PATCH",
            store.resource.path(key[0] or None, key[1]),
            params={"fieldManager": manager} | ({} if keep_values else {"force": "true"}),
            body=encode_apply(sent | {"metadata": sent["metadata"] | guard}),
            content_type=MERGE_PATCH if keep_values else APPLY_PATCH,
        )
        written = store.absorb(reply, writer=self._subject)
        self._subject.schedule.wrote(store, written.version)
        self._subject.schedule.record(Write((store, key), sent, is_apply=True, repairs=repairs))
        return written
