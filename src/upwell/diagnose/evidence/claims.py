"""Why a claim is pending: it waits for a pod, for a provisioner, or for a volume that fits."""

import re
from collections.abc import Sequence
from datetime import timedelta

from upwell.diagnose.edges.edge import Edge, Walk, one_by_one
from upwell.diagnose.edges.references import claims_of
from upwell.diagnose.evidence.alarms import Alarm
from upwell.diagnose.evidence.events import events_about
from upwell.diagnose.finding import Finding
from upwell.diagnose.sources.source import Kind
from upwell.healthcheck.verdict import Flag
from upwell.objects.fields import Object, map_at, text_at, texts_at, time_at, value_at
from upwell.objects.selectors import parse_selector, selector_of

_CLASS = Kind("storage.k8s.io/v1", "StorageClass", namespaced=False, has_status=False)
_VOLUME = Kind("v1", "PersistentVolume", namespaced=False)
_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_PATIENCE = timedelta(minutes=2)
_QUANTITY = re.compile(r"(\d{1,20}(?:\.\d{1,9})?)(?:([kKMGTPE])(i?))?")
_MAX_VOLUMES = 3


async def _explain(walk: Walk, claim: Finding) -> None:
    annotations, class_name = (
        map_at(claim.obj, "metadata", "annotations"),
        text_at(claim.obj, "spec", "storageClassName"),
    )
    classes = await walk.reader.select(_CLASS, None) if class_name else None
    storage_class = next((each for each in classes or () if text_at(each, "metadata", "name") == class_name), {})
    said = sorted(map(Alarm.of, await events_about(walk, claim, type="Normal")), key=lambda each: each.last_seen)
    provisioner = text_at(annotations, "volume.kubernetes.io/storage-provisioner") or text_at(
        storage_class, "provisioner"
    )
    is_late = text_at(storage_class, "volumeBindingMode") == "WaitForFirstConsumer" or _says(said[-1:], "WaitFor")
    awaits_pod = is_late and "volume.kubernetes.io/selected-node" not in annotations
    if awaits_pod and await _is_unused(walk, claim):
        claim.revise("progressing", "WaitForFirstConsumer", "it gets a volume when a pod first uses it", Flag.IDLE)
        return
    is_static = provisioner == _NO_PROVISIONER or not class_name or bool(text_at(claim.obj, "spec", "volumeName"))
    user = claim.parent if claim.parent and claim.parent.reason == "Unschedulable" else None
    is_blocking = user is not None and "volume" in user.message.lower()
    created = time_at(claim.obj, "metadata", "creationTimestamp")
    is_overdue = not awaits_pod and walk.reader.now and created and walk.reader.now - created > _PATIENCE
    if (is_blocking or is_overdue) and is_static and (volumes := await _volumes(walk, said)) is not None:
        if lack := _lack_of_volumes(claim.obj, volumes):
            claim.revise("failing", "NoMatchingVolume", lack)
            claim.since = created
            return
    elif (is_blocking or is_overdue) and provisioner and not awaits_pod and not _says(said, "Provisioning"):
        message = f'it waits for the provisioner "{provisioner}", which has not taken it up: is that running?'
        claim.revise("failing", "NotProvisioned", message)
        claim.since = created
        return
    claim.notes += [each.message for each in said[-1:]]


def _says(events: Sequence[Alarm], reason: str) -> bool:
    return any(each.reason.startswith(reason) for each in events)


async def _is_unused(walk: Walk, claim: Finding) -> bool:
    if claim.parent and claim.parent.kind == ("", "Pod"):
        return False
    pods = await walk.reader.select(Kind("v1", "Pod"), claim.object.namespace) or ()
    return not any(claim.object.name in claims_of(pod) for pod in pods if text_at(pod, "status", "phase") == "Pending")


async def _volumes(walk: Walk, said: Sequence[Alarm]) -> list[Object] | None:
    """Where volumes cannot be read, the controller's Event shows that none fits."""
    volumes = await walk.reader.select(_VOLUME, None)
    return [] if volumes is None and _says(said, "FailedBinding") else volumes


def _lack_of_volumes(claim: Object, volumes: Sequence[Object]) -> str:
    """Return why no volume serves `claim`; nothing if one would."""
    class_name, named = text_at(claim, "spec", "storageClassName"), text_at(claim, "spec", "volumeName")
    if named and not (volumes := [each for each in volumes if text_at(each, "metadata", "name") == named]):
        return f'it asks for the volume "{named}", which does not exist'
    misfits = [(text_at(each, "metadata", "name"), _misfit(claim, each)) for each in volumes]
    if not all(why for _, why in misfits):
        return ""
    nearest = sorted(misfits, key=lambda each: (len(each[1]), each[0]))[:_MAX_VOLUMES]
    lack = f'its class "{class_name}" provisions nothing' if class_name else "it has no storage class"
    why = "; ".join(f"{name} {' and '.join(reasons)}" for name, reasons in nearest)
    what = "the volume that it names does not fit" if named else f"{lack}, and no volume fits"
    return f"{what}: {why}" if why else what


def _misfit(claim: Object, volume: Object) -> list[str]:
    wanted, has = map_at(claim, "spec"), map_at(volume, "spec")
    size, holder = value_at(has, "capacity", "storage"), text_at(has, "claimRef", "name")
    modes = [mode for mode in texts_at(wanted, "accessModes") if mode not in texts_at(has, "accessModes")]
    labels = map_at(volume, "metadata", "labels")
    is_released = text_at(volume, "status", "phase") == "Released"
    is_taken = holder and (is_released or holder != text_at(claim, "metadata", "name"))
    its_class = text_at(has, "storageClassName")
    reasons = {
        f"is {'released by' if is_released else 'held by'} the claim {holder}": is_taken,
        f'is of class "{its_class}"': its_class != text_at(wanted, "storageClassName"),
        f"has only {size}": 0 < _bytes(size) < _bytes(value_at(wanted, "resources", "requests", "storage")),
        f"lacks {', '.join(modes)}": modes,
        "has another volumeMode": (has.get("volumeMode") or "Filesystem") != (wanted.get("volumeMode") or "Filesystem"),
        "lacks the selector's labels": not all(each.holds(labels) for each in parse_selector(selector_of(claim))),
    }
    return [reason for reason, applies in reasons.items() if applies]


def _bytes(quantity: object) -> float:
    """Return the value of a size such as `10Gi`; 0 for the forms that nobody writes for storage."""
    if not (found := _QUANTITY.fullmatch(str(quantity))):
        return 0
    power = " KMGTPE".index((found[2] or " ").upper())
    return float(found[1]) * float((1024 if found[3] else 1000) ** power)


PENDING_CLAIM = Edge(
    lambda finding: finding.kind == ("", "PersistentVolumeClaim") and finding.verdict == "progressing",
    one_by_one(_explain),
)
