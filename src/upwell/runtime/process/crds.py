"""Installing the CRDs of an operator's kinds, without harm to what is stored."""

import asyncio
import logging
import re
from collections.abc import Iterable
from typing import Any

from upwell.errors import SetupError
from upwell.kube import ApiError, Client, KindNotServed
from upwell.kube.encoding import JSON_PATCH, encode_json
from upwell.model import Resource, kind_info
from upwell.model.compatibility import UnsafeChange, unsafe_changes
from upwell.model.crd import CRD, GENERATED_LABEL, crd_for
from upwell.status.text import clip

_SERVE_SECONDS = 60
_POLL_SECONDS = 0.05
_MAX_TRIES = 5
_MAX_LISTED = 5

_Crd = dict[str, Any]

log = logging.getLogger("upwell")


async def install_crds(client: Client, kinds: Iterable[type[Resource]], *, drop_fields: bool = False) -> None:
    """Create or update the CRD of each kind, and wait until all are served. One that is up to date is not written.

    Raises SetupError, before writing any, for a CRD that upwell did not create, for a change that would lose stored
    data, and for one that the server refuses. `drop_fields` lets fields go or change type: for a throwaway cluster.
    """
    crds = definitions(kinds)
    for tries_left in reversed(range(_MAX_TRIES)):
        try:
            await _write_changed(client, crds, drop_fields)
            break
        except ApiError as error:
            # Another replica got there first, so what was checked is no longer what is there.
            if error.code != 409 or not tries_left:
                raise SetupError(f"cannot install CRDs: {error}") from error
    for crd in crds:
        await _until_served(client, crd)


def definitions(kinds: Iterable[type[Resource]]) -> list[_Crd]:
    """Return the CRDs of `kinds`, each once, and with its first version as the stored one.

    Raises SetupError if two classes define one version differently.
    """
    by_name: dict[str, dict[str, type[Resource]]] = {}
    for kind in kinds:
        info = kind_info(kind)
        first = by_name.setdefault(info.crd_name, {}).setdefault(info.version, kind)
        if first is not kind and crd_for(first) != crd_for(kind):
            both = " and ".join(f"{one.__module__}.{one.__qualname__}" for one in (first, kind))
            raise SetupError(f"{both} both define {info.crd_name}; mark one external=True, or share one class")
    return [crd_for(*versions.values()) for versions in by_name.values()]


def _name(crd: _Crd) -> str:
    return str(crd["metadata"]["name"])


async def _write_changed(client: Client, crds: list[_Crd], drop_fields: bool) -> None:
    changed = []
    for crd in crds:
        live = await client.get(CRD, _name(crd))
        if live is not None:
            _check_replaceable(live, crd, drop_fields)
            if not drop_fields:
                await _check_dropped_versions(client, live, crd)
            if "conversion" in crd["spec"] and live["spec"]["conversion"]["strategy"] == "Webhook":
                crd = crd | {"spec": crd["spec"] | {"conversion": live["spec"]["conversion"]}}
        if live is None or any(live["spec"].get(field) != value for field, value in crd["spec"].items()):
            changed.append((live, crd))
    if len(changed) > 1:  # Only the server can compile the rules, and one that it refuses must not leave half a set.
        for live, crd in changed:
            await _write(client, live, crd, dry_run=True)
    for live, crd in changed:
        await _write(client, live, crd, dry_run=False)
        log.info("%s the CRD %s", "created" if live is None else "updated", _name(crd))


def _check_replaceable(live: _Crd, crd: _Crd, drop_fields: bool) -> None:
    name, metadata = _name(crd), live["metadata"]
    if metadata.get("labels", {}).get(GENERATED_LABEL) != "true":
        raise SetupError(
            f"the CRD {name} exists, and upwell did not create it; run without --install-crds, or hand it over with "
            f"`kubectl label crd {name} {GENERATED_LABEL}=true`"
        )
    if metadata.get("deletionTimestamp"):
        raise SetupError(
            f"the CRD {name} is being deleted; wait until it is gone, or run without --install-crds so that the "
            "operator finalizes its objects"
        )
    changes = unsafe_changes(live, crd)
    losses = [change for change in changes if change.loses_data]
    if stored := [change.version for change in losses if change.reason == "StoredVersionRemoved"]:
        raise SetupError(
            f"updating the CRD {name} would lose stored data ({stored[0]}: a stored version was removed); keep its "
            "class, with @operator.convert in both directions, until the operator has migrated the objects and taken "
            "it out of status.storedVersions"
        )
    if refused := [change for change in losses if not (drop_fields and change.path)]:
        raise SetupError(
            f"updating the CRD {name} would lose stored data ({_summary(refused)}); undo that in the model, or delete "
            f"the CRD and all its objects with `kubectl delete crd {name}`"
        )
    if losses:
        log.warning("updating the CRD %s loses stored data (%s); `upwell run` would refuse", name, _summary(losses))
    if endpoints := [change for change in changes if change.reason in ("ServedVersionRemoved", "SubresourceRemoved")]:
        log.warning("updating the CRD %s breaks its clients (%s)", name, _summary(endpoints))


async def _check_dropped_versions(client: Client, live: _Crd, crd: _Crd) -> None:
    """The API server would let a version go that `managedFields` still name, and then refuse every apply."""
    group, kept = live["spec"]["group"], {version["name"] for version in crd["spec"]["versions"]}
    if dropped := {f"{group}/{each['name']}" for each in live["spec"]["versions"] if each["name"] not in kept}:
        (stored,) = (each["name"] for each in live["spec"]["versions"] if each["storage"])
        for obj in await client.list(f"{group}/{stored}/{live['spec']['names']['kind']}", metadata_only=True):
            if named := dropped & {entry["apiVersion"] for entry in obj["metadata"].get("managedFields", ())}:
                raise SetupError(
                    f"the managedFields of {obj['kind']}/{obj['metadata']['name']} name {min(named)}, so that nobody "
                    "could apply it any more; before you drop that version, run the operator with served=False on it"
                )


def _summary(changes: list[UnsafeChange]) -> str:
    listed = [change.message.removeprefix(change.crd).lstrip(": ") for change in changes[:_MAX_LISTED]]
    more = len(changes) - len(listed)
    return "; ".join([*listed, f"and {more} more"] if more else listed)


async def _write(client: Client, live: _Crd | None, crd: _Crd, *, dry_run: bool) -> None:
    try:
        if live is None:
            await client.create(crd, dry_run=dry_run)
        else:
            await _update(client, live, crd, dry_run=dry_run)
    except ApiError as error:
        if error.code != 422:
            raise
        raise refusal(error) from error


async def _update(client: Client, live: _Crd, crd: _Crd, *, dry_run: bool) -> None:
    # Not an apply, which would keep what another manager wrote. The version is the one that was checked.
    values = {f"/spec/{field}": value for field, value in crd["spec"].items()}
    values["/metadata/resourceVersion"] = live["metadata"]["resourceVersion"]
    await client.request(
        "PATCH",
        (await client.resolve(CRD)).path(name=_name(crd)),
        params={"dryRun": "All"} if dry_run else None,
        body=encode_json([{"op": "replace", "path": path, "value": value} for path, value in values.items()]),
        content_type=JSON_PATCH,
    )


def refusal(error: ApiError) -> SetupError:
    """Return the server's first complaint about an invalid CRD, without the Go structure that it prints for a rule."""
    cause: dict[str, str] = next(iter(error.details.get("causes") or ()), {})
    message = str(cause.get("message") or error.message)
    if (start := message.find("compilation failed")) >= 0:
        message = message[start:].splitlines()[0]
    field = str(cause.get("field", "")).rpartition("openAPIV3Schema")[2]
    field = re.sub(r"\.properties\[([^\]]*)\]", r".\1", field)
    complaint = clip(" ".join(f"{field}: {message}".removeprefix(": ").split()), max_bytes=600)
    return SetupError(f"the API server refuses the CRD {error.details.get('name')}: {complaint}; correct the model")


async def _until_served(client: Client, crd: _Crd) -> None:
    try:
        async with asyncio.timeout(_SERVE_SECONDS):
            while not await _is_served(client, crd):  # noqa: ASYNC110 (discovery cannot be watched)
                await asyncio.sleep(_POLL_SECONDS)
    except ApiError as error:
        raise SetupError(f"cannot install CRDs: {error}") from error
    except TimeoutError:
        raise SetupError(
            f"the CRD {_name(crd)} is not served after {_SERVE_SECONDS} s; see `kubectl describe crd {_name(crd)}`"
        ) from None


async def _is_served(client: Client, crd: _Crd) -> bool:
    live = await client.get(CRD, _name(crd)) or {}
    status, spec = live.get("status", {}), crd["spec"]
    conditions = {condition["type"]: condition for condition in status.get("conditions") or ()}
    names = conditions.get("NamesAccepted", {})
    # The condition has no generation. A refusal that quotes none of today's names is of those before this update.
    ours = (spec["names"][field] for field in ("kind", "listKind", "plural", "singular"))
    quoted = (f'"{name}"' for name in (*ours, *spec["names"].get("shortNames", ())))
    if names.get("status") == "False" and any(name in names.get("message", "") for name in quoted):
        raise SetupError(
            f"the CRD {_name(crd)} clashes with another in its group: {names.get('message')}; change kind=, plural= "
            "or short_names=, or delete the other CRD"
        )
    if conditions.get("Established", {}).get("status") != "True":
        return False
    try:
        for version in (each for each in spec["versions"] if each["served"]):
            await client.resolve(f"{spec['group']}/{version['name']}/{spec['names']['kind']}")
    except KindNotServed:
        return False
    return True
