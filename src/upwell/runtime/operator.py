"""`Operator`: where handlers are registered. It holds declarations only; `serve` runs them."""

import inspect
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from upwell.diagnose.options import configured, with_logs
from upwell.diagnose.rules import Rules
from upwell.diagnose.walk.scope import OPERATOR
from upwell.errors import SetupError
from upwell.model import Model, Resource, kind_info
from upwell.model.versions import Converter, Pair, Versions, check_same_kind, grouped
from upwell.objects.kinds import GroupKind
from upwell.runtime.declare.reconciler import Projection, Reconciler
from upwell.runtime.declare.rights import (
    ALL_VERBS,
    CHECKED_VERBS,
    READ_VERBS,
    Kind,
    Rights,
    group_kind,
    kind_name,
)
from upwell.runtime.declare.selection import Labels, Selection
from upwell.runtime.declare.webhooks import MAX_TIMEOUT, AdmissionHook, Hooks, hook_name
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
        self._reconcilers: dict[tuple[GroupKind, Selection], Reconciler] = {}
        self._services: list[Service[Any]] = []
        self._declared: list[Kind] = []
        self._hooks: list[AdmissionHook] = []
        self._converters: dict[Pair, Converter] = {}

    def __repr__(self) -> str:
        return f"Operator({self.name!r})"

    @property
    def kinds(self) -> list[type[Resource]]:
        """The kinds that this operator defines: those that it reconciles or declares, unless they are external.

        Of a kind's versions, the stored one comes first.
        """
        versioned = [kind for each in self._versions() for kind in (each.stored, *each.others)]
        classes = (kind for kind in dict.fromkeys([*versioned, *self._declared]) if not isinstance(kind, str))
        return [kind for kind in classes if not kind_info(kind).external]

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
        key = group_kind(kind)
        where = f"@operator.reconcile({_label(kind)})"
        selection = Selection.declared(where, labels, when)
        self._check_vacant(where, kind, selection)
        _check_positive(where, timeout=timeout, deadline=deadline, resync=resync, concurrency=concurrency)
        _check_positive(where, backoff=min(backoff))
        owned, read = _listed(owns), _listed(reads)
        rights = _rights(where, kind, owned, read, uses or {})

        def register(handler: Handler[Any]) -> Handler[Any]:
            _check_handler(handler)
            self._declared += [kind, *owned, *read, *(uses or ())]
            self._reconcilers[key, selection] = Reconciler(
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
                drains=tuple(_listed(drains)),
                scope=with_logs(self._scope, logs),
                selection=selection,
            )
            _name_each(self._handlers_of(kind))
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
        reconciler = self._reconciler(kind, "finalize")
        if reconciler.finalize:
            raise SetupError(f"@operator.finalize({_label(kind)}) appears twice; call one handler from the other")
        finalizer = name or f"upwell.dev/{self.name}"
        if any(other.finalizer == finalizer for other in self._handlers_of(kind)):
            raise SetupError(f"two handlers of {_label(kind)} have the finalizer {finalizer}; give one another name=")

        def register(handler: Handler[Any]) -> Handler[Any]:
            _check_handler(handler)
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
        key, where = group_kind(kind), f"@operator.daemon({_label(kind)})"
        selection, read = Selection.declared(where, labels, when), _listed(reads)
        rights = _rights(where, kind, [], read, uses or {})
        shared = [each for each in self._handlers_of(kind) if not selection or each.selection == selection]
        if not shared and any(each.own_type for each in self._handlers_of(kind)):
            raise SetupError(f"{where} has another selection than its reconcile handler; drop it, and return early")

        def register(handler: Handler[Any]) -> Handler[Any]:
            _check_handler(handler)
            if not shared:
                self.reconcile(kind, labels=labels, when=when)(_no_handler)
            reconciler = shared[-1] if shared else self._reconcilers[key, selection]
            for granted, verbs in rights:
                reconciler.rights.grant(granted, verbs)
            self._declared += [*read, *(uses or ())]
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
        reconciler = self._reconciler(kind, "project")
        if reconciler.own_type is None:
            raise SetupError(f"{_label(kind)} is someone else's kind, whose status is not written; drop the projection")
        if reconciler.projection:
            raise SetupError(f"@operator.project({_label(kind)}) appears twice; call one function from the other")

        def register(projection: Projection[R]) -> Projection[R]:
            if inspect.iscoroutinefunction(projection):
                raise SetupError(f"the projection {_name(projection)} is async; it does no I/O, so write `def`")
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
            raise SetupError(f"the service {_name(function)} is no async generator; write `async def` and `yield` once")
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
        where = f"@operator.convert({_label(source)}, {_label(target)})"
        if (source, target) in self._converters:
            raise SetupError(f"{where} appears twice; keep one")

        def register(converter: Callable[[R], S]) -> Callable[[R], S]:
            if inspect.iscoroutinefunction(converter):
                raise SetupError(f"the converter {_name(converter)} is async; it does no I/O, so write `def`")
            self._converters[source, target] = converter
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
        named = group_kind(kind).kind
        where = f"@operator.{action}({_label(kind)})"
        if not named.replace("-", "").isalnum():
            raise SetupError(f"{where}: a webhook is for one whole kind, and not for a group or a subresource")
        if not (isinstance(timeout, int | float) and 0 < timeout <= MAX_TIMEOUT):
            raise SetupError(f"{where}: timeout={timeout!r} cannot work; give seconds above 0 and up to {MAX_TIMEOUT}")
        selection, rights, read = Selection.declared(where, labels, when), Rights(where), _listed(reads)
        for each in read:
            rights.grant(each, ("get", "list"))

        def register(handler: Hook[Any]) -> Hook[Any]:
            _check_handler(handler, ("the new object", "the old one", "the Admission"))
            self._declared += [kind, *read]
            hook = AdmissionHook(
                operator=self.name,
                action=action,
                name=hook_name(_name(handler), {hook.name for hook in self._hooks}),
                kind=kind,
                handler=handler,
                selection=selection,
                rights=rights,
                timeout=timeout,
                fail_open=fail_open,
            )
            self._hooks.append(hook)
            return handler

        return register

    def _versions(self) -> list[Versions]:
        return grouped(self._converters, [*(each.kind for each in reconcilers_of(self)), *self._declared])

    def _reconciler(self, kind: Kind, decorator: str) -> Reconciler:
        handlers = self._handlers_of(kind)
        if not handlers:
            label = _label(kind)
            raise SetupError(f"@operator.{decorator}({label}) needs an @operator.reconcile({label}); put one above it")
        return handlers[-1]

    def _handlers_of(self, kind: Kind) -> list[Reconciler]:
        return [reconciler for (key, _), reconciler in self._reconcilers.items() if key == group_kind(kind)]

    def _check_vacant(self, where: str, kind: Kind, selection: Selection) -> None:
        is_own = not (isinstance(kind, str) or kind_info(kind).external)
        for other in self._handlers_of(kind):
            if is_own or other.own_type or other.selection == selection:
                if other.handler is _no_handler:
                    raise SetupError(f"{where} follows a daemon of the same kind; put it above that")
                raise SetupError(f"{where} appears twice; one handler reconciles a kind, so call one from the other")


def reconcilers_of(operator: Operator) -> list[Reconciler]:
    """Return what `operator` has registered, for the layers that run or deploy it."""
    return list(operator._reconcilers.values())


def declared_kinds_of(operator: Operator) -> list[Kind]:
    """Return every kind that `operator` names, as it was given: a class also tells its plural and scope."""
    return [*operator._declared, *(source for source, _ in operator._converters)]


def hooks_of(operators: Iterable[Operator]) -> Hooks:
    """Return the webhooks of `operators`. Raises `SetupError` if a kind's converters are not complete."""
    hooks = Hooks()
    for operator in operators:
        hooks.admission.extend(operator._hooks)
        hooks.versions.extend(operator._versions())
    return hooks


def services_of(operator: Operator) -> list[Service[Any]]:
    """Return the services of `operator`, in the order in which they start."""
    return list(operator._services)


async def _no_handler(obj: object, ctx: Context) -> None:
    """Stands in for the reconcile handler of a kind that has only daemons."""


def _name_each(handlers: list[Reconciler]) -> None:
    """Give several handlers of one kind names that differ: their functions', with a number if those do not."""
    names = [_name(each.handler) for each in handlers]
    for index, each in enumerate(handlers if len(handlers) > 1 else ()):
        repeats = names[:index].count(names[index])
        each.name = f"{names[index]}-{repeats + 1}" if repeats else names[index]


def _rights(where: str, kind: Kind, owns: list[Kind], reads: list[Kind], uses: Mapping[Kind, Iterable[str]]) -> Rights:
    rights = Rights(where)
    rights.grant(kind, READ_VERBS)
    for owned in owns:
        rights.grant(owned, ALL_VERBS)
    for read in reads:
        rights.grant(read, READ_VERBS)
    for used, verbs in uses.items():
        listed = _listed(verbs)
        if unknown := sorted(set(listed) - ALL_VERBS - CHECKED_VERBS):
            choices = ", ".join((*sorted(ALL_VERBS), *sorted(CHECKED_VERBS)))
            raise SetupError(f"{where}: uses= has the verb {unknown[0]!r}; choose from {choices}")
        rights.grant(used, listed)
        if used == "v1/Pod/exec" and "create" in listed:
            rights.grant(used, ["get"])  # A WebSocket is opened with a GET, and is authorized as one.
    return rights


def _listed(values: Iterable[T]) -> list[T]:
    # `owns="*"` and `owns=Site` mean what they seem to.
    return [values] if isinstance(values, str | type) else list(values)  # type: ignore[list-item]


def _check_handler(handler: Callable[..., object], takes: tuple[str, ...] = ("the object", "the Context")) -> None:
    if not inspect.iscoroutinefunction(handler):
        raise SetupError(
            f"the handler {_name(handler)} is not async; write `async def`, and ctx.run_blocking for what blocks"
        )
    try:
        inspect.signature(handler).bind(*takes)
    except TypeError:
        arguments = f"{'two' if len(takes) == 2 else 'three'} arguments: {', '.join(takes[:-1])} and {takes[-1]}"
        raise SetupError(f"the handler {_name(handler)} must take {arguments}") from None


def _check_positive(where: str, **numbers: float | None) -> None:
    for name, number in numbers.items():
        if number is not None and not (isinstance(number, int | float) and number > 0):
            raise SetupError(f"{where}: {name}={number!r} cannot work; give a number above 0")


def _label(kind: Kind) -> str:
    return f'"{kind}"' if isinstance(kind, str) else kind.__name__


def _name(function: object) -> str:
    return str(getattr(function, "__name__", function))
