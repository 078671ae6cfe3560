"""Reading and writing objects, as plain dicts."""

import builtins
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import msgspec

from upwell.kube.config import Config
from upwell.kube.depth import at_any_depth
from upwell.kube.discovery import Discovery
from upwell.kube.encoding import (
    APPLY_PATCH,
    JSON,
    JSON_PATCH,
    MERGE_PATCH,
    METADATA_LIST,
    STRATEGIC_PATCH,
    STRICT,
    Selector,
    encode_apply,
    encode_json,
    selector_params,
)
from upwell.kube.errors import ApiError, unreadable
from upwell.kube.resources import ApiResource
from upwell.kube.saved import cache_folder
from upwell.kube.transport import REQUEST_TIMEOUT, Params, Transport

PAGE_SIZE = 500
MAX_RELISTS = 3

Kind = ApiResource | str
Object = dict[str, Any]

_decode_object = at_any_depth(msgspec.json.Decoder(Object).decode)


class Client:
    """A connection to one cluster, for use in `async with`. Every failed request raises `ApiError`.

    A `kind` is an `ApiResource` or a name such as `"v1/ConfigMap"` or `"apps/v1/Deployment"`. Where a namespaced
    object has no namespace, the client's own is meant.

    Args:
        config: Where the API server is, and how to log in: see `load_config`.
        user_agent: What the server's audit log calls this client.

    Example:
        ```python
        async with Client(load_config()) as client:
            pods = await client.list("v1/Pod", namespace="shop", labels={"app": "web"})
        ```
    """

    def __init__(self, config: Config, *, user_agent: str = "upwell") -> None:
        self.namespace = config.namespace
        self._transport = Transport(config, user_agent=user_agent)
        self._discovery = Discovery(self._transport)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def server(self) -> str:
        """The API server's URL."""
        return self._transport.server

    async def close(self) -> None:
        """Close every connection."""
        await self._transport.close()

    async def resolve(self, kind: Kind) -> ApiResource:
        """Return how `kind` is served, from a cache if possible.

        Args:
            kind: An `ApiResource`, or a name such as "apps/v1/Deployment".

        Raises:
            KindNotServed: The server has no such kind.
            ApiError: The request is refused, or gets no answer.

        Example:
            ```python
            async with Client(load_config()) as client:
                plural = (await client.resolve("apps/v1/Deployment")).plural
            ```
        """
        return kind if isinstance(kind, ApiResource) else await self._discovery.resolve(kind)

    async def find(self, text: str) -> ApiResource:
        """Return the kind that kubectl takes `text` for.

        Args:
            text: Such as `deploy`, `Deployment` or `deployments.v1.apps`.

        Raises:
            KindNotServed: The server has no such kind.
            ApiError: The request is refused, or gets no answer.

        Example:
            ```python
            async with Client(load_config()) as client:
                deployments = await client.list(await client.find("deploy"))
            ```
        """
        return await self._discovery.find(text)

    async def resources(self, *, refresh: bool = False) -> builtins.list[ApiResource]:
        """Return every kind in its preferred version, as last discovered. What is missing is in `unavailable`.

        Args:
            refresh: Ask the server again first.

        Raises:
            ApiError: The request is refused, or gets no answer.

        Example:
            ```python
            async with Client(load_config()) as client:
                kinds = [str(each) for each in await client.resources() if each.namespaced]
            ```
        """
        return await self._discovery.resources(refresh=refresh)

    @property
    def unavailable(self) -> Mapping[str, str]:
        """The API versions that did not answer when `resources` or `find` last looked, each with the cause."""
        return self._discovery.unavailable

    async def get(
        self, kind: Kind, name: str, *, namespace: str | None = None, subresource: str | None = None
    ) -> Object | None:
        """Return an object, or None if there is none.

        Args:
            kind: An `ApiResource`, or a name such as "apps/v1/Deployment".
            name: The object's name.
            namespace: By default the client's own.
            subresource: Such as "status" or "scale".

        Raises:
            KindNotServed: The server has no such kind.
            ApiError: The request is refused, or gets no answer.

        Example:
            ```python
            async with Client(load_config()) as client:
                scale = await client.get("apps/v1/Deployment", "web", subresource="scale")
            ```
        """
        path = (await self.resolve(kind)).path(namespace or self.namespace, name, subresource)
        try:
            return self._decode(await self.request("GET", path))
        except ApiError as error:
            if error.code != 404:
                raise
            return None

    async def list(
        self,
        kind: Kind,
        *,
        namespace: str | None = None,
        labels: Selector | None = None,
        fields: Selector | None = None,
        metadata_only: bool = False,
    ) -> builtins.list[Object]:
        """Return one snapshot of the matching objects. It is fetched in pages.

        Args:
            kind: An `ApiResource`, or a name such as "apps/v1/Deployment".
            namespace: By default all of them.
            labels: A label selector: kubectl's text, or a dict.
            fields: A field selector, in the same forms.
            metadata_only: Leave out all but each object's metadata.

        Raises:
            KindNotServed: The server has no such kind.
            ApiError: The request is refused, or gets no answer.

        Example:
            ```python
            async with Client(load_config()) as client:
                pending = await client.list("v1/Pod", fields={"status.phase": "Pending"})
            ```
        """
        resource = await self.resolve(kind)
        query = {**selector_params(labels, fields), "limit": str(PAGE_SIZE)}
        accept = METADATA_LIST if metadata_only else JSON
        identity = {"apiVersion": resource.api_version, "kind": resource.kind}
        items: builtins.list[Object] = []
        params, relists = query, 0
        while True:
            try:
                page = await self._call(resource, "GET", resource.path(namespace), params=params, accept=accept)
            except ApiError as error:
                if error.code != 410 or relists == MAX_RELISTS:
                    raise
                items, params, relists = [], query, relists + 1  # The snapshot was compacted between two pages.
                continue
            items += [{**identity, **item, **identity} for item in page.get("items") or ()]
            if not (token := page.get("metadata", {}).get("continue")):
                return items
            params = {**query, "continue": token}

    async def create(self, obj: Mapping[str, Any], *, dry_run: bool = False, strict: bool = False) -> Object:
        """Create `obj` and return it as stored.

        Args:
            obj: A manifest, with a `name` or a `generateName`.
            dry_run: Have the server check the request, and store nothing.
            strict: Refuse an unknown field, which is otherwise dropped.

        Raises:
            KindNotServed: The server has no such kind.
            ApiError: The request is refused, as with `AlreadyExists`, or gets no answer.

        Example:
            ```python
            async with Client(load_config()) as client:
                await client.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}})
            ```
        """
        resource, namespace, _ = await self._locate(obj, named=False)
        params = ({"dryRun": "All"} if dry_run else {}) | (STRICT if strict else {})
        return await self._call(resource, "POST", resource.path(namespace), params=params, body=encode_json(obj))

    async def apply(
        self,
        obj: Mapping[str, Any],
        *,
        manager: str,
        force: bool = True,
        subresource: str | None = None,
        dry_run: bool = False,
    ) -> Object:
        """Apply `obj` on the server, and return the result.

        Args:
            obj: Every field that `manager` sets. One that it set before and now leaves out is given up.
            manager: The field manager.
            force: Take over fields that another manager owns. Otherwise a conflict gives a 409.
            subresource: Such as "status" or "scale".
            dry_run: Have the server check the request, and store nothing.

        Raises:
            KindNotServed: The server has no such kind.
            ApiError: The request is refused, or gets no answer.

        Example:
            ```python
            settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}, "data": {"theme": "dark"}}
            async with Client(load_config()) as client:
                await client.apply(settings, manager="deployer")
            ```
        """
        resource, namespace, name = await self._locate(obj)
        params = {"fieldManager": manager, "force": "true" if force else "false"} | (
            {"dryRun": "All"} if dry_run else {}
        )
        path = resource.path(namespace, name, subresource)
        body = encode_apply(obj)
        return await self._call(
            resource, "PATCH", path, subresource, params=params, body=body, content_type=APPLY_PATCH
        )

    async def replace(self, obj: Mapping[str, Any], *, subresource: str | None = None) -> Object:
        """Overwrite an object, and return it as stored.

        Args:
            obj: The whole object. A stale `metadata.resourceVersion` gives a 409.
            subresource: Such as "status" or "scale".

        Raises:
            KindNotServed: The server has no such kind.
            ApiError: The request is refused, or gets no answer.

        Example:
            ```python
            async with Client(load_config()) as client:
                if settings := await client.get("v1/ConfigMap", "web"):
                    await client.replace(settings | {"data": {"theme": "light"}})
            ```
        """
        resource, namespace, name = await self._locate(obj)
        path = resource.path(namespace, name, subresource)
        return await self._call(resource, "PUT", path, subresource, body=encode_json(obj))

    async def patch(
        self,
        kind: Kind,
        name: str,
        patch: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        namespace: str | None = None,
        subresource: str | None = None,
        strategic: bool = False,
        manager: str | None = None,
        strict: bool = False,
    ) -> Object:
        """Change an object and return it.

        Args:
            kind: An `ApiResource`, or a name such as "apps/v1/Deployment".
            name: The object's name.
            patch: A dict is a merge patch, and a list is a JSON patch.
            namespace: By default the client's own.
            subresource: Such as "status" or "scale".
            strategic: Send a dict as a strategic merge patch, which only built-in kinds take.
            manager: The field manager. By default the server takes it from the user agent.
            strict: Refuse an unknown field, which is otherwise dropped.

        Raises:
            KindNotServed: The server has no such kind.
            ApiError: The request is refused, or gets no answer.

        Example:
            ```python
            async with Client(load_config()) as client:
                await client.patch("apps/v1/Deployment", "web", {"spec": {"replicas": 3}})
            ```
        """
        resource = await self.resolve(kind)
        merge = STRATEGIC_PATCH if strategic else MERGE_PATCH
        return await self._call(
            resource,
            "PATCH",
            resource.path(namespace or self.namespace, name or "", subresource),
            subresource,
            params=({"fieldManager": manager} if manager else {}) | (STRICT if strict else {}),
            body=encode_json(patch),
            content_type=merge if isinstance(patch, Mapping) else JSON_PATCH,
        )

    async def delete(
        self,
        kind: Kind,
        name: str,
        *,
        namespace: str | None = None,
        uid: str | None = None,
        propagation: Literal["Background", "Foreground", "Orphan"] = "Background",
        grace: int | None = None,
        resource_version: str | None = None,
    ) -> bool:
        """Begin to delete an object. Return False if it was gone.

        Args:
            kind: An `ApiResource`, or a name such as "apps/v1/Deployment".
            name: The object's name.
            namespace: By default the client's own.
            uid: Delete only this object. If another has taken its name, it counts as gone.
            propagation: What the garbage collector does with its dependents.
            grace: The grace period in seconds, in place of its own.
            resource_version: Delete only this version. An object that has changed since gives a 409.

        Raises:
            KindNotServed: The server has no such kind.
            ApiError: The request is refused, or gets no answer.

        Example:
            ```python
            async with Client(load_config()) as client:
                await client.delete("batch/v1/Job", "migrate", propagation="Foreground")
            ```
        """
        # Never None as the name: that path is the collection's, and deletes every object in it.
        path = (await self.resolve(kind)).path(namespace or self.namespace, name or "")
        preconditions = {"uid": uid or None, "resourceVersion": resource_version}
        options = {"propagationPolicy": propagation, "gracePeriodSeconds": grace, "preconditions": preconditions}
        try:
            await self.request("DELETE", path, body=encode_json(options))
        except ApiError as error:
            if error.code == 404 or (error.code == 409 and uid and uid in error.message):
                return False
            raise
        return True

    async def request(
        self,
        method: str,
        path: str,
        *,
        params: Params | None = None,
        body: bytes | None = None,
        content_type: str = JSON,
        accept: str = JSON,
        timeout: float = REQUEST_TIMEOUT,
        as_user: str | None = None,
    ) -> bytes:
        """Send any request, and return the body of a successful answer.

        Args:
            method: The HTTP method.
            path: Already quoted, as `ApiResource.path` returns it.
            params: The query.
            body: What to send.
            content_type: The media type of `body`.
            accept: The media type to ask for.
            timeout: In seconds.
            as_user: The user that this one request impersonates.

        Raises:
            ValueError: `path` does not start with a slash.
            ApiError: The request is refused, or gets no answer.

        Example:
            ```python
            async with Client(load_config()) as client:
                version = json.loads(await client.request("GET", "/version"))
            ```
        """
        return await self._transport.request(
            method,
            path,
            params=params,
            body=body,
            content_type=content_type,
            accept=accept,
            timeout=timeout,
            as_user=as_user,
        )

    async def _locate(self, obj: Mapping[str, Any], *, named: bool = True) -> tuple[ApiResource, str, str]:
        metadata = obj.get("metadata") or {}
        needed = {"apiVersion": obj.get("apiVersion"), "kind": obj.get("kind")}
        if named:
            needed["metadata.name"] = metadata.get("name")
        if missing := [field for field, value in needed.items() if not value]:
            raise ApiError(400, "BadRequest", f"the object has no {' and no '.join(missing)}; add what is missing")
        resource = await self.resolve(f"{obj['apiVersion']}/{obj['kind']}")
        return resource, metadata.get("namespace") or self.namespace, metadata.get("name", "")

    async def _call(
        self, resource: ApiResource, method: str, path: str, subresource: str | None = None, **options: Any
    ) -> Object:
        try:
            return self._decode(await self.request(method, path, **options))
        except ApiError as error:
            # A 404 that names no object is about the path: the CRD has gone since it was discovered.
            if error.code == 404 and not error.details and not subresource:
                raise self._discovery.not_served(str(resource)) from None
            raise

    def _decode(self, body: bytes) -> Object:
        try:
            return _decode_object(body)
        except msgspec.DecodeError as error:
            raise unreadable(self.server, error) from None


def transport_of(client: Client) -> Transport:
    """Return what is below `client`, and not public: streams, guarded writes and hooks."""
    return client._transport


def saving_discovery(client: Client) -> Client:
    """Return `client`, which from now on keeps the list of all kinds on disk, as kubectl does."""
    client._discovery.folder = cache_folder()
    return client


def twin_of(client: Client) -> Client:
    """Return a connection to the same server that shares nothing with `client`, for use on another loop."""
    return Client(client._transport.config, user_agent=client._transport.user_agent)
