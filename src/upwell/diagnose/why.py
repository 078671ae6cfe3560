"""`why`: the root causes of one object or of many, in a cluster or in a dump."""

import gc
import math
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from upwell.diagnose.diagnosis import Diagnosis, lone_diagnosis
from upwell.diagnose.edges.releases import helm_releases, pending_releases
from upwell.diagnose.graph import identity
from upwell.diagnose.options import configured
from upwell.diagnose.rules import Rules
from upwell.diagnose.sources.dump import read_dump
from upwell.diagnose.sources.listing import Listing
from upwell.diagnose.sources.live import LiveReader, LiveSource, kind_of
from upwell.diagnose.sources.snapshot import Snapshot
from upwell.diagnose.sources.source import POD, Address, Kind, Reader, Source, Unseen
from upwell.diagnose.survey import survey, worst_first
from upwell.diagnose.targets import Target, Wanted, connected, find_in_dump, parse_target, unambiguous
from upwell.diagnose.walk.scope import USER, Scope
from upwell.diagnose.walk.walker import diagnose
from upwell.errors import SetupError
from upwell.objects.fields import Object, map_at, value_at
from upwell.objects.selectors import Requirement, parse_selector
from upwell.status.cause import ObjectRef

if TYPE_CHECKING:
    from upwell.kube import ApiResource, Client

UNREADABLE = "Unreadable"
"""The reason, in `unseen`, of a part of a dump that was left out."""

_HELM = "helm"
_NAMESPACE = Kind("v1", "Namespace", namespaced=False)


async def why(
    target: Target | list[Target] | None = None,
    *,
    files: Sequence[str | os.PathLike[str]] = (),
    namespace: str | None = None,
    all_namespaces: bool = False,
    selector: str | None = None,
    strict: bool = False,
    logs: bool = True,
    rules: Rules | None = None,
    client: "Client | None" = None,
    kubeconfig: str | Path | None = None,
    context: str | None = None,
) -> Diagnosis:
    """Return the verdict on `target` and its root causes. It only reads.

    Args:
        target: `KIND/NAME` as kubectl reads it, an object, or a reference to one. With a list, with only kinds
            (`deploy,sts`) or with nothing, many objects are judged: the worst is returned, with the rest in `others`.
        files: A dump to read in place of a cluster: files, folders and archives.
        namespace: By default the context's or, in a dump, every one.
        all_namespaces: Look in every namespace.
        selector: Judge only the objects with these labels.
        strict: Count a failure that is hidden below a ready object.
        logs: Add the telling lines of a failed container's log to its root cause.
        rules: Your own health rules and ignore list: the path of a rules file, or a dict of its content.
        client: An open client to use.
        kubeconfig: Without a `client`, the kubeconfig to connect by.
        context: Its context, if not the current one.

    Raises:
        SetupError: If an argument, the rules or the dump are unusable, or there is no such target.
        ApiError: If a target itself cannot be read. What cannot be read below it is in `unseen`.

    Example:
        ```python
        diagnosis = await why("deployment/web", namespace="shop")
        for cause in diagnosis.root_causes:
            print(cause.object, cause.reason, cause.message)
        ```
    """
    if namespace and all_namespaces:
        raise SetupError("a namespace and all namespaces were both asked for; give -n or -A")
    wanted = _parse_targets(target, namespace)
    selector = selector or ""
    if selector and (named := next((each for each in wanted if each.name), None)):
        raise SetupError(f"a selector cannot narrow one object; give {named.kind} without a name, or leave out -l")
    requirements = parse_selector(selector)
    scope = configured(USER, rules=rules, logs=logs)
    if files:
        paths = [files] if isinstance(files, str | os.PathLike) else files
        with suppress(MemoryError), _without_collection():
            return await _from_dump(paths, wanted, namespace, requirements, scope, strict)
        # Raised out here, where the traceback no longer holds the objects.
        raise SetupError("the dump does not fit in memory; give a part of it, such as one namespace's files")
    async with connected(client, kubeconfig, context) as client:
        if wanted:
            objects = [obj for each in wanted for obj in await _read_targets(client, each, selector, all_namespaces)]
            return worst_first(await _diagnose_each(objects, LiveSource(client, max_age=math.inf), scope, strict))
        namespace = None if all_namespaces else namespace or client.namespace
        return await _survey_cluster(client, namespace, requirements, scope, strict)


def _parse_targets(target: Target | list[Target] | None, namespace: str | None) -> list[Wanted]:
    """Return what is asked for; nothing stands for everything, which `all` means too."""
    targets = [] if target is None else target if isinstance(target, list) else [target]
    wanted = [parse_target(each, namespace) for each in targets]
    return [] if any("all" in each.kind.split(",") and not each.name for each in wanted) else wanted


async def _diagnose_each(objects: Iterable[Object], source: Source, scope: Scope, strict: bool) -> list[Diagnosis]:
    unique = {identity(obj): obj for obj in objects}
    return [await diagnose(obj, source, scope=scope, strict=strict) for obj in unique.values()]


@contextmanager
def _without_collection() -> Iterator[None]:
    """A dump is millions of containers and no garbage: scanning them over and over would take half the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


async def _from_dump(
    files: Sequence[str | os.PathLike[str]],
    wanted: Sequence[Wanted],
    namespace: str | None,
    requirements: Sequence[Requirement],
    scope: Scope,
    strict: bool,
) -> Diagnosis:
    dump = read_dump([os.fspath(file) for file in files])
    snapshot = Snapshot(dump.objects, dump.logs)
    try:
        named = [obj for each in wanted for obj in await _find(snapshot, each)]
        objects = _matching(named or _within(snapshot, namespace), requirements)
    except SetupError as error:
        if not dump.problems:
            raise
        raise SetupError(f"{error}; part of it was left out: {dump.problems[0]}") from None
    if wanted:
        diagnoses = await _diagnose_each(objects, snapshot, scope, strict)
    else:
        objects = [*objects, *([] if requirements else await pending_releases(snapshot.reader(), namespace))]
        diagnoses = await survey(objects, snapshot, snapshot, scope=scope, strict=strict)
    problems = [Unseen(kind="", reason=UNREADABLE, message=str(problem)) for problem in dump.problems]
    return _with_unseen(worst_first(diagnoses), problems)


async def _find(snapshot: Snapshot, wanted: Wanted) -> list[Object]:
    if wanted.kind.lower() == _HELM:
        return await _releases(snapshot.reader(), wanted, wanted.namespace)
    return find_in_dump(snapshot, wanted)


async def _releases(reader: Reader, wanted: Wanted, namespace: str | None) -> list[Object]:
    releases = await helm_releases(reader, namespace)
    where = f" in namespace {namespace}" if namespace else ""
    if releases is None:
        lack = "the dump has none" if reader.is_dump else "they cannot be listed"
        raise SetupError(f"Helm keeps its releases in Secrets, and {lack}{where}")
    if not (found := [each for each in releases if wanted.name in ("", each["metadata"]["name"])]):
        raise SetupError(f"there is no Helm release {wanted.name}".rstrip() + f"{where}; `helm list -A` lists them")
    return unambiguous(found, wanted)


def _within(snapshot: Snapshot, namespace: str | None) -> Collection[Object]:
    if not snapshot.objects:
        raise SetupError("the dump has only Events; add the objects that they are about, with another -f")
    if not namespace:
        return snapshot.objects
    itself = snapshot.get(Address(_NAMESPACE, None, namespace))
    if objects := [*snapshot.by_namespace.get(namespace, ()), *filter(None, [itself])]:
        return objects
    held = ", ".join(sorted(filter(None, snapshot.by_namespace))[:10])
    raise SetupError(
        f"the dump has nothing in namespace {namespace}; " + (f"it has {held}" if held else "leave out -n")
    )


def _matching(objects: Collection[Object], requirements: Sequence[Requirement]) -> Collection[Object]:
    if not requirements:
        return objects
    if found := [obj for obj in objects if all(each.holds(map_at(obj, "metadata", "labels")) for each in requirements)]:
        return found
    raise SetupError("no object matches the selector; check it, and the namespace")


async def _read_targets(client: "Client", wanted: Wanted, selector: str, all_namespaces: bool) -> list[Object]:
    if wanted.kind.lower() == _HELM:
        place = None if all_namespaces else wanted.namespace or client.namespace
        return await _releases(LiveSource(client).reader(), wanted, place)
    resources = list(dict.fromkeys([await client.find(each.kind) for each in wanted.by_kind()]))
    namespaced = not all_namespaces and any(resource.namespaced for resource in resources)
    namespace = (wanted.namespace or client.namespace) if namespaced else None
    found = [obj for resource in resources for obj in await _read(client, resource, namespace, wanted.name, selector)]
    if not found:
        what = " or ".join(resource.kind + (f"/{wanted.name}" if wanted.name else "") for resource in resources)
        what += " that matches the selector" if selector else ""
        where = (
            f"namespace {namespace}; check the name, or look elsewhere with -n or -A" if namespace else "the cluster"
        )
        raise SetupError(f"there is no {what} in {where}")
    return unambiguous(found, wanted)


async def _read(
    client: "Client", resource: "ApiResource", namespace: str | None, name: str, labels: str
) -> list[Object]:
    namespace = namespace if resource.namespaced else None
    if name and (namespace or not resource.namespaced):
        obj = await client.get(resource, name, namespace=namespace)
        return [obj] if obj else []
    fields = {"metadata.name": name} if name else None
    is_judged_by_its_content = resource.kind == "Namespace" or resource.kind.endswith("WebhookConfiguration")
    bare = not kind_of(resource).has_status and not is_judged_by_its_content
    return await client.list(resource, namespace=namespace, labels=labels, fields=fields, metadata_only=bare)


async def _survey_cluster(
    client: "Client", namespace: str | None, requirements: Sequence[Requirement], scope: Scope, strict: bool
) -> Diagnosis:
    await client.resources()  # With no cluster to ask, this is the error; a listing would only note it.
    listing = await Listing.read(client, namespace)
    objects = list(listing.snapshot.objects)
    if not objects and (refusal := next((each for each in listing.unseen if each.kind == POD.name), None)):
        raise SetupError(f"nothing could be read: {refusal.message}")
    objects += await _leaving_namespaces(listing) + await pending_releases(listing.reader(), namespace)
    objects = [*_matching(objects, requirements)]
    if not objects:
        empty = ObjectRef(api_version="v1", kind="Namespace", name=namespace or "")
        return _with_unseen(lone_diagnosis(empty, "ready", "Empty", "nothing in it has a status"), listing.unseen)
    return _with_unseen(
        worst_first(await survey(objects, listing.snapshot, listing, scope=scope, strict=strict)), listing.unseen
    )


async def _leaving_namespaces(listing: Listing) -> list[Object]:
    """Return the surveyed namespaces that are being deleted. Someone who may not read them is spared a warning."""
    reader = LiveReader(listing)
    if listing.namespace is None:
        namespaces = await reader.listed(_NAMESPACE, None) or []
    else:
        found = await reader.fetch([Address(_NAMESPACE, None, listing.namespace)])
        if None in found.values():
            raise SetupError(f"there is no namespace {listing.namespace}; `kubectl get namespaces` lists them")
        namespaces = [obj for obj in found.values() if obj]
    return [obj for obj in namespaces if value_at(obj, "metadata", "deletionTimestamp")]


def _with_unseen(diagnosis: Diagnosis, unseen: Iterable[Unseen]) -> Diagnosis:
    return replace(diagnosis, unseen=tuple(dict.fromkeys([*diagnosis.unseen, *unseen])))
