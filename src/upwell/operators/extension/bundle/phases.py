"""Which phase an object goes in, and which kinds a bundle may ship."""

from collections.abc import Iterable

from upwell import ObjectRef, Stalled
from upwell.operators._shared import Object
from upwell.operators.extension.kinds.revision import MAX_PHASE_OBJECTS, MAX_PHASES
from upwell.operators.extension.objects import ADMISSION, CRD_KIND, GroupKind, group_kind

Phases = dict[str, list[Object]]
"""Objects by the name of their phase, in the order of the rollout."""

BUNDLE_TOO_LARGE = "BundleTooLarge"
RBAC = "rbac.authorization.k8s.io"


def _kinds(group: str, *names: str) -> set[GroupKind]:
    return {(group, name) for name in names}


_CONSOLE = _kinds(
    "console.openshift.io",
    "ConsoleYAMLSample",
    "ConsoleQuickStart",
    "ConsoleCLIDownload",
    "ConsoleLink",
    "ConsolePlugin",
)
_MONITORING = _kinds("monitoring.coreos.com", "PrometheusRule", "ServiceMonitor", "PodMonitor")
_PRIORITY_CLASS = ("scheduling.k8s.io", "PriorityClass")
_OTHER_KINDS = "deploy"

# For each phase: the kinds that a bundle may ship as files, and those that only get there by other ways.
_PHASES: dict[str, tuple[set[GroupKind], set[GroupKind]]] = {
    "namespaces": (set(), {("", "Namespace")}),
    "policies": ({("networking.k8s.io", "NetworkPolicy"), ("policy", "PodDisruptionBudget"), _PRIORITY_CLASS}, set()),
    "identity": ({("", "ServiceAccount")}, set()),
    "configuration": (_kinds("", "Secret", "ConfigMap"), set()),
    "storage": (set(), {("", "PersistentVolume"), ("", "PersistentVolumeClaim"), ("storage.k8s.io", "StorageClass")}),
    "crds": ({CRD_KIND}, set()),
    "roles": (_kinds(RBAC, "ClusterRole", "Role"), set()),
    "bindings": (_kinds(RBAC, "ClusterRoleBinding", "RoleBinding"), set()),
    "infrastructure": ({("", "Service")}, _kinds("cert-manager.io", "Issuer", "Certificate")),
    _OTHER_KINDS: (set(), set()),
    "scaling": ({("autoscaling.k8s.io", "VerticalPodAutoscaler")}, set()),
    "publish": (_MONITORING | _CONSOLE, {("networking.k8s.io", "Ingress"), ("route.openshift.io", "Route")}),
    "admission": (
        set(),
        _kinds(ADMISSION, "ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"),
    ),
}
_PHASE_OF = {kind: phase for phase, (shipped, others) in _PHASES.items() for kind in shipped | others}

SHIPPABLE = frozenset(name for shipped, _ in _PHASES.values() for _, name in shipped)
"""By name alone, as in OLM, so a custom resource may share one."""
CLUSTER_SCOPED = frozenset({CRD_KIND, _PRIORITY_CLASS, *_CONSOLE, *_kinds(RBAC, "ClusterRole", "ClusterRoleBinding")})
"""Those of the shippable kinds that have no namespace."""


def is_sample(ref: ObjectRef) -> bool:
    """Whether it is a custom resource that can be in a bundle only because its kind shares an allowed one's name."""
    return ref.kind in SHIPPABLE and group_kind(ref) not in _PHASE_OF


def into_phases(objects: Iterable[Object]) -> Phases:
    """Return `objects` sorted into phases. One that is too long is split, as in `crds`, `crds-2`."""
    grouped: Phases = {phase: [] for phase in _PHASES}
    for obj in sorted(objects, key=_order):
        # A sample may need the bundle's conversion webhook to be running.
        grouped["publish" if is_sample(ObjectRef.of(obj)) else _PHASE_OF.get(group_kind(obj), _OTHER_KINDS)].append(obj)
    phases = {
        phase if part == 1 else f"{phase}-{part}": members[start : start + MAX_PHASE_OBJECTS]
        for phase, members in grouped.items()
        for part, start in enumerate(range(0, len(members), MAX_PHASE_OBJECTS), 1)
    }
    if len(phases) > MAX_PHASES:
        count = sum(map(len, phases.values()))
        raise Stalled(BUNDLE_TOO_LARGE, f"{count} objects need {len(phases)} phases, and a revision holds {MAX_PHASES}")
    return phases


def _order(obj: Object) -> tuple[str, ...]:
    ref = ObjectRef.of(obj)
    return ref.group, ref.api_version, ref.kind, ref.namespace or "", ref.name
