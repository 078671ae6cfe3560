"""`Api`: plain requests, for what `ctx.apply` and the cache do not cover."""

from __future__ import annotations

import asyncio
import builtins
from collections.abc import Callable, Mapping, Sequence
from subprocess import CompletedProcess
from typing import Any, Literal, TypeVar, overload

import msgspec
from msgspec.structs import replace

from upwell.kube import ApiError, ApiResource
from upwell.kube.containers import read_log, run_command
from upwell.model import Resource, to_wire
from upwell.runtime.cache.feeds import Cache
from upwell.runtime.declare.rights import Kind, Rights, kind_name, kind_of
from upwell.runtime.handler.decoding import those_that_decode, typed
from upwell.runtime.handler.manifest import Manifest, as_dict, is_manifest
from upwell.runtime.schedule.own_writes import OwnWrites, Write
from upwell.runtime.state.subject import Subject
from upwell.runtime.telemetry import logs
from upwell.runtime.telemetry.secrets import SharedRedactor
from upwell.status.cause import ObjectRef
from upwell.status.raised import ClientObject, Failure, Referable, Stalled, ref_of
from upwell.status.redaction import forget_old_values, is_secret

R = TypeVar("R", bound=Resource)
Object = ObjectRef | Referable | Mapping[str, Any] | ClientObject

_MODIFY_TRIES = 9
_SERVICES_SECRETS = SharedRedactor()


class Api:
    """Uncached reads, and writes that make no child. A verb must be declared with `uses=`, `owns=` or `reads=`.

    A refused request, such as a write of an unknown field, raises `ApiError`. Nothing here wakes an object later.
    Replies do go into the cache, so a cached read that follows a write sees it, and a Secret's values are hidden
    as those of `ctx.get` are.
    """

    def __init__(
        self,
        cache: Cache,
        rights: Rights,
        *,
        manager: str,
        subject: Subject | None = None,
        own_writes: OwnWrites | None = None,
    ) -> None:
        self._cache = cache
        self._client = cache.client
        self._rights = rights
        self._manager = manager
        self._subject = subject
        self._own_writes = own_writes
        self._namespace = subject.ref.namespace if subject else None

    async def resolve(self, kind: Kind) -> ApiResource:
        """Return what discovery says of `kind`, such as whether it is namespaced.

        Args:
            kind: A `Resource` class, or a string such as "apps/v1/Deployment".

        Raises:
            KindNotServed: The API server has no such kind.

        Example:
            ```python
            assert (await ctx.api.resolve("v1/Secret")).namespaced
            ```
        """
        return await self._client.resolve(kind_name(kind))

    async def find(self, text: str) -> ApiResource:
        """Like `resolve`, for a kind whose version is not known.

        Args:
            text: The kind as kubectl takes it.

        Raises:
            KindNotServed: The API server has no such kind.

        Example:
            ```python
            version = (await ctx.api.find("Certificate.cert-manager.io")).version
            ```
        """
        return await self._client.find(text)

    @overload
    async def get(self, kind: type[R], name: str, *, namespace: str | None = None) -> R | None: ...
    @overload
    async def get(self, kind: str, name: str, *, namespace: str | None = None) -> dict[str, Any] | None: ...
    async def get(self, kind: Kind, name: str, *, namespace: str | None = None) -> Any:
        """Return the object as the server has it now, or None.

        Args:
            kind: A `Resource` class, which is also the type of the result, or a string such as "v1/Secret" for dicts.
            name: The object's name.
            namespace: By default the reconciled object's.

        Raises:
            Stalled: `UndeclaredKind`, if the handler does not declare this use of the kind.
            ApiError: The request is refused, or gets no answer.
            Failure: `SpecInvalid`, if the object does not decode into `kind`.

        Example:
            ```python
            login = await ctx.api.get("v1/Secret", "login")
            ```
        """
        found = await self._client.get(self._allowed(kind, "get"), name, namespace=namespace or self._namespace)
        return found and typed(kind, self._seen(found))

    @overload
    async def list(
        self, kind: type[R], *, labels: Mapping[str, str] | None = None, namespace: str | None = None
    ) -> builtins.list[R]: ...
    @overload
    async def list(
        self, kind: str, *, labels: Mapping[str, str] | None = None, namespace: str | None = None
    ) -> builtins.list[dict[str, Any]]: ...
    async def list(self, kind: Kind, *, labels: Mapping[str, str] | None = None, namespace: str | None = None) -> Any:
        """Return the objects with all of `labels`, but for any that does not decode into `kind`.

        Args:
            kind: A `Resource` class, which is also the type of the result, or a string such as "v1/Secret" for dicts.
            labels: Those that each must have. By default any.
            namespace: By default the reconciled object's; "" means every one.

        Raises:
            Stalled: `UndeclaredKind`, if the handler does not declare this use of the kind.
            ApiError: The request is refused, or gets no answer.

        Example:
            ```python
            pods = await ctx.api.list("v1/Pod", labels={"site": site.metadata.name})
            ```
        """
        where = self._namespace if namespace is None else namespace or None
        found = await self._client.list(self._allowed(kind, "list"), namespace=where, labels=labels)
        return those_that_decode(found, lambda obj: typed(kind, self._seen(obj)), self._subject)

    async def create(self, manifest: Manifest, *, dry_run: bool = False) -> dict[str, Any]:
        """Create the object as it is given, with no owner added, and return it.

        Args:
            manifest: A dict or a `Resource`.
            dry_run: Only find out whether it would be refused.

        Raises:
            Stalled: `UndeclaredKind`, if the handler does not declare this use of the kind.
            ApiError: The request is refused, or gets no answer.

        Example:
            ```python
            await ctx.api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "backup-"}})
            ```
        """
        body = self._seen(as_dict(manifest))
        if (await self.resolve(self._allowed(kind_of(body), "create"))).namespaced and self._namespace:
            body["metadata"] = {"namespace": self._namespace} | body.get("metadata", {})
        if self._subject and "metadata" in body:
            self._cache.join_shard(body, self._subject.ref)
        created = await self._client.create(body, dry_run=dry_run, strict=True)
        return created if dry_run else self._written(created, body)

    async def post(self, obj: Object, subresource: str, body: Mapping[str, Any]) -> dict[str, Any]:
        """Send `body` to a subresource, such as a ServiceAccount's `token` or a Pod's `eviction`; return the reply.

        Args:
            obj: An object, or a reference to one.
            subresource: It is declared with its kind: `uses={"v1/Pod/eviction": ["create"]}`.
            body: What to send.

        Raises:
            Stalled: `UndeclaredKind`, if the handler does not declare this use of the kind.
            ApiError: The request is refused, or gets no answer.

        Example:
            ```python
            account = ObjectRef(api_version="v1", kind="ServiceAccount", name="builder")
            token = (await ctx.api.post(account, "token", {"spec": {}}))["status"]["token"]
            ```
        """
        ref = ref_of(obj)
        resource = await self.resolve(ref.qualified_kind)
        self._allowed(f"{ref.qualified_kind}/{subresource}", "create")
        path = resource.path((ref.namespace or self._namespace) if resource.namespaced else None, ref.name, subresource)
        reply = await self._client.request("POST", path, body=msgspec.json.encode(to_wire(body)))
        return msgspec.json.decode(reply, type=dict[str, Any])

    async def patch(
        self, obj: Object, patch: Mapping[str, Any] | builtins.list[Any], *, subresource: str | None = None
    ) -> dict[str, Any]:
        """Send a merge patch (a dict) or a JSON patch (a list), and return the object.

        Args:
            obj: An object, or a reference to one.
            patch: The change.
            subresource: Such as "status" or "scale".

        Raises:
            Stalled: `UndeclaredKind`, if the handler does not declare this use of the kind.
            ApiError: The request is refused, or gets no answer.

        Example:
            ```python
            await ctx.api.patch(site, {"metadata": {"labels": {"tier": "web"}}})
            ```
        """
        ref = ref_of(obj)
        self._allowed("/".join(filter(None, (ref.qualified_kind, subresource))), "patch")
        if isinstance(patch, Mapping):
            self._seen({**patch, "apiVersion": ref.api_version, "kind": ref.kind})
        patched = await self._client.patch(
            ref.qualified_kind,
            ref.name,
            to_wire(patch),
            namespace=ref.namespace or self._namespace,
            subresource=subresource,
            manager=self._manager,
            strict=True,
        )
        return self._written(patched, to_wire(patch))

    async def modify(
        self,
        obj: Manifest,
        change: Callable[[dict[str, Any]], Mapping[str, Any] | None],
        *,
        subresource: str | None = None,
    ) -> dict[str, Any] | None:
        """Send a patch that depends on the object's present state, and retry on conflict.

        The patch holds only for the version that `change` was shown. If another write came first, the object is read
        again, and `change` is shown that. It needs the verbs `patch` and `get`.

        Args:
            obj: A live object, cached or not.
            change: A pure function from the object, as a dict, to a merge patch, or to None if it needs no change.
            subresource: As for `patch`.

        Returns:
            The patched object. None if nothing was written: it needs no change, or has been deleted or replaced.

        Raises:
            ApiError: The patch is refused, or meets nine conflicts in a row.

        Example:
            ```python
            await ctx.api.modify(site, lambda live: {"spec": {"replicas": live["spec"]["replicas"] + 1}})
            ```
        """
        live: dict[str, Any] | None = as_dict(obj)
        assert live is not None
        ref, uid, tries = ObjectRef.of(live), live["metadata"].get("uid"), 0
        if not uid or not live["metadata"].get("resourceVersion"):
            raise TypeError(f"expected a live object, and {ref} has no uid or resourceVersion")
        while live and live["metadata"]["uid"] == uid and (patch := change(live)):
            metadata = {**patch.get("metadata", {}), "resourceVersion": live["metadata"]["resourceVersion"]}
            try:
                return await self.patch(ref, {**patch, "metadata": metadata}, subresource=subresource)
            except ApiError as error:
                tries += 1
                if error.code not in (404, 409) or tries == _MODIFY_TRIES:
                    raise
            live = await self.get(ref.qualified_kind, ref.name, namespace=ref.namespace)
        return None

    async def delete(
        self, obj: Object, *, propagation: Literal["Background", "Foreground", "Orphan"] = "Background"
    ) -> bool:
        """Ask for the object's deletion; return False if it was gone. A live object is matched by its uid too.

        Args:
            obj: An object, or a reference to one.
            propagation: What becomes of its dependents.

        Raises:
            Stalled: `UndeclaredKind`, if the handler does not declare this use of the kind.
            ApiError: The request is refused, or gets no answer.

        Example:
            ```python
            for pod in await ctx.api.list("v1/Pod", labels={"site": site.metadata.name}):
                await ctx.api.delete(pod)
            ```
        """
        ref = ref_of(obj)
        metadata = as_dict(obj)["metadata"] if is_manifest(obj) else {}
        deleted = await self._client.delete(
            self._allowed(ref.qualified_kind, "delete"),
            ref.name,
            namespace=ref.namespace or self._namespace,
            uid=metadata.get("uid") or None,
            propagation=propagation,
        )
        if deleted:
            is_namespaced = (await self.resolve(ref.qualified_kind)).namespaced
            self._record(replace(ref, namespace=(ref.namespace or self._namespace) if is_namespaced else None), None)
        return deleted

    async def logs(
        self, pod: Object | str, *, container: str | None = None, previous: bool = False, tail: int | None = None
    ) -> str:
        """Return a container's log. It is declared with `uses={"v1/Pod/log": ["get"]}`.

        Args:
            pod: A Pod, a reference to one, or the name of one in the reconciled object's namespace.
            container: Needed if the Pod has several.
            previous: That of the run before the last restart.
            tail: Only so many lines from the end.

        Raises:
            Stalled: `UndeclaredKind`, if the handler does not declare this use of the kind.
            ApiError: The request is refused, as when the container has not started, or the log is over 16 MiB.

        Example:
            ```python
            for pod in await ctx.api.list("v1/Pod", labels={"site": site.metadata.name}):
                print(await ctx.api.logs(pod, tail=20))
            ```
        """
        self._allowed("v1/Pod/log", "get")
        return await read_log(self._client, *self._pod(pod), container=container, previous=previous, tail=tail)

    async def exec(
        self,
        pod: Object | str,
        command: Sequence[str],
        *,
        container: str | None = None,
        stdin: str | bytes | None = None,
        timeout: float | None = 60,
        check: bool = True,
    ) -> CompletedProcess[str]:
        """Run a command in a container, and return its `returncode`, `stdout` and `stderr`.

        It is declared with `uses={"v1/Pod/exec": ["create"]}`. Kubernetes cannot stop a command: after a timeout or a
        cancellation it may run on.

        Args:
            pod: A Pod, a reference to one, or the name of one in the reconciled object's namespace.
            command: The program and its arguments. No shell reads them. They are in the API server's audit log.
            container: Needed if the Pod has several.
            stdin: Its input, and the place for a secret.
            timeout: The seconds to wait for its end.
            check: False returns whatever the exit code is.

        Raises:
            Failure: `CommandFailed`, with the exit code and what it printed, or `CommandTimeout`.
            Stalled: `UndeclaredKind`, if the handler does not declare this use of the kind.
            ApiError: The request is refused, the program cannot start, or it prints over 16 MiB.
            TypeError: `command` is not a list of strings.

        Example:
            ```python
            done = await ctx.api.exec("database-0", ["psql", "-tA"], stdin="select version()")
            print(done.stdout)
            ```
        """
        if isinstance(command, str) or not command or not all(isinstance(word, str) for word in command):
            raise TypeError('a command is a list of strings, such as ["sh", "-c", "ls /data"]')
        self._allowed("v1/Pod/exec", "create")
        namespace, name = self._pod(pod)
        ref = ObjectRef(api_version="v1", kind="Pod", namespace=namespace, name=name)
        data = stdin.encode() if isinstance(stdin, str) else stdin
        try:
            async with asyncio.timeout(timeout):
                done = await run_command(self._client, namespace, name, command, container=container, stdin=data)
        except TimeoutError:
            message = f"{command[0]} in {ref} did not end within timeout={timeout:g}"
            raise Failure("CommandTimeout", message, object=ref) from None
        if check and done.returncode:
            output = done.stderr.strip() or done.stdout.strip() or "it printed nothing"
            message = f"{command[0]} in {ref} exited with code {done.returncode}: {output}"
            raise Failure("CommandFailed", message, object=ref)
        return done

    def _pod(self, pod: Object | str) -> tuple[str, str]:
        ref = ObjectRef(api_version="v1", kind="Pod", name=pod) if isinstance(pod, str) else ref_of(pod)
        if ref.qualified_kind != "v1/Pod":
            raise TypeError(f"expected a Pod, not {ref}; list its pods by their labels")
        if not (namespace := ref.namespace or self._namespace):
            raise Stalled("NamespaceRequired", f"{ref} is in a namespace; pass the Pod itself, or a reference with one")
        return namespace, ref.name

    def _allowed(self, kind: Kind, verb: str) -> str:
        self._rights.check(kind_name(kind), frozenset({verb}))
        return kind_name(kind)

    def _seen(self, obj: dict[str, Any]) -> dict[str, Any]:
        # A service's client has no subject. A handler that calls it may still quote the Secret in its failure.
        if is_secret(obj):
            redactor = self._subject.redactor if self._subject else logs.current_redactor()
            (redactor or _SERVICES_SECRETS).add_secret(obj)
            forget_old_values(_SERVICES_SECRETS)
        return obj

    def _record(self, ref: ObjectRef, sent: object) -> None:
        if self._own_writes:
            for feed in self._cache.written_to(ref):
                self._own_writes.record(Write((feed.store, (ref.namespace or "", ref.name)), sent))

    def _written(self, obj: dict[str, Any], sent: object) -> dict[str, Any]:
        ref = ObjectRef.of(obj)
        self._record(ref, sent)
        for feed in self._cache.written_to(ref):
            entry = feed.store.absorb(msgspec.json.encode(obj), guarded=False)
            if self._own_writes:
                self._own_writes.add(feed.store, entry.version)
        return self._seen(obj)
