"""Watching the objects of a walk, to know when to walk again."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import aclosing, suppress
from typing import NamedTuple, Self

import msgspec

from upwell.diagnose.diagnosis import Diagnosis, top_of
from upwell.diagnose.sources.owners import child_kind
from upwell.kube import ApiError, Client
from upwell.kube.watch import Changed, Deleted, Interrupted, Resumed, Synced, follow
from upwell.objects.fields import text_at
from upwell.status.cause import ObjectRef

MAX_WATCHES = 32  # What is beyond them is seen at the next poll.


class _Scope(NamedTuple):
    kind: str
    namespace: str | None
    fields: str = ""


class _Identified(msgspec.Struct):
    uid: str = ""


class _Metadata(_Identified, rename="camel"):
    name: str = ""
    owner_references: list[_Identified] = []


class _Subject(msgspec.Struct, rename="camel"):
    metadata: _Metadata
    involved_object: _Identified = msgspec.field(default_factory=_Identified)


class Changes:
    """Says when something that bears on `targets` has changed. It is only a hint: whoever waits must also poll."""

    def __init__(self, client: Client, targets: Sequence[ObjectRef], kinds: Sequence[ObjectRef] = ()) -> None:
        """Of `kinds`, any object in that namespace is a target."""
        self._whole = [_Scope(kind.qualified_kind, kind.namespace) for kind in kinds]
        self._client = client
        self._targets = targets
        self._names = {target.name for target in targets}
        self._uids: set[str] = set()
        self._watches: dict[_Scope, asyncio.Task[None]] = {}
        self._changed = asyncio.Event()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for watch in self._watches.values():
            watch.cancel()
        for result in await asyncio.gather(*self._watches.values(), return_exceptions=True):
            if isinstance(result, Exception):
                raise result

    def track(self, diagnoses: Iterable[Diagnosis]) -> None:
        """Watch the targets, what their walks reached, and what may appear below that."""
        findings = [finding for each in diagnoses for finding in top_of(each).reachable() if finding.obj]
        self._uids = {text_at(finding.obj, "metadata", "uid") for finding in findings} - {""}
        only_name = f"metadata.name={self._targets[0].name}" if len(self._targets) == 1 else ""
        scopes = self._whole + [_Scope(target.qualified_kind, target.namespace, only_name) for target in self._targets]
        for finding in findings:
            ref = finding.object
            if finding.verdict != "ready":
                scopes += [_Scope(ref.qualified_kind, ref.namespace)] if finding.parent else []
                scopes += [_Scope("v1/Event", ref.namespace or "default", "type=Warning")]
                if kind := child_kind(finding.obj):
                    scopes += [_Scope(f"{kind.api_version}/{kind.name}", ref.namespace)]
        for scope in scopes:
            # A watch begins with a list, and Secrets are never listed.
            if scope not in self._watches and len(self._watches) < MAX_WATCHES and scope.kind != "v1/Secret":
                self._watches[scope] = asyncio.create_task(self._watch(scope), name=f"watch {scope.kind}")

    async def next(self, *, at_least: float, at_most: float) -> None:
        """Return once there has been a change since the last call, but only within these bounds, in seconds."""
        with suppress(TimeoutError):
            async with asyncio.timeout(at_most):
                await asyncio.sleep(at_least)
                await self._changed.wait()
        self._changed.clear()

    async def _watch(self, scope: _Scope) -> None:
        try:
            resource = await self._client.resolve(scope.kind)
        except ApiError:
            return  # The poll covers it, and the walk reports what it cannot read.
        async with aclosing(follow(self._client, resource, namespace=scope.namespace, fields=scope.fields)) as events:
            async for event in events:
                if isinstance(event, Interrupted) and event.error.code in (403, 405):
                    return
                bears = isinstance(event, Changed | Deleted) and (scope in self._whole or self._bears(event))
                if bears or isinstance(event, Synced | Resumed):
                    self._changed.set()

    def _bears(self, event: Changed | Deleted) -> bool:
        try:
            subject = msgspec.json.decode(event.raw, type=_Subject)
        except msgspec.ValidationError:
            return True  # A custom resource can have an `involvedObject` of any shape.
        related = (subject.metadata, subject.involved_object, *subject.metadata.owner_references)
        return subject.metadata.name in self._names or any(each.uid in self._uids for each in related)
