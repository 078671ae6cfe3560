"""Reference edges: the objects that a spec or a status names, found by the shape of its fields."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Any, Literal, NamedTuple

from upwell.diagnose.sources.source import CLAIM, NODE, Address, Catalog, Kind
from upwell.objects.fields import Object, group_kind, maps_at, text_at, value_at

Need = Literal["required", "input-or-output", "optional"]

_UPWARDS = frozenset({"claimRef", "parentRef", "parentRefs", "ancestorRef", "ownerRef", "ownerReferences"})
_FREE_TEXT = frozenset({"labels", "annotations", "matchLabels", "nodeSelector", "selector", "managedFields"})
_SUFFIXES = ("KeyRef", "Refs", "Ref", "Reference", "Names", "Name")
# `namespace: x` says where something is, and `event: x` what happened. Neither is something to wait for.
_NEVER_BY_KEY = frozenset({"namespace", "event"})
# Kubernetes goes on without these.
_HARMLESS_IF_MISSING = frozenset({("StatefulSet", "serviceName"), ("Ingress", "secretName")})
# With other kinds of another group, a key such as `roleName` or `bucketName` as often names something in a cloud.
_PLAINLY_NAMED = frozenset(
    {"ConfigMap", "IngressClass", "PersistentVolumeClaim", "Secret", "ServiceAccount", "StorageClass"}
)
_MENTION = re.compile(r"(?<![\w./-])([A-Z][A-Za-z0-9]*+)/(?:([a-z0-9-]++)/)?([a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?)")
_MAX_NAME_LENGTH = 253


class Reference(NamedTuple):
    """An object that `field` of another one names. `need` says whether it is a fault that it does not exist."""

    address: Address
    field: str
    need: Need


def references(obj: Object, catalog: Catalog) -> list[Reference]:
    """Return what `obj` refers to, each address once, never upwards and never from within a template."""
    scan = _Scan(obj, catalog)
    found = [*_pod_references(obj)] if group_kind(obj) == ("", "Pod") else [*scan.section("status")]
    unique: dict[Address, Reference] = {}
    for reference in [*scan.section("spec"), *found]:
        if is_name(reference.address.name) and (reference.need == "required" or reference.address not in unique):
            unique[reference.address] = reference
    return list(unique.values())


def mentions(obj: Object, message: str, catalog: Catalog) -> list[Reference]:
    """Return what a `message` of `obj` names as `Kind/name` or `Kind/namespace/name`."""
    scan = _Scan(obj, catalog)
    named = (
        {"kind": kind, "namespace": namespace, "name": name} for kind, namespace, name in _MENTION.findall(message)
    )
    return [each._replace(need="optional") for value in named for each in scan.typed(value, "status")]


def owner_addresses(obj: Object, catalog: Catalog) -> list[Address]:
    """Return where the owners of `obj` are."""
    scan = _Scan(obj, catalog)
    owners = maps_at(obj, "metadata", "ownerReferences")
    return [each.address for owner in owners for each in scan.typed(owner, "") if is_name(each.address.name)]


def claims_of(pod: Object) -> list[str]:
    """Return the names of the claims that `pod` mounts."""
    names = (
        f"{text_at(pod, 'metadata', 'name')}-{text_at(volume, 'name')}"
        if volume.get("ephemeral")
        else text_at(volume, "persistentVolumeClaim", "claimName")
        for volume in maps_at(pod, "spec", "volumes")
    )
    return [name for name in names if name]


def _pod_references(pod: Object) -> Iterator[Reference]:
    namespace = text_at(pod, "metadata", "namespace") or None
    for name in claims_of(pod):
        yield Reference(Address(CLAIM, namespace, name), "spec.volumes", "optional")  # The scheduler names it.
    if node := text_at(pod, "spec", "nodeName"):
        yield Reference(Address(NODE, None, node), "spec.nodeName", "optional")


class _Scan:
    def __init__(self, referrer: Object, catalog: Catalog) -> None:
        self._referrer = referrer
        self._catalog = catalog
        self._group, self._kind = group_kind(referrer)
        self._namespace = text_at(referrer, "metadata", "namespace")

    def section(self, name: str) -> Iterator[Reference]:
        stack = [(name, name, value_at(self._referrer, name))]
        while stack:
            key, path, value = stack.pop()
            if isinstance(value, list):
                stack += [(key, path, item) for item in reversed(value)]
                continue
            for found in self._at(key, path, value) if path != name else ():
                # A status records what was, so what it names may rightly be gone.
                yield found._replace(need="optional") if name == "status" else found
            if isinstance(value, dict) and not key.lower().endswith(("template", "templates")):
                stack += [(k, f"{path}.{k}", v) for k, v in reversed(value.items()) if self._worth_a_look(k, v)]

    def _worth_a_look(self, key: object, value: object) -> bool:
        if not isinstance(key, str) or key in _UPWARDS or key in _FREE_TEXT:
            return False
        return isinstance(value, dict | list) or (isinstance(value, str) and _kind_word(key)[0] in self._catalog)

    def _at(self, key: str, path: str, value: object) -> Sequence[Reference]:
        if isinstance(value, dict) and text_at(value, "kind") and "name" in value:
            return self.typed(value, path)
        # What an object `dependsOn`, with no kind given, is another of its own kind.
        word, suffix = (
            (self._kind.lower(), "Ref") if key == "dependsOn" and isinstance(value, dict) else _kind_word(key)
        )
        if word not in self._catalog or word in _NEVER_BY_KEY:
            return ()
        if isinstance(value, dict):
            return self._keyed(word, suffix, path, value)
        if isinstance(value, str):
            namespace, _, name = value.rpartition("/")
            return self._keyed(word, suffix, path, {"namespace": namespace, "name": name})
        return ()

    def typed(self, value: Object, path: str) -> list[Reference]:
        """Resolve a map with `kind` and `name`."""
        kinds = self._closest(text_at(value, "kind").lower(), value)
        if not kinds and (api_version := text_at(value, "apiVersion")):
            # A dump may lack the kind, and a cluster may have got it just now.
            guess = Kind(api_version, text_at(value, "kind"), bool(text_at(value, "namespace") or self._namespace))
            return [Reference(self._address(guess, value), path, "optional")]
        need: Need = "required" if len(kinds) == 1 and value.get("optional") is not True else "optional"
        return [Reference(self._address(kind, value), path, need) for kind in kinds]

    def _keyed(self, word: str, suffix: str, path: str, value: Object) -> list[Reference]:
        kinds = self._closest(word, value)
        optional = len(kinds) > 1 or value.get("optional") is True
        return [
            Reference(self._address(kind, value), path, "optional" if optional else self._need(kind, suffix, path))
            for kind in kinds
        ]

    def _need(self, kind: Kind, suffix: str, path: str) -> Need:
        key = path.rpartition(".")[2]
        if (self._kind, key) in _HARMLESS_IF_MISSING or self._kind == "Pod":
            return "required" if self._kind == "Pod" and kind.name == "ConfigMap" else "optional"
        if "Ref" in suffix:
            return "required"
        # `spec.gatewayClassName` is a reference. `provider: aws`, or a Bucket's own `bucketName`, only looks like one.
        if suffix and path == f"spec.{key}" and kind.name != self._kind and _kinship(kind.group, self._group) >= 2:
            return "required"
        if kind.name == "Secret":
            return "input-or-output" if suffix else "optional"  # A Certificate's `secretName` is what it will write.
        return "required" if kind.name in _PLAINLY_NAMED else "optional"

    def _closest(self, word: str, value: Object) -> Sequence[Kind]:
        """Return the kinds of this name in the group that `value` states, or else nearest to the referrer's."""
        kinds = self._catalog.get(word, ())
        if (group := _stated_group(value)) is not None:
            return [kind for kind in kinds if kind.group == group]
        if len(kinds) < 2:
            return kinds
        # One shared label is only a top-level domain, and the core group is the better guess.
        scores = [_kinship(kind.group, self._group) if kind.group else 1.5 for kind in kinds]
        return [kind for kind, score in zip(kinds, scores, strict=True) if score == max(scores)]

    def _address(self, kind: Kind, value: Object) -> Address:
        namespace = (text_at(value, "namespace") or self._namespace or None) if kind.namespaced else None
        return Address(kind, namespace, text_at(value, "name"))


@lru_cache(maxsize=4096)
def _kind_word(key: str) -> tuple[str, str]:
    """Split `issuerRef` into the kind that it may name, `issuer`, and its suffix."""
    suffix = next((suffix for suffix in _SUFFIXES if key.endswith(suffix)), "")
    return key.removesuffix(suffix).lower(), suffix


def _stated_group(value: dict[str, Any]) -> str | None:
    if api_version := text_at(value, "apiVersion"):
        return api_version.rpartition("/")[0]
    for key in ("apiGroup", "group"):
        if isinstance(group := value.get(key), str):
            return "" if group == "core" else group
    return None


def _kinship(one: str, other: str) -> int:
    """Return how many labels two groups share at their end."""
    pairs = zip(reversed(one.split(".")), reversed(other.split(".")), strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def is_name(text: str) -> bool:
    """Whether `text` could be an object's name, and so is safe in a request's path."""
    legal = 0 < len(text) <= _MAX_NAME_LENGTH and text.isascii() and text.isprintable() and text[0].isalnum()
    return legal and not any(char in text for char in " /%?#")
