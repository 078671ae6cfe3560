"""`Operator`: where handlers are registered. It holds declarations only; `serve` runs them."""

import inspect
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from upwell.diagnose.options import configured, with_logs
from upwell.diagnose.rules import Rules
from upwell.diagnose.walk.scope import OPERATOR
from upwell.errors import SetupError
from upwell.model import Model, Resource
from upwell.model.versions import check_same_kind
from upwell.runtime.declare.arguments import (
    as_written,
    check_handler,
    check_plain,
    check_positive,
    check_webhook,
    label_of,
    listed,
    name_of,
    rights_of,
)
from upwell.runtime.declare.reconciler import Projection, Reconciler
from upwell.runtime.declare.registry import Registry, no_handler
from upwell.runtime.declare.rights import Kind, Rights, kind_name
from upwell.runtime.declare.selection import Labels, Selection
from upwell.runtime.declare.webhooks import AdmissionHook, Hooks, hook_name
from upwell.runtime.handler.context import Context
from upwell.runtime.handler.host import Service

if TYPE_CHECKING:  # Only an operator with a webhook loads that package.
    from upwell.runtime.webhooks.context import Admission

R = TypeVar("R", bound=Resource)
S = TypeVar("S", bound=Resource)
T = TypeVar("T")
Handler = Callable[[T, Context], Awaitable[None]]
Hook = Callable[[T, T | None, "Admission"], Awaitable[None]]

_NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")


class Operator:
    """A set of handlers under one name, which is also their field manager and the source of their Events.

    Args:
        name: Up to 63 lower-case letters, digits and hyphens.
        options: A `Model` whose fields become flags of `upwell run`. Handlers read them with `ctx.options`.
        rules: Your own health rules and ignore list for children: the path of a rules file, or a dict of its content.

    Raises:
        SetupError: If the name is not legal, or the rules have a mistake.

    Example:
        ```python
        bucket = {"apiVersion": "example.com/v1", "kind": "Bucket", "current": "has(status.url)"}
        operator = Operator("website", rules={"healthCheckExprs": [bucket], "ignore": ["servicemonitor"]})
        ```
    """

    def __init__(self, name: str, *, options: type[Model] | None = None, rules: Rules | None = None) -> None:
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise SetupError(f"{name!r} cannot name an operator; use up to 63 lower-case letters, digits and hyphens")
        self.name = name
        self.options_type = options
        self._scope = configured(OPERATOR, rules=rules, logs=False)
        self._registry = Registry()
        self._services: list[Service[Any]] = []

    def __repr__(self) -> str:
        return f"Operator({self.name!r})"

    @property
    def kinds(self) -> list[type[Resource]]:
        """The kinds that this operator defines: those that it reconciles or declares, unless they are external.

        Of a kind's versions, the stored one comes first.
        """
        return self._registry.own_kinds()

    @overload
    def reconcile(
        self,
        kind: type[R],
        *,
        labels: Labels | None = ...,
        when: Callable[[R], object] | None = ...,
        owns: Iterable[Kind] = ...,
        reads: Iterable[Kind] = ...,
        uses: Mapping[Kind, Iterable[str]] | None = ...,
        timeout: float | None = ...,
        deadline: float | None = ...,
        concurrency: int = ...,
        resync: float | None = ...,
        backoff: tuple[float, float] = ...,
        logs: bool = ...,
        drains: Iterable[str] = ...,
    ) -> Callable[[Handler[R]], Handler[R]]: ...

    @overload
    def reconcile(
        self,
        kind: str,
        *,
        labels: Labels | None = ...,
        when: Callable[[dict[str, Any]], object] | None = ...,
        owns: Iterable[Kind] = ...,
        reads: Iterable[Kind] = ...,
        uses: Mapping[Kind, Iterable[str]] | None = ...,
        timeout: float | None = ...,
        deadline: float | None = ...,
        concurrency: int = ...,
        resync: float | None = ...,
        backoff: tuple[float, float] = ...,
        logs: bool = ...,
        drains: Iterable[str] = ...,
    ) -> Callable[[Handler[dict[str, Any]]], Handler[dict[str, Any]]]: ...

    def reconcile(
        self,
        kind: Kind,
        *,
        labels: Labels | None = None,
        when: Callable[[Any], object] | None = None,
        owns: Iterable[Kind] = (),
        reads: Iterable[Kind] = (),
        uses: Mapping[Kind, Iterable[str]] | None = None,
        timeout: float | None = 300,
        deadline: float | None = 600,
        concurrency: int = 16,
        resync: float | None = 36000,
        backoff: tuple[float, float] = (1, 300),
        logs: bool = False,
        drains: Iterable[str] = (),
    ) -> Callable[[Handler[Any]], Handler[Any]]:
        """Register the `async` function that makes the world match each object of `kind`.

        Times are seconds, and None turns one off. Among kinds, "*" stands for every one, and "GROUP/*" for a group's.

        Args:
            kind: A `Resource` class or, for someone else's kind, a string such as "v1/ConfigMap".
            labels: Only the objects that match this selector, a dict or kubectl's text. The server selects them.
            when: Only those of which this pure function holds. Others get no attempt, no status and no finalizer.
            owns: The kinds that it applies.
            reads: The kinds that it gets or lists.
            uses: The verbs that it needs on `ctx.api`, by kind.
            timeout: The limit of one attempt.
            deadline: The limit of the wait for each child.
            concurrency: The most attempts at once.
            resync: The rest between attempts at an object with no failure.
            backoff: The first and the longest wait before a retry.
            logs: Whether what a failed container wrote rises into the status.
            drains: The finalizers of an operator that this one replaces. They are removed, and never added; an object
                that is already being deleted gets the finalize handler first.

        Raises:
            SetupError: An argument cannot work, the function is not `async`, or the kind has a handler already. Someone
                else's kind may have one for each selection.

        Example:
            ```python
            @operator.reconcile(Website, owns=["apps/v1/Deployment"])
            async def reconcile(site: Website, ctx: Context) -> None:
                await ctx.apply(deployment_for(site))
            ```
        """
        where = as_written("reconcile", kind)
        selection = Selection.declared(where, labels, when)
        self._registry.check_vacant(where, kind, selection)
        check_positive(where, timeout=timeout, deadline=deadline, resync=resync, concurrency=concurrency)
        check_positive(where, backoff=min(backoff))
        owned, read = listed(owns), listed(reads)
        rights = rights_of(where, kind, owned, read, uses or {})

        def register(handler: Handler[Any]) -> Handler[Any]:
            check_handler(handler)
            self._registry.declared += [kind, *owned, *read, *(uses or ())]
            reconciler = Reconciler(
                operator=self.name,
                kind=kind,
                handler=handler,
                rights=rights,
                owns=tuple(map(kind_name, owned)),
                timeout=timeout,
                deadline=deadline,
                concurrency=concurrency,
                resync=resync,
                backoff=backoff,
                drains=tuple(listed(drains)),
                scope=with_logs(self._scope, logs),
                selection=selection,
            )
            self._registry.add(reconciler)
            return handler

        return register

    @overload
    def finalize(self, kind: type[R], *, name: str | None = ...) -> Callable[[Handler[R]], Handler[R]]: ...

    @overload
    def finalize(
        self, kind: str, *, name: str | None = ...
    ) -> Callable[[Handler[dict[str, Any]]], Handler[dict[str, Any]]]: ...

    def finalize(self, kind: Kind, *, name: str | None = None) -> Callable[[Handler[Any]], Handler[Any]]:
        """Register the `async` function that cleans up after an object, under its reconcile handler's declarations.

        The finalizer is added before the first attempt, and removed only once this handler has returned.

        Args:
            kind: One that has a reconcile handler. Of several, the last one above is meant.
            name: The finalizer. By default `upwell.dev/<operator>`. Each handler of a kind needs its own.

        Raises:
            SetupError: The kind has no reconcile handler, or has a finalize handler already.

        Example:
            ```python
            @operator.finalize(Website)
            async def finalize(site: Website, ctx: Context) -> None:
                await ctx.run_blocking(dns.delete_record, site.metadata.name)
            ```
        """
        reconciler = self._registry.last_of(kind, where := as_written("finalize", kind))
        if reconciler.finalize:
            raise SetupError(f"{where} appears twice; call one handler from the other")
        finalizer = name or f"upwell.dev/{self.name}"
        if any(other.finalizer == finalizer for other in self._registry.handlers_of(kind)):
            raise SetupError(f"two handlers of {label_of(kind)} have the finalizer {finalizer}; give one another name=")

        def register(handler: Handler[Any]) -> Handler[Any]:
            check_handler(handler)
            reconciler.finalize, reconciler.finalizer = handler, finalizer
            return handler

        return register

    @overload
    def daemon(
        self,
        kind: type[R],
        *,
        labels: Labels | None = ...,
        when: Callable[[R], object] | None = ...,
        reads: Iterable[Kind] = ...,
        uses: Mapping[Kind, Iterable[str]] | None = ...,
    ) -> Callable[[Handler[R]], Handler[R]]: ...

    @overload
    def daemon(
        self,
        kind: str,
        *,
        labels: Labels | None = ...,
        when: Callable[[dict[str, Any]], object] | None = ...,
        reads: Iterable[Kind] = ...,
        uses: Mapping[Kind, Iterable[str]] | None = ...,
    ) -> Callable[[Handler[dict[str, Any]]], Handler[dict[str, Any]]]: ...

    def daemon(
        self,
        kind: Kind,
        *,
        labels: Labels | None = None,
        when: Callable[[Any], object] | None = None,
        reads: Iterable[Kind] = (),
        uses: Mapping[Kind, Iterable[str]] | None = None,
    ) -> Callable[[Handler[Any]], Handler[Any]]:
        """Register an `async` function that runs for as long as an object lives, in one task for each.

        It is cancelled when the object is deleted or leaves the selection, and starts again at each new generation.
        What it raises is part of the object's failure, and it then starts again after the backoff. It shares the
        selection, the rights and the backoff of the kind's last reconcile handler above it, and needs none.

        Args:
            kind: A `Resource` class or, for someone else's kind, a string such as "v1/ConfigMap".
            labels: A selection of its own, as for `reconcile`.
            when: Likewise.
            reads: Further kinds that it gets or lists.
            uses: Further verbs that it needs on `ctx.api`, by kind.

        Raises:
            SetupError: An argument cannot work, the function is not `async`, or one of the operator's own kinds would
                get a second selection.

        Example:
            ```python
            @operator.daemon(Website)
            async def heartbeat(site: Website, ctx: Context) -> None:
                while True:
                    await asyncio.sleep(3600)
                    await ctx.event("Alive", "the site is still served")
            ```
        """
        where = as_written("daemon", kind)
        selection, read = Selection.declared(where, labels, when), listed(reads)
        rights = rights_of(where, kind, [], read, uses or {})
        shared = self._registry.shared_with_daemon(where, kind, selection)

        def register(handler: Handler[Any]) -> Handler[Any]:
            check_handler(handler)
            if not shared:
                self.reconcile(kind, labels=labels, when=when)(no_handler)
            reconciler = shared or self._registry.reconcilers[-1]
            for granted, verbs in rights:
                reconciler.rights.grant(granted, verbs)
            reconciler.rights.always_watched += rights.always_watched
            self._registry.declared += [*read, *(uses or ())]
            reconciler.daemons += (handler,)
            return handler

        return register

    def project(self, kind: type[R]) -> Callable[[Projection[R]], Projection[R]]:
        """Register the plain function that derives a kind's own conditions and fields from each `Outcome`.

        It changes the `.status` of the copy that it is given, which goes out in the same request as the outcome.
        It may reword Ready, Reconciling and Stalled; a change of their truth values is undone.

        Args:
            kind: One of the operator's own, which has a reconcile handler.

        Raises:
            SetupError: It is not, it has a projection already, or the function is `async`.

        Example:
            ```python
            @operator.project(Website)
            def project(site: Website, outcome: Outcome) -> None:
                site.status.set_condition("Degraded", outcome.failure is not None, outcome.reason, outcome.message)
            ```
        """
        reconciler = self._registry.last_of(kind, where := as_written("project", kind))
        if reconciler.own_type is None:
            raise SetupError(
                f"{label_of(kind)} is someone else's kind, whose status is not written; drop the projection"
            )
        if reconciler.projection:
            raise SetupError(f"{where} appears twice; call one function from the other")

        def register(projection: Projection[R]) -> Projection[R]:
            check_plain("projection", projection)
            reconciler.projection = projection
            return projection

        return register

    def service(self, function: Service[T]) -> Service[T]:
        """Register an async generator that lives as long as the operator.

        It runs up to its one `yield` before the first attempt, and on from there after the last. Handlers get what
        it yielded with `ctx.service(function)`.

        Args:
            function: It is given the `Host`.

        Raises:
            SetupError: It is no async generator.

        Example:
            ```python
            @operator.service
            async def builds(host: Host) -> AsyncIterator[Builds]:
                yield Builds(on_exit=host.wake)
            ```
        """
        if not inspect.isasyncgenfunction(function):
            raise SetupError(
                f"the service {name_of(function)} is no async generator; write `async def` and `yield` once"
            )
        self._services.append(function)
        return function

    @overload
    def validate(
        self,
        kind: type[R],
        *,
        labels: Labels | None = ...,
        when: Callable[[R], object] | None = ...,
        reads: Iterable[Kind] = ...,
        timeout: float = ...,
        fail_open: bool = ...,
    ) -> Callable[[Hook[R]], Hook[R]]: ...

    @overload
    def validate(
        self,
        kind: str,
        *,
        labels: Labels | None = ...,
        when: Callable[[dict[str, Any]], object] | None = ...,
        reads: Iterable[Kind] = ...,
        timeout: float = ...,
        fail_open: bool = ...,
    ) -> Callable[[Hook[dict[str, Any]]], Hook[dict[str, Any]]]: ...

    def validate(
        self,
        kind: Kind,
        *,
        labels: Labels | None = None,
        when: Callable[[Any], object] | None = None,
        reads: Iterable[Kind] = (),
        timeout: float = 9,
        fail_open: bool = False,
    ) -> Callable[[Hook[Any]], Hook[Any]]:
        """Register an `async` function of `(new, old, ctx)` that may refuse the creation or the update of an object.

        `old` is None on creation. It refuses with `ctx.refuse`, or by raising a `Failure`.

        Args:
            kind: A `Resource` class or, for someone else's kind, a string such as "v1/Pod".
            labels: Only for objects with these labels: a dict, or kubectl's text.
            when: Only for objects of which this plain function holds.
            reads: The kinds that it gets or lists.
            timeout: The seconds that it has, up to 29.
            fail_open: Admit the request if the function breaks or no replica answers.

        Raises:
            SetupError: An argument cannot work, or the function is not `async`.

        Example:
            ```python
            @operator.validate(Website)
            async def pinned(new: Website, old: Website | None, ctx: Admission) -> None:
                if new.spec.image.endswith(":latest"):
                    ctx.refuse("spec.image", "name a version, and not latest")
            ```
        """
        return self._admission("validate", kind, labels, when, reads, timeout, fail_open)

    @overload
    def mutate(
        self,
        kind: type[R],
        *,
        labels: Labels | None = ...,
        when: Callable[[R], object] | None = ...,
        reads: Iterable[Kind] = ...,
        timeout: float = ...,
        fail_open: bool = ...,
    ) -> Callable[[Hook[R]], Hook[R]]: ...

    @overload
    def mutate(
        self,
        kind: str,
        *,
        labels: Labels | None = ...,
        when: Callable[[dict[str, Any]], object] | None = ...,
        reads: Iterable[Kind] = ...,
        timeout: float = ...,
        fail_open: bool = ...,
    ) -> Callable[[Hook[dict[str, Any]]], Hook[dict[str, Any]]]: ...

    def mutate(
        self,
        kind: Kind,
        *,
        labels: Labels | None = None,
        when: Callable[[Any], object] | None = None,
        reads: Iterable[Kind] = (),
        timeout: float = 9,
        fail_open: bool = False,
    ) -> Callable[[Hook[Any]], Hook[Any]]:
        """Register an `async` function of `(new, old, ctx)` that changes `new` in place before it is stored.

        It runs before the validators, and on each update too, so it must be idempotent.

        Args:
            kind: As for `validate`, like all the others.
            labels: Only for objects with these labels.
            when: Only for objects of which this holds.
            reads: The kinds that it gets or lists.
            timeout: The seconds that it has.
            fail_open: Admit the object unchanged if the function breaks or no replica answers.

        Raises:
            SetupError: An argument cannot work, or the function is not `async`.

        Example:
            ```python
            @operator.mutate(Website)
            async def sign(new: Website, old: Website | None, ctx: Admission) -> None:
                new.metadata.annotations.setdefault("example.com/creator", ctx.user)
            ```
        """
        return self._admission("mutate", kind, labels, when, reads, timeout, fail_open)

    def convert(self, source: type[R], target: type[S]) -> Callable[[Callable[[R], S]], Callable[[R], S]]:
        """Register the plain function that turns one version of a kind into another. Both directions are required.

        The reconciled version is stored, and each other converts to and from it. The runtime carries over the metadata
        and the status, and keeps what the other version cannot express.

        Args:
            source: The class that it takes.
            target: The class that it returns, of the same group and kind.

        Raises:
            SetupError: They are not two versions of one kind, they have a function already, or it is `async`.

        Example:
            ```python
            class OldSpec(Model):
                container: str

            class OldWebsite(Resource, group="example.com", version="v1alpha1", kind="Website"):
                spec: OldSpec

            @operator.convert(OldWebsite, Website)
            def up(old: OldWebsite) -> Website:
                return Website(spec=WebsiteSpec(image=old.spec.container))
            ```
        """
        check_same_kind(source, target)
        where = as_written("convert", source, target)
        if (source, target) in self._registry.converters:
            raise SetupError(f"{where} appears twice; keep one")

        def register(converter: Callable[[R], S]) -> Callable[[R], S]:
            check_plain("converter", converter)
            self._registry.converters[source, target] = converter
            return converter

        return register

    def _admission(
        self,
        action: Literal["validate", "mutate"],
        kind: Kind,
        labels: Labels | None,
        when: Callable[[Any], object] | None,
        reads: Iterable[Kind],
        timeout: float,
        fail_open: bool,
    ) -> Callable[[Hook[Any]], Hook[Any]]:
        where = as_written(action, kind)
        check_webhook(where, kind, timeout)
        selection, rights, read = Selection.declared(where, labels, when), Rights(where), listed(reads)
        for each in read:
            rights.grant(each, ("get", "list"))

        def register(handler: Hook[Any]) -> Hook[Any]:
            check_handler(handler, ("the new object", "the old one", "the Admission"))
            self._registry.declared += [kind, *read]
            hook = AdmissionHook(
                operator=self.name,
                action=action,
                name=hook_name(name_of(handler), {hook.name for hook in self._registry.hooks}),
                kind=kind,
                handler=handler,
                selection=selection,
                rights=rights,
                timeout=timeout,
                fail_open=fail_open,
            )
            self._registry.hooks.append(hook)
            return handler

        return register


def reconcilers_of(operator: Operator) -> list[Reconciler]:
    """Return what `operator` has registered, for the layers that run or deploy it."""
    return list(operator._registry.reconcilers)


def declared_kinds_of(operator: Operator) -> list[Kind]:
    """Return every kind that `operator` names, as it was given: a class also tells its plural and scope."""
    return [*operator._registry.declared, *(source for source, _ in operator._registry.converters)]


def hooks_of(operators: Iterable[Operator]) -> Hooks:
    """Return the webhooks of `operators`. Raises `SetupError` if a kind's converters are not complete."""
    hooks = Hooks()
    for operator in operators:
        hooks.admission.extend(operator._registry.hooks)
        hooks.versions.extend(operator._registry.versions())
    return hooks


def services_of(operator: Operator) -> list[Service[Any]]:
    """Return the services of `operator`, in the order in which they start."""
    return list(operator._services)
