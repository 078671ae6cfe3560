"""Writing, reading and waiting for objects in a test's namespace."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, TypeVar, cast

import msgspec

from upwell.healthcheck.verdict import Verdict
from upwell.kube import Client
from upwell.kube.watch import Changed, Deleted, Listed, Listing, Synced, follow
from upwell.model import Resource, to_wire
from upwell.status.cause import ObjectRef
from upwell.status.raised import ref_of
from upwell.testing.waiting import NOT_YET, Expectation, describe, eventually

Json = dict[str, Any]
Object = TypeVar("Object", bound=Json | Resource)

_MANAGER = "upwell-test"
_SET_BY_SERVER = {"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "managedFields"}


class Objects:
    """The methods of `Cluster` that write, read and wait for objects.

    An object is a dict or a `Resource`, and comes back as the same type. One that names no namespace is in the test's.
    """

    client: Client
    """Has the administrator's rights, and the test's namespace as its own."""

    eventually = staticmethod(eventually)

    async def apply(self, obj: Object) -> Object:
        """Create or update an object by server-side apply, and return it. A CRD is waited for until it is served.

        Args:
            obj: A manifest, or an object that was read and edited.

        Raises:
            ApiError: The API server refuses it.
        """
        manifest = obj.to_dict() if isinstance(obj, Resource) else dict(obj) if type(obj) is dict else to_wire(obj)
        if isinstance(obj, Resource):
            manifest.pop("status", None)
        metadata = manifest.get("metadata", {})
        manifest["metadata"] = {key: value for key, value in metadata.items() if key not in _SET_BY_SERVER}
        live = await self.client.apply(manifest, manager=_MANAGER)
        if live["kind"] == "CustomResourceDefinition":
            await self._until_served(live["spec"])
        return _like(obj, live)

    async def get(self, obj: Object) -> Object | None:
        """Return `obj` as it is now, or None if it is gone.

        Args:
            obj: Only its kind, namespace and name are used.

        Raises:
            KindNotServed: Its kind is not installed.
        """
        live = await self._get(ref_of(obj))
        return None if live is None else _like(obj, live)

    async def patch(
        self, obj: Object, patch: Mapping[str, Any] | Sequence[Mapping[str, Any]], subresource: str | None = None
    ) -> Object:
        """Change an object, and return it.

        Args:
            obj: Only its kind, namespace and name are used.
            patch: A merge patch (a dict) or a JSON patch (a list).
            subresource: Such as "status".

        Raises:
            ApiError: The API server refuses it.
        """
        ref = ref_of(obj)
        live = await self.client.patch(
            ref.qualified_kind, ref.name, patch, namespace=ref.namespace, subresource=subresource
        )
        return _like(obj, live)

    async def delete(self, obj: Json | Resource) -> None:
        """Begin to delete `obj`, if it exists.

        Args:
            obj: Only its kind, namespace and name are used.

        Raises:
            ApiError: The API server refuses it.
        """
        ref = ref_of(obj)
        await self.client.delete(ref.qualified_kind, ref.name, namespace=ref.namespace)

    async def until(
        self,
        obj: Object,
        predicate: Callable[[Object], object] | None = None,
        *,
        ready: bool | None = None,
        verdict: Verdict | None = None,
        reason: str | None = None,
        root_cause: str | None = None,
        timeout: float = 60,
    ) -> Object:
        """Return the first version of an object, from now on, that meets all that is asked.

        A version whose `observedGeneration` is behind never counts.

        Args:
            obj: Only its kind, namespace and name are used.
            predicate: Takes a version. If it fails an assertion, or misses a key or an attribute, it is not met yet.
            ready: Whether the verdict is to be ready.
            verdict: The verdict, as `upwell.health` gives it.
            reason: That of the Ready condition or of the failure.
            root_cause: The reason of any leaf of the failure.
            timeout: Seconds to wait.

        Raises:
            AssertionError: The time ran out. The message has the object's status.
            ValueError: `verdict` is not a verdict.

        Example:
            ```python
            await cluster.until(site, root_cause="ImagePullBackOff")
            ```
        """
        __tracebackhide__ = True
        expectation = Expectation(ready=ready, verdict=verdict, reason=reason, root_cause=root_cause)
        ref, live, cause = ref_of(obj), None, None
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout), aclosing(self._versions(ref)) as versions:
                async for live in versions:
                    if live is None or not expectation.is_met_by(live):
                        continue
                    candidate, cause = _like(obj, live), None
                    try:
                        if predicate is None or predicate(candidate):
                            return candidate
                    except NOT_YET as error:
                        cause = error
        wanted = " and ".join(filter(None, [str(expectation), predicate and "the predicate"])) or "a current status"
        raise AssertionError(f"{ref} did not reach {wanted} within {timeout} s.\n{describe(live)}") from cause

    async def until_gone(self, obj: Json | Resource, *, timeout: float = 60) -> None:
        """Wait until an object is deleted.

        Args:
            obj: If it carries a uid, a new object of the same name does not count as it.
            timeout: Seconds to wait.

        Raises:
            AssertionError: The time ran out. The message has the object's status and finalizers.
        """
        __tracebackhide__ = True
        ref, uid, live = ref_of(obj), _uid(obj), None
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout), aclosing(self._versions(ref)) as versions:
                async for live in versions:
                    if live is None or uid not in ("", _uid(live)):
                        return
        raise AssertionError(f"{ref} was not gone within {timeout} s.\n{describe(live)}")

    async def events(self, obj: Json | Resource) -> list[Json]:
        """Return the Events about `obj`, oldest first, in their core `v1` shape.

        Args:
            obj: If it carries a uid, those about an earlier object of the same name are left out.
        """
        ref = ref_of(obj)
        about = {"kind": ref.kind, "name": ref.name, "namespace": await self._namespace_of(ref), "uid": _uid(obj)}
        events = await self.client.list(
            "v1/Event", fields={f"involvedObject.{key}": value for key, value in about.items() if value}
        )
        return sorted(events, key=lambda event: (event["metadata"]["creationTimestamp"], _revision(event)))

    @asynccontextmanager
    async def history(self, obj: Object) -> AsyncIterator[list[Object]]:
        """Yield a list that gets every version of `obj`, from the present one to the one at the end of the block.

        Args:
            obj: Only its kind, namespace and name are used. It need not exist yet.
        """
        ref = ref_of(obj)
        seen: list[Object] = []
        newest: Json | None = None

        async def record(live: Json | None) -> None:
            nonlocal newest
            newest = live
            if live is not None:
                seen.append(_like(obj, live))

        async def record_all() -> None:
            async for live in versions:
                await record(live)

        async def has_caught_up() -> bool:
            return (
                recorder.done() or newest is final or bool(newest and final and _revision(newest) >= _revision(final))
            )

        async with aclosing(self._versions(ref)) as versions:
            await record(await anext(versions))
            recorder = asyncio.create_task(record_all())
            try:
                yield seen
                final = await self._get(ref)
                await eventually(has_caught_up)
            finally:
                recorder.cancel()
                await asyncio.wait([recorder])
            if not recorder.cancelled():
                recorder.result()

    async def _get(self, ref: ObjectRef) -> Json | None:
        return await self.client.get(ref.qualified_kind, ref.name, namespace=ref.namespace)

    async def _namespace_of(self, ref: ObjectRef) -> str | None:
        resource = await self.client.resolve(ref.qualified_kind)
        return (ref.namespace or self.client.namespace) if resource.namespaced else None

    async def _versions(self, ref: ObjectRef) -> AsyncGenerator[Json | None]:
        """Yield the present version of an object and then each new one; None when it does not exist."""
        resource, namespace = await self.client.resolve(ref.qualified_kind), await self._namespace_of(ref)
        identity = {"apiVersion": ref.api_version, "kind": ref.kind}
        live: Json | None = None
        last: int | None = None
        changes = follow(self.client, resource, namespace=namespace, fields={"metadata.name": ref.name})
        async with aclosing(changes):
            async for event in changes:
                if isinstance(event, Listing | Deleted):
                    live = None
                elif isinstance(event, Listed | Changed):
                    live = identity | msgspec.json.decode(event.raw)
                revision = _revision(live) if live else 0
                if isinstance(event, Synced | Changed | Deleted) and revision != last:
                    last = revision
                    yield live

    async def _until_served(self, spec: Json) -> None:
        kinds = [
            f"{spec['group']}/{each['name']}/{spec['names']['kind']}" for each in spec["versions"] if each["served"]
        ]

        async def the_crd_is_served() -> bool:
            for kind in kinds:
                await self.client.list(kind, namespace=self.client.namespace, metadata_only=True)
            return True

        await eventually(the_crd_is_served)


def _like(example: Object, live: Json) -> Object:
    return cast(Object, type(example).from_dict(live) if isinstance(example, Resource) else live)


def _uid(obj: Json | Resource) -> str:
    return (obj.metadata.uid if isinstance(obj, Resource) else to_wire(obj)["metadata"].get("uid")) or ""


def _revision(obj: Json) -> int:
    return int(obj["metadata"]["resourceVersion"])
