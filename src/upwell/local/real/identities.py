"""Who each program of a real node is to the API server. None of them is an administrator."""

from pathlib import Path
from typing import Any

from upwell.certificates import Authority, KeyPair
from upwell.local.components import CONTROLLER_MANAGER, SCHEDULER, Components, kubeconfig
from upwell.local.ports import LOOPBACK
from upwell.local.real.config import API_SERVICE_ADDRESS, CONTROL_PLANE_ADDRESS, NODE_NAME, SERVICE_RANGE, Site

KUBELET = f"system:node:{NODE_NAME}"
KUBE_PROXY = "system:kube-proxy"
DNS = "system:coredns"
PROVISIONER = "upwell:local-path"
USERS = (KUBELET, KUBE_PROXY, DNS, PROVISIONER)

_API_SERVER = "kube-apiserver"
_API_SERVER_HOSTS = (
    *(LOOPBACK, CONTROL_PLANE_ADDRESS, API_SERVICE_ADDRESS, "localhost"),
    *("kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"),
)
_SHARED = (
    "service-accounts.key",
    "etcd-ca.crt",
    "etcd.crt",
    "etcd.key",
    "etcd-client.crt",
    "etcd-client.key",
)
_RBAC = "rbac.authorization.k8s.io"
_READ = ["get", "list", "watch"]
_RULES = {
    DNS: [
        {"apiGroups": [""], "resources": ["endpoints", "namespaces", "pods", "services"], "verbs": _READ},
        {"apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"], "verbs": _READ},
    ],
    PROVISIONER: [
        {"apiGroups": [""], "resources": ["persistentvolumeclaims"], "verbs": _READ},
        {"apiGroups": [""], "resources": ["persistentvolumes"], "verbs": [*_READ, "create", "patch", "delete"]},
    ],
}


def control_plane_files(components: Components) -> dict[str, bytes]:
    """Return the keys and kubeconfigs of a sealed control plane. The authority's key and the admin's stay outside."""
    files = {name: (components.folder / name).read_bytes() for name in _SHARED}
    for user in (CONTROLLER_MANAGER, SCHEDULER):
        files[kubeconfig_name(user)] = kubeconfig_for(components, user, components.server)
    return files | api_server_files(components)


def api_server_files(components: Components) -> dict[str, bytes]:
    """Return the certificate that the API server shows to pods and to kubelets, and its key."""
    pair = _authority(components).issue(_API_SERVER, hosts=_API_SERVER_HOSTS)
    return {"sealed-apiserver.crt": pair.certificate, "sealed-apiserver.key": pair.key}


def node_files(components: Components, site: Site) -> dict[str, bytes]:
    """Return the keys and kubeconfigs of one node's programs."""
    authority, kubelet = _authority(components), f"system:node:{site.name}"
    server, pair = f"https://{CONTROL_PLANE_ADDRESS}:{components.port}", authority.issue(kubelet, hosts=[site.address])
    return {
        "ca.crt": authority.pair.certificate,
        "kubelet.crt": pair.certificate,
        "kubelet.key": pair.key,
        "kubelet.kubeconfig": kubeconfig_for(components, kubelet, server, group="system:nodes"),
        **{kubeconfig_name(user): kubeconfig_for(components, user, server) for user in (KUBE_PROXY, DNS)},
    }


def kubeconfig_for(components: Components, user: str, server: str, *, group: str | None = None) -> bytes:
    authority = _authority(components)
    return kubeconfig(server, authority, user, authority.issue(user, group=group))


def kubeconfig_name(user: str) -> str:
    return f"{user.rpartition(':')[2]}.kubeconfig"


def api_server_flags(keys: Path) -> dict[str, str]:
    """Return the flags of an API server in a sealed network, whose nodes are real."""
    certificate, key = str(keys / "sealed-apiserver.crt"), str(keys / "sealed-apiserver.key")
    return {
        "bind-address": "0.0.0.0",  # Of the sealed network, where pods call it.
        "advertise-address": CONTROL_PLANE_ADDRESS,
        "service-cluster-ip-range": SERVICE_RANGE,
        "endpoint-reconciler-type": "master-count",
        "enable-admission-plugins": "NodeRestriction,OwnerReferencesPermissionEnforcement",
        "authorization-mode": "Node,RBAC",
        "tls-cert-file": certificate,
        "tls-private-key-file": key,
        "kubelet-certificate-authority": str(keys / "ca.crt"),
        "kubelet-client-certificate": certificate,
        "kubelet-client-key": key,
        "kubelet-preferred-address-types": "InternalIP",
    }


def rbac_objects() -> list[dict[str, Any]]:
    """Return the roles and bindings that Kubernetes' own defaults lack."""
    roles = [_object("ClusterRole", user, rules=rules) for user, rules in _RULES.items()]
    bindings = [
        _object(
            "ClusterRoleBinding",
            user,
            roleRef={"apiGroup": _RBAC, "kind": "ClusterRole", "name": role},
            subjects=[{"apiGroup": _RBAC, "kind": "User", "name": user}],
        )
        for user, role in {DNS: DNS, PROVISIONER: PROVISIONER, _API_SERVER: "system:kubelet-api-admin"}.items()
    ]
    return roles + bindings


def _authority(components: Components) -> Authority:
    return Authority(KeyPair(*((components.folder / name).read_bytes() for name in ("ca.crt", "ca.key"))))


def _object(kind: str, name: str, **fields: object) -> dict[str, Any]:
    return {"apiVersion": f"{_RBAC}/v1", "kind": kind, "metadata": {"name": name}, **fields}
