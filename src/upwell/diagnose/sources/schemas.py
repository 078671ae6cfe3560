"""What a CustomResourceDefinition says about its kind."""

from upwell.objects.fields import Object, map_at, maps_at


def declares_status(definition: Object) -> bool | None:
    """Return whether objects of this kind can have a status, or None if the schema allows any field."""
    versions = maps_at(definition, "spec", "versions")
    schemas = [map_at(version, "schema", "openAPIV3Schema") for version in versions]
    if any("status" in map_at(schema, "properties") for schema in schemas):
        return True
    if schemas and all(schema and not schema.get("x-kubernetes-preserve-unknown-fields") for schema in schemas):
        return False
    return True if any("status" in map_at(version, "subresources") for version in versions) else None
