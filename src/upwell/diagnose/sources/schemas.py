"""What a CustomResourceDefinition says about its kind."""

from upwell.healthcheck import health
from upwell.healthcheck.heuristics.words import words
from upwell.objects.fields import Object, entries_at, map_at, maps_at, text_at

_READINESS_WORDS = frozenset({"conditions", "condition", "phase", "state", "status", "health", "healthy", "ready"})
_MAX_DEPTH = 3  # A route has its conditions in `parents`.


def declares_status(definition: Object) -> bool | None:
    """Return whether objects of this kind can have a status, or None if the schema allows any field."""
    versions = maps_at(definition, "spec", "versions")
    schemas = [map_at(version, "schema", "openAPIV3Schema") for version in versions]
    if any("status" in map_at(schema, "properties") for schema in schemas):
        return True
    if schemas and all(schema and not schema.get("x-kubernetes-preserve-unknown-fields") for schema in schemas):
        return False
    return True if any("status" in map_at(version, "subresources") for version in versions) else None


def status_tells_readiness(definition: Object) -> bool:
    """Return False if the schema of the status is closed, and has no field from which readiness could be read."""
    statuses = _status_schemas(definition)
    return not statuses or any(_tells_readiness(schema, _MAX_DEPTH) for schema in statuses)


def shows_status(definition: Object, obj: Object) -> bool:
    """Whether the kind's authors expect a status that `obj` lacks: a printer column reads it, or it has a default."""
    versions = maps_at(definition, "spec", "versions")
    paths = (text_at(each, "jsonPath") for version in versions for each in maps_at(version, "additionalPrinterColumns"))
    has_default = any(schema.get("default") for schema in _status_schemas(definition))
    return (has_default and not obj.get("status")) or any(shows_awaited_field(path, obj) for path in paths)


def shows_awaited_field(path: str, obj: Object) -> bool:
    """Whether a column with this JSONPath is into the status or, if `obj` has one already, into its readiness."""
    section, _, field = path.lstrip(".").partition(".")
    return section == "status" and not (obj.get("status") and _READINESS_WORDS.isdisjoint(words(field)))


def has_readable_status(obj: Object) -> bool:
    """Whether a controller has written something that says how `obj` is doing."""
    return bool(obj.get("status")) and health(obj).verdict != "unknown"


def _status_schemas(definition: Object) -> list[Object]:
    versions = maps_at(definition, "spec", "versions")
    found = (map_at(version, "schema", "openAPIV3Schema", "properties", "status") for version in versions)
    return [schema for schema in found if schema]


def _tells_readiness(schema: Object, depth: int) -> bool:
    if schema.get("x-kubernetes-preserve-unknown-fields") and depth == _MAX_DEPTH:
        return True
    fields = entries_at(map_at(schema, "items") or schema, "properties")
    if any(not _READINESS_WORDS.isdisjoint(words(name)) for name, _ in fields):
        return True
    return depth > 1 and any(_tells_readiness(map_at(inner), depth - 1) for _, inner in fields)
