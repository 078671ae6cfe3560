"""What a run of a scenario leaves behind, in a form that can be compared with another run's."""

import asyncio
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import msgspec

from upwell.healthcheck import health
from upwell.kube import Client, KindNotServed
from upwell.objects.fields import Object, map_at, maps_at, text_at, texts_at
from upwell.testing.request import Request

State = dict[str, object]
"""Plain values by path, such as `Deployment/web:spec.replicas` or `outside:buckets[0]`."""

_NOT_STATE = frozenset({"events", "leases"})
_NOT_CONTENT = frozenset({"apiVersion", "kind", "metadata", "status"})
_UID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_ASSIGNED_BY_THE_CLUSTER = (
    "Service/*:spec.clusterIP*",
    "Service/*:spec.ports[*].nodePort",
    "Pod/*:spec.nodeName",
    "CustomResourceDefinition/*:spec.conversion.webhook.clientConfig",
    "*WebhookConfiguration/*",
    "Pod/*:spec.volumes[*].name",
    "Pod/*:spec.*.volumeMounts[*].name",
)


async def written_objects(client: Client, writes: Iterable[Request]) -> list[Object]:
    """Return the objects that `writes` went to, without those that are gone or only await the garbage collector."""
    targets = {
        (write.api_version, write.resource, write.namespace, write.name)
        for write in writes
        if write.name and write.resource not in _NOT_STATE
    }
    found = await asyncio.gather(*(_fetch(client, *target) for target in targets))
    objects = {obj["metadata"]["uid"]: obj for obj in found if obj}
    return [obj for obj in objects.values() if not await _is_garbage(client, obj, objects)]


def state_of(objects: Iterable[Object], outside: object, *, namespace: str, may_differ: Iterable[str]) -> State:
    """Return all that is compared. The run's own namespace and every uid are replaced by placeholders."""

    def anonymous(text: str) -> str:
        return _UID.sub("<uid>", text.replace(namespace, "<namespace>"))

    patterns = (re.escape(pattern).replace(r"\*", ".*") for pattern in (*_ASSIGNED_BY_THE_CLUSTER, *may_differ))
    ignored = re.compile(f"({'|'.join(patterns)})($|[:.[#])", re.DOTALL)
    parts = [("outside", msgspec.to_builtins(outside))] if outside is not None else []
    # Objects whose names are generated are told apart by their age.
    by_age = sorted(objects, key=lambda obj: (obj["metadata"]["creationTimestamp"], anonymous(repr(_summary(obj)))))
    seen: Counter[str] = Counter()
    for obj in by_age:
        label = anonymous(_label(obj, namespace))
        seen[label] += 1
        parts.append((label if seen[label] == 1 else f"{label}#{seen[label]}", _summary(obj)))
    leaves = ((anonymous(f"{label}:{path}"), value) for label, part in parts for path, value in _leaves(part, ""))
    return {
        path: anonymous(value) if isinstance(value, str) else value for path, value in leaves if not ignored.match(path)
    }


def differences(clean: State, crashed: State) -> list[str]:
    """Return a line for each object that only one run has, and for each other value that differs."""
    in_clean, in_crashed = ({path.partition(":")[0] for path in state} for state in (clean, crashed))
    lines = [f"{label} is missing" for label in sorted(in_clean - in_crashed)]
    lines += [f"{label} exists, and does not after a clean run" for label in sorted(in_crashed - in_clean)]
    for path in sorted(clean.keys() | crashed.keys()):
        expected, found = (repr(state[path]) if path in state else "absent" for state in (clean, crashed))
        if expected != found and path.partition(":")[0] in in_clean & in_crashed:
            lines.append(f"{path.removesuffix(':')} is {found}, and {expected} after a clean run")
    return lines


async def _fetch(client: Client, api_version: str, plural: str, namespace: str, name: str) -> Object | None:
    group, _, version = api_version.rpartition("/")
    try:
        resource = await client.find(f"{plural}.{version}.{group}" if group else plural)
    except KindNotServed:
        return None
    return await client.get(resource, name, namespace=namespace)


async def _is_garbage(client: Client, obj: Object, known: Mapping[str, Object], depth: int = 0) -> bool:
    """Whether all its owners are gone. The garbage collector can take half a minute to learn of a new CRD."""
    references = maps_at(obj, "metadata", "ownerReferences")
    for reference in references:
        owner = known.get(reference["uid"]) or await _owner(client, obj, reference)
        if owner and (depth > len(known) or not await _is_garbage(client, owner, known, depth + 1)):
            return False
    return bool(references)


async def _owner(client: Client, obj: Object, reference: Object) -> Object | None:
    kind, namespace = f"{reference['apiVersion']}/{reference['kind']}", text_at(obj, "metadata", "namespace")
    try:
        owner = await client.get(kind, reference["name"], namespace=namespace)
    except KindNotServed:
        return None
    return owner if owner and owner["metadata"]["uid"] == reference["uid"] else None


def _label(obj: Object, home: str) -> str:
    metadata = obj["metadata"]
    name = f"{metadata['generateName']}<generated>" if metadata.get("generateName") else metadata["name"]
    elsewhere = "" if metadata.get("namespace", home) == home else f"{metadata['namespace']}/"
    return f"{obj['kind']}/{elsewhere}{name}".replace(":", "%3A")


def _summary(obj: Object) -> Object:
    judged = health(obj, steady=True)
    return {
        "verdict": judged.verdict,
        "rootCauses": sorted({cause.reason for cause in judged.failure.root_causes}) if judged.failure else [],
        "labels": map_at(obj, "metadata", "labels"),
        "finalizers": sorted(texts_at(obj, "metadata", "finalizers")),
        "owners": sorted(owner["kind"] for owner in maps_at(obj, "metadata", "ownerReferences")),
    } | {name: value for name, value in obj.items() if name not in _NOT_CONTENT}


def _leaves(value: object, path: str) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, f"{path}.{key}" if path else str(key))
    elif isinstance(value, list | tuple):
        for index, inner in enumerate(value):
            yield from _leaves(inner, f"{path}[{index}]")
    else:
        yield path, value
