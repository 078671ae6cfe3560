"""The addresses and the configuration files of a real node. Pure.

The addresses exist only inside the seal, whose network has no link to any other.
"""

import json
from dataclasses import dataclass
from pathlib import Path

NODE_NAME = "node-1"
CONTROL_PLANE_ADDRESS = "10.88.0.1"
POD_RANGE = "10.88.0.0/16"
SERVICE_RANGE = "10.96.0.0/24"
API_SERVICE_ADDRESS = "10.96.0.1"
REGISTRY_PORT = 5000
CONTAINERD_SOCKET = "/run/containerd/containerd.sock"
RUNC = "/run/runc-without-cgroups"
SHELL_IMAGE = "upwell.test/shell"
PAUSE_IMAGE = "upwell.test/pause:1"

_CONTAINERD = f"""
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.monitor.v1.cgroups"]
no_prometheus = true
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE_IMAGE}"
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
cni.bin_dir = "/opt/cni/bin"
registry.config_path = "/etc/containerd/certs.d"
containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
containerd.runtimes.runc.options.BinaryName = "{RUNC}"
"""

# containerd 2 has lost its `disable_cgroup`. runc makes no cgroup for a bundle that lacks these two keys.
_RUNC_WITHOUT_CGROUPS = """#!/bin/sh
previous=
for argument; do
  if [ "$previous" = --bundle ]; then
    sed -i 's/"cgroupsPath":"/"unusedPath":"/g; s/"resources":{/"unused":{/g' "$argument/config.json"
  fi
  previous=$argument
done
exec runc "$@"
"""


@dataclass(frozen=True)
class Site:
    """A node's name, and its place in the network. Number 0 is the control plane's."""

    name: str = NODE_NAME
    number: int = 0
    machine_id: str = "1".zfill(32)

    @property
    def address(self) -> str:
        return f"10.88.{self.number}.1"

    @property
    def pod_range(self) -> str:
        return f"10.88.{self.number}.0/24"


def network_setup(site: Site) -> str:
    """Return commands for busybox's shell. There is no default route."""
    return f"""
hostname {site.name}
ip link set lo up
ip address add {site.address}/32 dev lo
ip route add {SERVICE_RANGE} dev lo src {site.address}
echo 1 > /proc/sys/net/ipv4/ip_forward
"""


def etc_files(site: Site, keys: Path, minor: int) -> dict[str, str]:
    """Return the files of the node's /etc by their paths below it. `keys` is the folder of keys and kubeconfigs."""
    return {
        "hosts": f"127.0.0.1 localhost\n{site.address} {site.name}\n",
        "resolv.conf": f"nameserver {site.address}\n",
        "passwd": "root:x:0:0::/root:/bin/sh\n",
        "group": "root:x:0:\n",
        "os-release": 'PRETTY_NAME="upwell"\n',
        "machine-id": f"{site.machine_id}\n",
        "containerd/config.toml": _CONTAINERD,
        "containerd/runc.sh": _RUNC_WITHOUT_CGROUPS,
        "containerd/certs.d/_default/hosts.toml": registry_hosts("absent"),
        "cni/net.d/pods.conflist": json.dumps(_cni(site)),
        "kubelet.json": json.dumps(_kubelet(site, keys, minor)),
        "kube-proxy.json": json.dumps(_kube_proxy(keys)),
        "Corefile": _corefile(site, keys),
    }


def registry_hosts(folder: str) -> str:
    """Return a hosts.toml that sends containerd to a folder of the node's own registry."""
    url = f"http://127.0.0.1:{REGISTRY_PORT}/v2/{folder}"
    return f'server = "{url}"\noverride_path = true\n[host]\n'  # containerd 1.6 ignores a file with no [host].


def _cni(site: Site) -> dict[str, object]:
    addresses = {"type": "host-local", "subnet": site.pod_range, "routes": [{"dst": POD_RANGE}, {"dst": SERVICE_RANGE}]}
    # Routed and not bridged: kube-proxy's rules then see every packet, with no need of br_netfilter.
    return {"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": addresses}]}


def _kubelet(site: Site, keys: Path, minor: int) -> dict[str, object]:
    # With no cgroups a kubelet panics when it takes a pod with requests for one to resize. 1.35 locks the gate.
    no_resizing = {"InPlacePodVerticalScaling": False} if minor < 35 else {}
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{CONTAINERD_SOCKET}",
        "authentication": {"x509": {"clientCAFile": str(keys / "ca.crt")}},
        "tlsCertFile": str(keys / "kubelet.crt"),
        "tlsPrivateKeyFile": str(keys / "kubelet.key"),
        "clusterDNS": [site.address],
        "clusterDomain": "cluster.local",
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        "registryPullQPS": 0,
        "serializeImagePulls": False,
        # The machine's cgroups, swap, disks and kernel settings are not ours to manage.
        "featureGates": {"KubeletInUserNamespace": True, **no_resizing},
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failCgroupV1": False,
        "failSwapOn": False,
        "oomScoreAdj": 0,
        "makeIPTablesUtilChains": False,
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
        # By default a volume that is over its limit goes unnoticed for up to two minutes, which a test must sit out.
        "volumeStatsAggPeriod": "15s",
    }


def _kube_proxy(keys: Path) -> dict[str, object]:
    return {
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "clientConnection": {"kubeconfig": str(keys / "kube-proxy.kubeconfig")},
        "mode": "nftables",
        "clusterCIDR": POD_RANGE,
        "oomScoreAdj": 0,
        # Zeros leave the kernel's settings alone.
        "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
    }


def _corefile(site: Site, keys: Path) -> str:
    return f"""
cluster.local in-addr.arpa {{
    bind {site.address}
    kubernetes {{
        kubeconfig {json.dumps(str(keys / "coredns.kubeconfig"))} upwell
    }}
}}
. {{
    bind {site.address}
    template ANY ANY {{
        rcode NXDOMAIN
    }}
}}
"""
