"""Rewriting a kind's objects in its stored version, and then saying so in the CRD's `storedVersions`.

There is no state but that list, which is trimmed last. A process that dies starts over, and what it has rewritten
already costs no write to etcd.
"""

import asyncio
import itertools
import logging
from collections.abc import Iterator
from typing import Any

from upwell.kube import ApiError, Client
from upwell.model import kind_info
from upwell.model.crd import CRD
from upwell.model.versions import Versions
from upwell.runtime.schedule.backoff import backoff_delay
from upwell.status.raised import Failure

SETTLE_SECONDS = 5.0
"""How long every API server is given to start storing the new version. One that has not would store the old again."""

_AT_ONCE = 4

log = logging.getLogger("upwell")


async def migrate(client: Client, versions: Versions) -> None:
    """Return once only the stored version is in etcd. What fails is logged, and tried again for ever."""
    for failures in itertools.count(1):
        try:
            await _try(client, versions)
            return
        except Failure as error:
            log.warning("%s is not migrated yet: %s", versions.crd_name, error)
            await asyncio.sleep(backoff_delay(failures, 1, 300))


async def _try(client: Client, versions: Versions) -> None:
    info = kind_info(versions.stored)
    crd = await client.get(CRD, info.crd_name)
    if crd is None or not any(each["storage"] and each["name"] == info.version for each in crd["spec"]["versions"]):
        raise Failure("CrdDiffers", f"its CRD does not store {info.version}; apply this operator's CRDs")
    old = [version for version in crd["status"]["storedVersions"] if version != info.version]
    if not old:
        return
    log.info("migrating %s from %s to %s", info.crd_name, " and ".join(old), info.version)
    await asyncio.sleep(SETTLE_SECONDS)
    objects = [obj["metadata"] for obj in await client.list(str(info), metadata_only=True)]
    pending, refused = iter(objects), list[str]()
    await asyncio.gather(*(_rewrite(client, str(info), pending, refused) for _ in range(_AT_ONCE)))
    if refused:
        raise Failure("NotRewritten", f"{len(refused)} of {len(objects)} objects were not rewritten; {refused[0]}")
    trim = [
        {"op": "test", "path": "/metadata/generation", "value": crd["metadata"]["generation"]},
        {"op": "replace", "path": "/status/storedVersions", "value": [info.version]},
    ]
    await client.patch(CRD, info.crd_name, trim, subresource="status")
    log.info("migrated %d %s to %s; %s can now be dropped", len(objects), info.plural, info.version, " and ".join(old))


async def _rewrite(client: Client, kind: str, pending: Iterator[dict[str, Any]], refused: list[str]) -> None:
    for metadata in pending:
        name, namespace = metadata["name"], metadata.get("namespace")
        try:
            # The API server encodes the object again, and writes it if the bytes differ. No edit can be overwritten.
            await client.patch(kind, name, {}, namespace=namespace)
        except ApiError as error:
            if error.code != 404 or error.details.get("name") != name:
                refused.append(f"{'/'.join(filter(None, (namespace, name)))}: {error}")
