"""ClusterExtension."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from upwell import Column, Condition, Immutable, Model, Resource, Rule, Status
from upwell.operators.extension.keys import GROUP, VERSION
from upwell.operators.extension.kinds.common import PROGRESSING, DeadlineMinutes, DnsLabel, LabelSelector, Name

INSTALLED = "Installed"


class CatalogFilter(Model):
    """Which bundle to install."""

    package_name: Annotated[Name, Immutable]
    version: Annotated[str, Meta(max_length=64)] | None = None
    """A version or a range, such as 1.2.3, 1.2.x or '>=1.2.0 <2.0.0'. Unset is any."""
    channels: Annotated[list[Name], Meta(max_length=256)] = []
    """Empty is every channel."""
    selector: LabelSelector = LabelSelector()
    """Which catalogs to look in. Empty is all."""
    upgrade_constraint_policy: Literal["CatalogProvided", "SelfCertified"] = "CatalogProvided"
    """SelfCertified ignores the catalog's upgrade edges, and so allows downgrades."""


class ExtensionSource(Model):
    source_type: Literal["Catalog"] = "Catalog"
    catalog: CatalogFilter


class CrdUpgradeSafety(Model):
    enforcement: Literal["Strict", "None"] = "Strict"
    """None allows changes to CRDs that can lose or invalidate stored objects."""


class Preflight(Model):
    crd_upgrade_safety: CrdUpgradeSafety = CrdUpgradeSafety()


class Install(Model):
    preflight: Preflight = Preflight()
    collision_protection: Literal["Prevent", "IfNoController"] | None = None
    """IfNoController takes over objects that exist already, such as CRDs. Unset is Prevent."""


class ServiceAccount(Model):
    name: Name
    """In spec.namespace."""


class Config(Model):
    config_type: Literal["Inline"] = "Inline"
    inline: dict[str, Any] = {}
    """watchNamespace, the one namespace that the installed operator looks after; deploymentConfig, for its pods."""


class ExtensionSpec(Model):
    namespace: Annotated[DnsLabel, Immutable]
    """Where the bundle's namespaced objects go. It is not created for you."""
    source: ExtensionSource
    service_account: ServiceAccount | None = None
    """Whose rights the bundle's objects are written with. Unset is the operator's own."""
    install: Install = Install()
    config: Config = Config()
    progress_deadline_minutes: DeadlineMinutes | None = None
    """How long a revision's first rollout may take before it counts as stalled. Unset is for ever."""


class BundleId(Model):
    name: str
    version: str


class InstallStatus(Model):
    bundle: BundleId


class ActiveRevision(Model):
    name: str
    conditions: list[Condition] | None = None
    """Available and Progressing, until the revision has succeeded."""


class ExtensionStatus(Status):
    install: InstallStatus | None = None
    """The bundle that was last rolled out in full."""
    active_revisions: list[ActiveRevision] = []
    """Oldest first."""
    last_revision: int = 0
    """The highest revision number so far, which is never used again."""


class ClusterExtension(
    Resource,
    group=GROUP,
    version=VERSION,
    scope="Cluster",
    rules=[Rule("size(self.metadata.name) <= 63", "the name goes into a label, so it has at most 63 characters")],
    columns=[
        Column("Installed Bundle", ".status.install.bundle.name"),
        Column("Version", ".status.install.bundle.version"),
        Column.condition(INSTALLED),
        Column.condition(PROGRESSING),
        Column.condition(PROGRESSING, "reason"),
        Column.age(),
    ],
):
    """An operator package to install and keep up to date. Deleting it deletes the package's CRDs and their objects."""

    spec: ExtensionSpec
    status: ExtensionStatus = ExtensionStatus()
