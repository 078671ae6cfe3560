"""From what a person types to the objects meant, in a cluster or in a dump."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from upwell.diagnose.sources.snapshot import Snapshot
from upwell.diagnose.sources.source import Kind
from upwell.errors import SetupError
from upwell.healthcheck import is_built_in
from upwell.model.kind import english_plural
from upwell.objects.fields import Object, group_kind, text_at, texts_at
from upwell.objects.kinds import SHORT_NAMES
from upwell.status.cause import ObjectRef
from upwell.status.raised import Referable, ref_of

if TYPE_CHECKING:
    from upwell.kube import ApiResource, Client

Target = str | ObjectRef | Referable | Mapping[str, Any]
"""`KIND[.GROUP]/NAME` as kubectl reads it, or an object, or a reference to one."""

_MAX_LISTED = 5


class Wanted(NamedTuple):
    """A target before its kind is resolved. With no `name`, it means every object of the kind."""

    kind: str
    name: str
    namespace: str | None

    def by_kind(self) -> "list[Wanted]":
        """Return one for each kind in a list such as `deploy,sts`."""
        return [self._replace(kind=kind) for kind in dict.fromkeys(self.kind.split(",")) if kind]

    def __str__(self) -> str:
        what = f"{self.kind}/{self.name}" if self.name else self.kind
        return f"{what} in namespace {self.namespace}" if self.namespace else what


def parse_target(target: Target, namespace: str | None) -> Wanted:
    """Return what `target` asks for. `namespace` applies unless it names its own."""
    if not isinstance(target, str):
        ref = ref_of(target)
        if not (ref.api_version and ref.kind and ref.name):
            raise SetupError(f"{ref} cannot be looked up: it needs an apiVersion, a kind and a metadata.name")
        return Wanted(ref.qualified_kind, ref.name, ref.namespace or namespace)
    kind, slash, name = target.strip().partition("/")
    if not kind.strip(",") or "/" in name or (slash and not name):
        raise SetupError(f"{target!r} does not name an object; write it like deployment/web")
    return Wanted(kind, name, namespace)


@asynccontextmanager
async def connected(
    client: "Client | None", kubeconfig: str | Path | None, context: str | None
) -> AsyncIterator["Client"]:
    """Yield `client`, or else one that lasts for the block."""
    if client:
        yield client
        return
    # Late, so that reading a dump loads no HTTP client.
    from upwell.kube import Client, load_config
    from upwell.kube.client import saving_discovery

    async with saving_discovery(Client(load_config(kubeconfig, context))) as own:
        yield own


async def locate(client: "Client", wanted: Wanted) -> "tuple[ApiResource, ObjectRef]":
    """Return how the kind of `wanted` is served, and the reference that it stands for."""
    resource = await client.find(wanted.kind)
    namespace = (wanted.namespace or client.namespace) if resource.namespaced else None
    ref = ObjectRef(api_version=resource.api_version, kind=resource.kind, namespace=namespace, name=wanted.name)
    return resource, ref


def find_in_dump(snapshot: Snapshot, wanted: Wanted) -> list[Object]:
    """Return the one object of each kind that `wanted` names, or all if it names none. Raises `SetupError`."""
    kinds = {(kind.group, kind.name) for each in wanted.by_kind() for kind in _kinds_called(snapshot, each.kind)}
    if not kinds:
        if namesakes := [_label(obj) for obj in snapshot.objects if text_at(obj, "metadata", "name") == wanted.kind]:
            raise SetupError(f"{wanted.kind!r} is a name, and needs its kind; the dump has {_some(namesakes)}")
        held = sorted({kind.name for kind in snapshot.kinds})
        raise SetupError(f"the dump has no kind {wanted.kind!r}; it has {_some(held, 12) or 'only Events'}")
    of_kind = [obj for obj in snapshot.objects if group_kind(obj) in kinds]
    named = [obj for obj in of_kind if wanted.name in ("", text_at(obj, "metadata", "name"))]
    found = [obj for obj in named if in_namespace(obj, wanted.namespace)]
    if not found:
        raise SetupError(f"the dump has no {wanted}; it has {_some(list(map(_label, named or of_kind)))}")
    return unambiguous(found, wanted)


def unambiguous(found: list[Object], wanted: Wanted) -> list[Object]:
    """Return `found`, unless a name matches several objects of a kind: then raise the error that lists them."""
    if wanted.name and len(found) > len({text_at(obj, "kind") for obj in found}):
        labels = _some(sorted(map(_label, found)))
        groups = {group_kind(obj)[0] for obj in found}
        how = "-n or KIND.GROUP/NAME" + (" (KIND.v1./NAME for the core group)" if {""} < groups else "")
        raise SetupError(f"{wanted} matches {len(found)} objects: {labels}; choose one with {how}")
    return found


def in_namespace(obj: Object, namespace: str | None) -> bool:
    """Whether `obj` is in `namespace`, or in none."""
    return not namespace or text_at(obj, "metadata", "namespace") in (namespace, "")


def _kinds_called(snapshot: Snapshot, text: str) -> list[Kind]:
    if "/" in text:
        api_version, _, name = text.rpartition("/")
        return [kind for kind in snapshot.kinds if (kind.group, kind.name) == (api_version.rpartition("/")[0], name)]
    name, _, qualifier = text.lower().partition(".")
    in_group = [kind for kind in snapshot.kinds if _is_qualified(kind, qualifier)]
    if exact := [kind for kind in in_group if name in (kind.name.lower(), english_plural(kind.name))]:
        return exact
    if defined := _defined_as(snapshot, name):
        return [kind for kind in in_group if kind.name.lower() in defined]
    # `svc` is Kubernetes' own Service, and no vendor's.
    built_in = (kind for kind in in_group if is_built_in({"apiVersion": kind.api_version, "kind": kind.name}))
    return [kind for kind in built_in if kind.name.lower() == SHORT_NAMES.get(name)]


def _is_qualified(kind: Kind, qualifier: str) -> bool:
    version = kind.api_version.rpartition("/")[2]
    whole = qualifier in ("", version, f"{version}.{kind.group}")
    return whole or f"{kind.group}.".startswith(f"{qualifier}.")


def _defined_as(snapshot: Snapshot, name: str) -> list[str]:
    """Return the kinds whose definitions in the dump give them this plural or short name."""
    return [
        text_at(obj, "spec", "names", "kind").lower()
        for obj in snapshot.objects
        if obj.get("kind") == "CustomResourceDefinition"
        and name in (text_at(obj, "spec", "names", "plural"), *texts_at(obj, "spec", "names", "shortNames"))
    ]


def _label(obj: Object) -> str:
    ref = ObjectRef.of(obj)
    kind = f"{ref.kind}.{ref.group}" if "." in ref.group else ref.kind
    return f"{kind}/{ref.name}" + (f" (-n {ref.namespace})" if ref.namespace else "")


def _some(items: Sequence[str], most: int = _MAX_LISTED) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")
