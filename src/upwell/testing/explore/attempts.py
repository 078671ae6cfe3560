"""What handlers ask of `Context`, and how they end. A trial can also hold them between two calls."""

import asyncio
import base64
import copy
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any

from upwell.kube import ApiError
from upwell.objects.fields import Object, entries_at, text_at
from upwell.runtime.declare.reconciler import Reconciler
from upwell.runtime.declare.rights import kind_name, kind_of
from upwell.runtime.handler.manifest import as_dict
from upwell.runtime.operator import Operator
from upwell.status.capture import cause_of, waiting_in
from upwell.status.cause import Cause
from upwell.status.raised import Failure, Waiting, ref_of
from upwell.testing.explore.fields import is_at
from upwell.testing.explore.record import Key, Record, revision, uid

_BACKOFF = (0.05, 0.5)  # In place of the operator's own, so that no step waits long for a retry.
_SHORTEST_SECRET = 12  # A shorter value can turn up in a message by chance.

Handler = Callable[[Any, Any], Awaitable[None]]


@dataclass(frozen=True)
class Applied:
    """The arguments of a call of `ctx.apply`."""

    manifest: Object
    options: Mapping[str, Any]

    def leaves_to_others(self, pointer: str) -> bool:
        left = self.options.get("leave") or ()
        return any(is_at(path, pointer, self.manifest) for path in ([left] if isinstance(left, str) else left))


@dataclass(frozen=True)
class Listing:
    """The arguments of a call of `ctx.list`, and its answer."""

    scope: Key
    kind: Any
    labels: Mapping[str, str]
    where: Mapping[str, object]
    found: frozenset[Key]


@dataclass(eq=False)
class Attempt:
    """One call of a handler, or of a daemon."""

    key: Key
    obj: Object
    reconciler: Reconciler
    previous: "Attempt | None"
    began: float = field(default_factory=time.monotonic)
    ended: float | None = None
    error: BaseException | None = None
    calls: int = 0
    applied: dict[Key, Applied] = field(default_factory=dict)
    contributed: dict[Key, Applied] = field(default_factory=dict)
    jobs: set[Key] = field(default_factory=set)
    replacing: set[Key] = field(default_factory=set)
    """The children that an open call may delete, to create them again."""
    seen: dict[Key, int] = field(default_factory=dict)
    """The first version of each object that the handler was given; 0 for one that was absent."""
    obstacles: set[Key] = field(default_factory=set)
    """Others' objects that had the name of a child."""
    counted: dict[Key, int] = field(default_factory=dict)
    """The objects whose health counts, each with the last version that the handler was given."""
    inspected: set[Key] = field(default_factory=set)
    listings: list[Listing] = field(default_factory=list)
    list_error: Cause | None = None
    pruning: int = 0
    """How many calls of `ctx.prune` are open."""

    @property
    def raised(self) -> Cause | None:
        """The failure that the handler ended with. `Waiting` is none."""
        return cause_of(self.error) if self.error and not waiting_in(self.error) else None

    @property
    def related(self) -> set[Key]:
        return {*self.applied, *self.seen, *self.counted, *self.inspected} - {self.key}


class Attempts:
    """The attempts of one operator, across its restarts. Run `operator`, which is a copy that reports here."""

    def __init__(self, operator: Operator, record: Record) -> None:
        self.record = record
        self.latest: dict[Key, Attempt] = {}
        self.finished: dict[Key, Attempt] = {}
        """The last attempt at each object that has ended since the operator started."""
        self.running: set[Attempt] = set()
        self.held: set[Attempt] = set()
        self.daemons: dict[tuple[Key, Handler], Attempt] = {}
        """The last run of each daemon at each object, since the operator started."""
        self.started = 0.0
        self.children: dict[tuple[str, Key], Applied] = {}
        """All that was ever applied, by its parent's uid and its key."""
        self.contributions: dict[tuple[str, Key], Attempt] = {}
        """The last attempt that made each contribution, by its parent's uid and the target's key."""
        self.jobs: set[Key] = set()
        self.deleted_by_handlers: set[Key] = set()
        self.secrets: dict[str, set[str]] = {}
        """The values that each object's attempts have come by, by its uid."""
        self._hold: tuple[int, asyncio.Event] | None = None
        self.operator = copy.copy(operator)
        observed = [
            replace(
                each,
                handler=self._observed(each.handler, each),
                finalize=each.finalize and self._observed(each.finalize, each),
                daemons=tuple(self._observed_daemon(daemon, each) for daemon in each.daemons),
                backoff=_BACKOFF,
            )
            for each in operator._registry.reconcilers
        ]
        self.operator._registry = replace(operator._registry, reconcilers=observed)

    def restarted(self) -> None:
        self.started = time.monotonic()
        self.finished.clear()
        self.daemons.clear()

    @contextmanager
    def holding(self, calls: int) -> Iterator[None]:
        """For the length of the block, hold each attempt after so many calls of `ctx`, or else at its end."""
        self._hold = calls, (release := asyncio.Event())
        try:
            yield
        finally:
            self._hold = None
            release.set()

    async def pause(self, attempt: Attempt, *, at_end: bool = False) -> None:
        if self._hold and attempt in self.running and (at_end or attempt.calls >= self._hold[0]):
            self.held.add(attempt)
            try:
                await self._hold[1].wait()
            finally:
                self.held.discard(attempt)

    def _observed(self, handler: Handler, reconciler: Reconciler) -> Handler:
        @wraps(handler)
        async def observed(obj: Any, ctx: Any) -> None:
            key = await self._key_of(given := as_dict(obj))
            attempt = self.latest[key] = Attempt(key, given, reconciler, self.latest.get(key))
            self.running.add(attempt)
            try:
                await handler(obj, _ObservedContext(ctx, attempt, self))
                await self.pause(attempt, at_end=True)
            except BaseException as error:
                attempt.error = error
                raise
            finally:
                attempt.ended = time.monotonic()
                self.running.discard(attempt)
                if attempt.began >= self.started and self.latest[key] is attempt:
                    self.finished[key] = attempt

        return observed

    def _observed_daemon(self, daemon: Handler, reconciler: Reconciler) -> Handler:
        @wraps(daemon)
        async def observed(obj: Any, ctx: Any) -> None:
            key = await self._key_of(given := as_dict(obj))
            run = self.daemons[key, daemon] = Attempt(key, given, reconciler, self.daemons.get((key, daemon)))
            try:
                await daemon(obj, _ObservedContext(ctx, run, self))
            except Exception as error:
                run.error = error
                raise
            finally:
                run.ended = time.monotonic()

        return observed

    async def _key_of(self, obj: Object) -> Key:
        namespace, name = (text_at(obj, "metadata", part) for part in ("namespace", "name"))
        return await self.record.follow(kind_of(obj), namespace, name)


class _ObservedContext:
    """Passes each call on to the real `Context`, and notes those that a guarantee speaks of."""

    def __init__(self, ctx: Any, attempt: Attempt, attempts: Attempts) -> None:
        self._ctx = ctx
        self._attempt = attempt
        self._attempts = attempts

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ctx, name)

    @property
    def api(self) -> Any:
        return _ObservedApi(self._ctx.api, self)

    async def apply(self, manifest: Any, **options: Any) -> Any:
        key = None if options.get("dry_run") else await self.locate(manifest)
        if key:
            applied = self._attempt.applied[key] = Applied(as_dict(manifest), options)
            self._attempts.children[uid(self._attempt.obj), key] = applied
        with self._writing(key, may_recreate=bool(options.get("recreate"))):
            live = await self._ctx.apply(manifest, **options)
        if key and options.get("judge", True):
            self._attempt.counted[key] = 0
        return await self._given(key, live)

    async def contribute(self, manifest: Any) -> Any:
        if key := await self.locate(manifest):
            self._attempt.contributed[key] = Applied(as_dict(manifest), {})
            self._attempts.contributions[uid(self._attempt.obj), key] = self._attempt
        return await self._given(key, await self._ctx.contribute(manifest))

    async def run_job(self, manifest: Any) -> None:
        if key := await self.locate(manifest):
            self._attempts.children[uid(self._attempt.obj), key] = Applied(as_dict(manifest), {})
            self._attempt.jobs.add(key)
            self._attempts.jobs.add(key)
        try:
            with self._writing(key, may_recreate=True):
                await self._ctx.run_job(manifest)
        except (Failure, Waiting):
            await self._given(None, None)
            raise
        await self._given(None, None)

    async def get(self, kind: Any, name: str, *, namespace: str | None = None) -> Any:
        key = await self._follow(kind, namespace or self._attempt.key.namespace, name)
        return await self._given(key, await self._ctx.get(kind, name, namespace=namespace))

    async def list(self, kind: Any, **options: Any) -> Any:
        namespace = options.get("namespace")
        scope = await self._follow(kind, self._attempt.key.namespace if namespace is None else namespace)
        try:
            items = await self._ctx.list(kind, **options)
        except Exception as error:
            self._attempt.list_error = cause_of(error)
            raise
        if scope:
            found = {
                scope._replace(namespace=ref_of(each).namespace or "", name=ref_of(each).name): each for each in items
            }
            for key, item in found.items():
                self._note(key, item)
            labels, where = options.get("labels") or {}, options.get("where") or {}
            self._attempt.listings.append(Listing(scope, kind, labels, where, frozenset(found)))
        return await self._given(None, items)

    async def require(self, obj: Any, *args: Any, **options: Any) -> Any:
        for each in obj if isinstance(obj, list | tuple) else [obj]:
            if key := await self.locate(each):
                self._attempt.counted[key] = revision(as_dict(each))
        return await self._given(None, await self._ctx.require(obj, *args, **options))

    async def inspect(self, obj: Any) -> Any:
        if key := await self.locate(obj):
            self._attempt.inspected.add(key)
        return await self._given(None, await self._ctx.inspect(obj))

    async def prune(self, **options: Any) -> Any:
        self._attempt.pruning += 1
        try:
            result = await self._ctx.prune(**options)
        finally:
            self._attempt.pruning -= 1
        return await self._given(None, result)

    def redact(self, value: str | bytes) -> None:
        self._ctx.redact(value)
        self._learn(value.decode(errors="replace") if isinstance(value, bytes) else value)

    async def deleting(self, obj: Any) -> None:
        if key := await self.locate(obj):
            self._attempts.deleted_by_handlers.add(key)

    async def locate(self, obj: Any) -> Key | None:
        with suppress(Exception):  # What is wrong with the argument is for the real call to say.
            ref = ref_of(obj)
            return await self._follow(ref.qualified_kind, ref.namespace or self._attempt.key.namespace, ref.name)
        return None

    @contextmanager
    def _writing(self, key: Key | None, *, may_recreate: bool) -> Iterator[None]:
        keys = {key} if key and may_recreate else set()
        self._attempt.replacing |= keys
        try:
            yield
        except Failure as failure:
            if key and failure.reason == "AlreadyExists":
                self._attempt.obstacles.add(key)
            raise
        finally:
            self._attempt.replacing -= keys

    async def _follow(self, kind: Any, namespace: str, name: str = "") -> Key | None:
        with suppress(ApiError):
            return await self._attempts.record.follow(kind_name(kind), namespace, name)
        return None

    async def _given(self, key: Key | None, result: Any) -> Any:
        if key:
            self._note(key, result)
        self._attempt.calls += 1
        await self._attempts.pause(self._attempt)
        return result

    def _note(self, key: Key, result: Any) -> None:
        obj = None if result is None else as_dict(result)
        self._attempt.seen.setdefault(key, revision(obj))
        if key in self._attempt.counted:
            self._attempt.counted[key] = revision(obj)
        if key[:2] == ("", "Secret"):
            for _, value in entries_at(obj, "data"):
                self._learn(base64.b64decode(value).decode(errors="replace"))

    def _learn(self, secret: str) -> None:
        if len(secret) >= _SHORTEST_SECRET:
            self._attempts.secrets.setdefault(uid(self._attempt.obj), set()).add(secret)


class _ObservedApi:
    def __init__(self, api: Any, ctx: _ObservedContext) -> None:
        self._api = api
        self._ctx = ctx

    def __getattr__(self, name: str) -> Any:
        return getattr(self._api, name)

    async def delete(self, obj: Any, **options: Any) -> Any:
        await self._ctx.deleting(obj)
        return await self._api.delete(obj, **options)
