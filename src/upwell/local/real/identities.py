"""Who each program of a real node is to the API server. None of them is an administrator."""

from pathlib import Path
from typing import Any

from upwell.certificates import Authority, KeyPair
from upwell.local.components import CONTROLLER_MANAGER, SCHEDULER, Components, kubeconfig
from upwell.local.ports import LOOPBACK
from upwell.local.real.config import API_SERVICE_ADDRESS, NODE_ADDRESS, NODE_NAME

KUBELET = f"system:node:{NODE_NAME}"
KUBE_PROXY = "system:kube-proxy"
DNS = "system:coredns"
PROVISIONER = "upwell:local-path"
USERS = (KUBELET, KUBE_PROXY, DNS, PROVISIONER)

_API_SERVER = "kube-apiserver"
_API_SERVER_HOSTS = (
    *(LOOPBACK, NODE_ADDRESS, API_SERVICE_ADDRESS, "localhost"),
    *("kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"),
)
_SHARED = (
    "ca.crt",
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


def key_files(components: Components) -> dict[str, bytes]:
    """Return the keys and kubeconfigs that programs inside read. The authority's key and the admin's stay outside."""
    files = {name: (components.folder / name).read_bytes() for name in _SHARED}
    authority = Authority(KeyPair(files["ca.crt"], (components.folder / "ca.key").read_bytes()))
    servers = {
        "apiserver": authority.issue(_API_SERVER, hosts=_API_SERVER_HOSTS),
        "kubelet": authority.issue(KUBELET, hosts=[NODE_NAME, NODE_ADDRESS]),
    }
    for name, pair in servers.items():
        files |= {f"{name}.crt": pair.certificate, f"{name}.key": pair.key}
    for user in (CONTROLLER_MANAGER, SCHEDULER, *USERS):
        pair = authority.issue(user, group="system:nodes" if user == KUBELET else None)
        files[kubeconfig_name(user)] = kubeconfig(components.server, authority, user, pair)
    return files


def kubeconfig_name(user: str) -> str:
    return f"{user.rpartition(':')[2]}.kubeconfig"


def api_server_flags(keys: Path) -> dict[str, object]:
    """Return the flags with which the API server and the kubelet authenticate each other."""
    return {
        "authorization-mode": "Node,RBAC",
        "kubelet-certificate-authority": keys / "ca.crt",
        "kubelet-client-certificate": keys / "apiserver.crt",
        "kubelet-client-key": keys / "apiserver.key",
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


def _object(kind: str, name: str, **fields: object) -> dict[str, Any]:
    return {"apiVersion": f"{_RBAC}/v1", "kind": kind, "metadata": {"name": name}, **fields}
