"""A real Kubernetes node with no Docker: kubelet, containerd, runc, CNI, kube-proxy and DNS, inside a seal.

`node` starts them, from the programs that `tools` finds and the files that `config` and `identities` write. `images`
stands in for the registries that the seal cuts off, and `storage` for a volume provisioner.
"""
