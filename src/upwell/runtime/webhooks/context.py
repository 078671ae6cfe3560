"""`Admission`: what a validator or a mutator is given besides the object."""

from __future__ import annotations

import asyncio
import builtins
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ParamSpec, TypeVar, overload

from upwell.model import Model, Resource
from upwell.runtime.cache.feeds import Cache
from upwell.runtime.declare.rights import Kind, kind_name
from upwell.runtime.handler.api import Api
from upwell.runtime.handler.host import Host
from upwell.runtime.handler.threads import in_thread
from upwell.runtime.webhooks.reviews import AdmissionRequest, FieldCause

M = TypeVar("M", bound=Model)
P = ParamSpec("P")
R = TypeVar("R", bound=Resource)
T = TypeVar("T")


class Admission:
    """One request to create or change an object. It can read and cannot write, since the request may yet fail."""

    def __init__(
        self,
        request: AdmissionRequest,
        host: Host,
        api: Api,
        cache: Cache,
        causes: builtins.list[FieldCause],
        warnings: builtins.list[str],
    ) -> None:
        self._request = request
        self._host = host
        self._api = api
        self._cache = cache
        self._causes = causes
        self._warnings = warnings

    @property
    def dry_run(self) -> bool:
        """Whether nothing will be stored. A handler must then change nothing in the world outside."""
        return self._request.dry_run

    @property
    def user(self) -> str:
        """Who asks."""
        return self._request.user_info.username

    @property
    def groups(self) -> tuple[str, ...]:
        """That user's groups."""
        return self._request.user_info.groups

    def refuse(self, field: str, message: str) -> None:
        """Note a mistake, and go on. The request is refused with all of them once the handler has ended.

        Args:
            field: Its path on the wire.
            message: What is wrong, and what to write.

        Example:
            ```python
            async def check(new: Website, old: Website | None, ctx: Admission) -> None:
                if ":" not in new.spec.image:
                    ctx.refuse("spec.image", "has no tag; write one such as web:1.2")
            ```
        """
        self._causes.append(FieldCause(field=str(field), message=str(message)))

    def warn(self, message: str) -> None:
        """Have kubectl print a warning, whether or not the request is admitted.

        Args:
            message: One short line.

        Example:
            ```python
            async def check(new: Website, old: Website | None, ctx: Admission) -> None:
                if new.spec.image.endswith(":latest"):
                    ctx.warn("spec.image has the tag latest; pin a version")
            ```
        """
        self._warnings.append(str(message))

    def options(self, kind: type[M]) -> M:
        """Return the operator's flags, as `Context.options` does.

        Args:
            kind: The model that was given to the operator.

        Raises:
            SetupError: It is another.
        """
        return self._host.options(kind)

    @overload
    async def get(self, kind: type[R], name: str, *, namespace: str | None = None) -> R | None: ...
    @overload
    async def get(self, kind: str, name: str, *, namespace: str | None = None) -> dict[str, Any] | None: ...
    async def get(self, kind: Kind, name: str, *, namespace: str | None = None) -> Any:
        """Return an object as the server has it now, or None. A cache would miss what was applied just before.

        Args:
            kind: One that is declared with `reads=`.
            name: The object's name.
            namespace: By default that of the request.

        Raises:
            Stalled: `UndeclaredKind`, if the kind is not declared.
            ApiError: The request is refused, or gets no answer.

        Example:
            ```python
            async def check(new: Website, old: Website | None, ctx: Admission) -> None:
                if await ctx.get("v1/ConfigMap", new.metadata.name) is None:
                    ctx.warn("the site has no ConfigMap yet")
            ```
        """
        return await self._api.get(kind, name, namespace=namespace or self._request.namespace)

    @overload
    async def list(
        self, kind: type[R], *, labels: Mapping[str, str] | None = None, namespace: str | None = None
    ) -> builtins.list[R]: ...
    @overload
    async def list(
        self, kind: str, *, labels: Mapping[str, str] | None = None, namespace: str | None = None
    ) -> builtins.list[dict[str, Any]]: ...
    async def list(self, kind: Kind, *, labels: Mapping[str, str] | None = None, namespace: str | None = None) -> Any:
        """Return objects as the server has them now, with the errors of `get`.

        Args:
            kind: One that is declared with `reads=`.
            labels: Those that each must have.
            namespace: By default that of the request; "" means every one that the process watches.

        Example:
            ```python
            async def check(new: Website, old: Website | None, ctx: Admission) -> None:
                if old is None and len(await ctx.list(Website)) >= 10:
                    ctx.refuse("metadata.namespace", "has 10 sites already; delete one")
            ```
        """
        where = self._request.namespace if namespace is None else namespace
        places = [where] if where else self._cache.watched(await self._cache.resolve(kind_name(kind)))
        return [obj for place in places for obj in await self._api.list(kind, labels=labels, namespace=place)]

    async def run_blocking(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call a function that blocks in a thread, and return its result or raise its error.

        Args:
            function: It runs on after a time-out.
            *args: Its arguments.
            **kwargs: Its keyword arguments.
        """
        return (await asyncio.shield(in_thread(partial(function, *args, **kwargs)))).unwrap()
