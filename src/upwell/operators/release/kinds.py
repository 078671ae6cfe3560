"""The kinds. Their names follow OpenShift's cluster-version-operator."""

from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta

from upwell import Column, Dispensable, Model, ObjectRef, Resource, Rule, Status

GROUP = "release.upwell.dev"
VERSION = "v1alpha1"
CLUSTER_OPERATOR = f"{GROUP}/{VERSION}/ClusterOperator"
OPENSHIFT_OPERATOR = "config.openshift.io/v1/ClusterOperator"

Mode = Literal["Initializing", "Updating", "Reconciling"]
Effect = Literal["Fail", "FailAfterInterval", "None", "Report"]
FeatureSet = Literal["Default", "TechPreviewNoUpgrade", "DevPreviewNoUpgrade", "CustomNoUpgrade", "OKD"]
Baseline = Literal["None", "v4.11", "v4.12", "v4.13", "v4.14", "v4.15", "v4.16", "v4.17", "v4.18", "vCurrent"]

# The image and the profile are rendered into YAML, where a quote, a space or a line break would be syntax.
_IMAGE = Rule(
    "self.matches('^[A-Za-z0-9./_][A-Za-z0-9./_:@+-]*$')",
    "name a folder or configmap://NAMESPACE/NAME, in letters, digits and . / _ : @ + -",
)
_Label = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=63)]
_Seconds = Annotated[int, Meta(ge=1, le=365 * 24 * 3600)]


class Update(Model):
    """The release to run."""

    image: Annotated[str, Meta(max_length=512), _IMAGE]
    """A folder below the operator's release folder, configmap://NAMESPACE/NAME, or an OCI image by its digest."""
    version: str | None = None
    """If set, a payload with another version is refused."""
    force: bool = False
    """Accept the release though a precondition fails. What failed is kept in the history as acceptedRisks."""


class Override(Model):
    """Takes one object of the payload out of the operator's hands."""

    group: str = ""
    kind: str
    namespace: str = ""
    name: str
    unmanaged: bool
    """If true, the object is neither written nor judged."""


class Capabilities(Model):
    baseline_capability_set: Baseline | None = None
    """vCurrent enables every capability that the payload names; a version, OpenShift's set. Default: None."""
    additional_enabled_capabilities: list[str] = []
    """Optional parts of the payload to include. One that was ever enabled stays enabled."""


class Timeouts(Model):
    slow_seconds: _Seconds = 1800
    """How long an object may keep the release waiting before that is a failure."""
    degraded_seconds: _Seconds = 2400
    """How long an operator may be degraded during an update before Failing turns True."""


class ClusterVersionSpec(Model):
    desired_update: Update
    overrides: list[Override] = []
    capabilities: Capabilities = Capabilities()
    profile: _Label = "self-managed-high-availability"
    """Only manifests annotated include.release.openshift.io/PROFILE are applied."""
    exclude_identifier: _Label | None = None
    """Manifests annotated exclude.release.openshift.io/IDENTIFIER are left out."""
    feature_set: FeatureSet = "Default"
    feature_gates: list[str] = []
    """The gates that are on. ReconciliationIssuesCondition adds the condition ReconciliationIssues."""
    timeouts: Timeouts = Timeouts()


class Release(Model):
    version: str
    image: str


class HistoryEntry(Model):
    state: Literal["Partial", "Completed"]
    version: str
    image: str
    started_time: datetime
    completion_time: datetime | None = None
    """When the release was fully applied, or was abandoned for another."""
    accepted_risks: str | None = None
    """The preconditions that failed, and that force overrode."""


class CapabilitiesStatus(Model):
    enabled_capabilities: list[str] = []
    known_capabilities: Annotated[list[str], Dispensable] = []
    """Those that the accepted payload names."""
    manifests_left_out: Annotated[int, Dispensable] = 0
    """How many of its manifests are not applied only because a capability is not enabled."""


class CompletedJob(Model):
    object: ObjectRef
    hash: str
    """Of its manifest. Another manifest runs again."""


class Progress(Model):
    mode: Mode
    done: int
    total: int


class Pending(Model):
    """An object of the payload that is not yet healthy."""

    object: ObjectRef
    file: str
    reason: str
    message: str
    effect: Effect
    """None is a wait. The other effects are in status.failure too."""
    since: datetime
    """The start of both timeouts."""


class ClusterVersionStatus(Status):
    desired: Release | None = None
    """The last release that was accepted."""
    version_hash: str | None = None
    """A hash of its included manifests."""
    history: list[HistoryEntry] = []
    """Newest first."""
    capabilities: CapabilitiesStatus | None = None
    progress: Progress | None = None
    pending: list[Pending] = []
    """The first 100 objects that are not yet healthy, in payload order."""
    completed_jobs: Annotated[list[CompletedJob], Dispensable] = []
    """The Jobs of the payload that have succeeded, and are not run again."""


class ClusterVersion(
    Resource,
    group=GROUP,
    version=VERSION,
    scope="Cluster",
    rules=[Rule("self.metadata.name == 'version'", "a cluster has one ClusterVersion; name it 'version'")],
    columns=[
        Column("Version", ".status.desired.version"),
        Column.condition("Available"),
        Column.condition("Progressing"),
        Column.condition("Failing"),
        Column.condition("Ready", "reason"),
        Column.condition("Progressing", "message", wide=True),
    ],
):
    """The release that this cluster runs."""

    spec: ClusterVersionSpec
    status: ClusterVersionStatus = ClusterVersionStatus()


class OperandVersion(Model):
    name: str
    version: str


class RelatedObject(Model):
    group: str = ""
    resource: str
    namespace: str | None = None
    name: str = ""
    """Empty for all objects of the resource."""


class ClusterOperatorSpec(Model):
    """Empty: a ClusterOperator only reports."""


class ClusterOperatorStatus(Status):
    """What a component says of itself, with the conditions Available, Progressing, Degraded and Upgradeable."""

    observed_generation: int = 0
    """Not needed, as the spec is empty."""
    versions: list[OperandVersion] = []
    """The versions that the component has reached. An update waits for those that the payload expects."""
    related_objects: list[RelatedObject] = []
    """Where to look when the component is in trouble."""


class Component(NamedTuple):
    """A ClusterOperator of our kind or of OpenShift's."""

    ref: ObjectRef
    status: ClusterOperatorStatus


class ClusterOperator(
    Resource,
    group=GROUP,
    version=VERSION,
    scope="Cluster",
    short_names=["co"],
    columns=[
        Column("Version", '.status.versions[?(@.name=="operator")].version'),
        Column.condition("Available"),
        Column.condition("Progressing"),
        Column.condition("Degraded"),
    ],
):
    """How one component of the release is doing. The component writes the status."""

    spec: ClusterOperatorSpec = ClusterOperatorSpec()
    status: ClusterOperatorStatus = ClusterOperatorStatus()
