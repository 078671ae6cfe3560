"""Naming a kind at any version."""

from typing import NamedTuple

SHORT_NAMES = {
    "cj": "cronjob",
    "cm": "configmap",
    "crd": "customresourcedefinition",
    "crds": "customresourcedefinition",
    "csr": "certificatesigningrequest",
    "deploy": "deployment",
    "ds": "daemonset",
    "ep": "endpoints",
    "hpa": "horizontalpodautoscaler",
    "ing": "ingress",
    "limits": "limitrange",
    "netpol": "networkpolicy",
    "no": "node",
    "ns": "namespace",
    "pc": "priorityclass",
    "pdb": "poddisruptionbudget",
    "po": "pod",
    "pv": "persistentvolume",
    "pvc": "persistentvolumeclaim",
    "quota": "resourcequota",
    "rc": "replicationcontroller",
    "rs": "replicaset",
    "sa": "serviceaccount",
    "sc": "storageclass",
    "sts": "statefulset",
    "svc": "service",
}
"""kubectl's short names for the built-in kinds."""


class GroupKind(NamedTuple):
    """`group` is empty for the core API. In an RBAC rule, `kind` may end in a subresource: "ServiceAccount/token"."""

    group: str
    kind: str


def group_of(api_version: str) -> str:
    """Return the group of an `apiVersion`: "apps" for "apps/v1", and nothing for "v1"."""
    return api_version.rpartition("/")[0]
