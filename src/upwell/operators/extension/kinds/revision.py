"""ClusterExtensionRevision."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from upwell import Atomic, Column, Immutable, Model, ObjectRef, Resource, Rule, Status
from upwell.operators.extension import keys
from upwell.operators.extension.kinds.common import (
    AVAILABLE,
    PROGRESSING,
    SUCCEEDED,
    DeadlineMinutes,
    DnsLabel,
    LabelSelector,
    Name,
    one_member,
)

MAX_PHASES = 20
MAX_PHASE_OBJECTS = 50

Protection = Literal["Prevent", "IfNoController", "None"]
_Path = Annotated[str, Meta(min_length=1, max_length=200)]


class SecretKey(Model):
    """A key of an immutable Secret that holds one object as JSON, plain or gzipped."""

    name: Name
    namespace: DnsLabel | None = None
    """Unset is the operator's --system-namespace."""
    key: Name


class PhaseObject(Model, rules=[Rule("has(self.object) != has(self.ref)", "set exactly one of object and ref")]):
    object: dict[str, Any] | None = None
    ref: SecretKey | None = None
    collision_protection: Protection | None = None
    """Overrides that of the phase."""


class Phase(Model):
    """Objects that are applied together. The next phase starts once they pass their probes."""

    name: DnsLabel
    objects: Annotated[list[PhaseObject], Meta(max_length=MAX_PHASE_OBJECTS)] = []
    collision_protection: Protection | None = None
    """Overrides that of the revision."""


class GroupKindSelector(Model):
    group: str = ""
    kind: str


class ProbeSelector(Model, rules=one_member("type", GroupKind="groupKind", Label="label")):
    type: Literal["GroupKind", "Label"]
    group_kind: GroupKindSelector | None = None
    label: LabelSelector | None = None


class ConditionEqual(Model):
    type: str
    status: str


class FieldsEqual(Model):
    field_a: _Path
    field_b: _Path


class FieldValue(Model):
    field_path: _Path
    value: str


class Assertion(
    Model, rules=one_member("type", ConditionEqual="conditionEqual", FieldsEqual="fieldsEqual", FieldValue="fieldValue")
):
    """Paths are dotted, as in status.phase. A missing one fails."""

    type: Literal["ConditionEqual", "FieldsEqual", "FieldValue"]
    condition_equal: ConditionEqual | None = None
    fields_equal: FieldsEqual | None = None
    field_value: FieldValue | None = None


class Probe(Model):
    """What must hold for the selected objects, besides the built-in probes."""

    selector: ProbeSelector
    assertions: Annotated[list[Assertion], Meta(min_length=1, max_length=20)]


class Account(Model):
    """A ServiceAccount."""

    name: Name
    namespace: DnsLabel

    @property
    def user(self) -> str:
        """Its name to the API server."""
        return f"system:serviceaccount:{self.namespace}:{self.name}"

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class RevisionSpec(Model):
    revision: Annotated[int, Meta(ge=1), Immutable]
    """A higher revision of the same extension takes objects over from a lower one."""
    lifecycle_state: Annotated[
        Literal["Active", "Archived"],
        Rule("oldSelf == 'Active' || self == 'Archived'", "an archived revision cannot become active again"),
    ] = "Active"
    collision_protection: Annotated[Protection, Immutable]
    """Which existing objects may be taken over: none, those without a controller, or any."""
    # Required and atomic: an optional or keyed list could be removed and added back, or reordered.
    phases: Annotated[
        list[Phase],
        Meta(max_length=MAX_PHASES),
        Atomic,
        Immutable,
        Rule("self.all(a, self.exists_one(b, a.name == b.name))", "each phase needs a name of its own"),
    ]
    progression_probes: Annotated[list[Probe], Meta(max_length=20)] = []
    progress_deadline_minutes: DeadlineMinutes | None = None
    """How long the first rollout may take, from the revision's creation."""
    service_account: Account | None = None
    """Whose rights the objects are written with. Unset is the operator's own."""


class ObservedPhase(Model):
    name: str
    digest: str
    """A hash of the phase's objects when they were first read."""
    objects: list[ObjectRef] = []
    """What a teardown looks for. It cannot count on the Secrets, which the garbage collector may take first."""


class MissingRule(Model, omit_defaults=True):
    """A rule for a Role in `namespace`, or without one for a ClusterRole."""

    namespace: str | None = None
    api_groups: list[str] | None = None
    resources: list[str] | None = None
    resource_names: list[str] | None = None
    non_resource_urls: list[str] | None = field(default=None, name="nonResourceURLs")
    verbs: list[str]


class RevisionStatus(Status):
    observed_phases: list[ObservedPhase] = []
    missing_rules: list[MissingRule] | None = None
    """All that spec.serviceAccount lacks."""


class ClusterExtensionRevision(
    Resource,
    group=keys.GROUP,
    version=keys.VERSION,
    scope="Cluster",
    columns=[
        Column.condition(AVAILABLE),
        Column.condition(PROGRESSING),
        Column.condition(PROGRESSING, "reason"),
        Column.age(),
    ],
):
    """An immutable set of objects that is rolled out phase by phase."""

    spec: RevisionSpec
    status: RevisionStatus = RevisionStatus()


def extension_name(revision: ClusterExtensionRevision) -> str | None:
    """Return the name that `revision` and its siblings share. One written by hand need not have any."""
    return revision.metadata.labels.get(keys.OWNER_NAME) or None


def is_active(revision: ClusterExtensionRevision) -> bool:
    """Whether `revision` is neither archived nor being deleted."""
    return revision.spec.lifecycle_state == "Active" and revision.metadata.deletion_timestamp is None


def is_migrated(revision: ClusterExtensionRevision) -> bool:
    """Whether `revision` was made from a Helm release."""
    return revision.metadata.labels.get(keys.MIGRATED) == "true"


def has_succeeded(revision: ClusterExtensionRevision) -> bool:
    """Whether `revision` was ever rolled out in full."""
    return revision.status.is_true(SUCCEEDED)


def is_stalled(revision: ClusterExtensionRevision) -> bool:
    """Whether the failure of `revision` is terminal."""
    return revision.status.failure is not None and revision.status.failure.terminal


def inventory_of(revision: ClusterExtensionRevision) -> list[ObjectRef]:
    """Return the objects of `revision`. Empty until it has read them, and until then it has applied none."""
    return [ref for phase in revision.status.observed_phases for ref in phase.objects]


def reason_for(revision: ClusterExtensionRevision, type: str) -> str | None:
    """Return the reason of the condition of this type, if there is one."""
    condition = revision.status.condition(type)
    return condition.reason if condition else None
