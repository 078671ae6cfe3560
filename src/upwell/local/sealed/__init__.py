"""Linux namespaces in which programs run as root and have no power over the machine.

`seal` makes them and starts programs in them, `init` is their first process, `ids` maps their root to an unprivileged
id, and `relay` carries chosen loopback ports in and out. Nothing here knows about Kubernetes.
"""
