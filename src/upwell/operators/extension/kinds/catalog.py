"""ClusterCatalog."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta

from upwell import Column, Dispensable, Model, Resource, Rule, Status
from upwell.operators.extension.keys import GROUP, VERSION
from upwell.operators.extension.kinds.common import one_member

SERVING = "Serving"

_Location = Annotated[str, Meta(min_length=1, max_length=1000)]
_Minutes = Annotated[int, Meta(ge=1, le=2**31 - 1)]


class ImageSource(
    Model,
    rules=[Rule("!has(self.pollIntervalMinutes) || !self.ref.contains('@')", "a digest never changes: drop the poll")],
):
    """A catalog image in an OCI registry."""

    ref: _Location
    """The image, with its registry and a tag or digest."""
    poll_interval_minutes: _Minutes | None = None
    """How often to look for new content. Unset is never."""


class DirectorySource(Model):
    """A folder that the operator can read."""

    path: _Location
    """Relative to the operator's --content-root."""
    poll_interval_minutes: _Minutes | None = None
    """How often to look for new content. Unset is never."""


class CatalogSource(Model, rules=one_member("type", Image="image", Directory="directory")):
    """Where the catalog's files are."""

    type: Literal["Image", "Directory"]
    image: ImageSource | None = None
    directory: DirectorySource | None = None


class CatalogSpec(Model):
    source: CatalogSource
    priority: Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)] = 0
    """Of several catalogs that offer a package, the one with the highest priority is used."""
    availability_mode: Literal["Available", "Unavailable"] = "Available"
    """Unavailable switches the catalog off."""


class ResolvedImage(Model):
    ref: str
    """The image, by digest."""


class ResolvedDirectory(Model):
    digest: str
    """A hash of the files' paths and bytes."""


class ResolvedSource(Model):
    """The content that is being served."""

    type: Literal["Image", "Directory"]
    image: ResolvedImage | None = None
    directory: ResolvedDirectory | None = None


class CatalogStatus(Status):
    resolved_source: ResolvedSource | None = None
    last_unpacked: datetime | None = None
    """When this content was first loaded."""
    skipped: Annotated[list[str] | None, Dispensable] = None
    """What could not be read and is left out: a package, an upgrade edge or a deprecation."""


class ClusterCatalog(
    Resource,
    group=GROUP,
    version=VERSION,
    scope="Cluster",
    columns=[Column("LastUnpacked", ".status.lastUnpacked"), Column.condition(SERVING), Column.age()],
):
    """A file-based catalog of operator packages."""

    spec: CatalogSpec
    status: CatalogStatus = CatalogStatus()
