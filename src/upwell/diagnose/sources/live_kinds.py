"""What a cluster tells about a custom kind. Few may read definitions, so each question has a second way."""

from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from upwell.diagnose.sources.schemas import has_readable_status, shows_awaited_field, shows_status
from upwell.kube.errors import ApiError, unreadable
from upwell.kube.resources import ApiResource
from upwell.objects.fields import Object, entries_at, maps_at, text_at

if TYPE_CHECKING:
    from upwell.kube import Client

_TABLE = "application/json;as=Table;g=meta.k8s.io;v=v1"
_STATUS_COLUMNS = frozenset({"ready", "status", "phase", "state", "synced", "health", "healthy", "available"})
_SAMPLE = "100"


async def read_definition(client: "Client", resource: ApiResource) -> Object:
    """Return the definition of a kind; or one with only the schema, which the server publishes to everyone."""
    with suppress(ApiError):
        name = f"{resource.plural}.{resource.group}"
        return await client.get("apiextensions.k8s.io/v1/CustomResourceDefinition", name) or {}
    document = await _get(client, f"/openapi/v3/apis/{resource.api_version}")
    for _, schema in entries_at(document, "components", "schemas"):
        if any(each.get("kind") == resource.kind for each in maps_at(schema, "x-kubernetes-group-version-kind")):
            is_open = not any(
                name not in ("apiVersion", "kind", "metadata") for name, _ in entries_at(schema, "properties")
            )
            return {} if is_open else {"spec": {"versions": [{"schema": {"openAPIV3Schema": schema}}]}}
    return {}


async def sees_status_written(client: "Client", resource: ApiResource, definition: Object, obj: Object) -> bool:
    """Whether something shows that objects of this kind get a status."""
    if shows_status(definition, obj):
        return True
    namespace = text_at(obj, "metadata", "namespace") or None
    if "metadata" not in definition:
        table = await _get(client, resource.path(namespace, text_at(obj, "metadata", "name")), accept=_TABLE)
        columns = maps_at(table, "columnDefinitions")
        if any(_is_of_status(column, obj) for column in columns):
            return True
    for place in dict.fromkeys([namespace, None]):
        with suppress(ApiError):
            others = maps_at(await _get(client, resource.path(place), params={"limit": _SAMPLE}), "items")
            if any(map(has_readable_status, others)):
                return True
    return False


def _is_of_status(column: Object, obj: Object) -> bool:
    # The server describes a column by its path, unless its author has.
    path = text_at(column, "description").partition(": ")[2]
    return text_at(column, "name").lower() in _STATUS_COLUMNS or shows_awaited_field(path, obj)


async def _get(
    client: "Client", path: str, *, accept: str = "application/json", params: dict[str, str] | None = None
) -> Object:
    try:
        return msgspec.json.decode(await client.request("GET", path, accept=accept, params=params), type=Object)
    except (msgspec.DecodeError, RecursionError) as error:
        raise unreadable(client.server, error) from None
