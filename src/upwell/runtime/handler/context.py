"""`Context`: all that a handler can ask of the runtime."""

from __future__ import annotations

import asyncio
import builtins
import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import Any, ParamSpec, TypeVar, overload

from upwell.healthcheck.verdict import Health
from upwell.model import Model, Resource
from upwell.runtime.declare.rights import Kind, kind_name
from upwell.runtime.handler.api import Api
from upwell.runtime.handler.children.apply import Adopt, Options
from upwell.runtime.handler.conclusion import Judged, failure_of, wait_for
from upwell.runtime.handler.deadline import is_subject_to_deadline, past_deadline
from upwell.runtime.handler.decoding import typed
from upwell.runtime.handler.host import Service
from upwell.runtime.handler.manifest import Manifest, as_dict, is_manifest
from upwell.runtime.handler.run import Run
from upwell.runtime.handler.threads import Result, in_thread
from upwell.runtime.state.subject import Subject
from upwell.runtime.telemetry import logs
from upwell.status.bounds import bound
from upwell.status.capture import combine
from upwell.status.cause import Cause, ObjectRef
from upwell.status.raised import ClientObject, Failure, Waiting, checked_delay, ref_of

P = ParamSpec("P")
R = TypeVar("R", bound=Resource)
M = TypeVar("M", bound=Model)
T = TypeVar("T")


class Context:
    """One attempt at one object. It is of no use once the handler has ended."""

    def __init__(self, run: Run) -> None:
        self.__run = run

    @property
    def _run(self) -> Run:
        if self.__run.ended:
            raise RuntimeError("this attempt has ended; work that outlives a handler belongs in an @operator.service")
        return self.__run

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Name a stretch of work. A failure in it carries the name, and clears as soon as the block next passes.

        Args:
            name: What `failure.step` and log lines call it. Give each step of a loop its own.

        Example:
            ```python
            with ctx.step("Database"):
                await ctx.require(await ctx.apply(database(site)))
            ```
        """
        run, token = self._run, logs.current_step.set(name)
        run.steps.enter(name)
        try:
            yield
        except BaseException as error:
            run.steps.failed(name, error)
            raise
        else:
            run.step_passed(name)
        finally:
            run.steps.leave(name)
            logs.current_step.reset(token)

    @contextmanager
    def deadline(
        self,
        seconds: float | None,
        *,
        since: datetime,
        terminal: bool = False,
        summary: str = "",
        after: float | None = None,
    ) -> Iterator[None]:
        """Limit how long a block may go on ending in `Waiting`, over any number of attempts.

        Nothing is cancelled. An attempt comes at the deadline, and a block that passes late has still passed.

        Args:
            seconds: The time allowed. None is no limit.
            since: When it began, with a time zone. Take it from the object, so that a restart does not reset it.
            terminal: Give up at the deadline: raise `Stalled`, also in place of a failure that would be retried.
            summary: What the message says before it quotes the wait.
            after: The seconds to the next attempt, once it is too late. By default those of the wait.

        Raises:
            Failure: `ProgressDeadlineExceeded`, with the wait's `suspects` among its causes.

        Example:
            ```python
            assert site.metadata.creation_timestamp
            with ctx.deadline(3600, since=site.metadata.creation_timestamp):
                raise Waiting("AwaitingApproval", "the domain is not approved yet", after=60)
            ```
        """
        if seconds is None:
            yield
            return
        left = checked_delay(seconds) - (datetime.now(UTC) - since).total_seconds()
        ends = time.monotonic() + left
        try:
            yield
        except Exception as error:
            if not is_subject_to_deadline(error, terminal=terminal):
                raise
            if (left := ends - time.monotonic()) > 0:
                self.wake_after(left)
                raise
            summary = summary or f"still waiting after the deadline of {seconds:g}s"
            raise past_deadline(error, summary, terminal=terminal, after=after) from None

    @overload
    async def apply(
        self,
        manifest: R,
        *,
        adopt: Adopt = ...,
        replaces: Collection[str] = ...,
        leave: Collection[str] = ...,
        recreate: bool = ...,
        owned: bool = ...,
        judge: bool = ...,
        dry_run: bool = ...,
        as_user: str | None = ...,
    ) -> R: ...
    @overload
    async def apply(
        self,
        manifest: Mapping[str, Any] | ClientObject,
        *,
        adopt: Adopt = ...,
        replaces: Collection[str] = ...,
        leave: Collection[str] = ...,
        recreate: bool = ...,
        owned: bool = ...,
        judge: bool = ...,
        dry_run: bool = ...,
        as_user: str | None = ...,
    ) -> dict[str, Any]: ...
    async def apply(
        self,
        manifest: Manifest,
        *,
        adopt: Adopt = False,
        replaces: Collection[str] = (),
        leave: Collection[str] = (),
        recreate: bool = False,
        owned: bool = True,
        judge: bool = True,
        dry_run: bool = False,
        as_user: str | None = None,
    ) -> Any:
        """Make a child match `manifest` by server-side apply, and return it: as a dict, unless given a `Resource`.

        Nothing is sent if nothing would change. The child is watched and repaired, and this object is ready only when
        the child is. It does not wait for that: see `require`.

        Args:
            manifest: A dict, a `Resource`, or an object of `lightkube` or the `kubernetes` client, of a kind in `owns`.
                Its namespace defaults to this object's.
            adopt: True takes an existing object that has no controller. A function is shown any existing one that is
                not this object's, and decides.
            replaces: The field managers that wrote the child before, such as "kopf" or "helm". What they set and
                `manifest` does not is removed.
            leave: Fields, such as "spec.replicas", that are set at creation and then left to others.
            recreate: If an immutable field changes, delete the child and create it again. Never a volume, a claim, a
                CRD or a Namespace; a StatefulSet keeps its pods.
            owned: False sets no owner reference, so that the child outlives this object.
            judge: False leaves the child's health to the handler: see `inspect`.
            dry_run: Only find out whether the apply would be refused.
            as_user: Impersonate this user for the apply, so that their rights decide. Reads, watches and deletions
                stay the operator's own.

        Raises:
            Failure: `AlreadyExists`, if someone else's object has the name.
            Stalled: `InvalidManifest`, `NamespaceRequired` or `UndeclaredKind`.
            ApiError: The API server refuses the manifest, or the kind cannot be watched. It is terminal if an immutable
                field has changed.

        Example:
            ```python
            live = await ctx.apply(deployment_for(site))
            print(live.get("status", {}).get("readyReplicas"))
            ```
        """
        run = self._run
        options = Options(
            owned=owned,
            adopt=adopt,
            replaces=[replaces] if isinstance(replaces, str) else replaces,
            leave=[leave] if isinstance(leave, str) else leave,
            recreate=recreate,
            dry_run=dry_run,
            as_user=as_user,
        )
        live = await run.children.apply(await run.children.prepare(manifest, options))
        if judge and not dry_run:
            await run.judge.judge(live, counts=True, step=logs.current_step.get())
        return typed(type(manifest), live) if isinstance(manifest, Resource) else live

    async def contribute(self, manifest: Manifest) -> dict[str, Any]:
        """Set some fields of someone else's object, and return it. It is never created or deleted, nor judged.

        The fields are repaired as a child's are. They are withdrawn when the handler returns without having
        contributed to that object, and when this object goes.

        Args:
            manifest: The object's kind and name, and all the fields to set on it. The kind is in `reads`, and has the
                verb `patch` in `uses`.

        Raises:
            Waiting: The object does not exist.
            Stalled: `InvalidManifest`, `NamespaceRequired` or `UndeclaredKind`.
            ApiError: The API server refuses the fields, or the kind cannot be watched.

        Example:
            ```python
            hosts = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "hosts"}}
            await ctx.contribute(hosts | {"data": {site.metadata.name: "10.0.0.7"}})
            ```
        """
        run = self._run
        ref, live = await run.contributions.contribute(manifest)
        if live is None:
            wait = run.judge.missing(ref, counts=True, step=logs.current_step.get()).wait()
            raise Waiting(wait.reason, wait.message)
        return live

    async def run_job(self, manifest: Manifest) -> None:
        """Run a Job once for each distinct manifest, across restarts and its TTL, and return if it has succeeded.

        A changed manifest replaces the Job of that name. One that has failed is not run again.

        Args:
            manifest: A Job; `owns` has "batch/v1/Job".

        Raises:
            Waiting: It has not ended yet.
            Failure: It cannot start, as with a wrong image. It is a `Stalled` once the Job has failed.
            ApiError: The API server refuses the manifest, or Jobs cannot be watched.

        Example:
            ```python
            pod = {"restartPolicy": "Never", "containers": [{"name": "migrate", "image": site.spec.image}]}
            job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": f"{site.metadata.name}-migrate"}}
            await ctx.run_job(job | {"spec": {"ttlSecondsAfterFinished": 600, "template": {"spec": pod}}})
            ```
        """
        result = await self._run.jobs.run(manifest)
        if isinstance(result, Cause):
            health, step = Health("failing", result.reason, result.message, result), logs.current_step.get()
            failure = failure_of(None, [Judged(result.object or self._run.subject.ref, health, step)])
            raise Failure.from_cause(failure or result)
        if result is not None:
            await self.require(result)
            raise Waiting("JobRunning", f"{ObjectRef.of(result)}: its result is not recorded yet")

    async def prune(self, *, wait: bool = True) -> None:
        """Delete the children that this attempt has not applied so far.

        Only what this operator applied for this object is deleted, and never a CRD, a Namespace or a volume claim. In a
        finalize handler an `owned=False` child is kept, and with `--cascade=orphan` every one is. Each deletion is
        logged, and is an Event.

        Args:
            wait: Delete nothing until all the children that were applied are ready; the status then says so. False is
                for scaling down, or for making room under a quota.

        Raises:
            ApiError: A deletion is refused, or a kind in `owns` cannot be watched.

        Example:
            ```python
            for manifest in services(site):
                await ctx.apply(manifest)
            await ctx.prune()
            ```
        """
        await self._run.prune(wait=wait)

    @overload
    async def get(self, kind: type[R], name: str, *, namespace: str | None = None) -> R | None: ...
    @overload
    async def get(self, kind: str, name: str, *, namespace: str | None = None) -> dict[str, Any] | None: ...
    async def get(self, kind: Kind, name: str, *, namespace: str | None = None) -> Any:
        """Return an object from the cache, or None. When it appears, changes or goes, another attempt follows.

        Args:
            kind: A `Resource` class, which is also the type of the result, or a string such as "v1/Secret" for dicts.
            name: The object's name.
            namespace: By default this object's own.

        Raises:
            Stalled: `UndeclaredKind`, if the handler does not declare this use of the kind.
            Failure: `SpecInvalid` or `TooDeep`, if the object does not decode.
            ApiError: The kind is not served, or cannot be watched.

        Example:
            ```python
            if await ctx.get("v1/Secret", "login") is None:
                raise Waiting("NoLogin", "create the Secret login")
            ```
        """
        found = await self._run.reads.get(kind_name(kind), name, namespace or None)
        return found and typed(kind, found)

    @overload
    async def list(
        self,
        kind: type[R],
        *,
        labels: Mapping[str, str] | None = None,
        namespace: str | None = None,
        where: Mapping[str, object] | None = None,
    ) -> builtins.list[R]: ...
    @overload
    async def list(
        self,
        kind: str,
        *,
        labels: Mapping[str, str] | None = None,
        namespace: str | None = None,
        where: Mapping[str, object] | None = None,
    ) -> builtins.list[dict[str, Any]]: ...
    async def list(
        self,
        kind: Kind,
        *,
        labels: Mapping[str, str] | None = None,
        namespace: str | None = None,
        where: Mapping[str, object] | None = None,
    ) -> Any:
        """Return the cached objects with all of `labels`, by name. When the answer changes, another attempt follows.

        An object that does not decode is left out.

        Args:
            kind: A `Resource` class, which is also the type of the result, or a string such as "v1/Secret" for dicts.
            labels: Those that each must have. By default any.
            namespace: By default this object's own; "" means every one.
            where: The value that each must have, by the path of a field as it is in YAML. A path leads through every
                item of a list, and None stands for no value. It is an indexed read: only a change of an object that
                matches, before or after, leads to another attempt.

        Raises:
            Stalled: `UndeclaredKind`, if the handler does not declare this use of the kind.
            ApiError: The kind is not served, or cannot be watched.
            TypeError: `where` could never match, as with a list for a value or a field's name in Python.

        Example:
            ```python
            pages = await ctx.list("v1/ConfigMap", labels={"site": site.metadata.name})
            users = await ctx.list("v1/Pod", where={"spec.volumes.configMap.name": site.metadata.name})
            ```
        """
        return await self._run.reads.list(kind, labels or {}, namespace, where)

    async def require(
        self,
        obj: Manifest | Sequence[Manifest],
        *,
        reason: str | Callable[[Cause], str] | None = None,
        waiting: str | None = None,
    ) -> None:
        """Return if `obj` is ready, and count its health toward this object's own.

        Args:
            obj: A live object, or a list of them, all of which must be ready. One that does not exist is awaited.
            reason: The reason to put above a failing object's tree in place of `ChildFailed`, or a function that
                picks it from the first such tree. Outside any `ctx.step`, the failure then has that tree's step.
            waiting: The reason of the wait, in place of the object's own.

        Raises:
            Failure: An object fails. It is a `Stalled` if every such failure is terminal.
            Waiting: None fails, and one is not ready yet.

        Example:
            ```python
            await ctx.require(await ctx.apply(database(site)), reason="DatabaseFailed", waiting="DatabaseStarting")
            ```
        """
        judged = [await self._judge(each, counts=True) for each in (obj if isinstance(obj, list | tuple) else [obj])]
        if reason is not None:
            for each in judged:
                self._run.judge.set_reason(each.ref, reason)
        if failure := failure_of(None, judged):
            if reason is None:
                raise Failure.from_cause(failure)
            first = failure.causes[0]
            own = reason if isinstance(reason, str) else reason(first)
            raise Failure.from_causes(own, failure.causes, step=failure.step or first.step)
        if wait := wait_for(judged):
            raise Waiting(waiting or wait.reason, wait.message)

    async def inspect(self, obj: Manifest) -> Health:
        """Return the health of `obj`, down to its root causes, without counting it toward this object's own.

        Its `.failure` names `obj` and is fit to be a cause. While `obj` is not ready the runtime keeps looking below
        it, and another attempt follows when the answer changes.

        Args:
            obj: A live object. One that does not exist is progressing.

        Raises:
            Stalled: `UndeclaredKind`, if the handler does not declare this use of the kind.
            TypeError: `obj` is None, as from a `get` that found nothing.

        Example:
            ```python
            health = await ctx.inspect(await ctx.apply(database(site), judge=False))
            if health.failure:
                await ctx.event("CacheDown", health.message, warning=True)
            ```
        """
        return (await self._judge(obj, counts=False)).health

    async def _judge(self, obj: object, *, counts: bool) -> Judged:
        run, given, step = self._run, _live(obj), logs.current_step.get()
        if live := await run.reads.watched(given):
            return await run.judge.judge(live, counts=counts, step=step)
        return run.judge.missing(ObjectRef.of(given), counts=counts, step=step)

    async def gather(self, *awaitables: Awaitable[T]) -> builtins.list[T]:
        """Run all of `awaitables` to their end, and return their results in order.

        Args:
            *awaitables: Coroutines, tasks or futures.

        Raises:
            Failure: `MultipleFailures`, with every failure as a cause, if several raised. A lone one is raised as it
                is.
            Waiting: None failed, and at least one waits.

        Example:
            ```python
            await ctx.gather(*(ctx.apply(manifest) for manifest in services(site)))
            ```
        """
        run = self._run
        tasks = [asyncio.ensure_future(awaitable) for awaitable in awaitables]
        for task in tasks:
            if isinstance(task, asyncio.Task):
                task.set_name(run.task_name)
        run.gathering[id(tasks)] = tasks
        results = await asyncio.gather(*tasks, return_exceptions=True)
        del run.gathering[id(tasks)]  # Not after a cancellation: a timeout reports what had failed by then.
        errors = [error for task, error in zip(tasks, results, strict=True) if _raised(task)]
        if errors:
            raise combine([error for error in errors if isinstance(error, BaseException)])
        return [task.result() for task in tasks]

    async def run_blocking(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call `function` in a thread, and return its result.

        A thread cannot be cancelled. If the attempt ends first, no other starts on this object until the call returns.

        Args:
            function: What blocks, such as a cloud's SDK.
            *args: Its arguments.
            **kwargs: Its keyword arguments.

        Raises:
            BaseException: Whatever `function` raises.

        Example:
            ```python
            await ctx.run_blocking(dns.delete_record, site.metadata.name)
            ```
        """
        run = self._run
        future = in_thread(lambda: function(*args, **kwargs))
        run.threads[future] = getattr(function, "__name__", type(function).__name__)
        try:
            result = await asyncio.shield(future)
        except asyncio.CancelledError:
            future.add_done_callback(partial(_log_late_error, run.subject))
            raise
        return result.unwrap()

    async def save(self) -> None:
        """Write `.status` now: for an id that a crash must not lose.

        Raises:
            ApiError: The write is refused, or gets no answer.
            Failure: `Deleted`, if the object has gone, or `NoStatus`, if it is of someone else's kind.

        Example:
            ```python
            site.status.expires = datetime.datetime.now(datetime.UTC)
            await ctx.save()
            ```
        """
        await self._run.sink.save()

    def redact(self, value: str | bytes) -> None:
        """Keep `value` out of this object's messages, Events and log lines from now on.

        Args:
            value: A secret that did not come from a Secret.

        Example:
            ```python
            ctx.redact(await ctx.run_blocking(secrets.token_urlsafe))
            ```
        """
        self.__run.subject.redactor.add(value)

    def redacted(self, cause: Cause) -> Cause:
        """Return `cause` as `status.failure` would hold it: without secrets, and within the bounds.

        For a tree that you log, or store in a field of your own, which the runtime does not redact.

        Args:
            cause: Any tree, such as one from `cause_of`.

        Example:
            ```python
            print(ctx.redacted(cause_of(OSError("https://robin:hunter2@db is down"))).message)
            ```
        """
        return bound(self._run.subject.redactor.tree(cause))

    def note(self, value: object) -> None:
        """Hand `value` to the projection, which finds it with `outcome.noted(type(value))`.

        Args:
            value: Anything. It replaces an earlier value of the same type, and lasts for this attempt.

        Example:
            ```python
            ctx.note(await ctx.run_blocking(Certificate))
            ```
        """
        self._run.notes[type(value)] = value

    def memory(self, kind: type[T], *, of: Resource | Mapping[str, Any] | None = None) -> T:
        """Return this object's own instance of `kind`, which is kept from one attempt to the next.

        It ends with the object, or with the process: keep there only what can be worked out again.

        Args:
            kind: A class of yours. It is called with no arguments the first time.
            of: Another live object, to get its instance instead. One that this process does not reconcile, or that
                has gone, gets a new instance each time. A change of it wakes nobody.

        Example:
            ```python
            class Pages(dict[str, bytes]): ...


            ctx.memory(Pages).setdefault("index.html", b"")
            ```
        """
        if of is None:
            return self._run.subject.memory(kind)
        uid = of.metadata.uid if isinstance(of, Resource) else of["metadata"].get("uid")
        subject = self._run.environment.subjects.get(ref_of(of))
        return subject.memory(kind) if subject and subject.uid == uid else kind()

    def wake_after(self, seconds: float) -> None:
        """Ask for another attempt at most `seconds` after this one ends, whatever its outcome.

        After a failure, a time in the past gets the backoff instead. From the fourth failure in a row, one under a
        second is stretched to that.

        Args:
            seconds: Of several calls the soonest wins.

        Raises:
            TypeError: `seconds` is no number.

        Example:
            ```python
            ctx.wake_after(60)
            await ctx.apply(deployment_for(site))
            ```
        """
        self._run.wake_after.append(checked_delay(seconds))

    async def event(self, reason: str, message: str, *, warning: bool = False) -> None:
        """Record an Event about this object. Failures get theirs without this. One that is refused is only logged.

        Args:
            reason: CamelCase, for programs.
            message: For people. It is redacted, and cut to 1 KiB.
            warning: Whether its type is Warning, and not Normal.

        Example:
            ```python
            await ctx.event("Renewed", "the certificate was renewed")
            ```
        """
        await self._run.environment.recorder.record(self._run.subject, reason, message, warning=warning)

    @property
    def api(self) -> Api:
        """Uncached reads and plain writes, by default in this object's namespace.

        Example:
            ```python
            await ctx.api.patch(site, {"metadata": {"labels": {"tier": "web"}}})
            ```
        """
        run = self._run
        cache, reconciler = run.environment.cache, run.environment.reconciler
        return Api(
            cache, reconciler.rights, manager=reconciler.operator, subject=run.subject, own_writes=run.own_writes
        )

    def options(self, kind: type[M]) -> M:
        """Return the operator's flags: the instance of `Operator(options=kind)`.

        Args:
            kind: The model that was given to the operator.

        Raises:
            SetupError: It is another.

        Example:
            ```python
            class Flags(Model):
                domain: str = "example.com"


            await ctx.event("Published", ctx.options(Flags).domain)
            ```
        """
        return self._run.environment.host.options(kind)

    def service(self, function: Service[T]) -> T:
        """Return what an `@operator.service` yielded.

        Args:
            function: The service.

        Raises:
            SetupError: It is not one of this operator's.

        Example:
            ```python
            @operator.service
            async def builds(host: Host) -> AsyncIterator[Builds]:
                yield Builds(on_exit=host.wake)


            async def reconcile(site: Website, ctx: Context) -> None:
                if not ctx.service(builds).is_done(site):
                    raise Waiting("Building", "the site is being built")
            ```
        """
        return self._run.environment.host.service(function)


def _live(obj: object) -> dict[str, Any]:
    if not is_manifest(obj):
        raise TypeError(f"expected a live object, not {obj!r}; ctx.get returns None for one that does not exist")
    return as_dict(obj)


def _log_late_error(subject: Subject, call: asyncio.Future[Result[Any]]) -> None:
    if not call.cancelled() and (error := call.result().error):
        logs.warning(subject, "a blocking call failed after the handler had stopped waiting for it", error)


def _raised(task: asyncio.Future[Any]) -> bool:
    return task.cancelled() or task.exception() is not None
