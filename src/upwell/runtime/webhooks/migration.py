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

Fields = dict[str, Any]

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
    unserved = {f"{info.group}/{each['name']}" for each in crd["spec"]["versions"] if not each["served"]}
    if not old and not unserved:
        return
    await asyncio.sleep(SETTLE_SECONDS)
    objects = [obj["metadata"] for obj in await client.list(str(info), metadata_only=True)]
    patches = [(metadata, _with_managers_moved(metadata, unserved, info.api_version)) for metadata in objects]
    patches = [(metadata, patch) for metadata, patch in patches if old or patch]
    pending, refused = iter(patches), list[str]()
    await asyncio.gather(*(_rewrite(client, str(info), pending, refused) for _ in range(_AT_ONCE)))
    if refused:
        raise Failure("NotRewritten", f"{len(refused)} of {len(patches)} objects were not rewritten; {refused[0]}")
    if old:
        trim = [
            {"op": "test", "path": "/metadata/generation", "value": crd["metadata"]["generation"]},
            {"op": "replace", "path": "/status/storedVersions", "value": [info.version]},
        ]
        await client.patch(CRD, info.crd_name, trim, subresource="status")
        log.info("migrated %d %s from %s to %s", len(objects), info.plural, " and ".join(old), info.version)
    if unserved:
        log.info("no %s needs %s any more, which can now be dropped", info.kind, " or ".join(sorted(unserved)))


def _with_managers_moved(metadata: Fields, unserved: set[str], stored: str) -> Fields:
    """Return the patch after which `managedFields` name no unserved version. Once that is dropped, applies would fail.

    A manager keeps the fields whose paths are the same in both versions.
    """
    entries = metadata.get("managedFields", ())
    if not any(entry["apiVersion"] in unserved for entry in entries):
        return {}
    moved: dict[tuple[object, ...], Fields] = {}
    for entry in sorted(entries, key=lambda entry: entry["apiVersion"] in unserved):
        entry = entry | {"apiVersion": stored} if entry["apiVersion"] in unserved else entry
        moved.setdefault(tuple(map(entry.get, ("manager", "operation", "subresource", "apiVersion"))), entry)
    return {"metadata": {"resourceVersion": metadata["resourceVersion"], "managedFields": list(moved.values())}}


async def _rewrite(client: Client, kind: str, pending: Iterator[tuple[Fields, Fields]], refused: list[str]) -> None:
    for metadata, patch in pending:
        name, namespace = metadata["name"], metadata.get("namespace")
        try:
            # Even for an empty patch the API server encodes the object again, and writes it if the bytes differ.
            await client.patch(kind, name, patch, namespace=namespace)
        except ApiError as error:
            if error.code != 404 or error.details.get("name") != name:
                refused.append(f"{'/'.join(filter(None, (namespace, name)))}: {error}")
