"""The seal of one node, and the programs in it."""

from collections.abc import Iterable
from pathlib import Path

from upwell.local.components import Components
from upwell.local.processes import Process
from upwell.local.real import config, identities
from upwell.local.real.images import Images
from upwell.local.real.tools import Tools, mounts_for
from upwell.local.sealed.seal import Mount, Seal, write_for_seal
from upwell.local.workspace import Workspace


class Machine:
    """What a node is, whether it shares `seal` with its control plane or not. The caller enters that.

    The seal shows `keys` at the control plane's own folder, so that command lines are the same inside.
    """

    def __init__(
        self,
        workspace: Workspace,
        components: Components,
        tools: Tools,
        site: config.Site,
        *,
        mounts: Iterable[Mount] = (),
        sibling: int | None = None,
    ) -> None:
        self.keys, etc = workspace.folder / "node" / "keys", workspace.folder / "node" / "etc"
        self._programs, self._site, self._keys_inside = tools.programs, site, components.folder
        write_for_seal(self.keys, identities.node_files(components, site))
        files = config.etc_files(site, components.folder, tools.minor)
        write_for_seal(etc, {name: text.encode() for name, text in files.items()})
        own = [
            *mounts_for([*tools.programs.values(), tools.cni]),
            Mount(self.keys, components.folder, writable=True),  # For an audit log. Its mode allows nothing else.
            Mount(etc, Path("/etc")),
            Mount(tools.cni, Path("/opt/cni/bin")),
            Mount(Path("/sys/fs/cgroup")),
        ]
        self.seal = Seal(workspace, dict.fromkeys([*own, *mounts]), env=tools.environment, sibling=sibling)
        self.images = Images(self.seal, tools, etc / "containerd" / "certs.d")

    async def set_up_network(self) -> None:
        await self.seal.run(self._programs["busybox"], "sh", "-ec", config.network_setup(self._site))

    def start_kubelet(self) -> Process:
        flags = [f"--kubeconfig={self._keys_inside / 'kubelet.kubeconfig'}", f"--node-ip={self._site.address}"]
        return self.seal.start([self._programs["kubelet"], "--config=/etc/kubelet.json", *flags])

    def start_dns(self) -> Process:
        return self.seal.start([self._programs["coredns"], "-conf", "/etc/Corefile"])

    def start_proxy(self) -> Process:
        """Start kube-proxy. It backs off for seconds while its Node has no address."""
        return self.seal.start([self._programs["kube-proxy"], "--config=/etc/kube-proxy.json"])
