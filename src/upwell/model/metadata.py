"""The `metadata` of an object."""

from datetime import datetime

from upwell.model.base import Model


class OwnerReference(Model, omit_defaults=True):
    """Names an owner. The garbage collector deletes an object once all its owners are gone."""

    api_version: str
    kind: str
    name: str
    uid: str
    controller: bool = False
    block_owner_deletion: bool = False


class Metadata(Model, omit_defaults=True):
    """Standard object metadata. What is not set is empty, and is left out on the wire."""

    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    """Empty for a cluster-scoped object."""
    uid: str = ""
    generation: int = 0
    resource_version: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: list[str] = []
    owner_references: list[OwnerReference] = []
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None

    @property
    def controller(self) -> OwnerReference | None:
        """The one owner that controls the object, if any does."""
        return next((owner for owner in self.owner_references if owner.controller), None)
