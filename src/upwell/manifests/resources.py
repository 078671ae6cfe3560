"""From a kind's name to the resource that RBAC knows it by, with no cluster to ask."""

from collections.abc import Iterable
from typing import NamedTuple

from upwell.model import kind_info
from upwell.model.kind import english_plural
from upwell.runtime.declare.rights import Kind, group_kind, is_wildcard

ANY = "*"

_ODD_PLURALS = {("metrics.k8s.io", "NodeMetrics"): "nodes", ("metrics.k8s.io", "PodMetrics"): "pods"}
_CLUSTER_SCOPED = {
    "": "ComponentStatus Namespace Node PersistentVolume",
    "admissionregistration.k8s.io": "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding "
    "MutatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding "
    "ValidatingWebhookConfiguration",
    "apiextensions.k8s.io": "CustomResourceDefinition",
    "apiregistration.k8s.io": "APIService",
    "authentication.k8s.io": "SelfSubjectReview TokenReview",
    "authorization.k8s.io": "SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview",
    "certificates.k8s.io": "CertificateSigningRequest ClusterTrustBundle",
    "flowcontrol.apiserver.k8s.io": "FlowSchema PriorityLevelConfiguration",
    "internal.apiserver.k8s.io": "StorageVersion",
    "metrics.k8s.io": "NodeMetrics",
    "networking.k8s.io": "IPAddress IngressClass ServiceCIDR",
    "node.k8s.io": "RuntimeClass",
    "rbac.authorization.k8s.io": "ClusterRole ClusterRoleBinding",
    "resource.k8s.io": "DeviceClass DeviceTaintRule ResourceSlice",
    "scheduling.k8s.io": "PriorityClass",
    "storage.k8s.io": "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass",
    "storagemigration.k8s.io": "StorageVersionMigration",
}


class Target(NamedTuple):
    """What a rule is about. `resource` is a plural, perhaps with a subresource; it and `group` may be "*"."""

    group: str
    resource: str
    namespaced: bool = True

    def below(self, subresource: str) -> "Target":
        """Return one of its subresources."""
        return self._replace(resource=f"{self.resource}/{subresource}")

    def covers(self, other: "Target") -> bool:
        """Whether a rule on this is a rule on `other` too."""
        return self.group in (ANY, other.group) and self.resource in (ANY, other.resource)


class Targets:
    """Knows the classes among `declared`. Any other custom kind is taken as namespaced, with an English plural."""

    def __init__(self, declared: Iterable[Kind]) -> None:
        infos = (kind_info(kind) for kind in declared if not isinstance(kind, str))
        self._classes = {(info.group, info.kind): Target(info.group, info.plural, info.namespaced) for info in infos}

    def __getitem__(self, name: str) -> Target:
        """Return the target of "apps/v1/Deployment", "v1/Pod/eviction", "GROUP/*" or "*"."""
        if is_wildcard(name):
            return Target(name.rpartition("/")[0] or ANY, ANY)
        group, path = group_kind(name)
        kind, _, subresource = path.partition("/")
        target = self._classes.get((group, kind)) or Target(
            group,
            _ODD_PLURALS.get((group, kind)) or english_plural(kind),
            kind not in _CLUSTER_SCOPED.get(group, "").split(),
        )
        return target.below(subresource) if subresource else target
