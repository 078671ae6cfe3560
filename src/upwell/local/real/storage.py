"""The default StorageClass of a real node: a folder on the node for each claim."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import msgspec

from upwell.errors import SetupError
from upwell.kube import ApiError, Client, load_config
from upwell.kube.watch import Changed, Listed, follow
from upwell.local.components import Components
from upwell.local.real import identities
from upwell.local.sealed.seal import Seal

logger = logging.getLogger(__name__)

Json = dict[str, Any]

VOLUMES = Path("/var/lib/local-path")

_NAME = "upwell.dev/local-path"
_PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
_RETRY_SECONDS = 1

STORAGE_CLASS = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    "metadata": {"name": "local-path", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
    "provisioner": _NAME,
    "volumeBindingMode": "WaitForFirstConsumer",
}


class Provisioner:
    """Makes a volume for each claim that Kubernetes hands to it, and removes the volume when its claim has gone."""

    def __init__(self, client: Client, seal: Seal) -> None:
        self._client = client
        self._seal = seal

    async def run(self) -> None:
        """Work until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._for_each("v1/PersistentVolumeClaim", self._provision))
            tasks.create_task(self._for_each("v1/PersistentVolume", self._reclaim))

    async def _for_each(self, kind: str, handle: Callable[[Json], Awaitable[None]]) -> None:
        while True:
            try:
                async for event in follow(self._client, await self._client.resolve(kind)):
                    if isinstance(event, Listed | Changed):
                        await handle(msgspec.json.decode(event.raw))
            except (ApiError, SetupError) as error:
                logger.warning("the local-path provisioner starts over: %s", error)
                await asyncio.sleep(_RETRY_SECONDS)

    async def _provision(self, claim: Json) -> None:
        annotations = claim["metadata"].get("annotations", {})
        if annotations.get("volume.kubernetes.io/storage-provisioner") == _NAME and "volumeName" not in claim["spec"]:
            volume = _volume_for(claim)
            await self._seal.run("mkdir", "-p", "-m", "777", volume["spec"]["local"]["path"])
            await self._client.apply(volume, manager=_NAME)

    async def _reclaim(self, volume: Json) -> None:
        metadata = volume["metadata"]
        ours = metadata.get("annotations", {}).get(_PROVISIONED_BY) == _NAME
        released = volume.get("status", {}).get("phase") == "Released"
        if ours and released and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete":
            await self._seal.run("rm", "-rf", VOLUMES / metadata["name"])
            await self._client.delete("v1/PersistentVolume", metadata["name"])


async def provision(components: Components, seal: Seal, folder: Path) -> None:
    """Run a `Provisioner` until cancelled, under its own identity, whose kubeconfig is written to `folder`."""
    path = folder / identities.kubeconfig_name(identities.PROVISIONER)
    path.write_bytes(identities.kubeconfig_for(components, identities.PROVISIONER, components.server))
    async with Client(load_config(path)) as client:
        await Provisioner(client, seal).run()


def _volume_for(claim: Json) -> Json:
    metadata, spec = claim["metadata"], claim["spec"]
    name = f"pvc-{metadata['uid']}"
    on_any_node = {"key": "kubernetes.io/hostname", "operator": "Exists"}  # They all mount the same folder.
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name, "annotations": {_PROVISIONED_BY: _NAME}},
        "spec": {
            "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
            "storageClassName": spec["storageClassName"],
            "accessModes": spec["accessModes"],
            "capacity": {"storage": spec["resources"]["requests"]["storage"]},
            "persistentVolumeReclaimPolicy": "Delete",
            "local": {"path": str(VOLUMES / name)},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_any_node]}]}},
        },
    }
