"""What a wait is for: objects by name, and whatever a selector matches."""

from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from upwell.diagnose.wait.policy import Decision, Policy
from upwell.kube import ApiError, ApiResource, Client
from upwell.kube.errors import unreadable
from upwell.objects.fields import Object, text_at, value_at
from upwell.status.cause import ObjectRef


@dataclass(slots=True)
class Awaited:
    """One target, and what the wait knows of it."""

    resource: ApiResource
    ref: ObjectRef
    policy: Policy
    decision: Decision | None = None
    error: ApiError | None = None
    due: float | None = None
    reported: object = None

    async def read(self, client: Client) -> Object | None:
        """Return the target, or None only if it surely does not exist: a proxy in an outage says 404 too."""
        resource = self.resource
        try:
            body = await client.request("GET", resource.path(self.ref.namespace, self.ref.name))
            return msgspec.json.decode(body, type=Object)
        except msgspec.DecodeError as error:
            raise unreadable(client.server, error) from None
        except ApiError as error:
            if error.code != 404:
                raise
            if not error.details:
                served = {(each.group, each.kind) for each in await client.resources(refresh=True)}
                if (resource.group, resource.kind) in served or resource.api_version in client.unavailable:
                    raise
            return None


class Selection:
    """The objects of one kind that match `labels`, read anew at each look: a rollout replaces its pods."""

    def __init__(
        self, resource: ApiResource, namespace: str | None, labels: str, policy: Callable[[], Policy], *, leaving: bool
    ) -> None:
        """`leaving` says whether objects that are being deleted count."""
        ref = ObjectRef(api_version=resource.api_version, kind=resource.kind, namespace=namespace, name=labels or "*")
        self.placeholder = Awaited(resource, ref, policy())
        """Stands for the selection while nothing matches."""
        self._labels = labels
        self._policy = policy
        self._leaving = leaving
        self._by_uid: dict[str, Awaited] = {}

    @property
    def targets(self) -> list[Awaited]:
        """What matched at the last look, or else the placeholder."""
        return [*self._by_uid.values()] or [self.placeholder]

    async def read(self, client: Client) -> tuple[list[tuple[Awaited, Object]], list[Awaited]]:
        """Return what matches now, and the targets that no longer do. Raises `ApiError`."""
        resource, namespace = self.placeholder.resource, self.placeholder.ref.namespace
        is_secret = (resource.group, resource.kind) == ("", "Secret")
        objects = await client.list(resource, namespace=namespace, labels=self._labels, metadata_only=is_secret)
        before, self._by_uid, matches = self._by_uid, {}, []
        for obj in objects:
            if self._leaving or not value_at(obj, "metadata", "deletionTimestamp"):
                uid = text_at(obj, "metadata", "uid")
                known = before.pop(uid, None)
                self._by_uid[uid] = known or Awaited(resource, ObjectRef.of(obj), self._policy())
                matches.append((self._by_uid[uid], obj))
        return matches, [*before.values()]
