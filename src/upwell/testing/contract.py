"""The contract checker, watching every status that a test's operators write."""

import asyncio
import math
import time
from collections.abc import Coroutine, Iterable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import msgspec
from msgspec.structs import replace

from upwell.diagnose.lint.checker import Checker
from upwell.diagnose.lint.live import decode_version
from upwell.diagnose.lint.rules import Breach, Rule
from upwell.diagnose.sources.owners import OwnerIndex
from upwell.healthcheck import follows_contract, health
from upwell.kube import ApiResource, Client, Config, KindNotServed
from upwell.kube.watch import Changed, Deleted, Interrupted, Listed, Resumed, Synced, follow
from upwell.model import Resource, kind_info
from upwell.model.crd import GENERATED_LABEL
from upwell.objects.fields import Object, maps_at, text_at
from upwell.status.cause import ObjectRef
from upwell.testing.waiting import eventually

_CRD = "apiextensions.k8s.io/v1/CustomResourceDefinition"
_CATCH_UP_SECONDS = 20


class TrackingClient(Client):
    """The test's own client. It records the versions of the statuses that it wrote, so that they are not checked."""

    def __init__(self, config: Config, *, user_agent: str = "upwell-test") -> None:
        super().__init__(config, user_agent=user_agent)
        self.status_versions: set[int] = set()

    async def request(self, method: str, path: str, **options: Any) -> bytes:
        answer = await super().request(method, path, **options)
        if method != "GET" and path.endswith("/status"):
            self.status_versions.add(_revision(msgspec.json.decode(answer)))
        return answer


class _Version(NamedTuple):
    event: Listed | Changed | Deleted
    at: float


@dataclass(eq=False)
class _Watch:
    """The versions of one kind's objects. They are judged at the end, when it is known which the test wrote."""

    resource: ApiResource
    namespace: str | None
    only_upwells: bool
    versions: list[_Version] = field(default_factory=list)
    settled: asyncio.Event = field(default_factory=asyncio.Event)
    live: bool = False
    listed_at: int = 0

    async def record(self, client: Client) -> None:
        async with aclosing(follow(client, self.resource, namespace=self.namespace)) as events:
            async for event in events:
                if isinstance(event, Listed | Changed | Deleted):
                    self.versions.append(_Version(event, time.monotonic()))
                elif isinstance(event, Synced | Resumed | Interrupted):
                    self.live = not isinstance(event, Interrupted)
                    self.listed_at = int(event.resource_version) if isinstance(event, Synced) else self.listed_at
                    self.settled.set()

    async def catch_up(self, client: Client) -> None:
        """Wait for the versions that exist by now, unless the test has broken the watch or removed the kind."""
        if not self.live:
            return
        with suppress(KindNotServed):
            objects = await client.list(self.resource, namespace=self.namespace, metadata_only=True)
            newest = max(map(_revision, objects), default=0)

            def the_contract_checker_has_caught_up() -> bool:
                last = _revision(msgspec.json.decode(self.versions[-1].event.raw)) if self.versions else 0
                return not self.live or max(last, self.listed_at) >= newest

            await eventually(the_contract_checker_has_caught_up, timeout=_CATCH_UP_SECONDS)


class Contract:
    """Checks each change of status against the contract; `cluster.contract` is one.

    What the test writes itself, through `cluster` or its `kubectl`, is not checked. Nor is how long an operator takes
    to catch up, since tests stop operators on purpose.
    """

    def __init__(self, client: TrackingClient) -> None:
        self._client = client
        self._watches: dict[tuple[str, str], _Watch] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self._allowed: set[Rule] = set()
        self._follows_crds = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        for task in self._tasks:
            task.cancel()
        for outcome in await asyncio.gather(*self._tasks, return_exceptions=True):
            if isinstance(outcome, Exception):
                raise outcome

    def allow(self, *rules: str) -> None:
        """Let this test break some rules.

        Args:
            *rules: Their names, such as "flapping".

        Raises:
            ValueError: A name is not that of a rule.
        """
        self._allowed.update(map(Rule.named, rules))

    async def watch(self, kind: type[Resource] | str) -> None:
        """Check a kind in the test's namespace from now on, whoever operates it.

        `run` and `spawn` do this for their own kinds, but for one rule: only a kind that is named here is held to
        `failing-child`, against those of its children whose kinds are checked too.

        Args:
            kind: A `Resource` class, or a string such as "example.com/v1/Database".

        Raises:
            KindNotServed: The kind is not installed.
        """
        resource = await self._client.resolve(kind if isinstance(kind, str) else str(kind_info(kind)))
        await self._start(resource, self._client.namespace, only_upwells=False).settled.wait()

    async def breaches(self) -> list[Breach]:
        """Return the breaches so far, allowed or not. Each has a `rule`, an `object` and a `detail`."""
        watches = list(self._watches.values())
        await asyncio.gather(*(watch.catch_up(self._client) for watch in watches))
        replay = _Replay(self._client.status_versions)
        for watch in watches:
            replay.take(watch)
        return replay.conclude()

    async def verify(self) -> None:
        """Check the statuses so far.

        Raises:
            AssertionError: A rule was broken that is not allowed.
        """
        __tracebackhide__ = True
        breaches = [breach for breach in await self.breaches() if breach.rule not in self._allowed]
        if breaches:
            rules = dict.fromkeys(breach.rule for breach in breaches)
            lines = [*map(str, breaches[:20]), *(f"{rule}: {rule.explanation}" for rule in rules)]
            advice = f"If that is on purpose: cluster.contract.allow({', '.join(repr(str(rule)) for rule in rules)})"
            raise AssertionError("\n  ".join(["The status contract was breached:", *lines, advice]))

    async def _watch_operated(self, kinds: Iterable[type[Resource]], namespace: str | None) -> None:
        for kind in kinds:
            with suppress(KindNotServed):  # `serve` is about to raise a clearer error.
                resource = await self._client.resolve(str(kind_info(kind)))
                await self._start(resource, namespace, only_upwells=True).settled.wait()

    async def _watch_generated_kinds(self) -> None:
        """Watch every kind whose CRD upwell made, or is yet to: another process does not say which it operates."""
        if not self._follows_crds:
            self._follows_crds, listed = True, asyncio.Event()
            self._spawn(self._follow_crds(await self._client.resolve(_CRD), listed))
            await listed.wait()
        await asyncio.gather(*(watch.settled.wait() for watch in self._watches.values()))

    async def _follow_crds(self, crds: ApiResource, listed: asyncio.Event) -> None:
        async with aclosing(follow(self._client, crds, labels=GENERATED_LABEL)) as events:
            async for event in events:
                if isinstance(event, Listed | Changed):
                    crd = decode_version(crds, event.raw)
                    if health(crd).verdict == "ready":
                        self._start(_defined_by(crd), self._client.namespace, only_upwells=True)
                elif isinstance(event, Synced | Interrupted):
                    listed.set()

    def _start(self, resource: ApiResource, namespace: str | None, *, only_upwells: bool) -> _Watch:
        key = (resource.group, resource.kind)
        if key not in self._watches:
            self._watches[key] = _Watch(resource, namespace if resource.namespaced else None, only_upwells)
            self._spawn(self._watches[key].record(self._client))
        self._watches[key].only_upwells &= only_upwells
        return self._watches[key]

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.append(asyncio.create_task(work))


def _defined_by(crd: Object) -> ApiResource:
    """Not from discovery, which can still lack the kind after the CRD's last change."""
    spec, names = crd["spec"], crd["spec"]["names"]
    return ApiResource(
        group=spec["group"],
        version=next(each["name"] for each in spec["versions"] if each["storage"]),
        kind=names["kind"],
        plural=names["plural"],
        namespaced=spec["scope"] == "Namespaced",
    )


class _Replay:
    """Feeds the recorded versions to the checker."""

    def __init__(self, by_test: set[int]) -> None:
        self._by_test = by_test
        self._checker = Checker(grace=math.inf)
        self._latest: dict[str, Object] = {}
        self._verdicts: dict[str, tuple[str, int]] = {}
        self._held_to_children: set[str] = set()

    def take(self, watch: _Watch) -> None:
        for event, at in watch.versions:
            obj = decode_version(watch.resource, event.raw)
            uid, verdict = _uid(obj), health(obj).verdict
            before = self._latest.pop(uid, None)
            if isinstance(event, Deleted):
                continue
            self._latest[uid] = obj
            by_test = _revision(obj) in self._by_test or _kubectl_writes(obj) != _kubectl_writes(before or obj)
            judged = isinstance(event, Changed) and not by_test and (follows_contract(obj) or not watch.only_upwells)
            self._checker.see(obj, at=at, listed=isinstance(event, Listed), judged=judged)
            if self._verdicts.get(uid, ("", 0))[0] != verdict:
                self._verdicts[uid] = verdict, _revision(obj)
                # The runtime judges children unless a handler says `judge=False`, and that cannot be seen from here.
                (self._held_to_children.add if judged and not watch.only_upwells else self._held_to_children.discard)(
                    uid
                )

    def conclude(self) -> list[Breach]:
        """Add the parents that became ready over a failing child, if it still fails and has no newer sibling."""
        index = OwnerIndex(self._latest.values())
        for uid, parent in self._latest.items():
            verdict, ready_since = self._verdicts[uid]
            if verdict != "ready" or uid not in self._held_to_children:
                continue
            children = index.owned_by(parent)
            for child in children:
                failure = health(child).failure
                # One etcd numbers the versions of every kind, so here they can be compared.
                if failure and self._verdicts[_uid(child)][1] < ready_since and not _is_history(child, children):
                    self._checker.see_below(parent, replace(failure, object=ObjectRef.of(child)))
        return self._checker.breaches


def _is_history(child: Object, siblings: Iterable[Object]) -> bool:
    """A failed run that a later one has replaced, as a CronJob's Job is."""
    return "deletionTimestamp" in child["metadata"] or any(
        other is not child and other["kind"] == child["kind"] and _created(other) >= _created(child)
        for other in siblings
    )


def _kubectl_writes(obj: Object) -> list[Object]:
    entries = maps_at(obj, "metadata", "managedFields")
    return [each for each in entries if each.get("subresource") and text_at(each, "manager").startswith("kubectl")]


def _created(obj: Object) -> str:
    return text_at(obj, "metadata", "creationTimestamp")


def _uid(obj: Object) -> str:
    return text_at(obj, "metadata", "uid")


def _revision(obj: Object) -> int:
    return int(text_at(obj, "metadata", "resourceVersion") or 0)
