"""A kind whose CRD accepts any status, and a stand-in for its operator that writes whatever it is given."""

from upwell.kube import Client, load_config

GROUP = "faults.test.upwell.dev"
GADGET = f"{GROUP}/v1/Gadget"

_NEVER_STALE = "2999-01-01T00:00:00Z"


async def install_gadgets(cluster):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    names = {"kind": "Gadget", "plural": "gadgets", "shortNames": ["gdg"]}
    await cluster.apply(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"gadgets.{GROUP}"},
            "spec": {"group": GROUP, "names": names, "scope": "Namespaced", "versions": [version]},
        }
    )


def gadget(name, **spec):
    return {"apiVersion": f"{GROUP}/v1", "kind": "Gadget", "metadata": {"name": name}, "spec": spec}


def condition(type, holds, reason="Because"):
    return {"type": type, "status": str(holds), "reason": reason, "lastTransitionTime": _NEVER_STALE}


def contract(*conditions, **fields):
    return {"contract": "upwell.dev/v1", "observedGeneration": 2, "conditions": list(conditions), **fields}


class Writer(Client):
    def __init__(self, cluster):
        super().__init__(load_config(cluster.kubeconfig))

    async def write(self, obj, *statuses):
        for status in statuses:
            patch = [{"op": "add", "path": "/status", "value": status}]
            await self.patch(GADGET, obj["metadata"]["name"], patch, subresource="status")
