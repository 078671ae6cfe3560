"""Following what an object names: in its spec, its status, its message or its stored failure."""

from collections.abc import Sequence

from upwell.diagnose.edges.edge import Edge, Need, Walk, add_missing
from upwell.diagnose.edges.references import Reference, mentions, owner_addresses, references
from upwell.diagnose.finding import Finding
from upwell.diagnose.graph import MAX_LEVELS, Identity, identity, says_nothing
from upwell.diagnose.sources.source import Address, Kind
from upwell.healthcheck import is_built_in
from upwell.healthcheck.verdict import Flag, flags_of
from upwell.objects.fields import Object, group_kind, text_at, value_at
from upwell.status.cause import ObjectRef


async def _follow_references(walk: Walk, level: Sequence[Finding]) -> None:
    catalog = await walk.reader.catalog()
    await follow(walk, [(finding, each) for finding in level for each in references(finding.obj, catalog)])


async def _follow_mentions(walk: Walk, level: Sequence[Finding]) -> None:
    catalog = await walk.reader.catalog()
    await follow(walk, [(it, each) for it in level for each in mentions(it.obj, it.message, catalog)])


async def follow(walk: Walk, named: Sequence[tuple[Finding, Reference]]) -> None:
    """Put each object below the finding that names it. One without a status is looked for only if it may be missed."""
    named = [(finding, reference) for finding, reference in named if walk.may_read(finding, reference.address)]
    found = await walk.reader.fetch({each.address for _, each in named if each.address.kind.has_status})
    for finding, (address, field, need) in named:
        if obj := found.get(address):
            await _add(walk, finding, obj)
        elif need != "optional" and (address in found or not address.kind.has_status):
            walk.needs.append(Need(finding, address, field, need == "input-or-output", address in found))


async def _add(walk: Walk, referrer: Finding, obj: Object) -> None:
    if group_kind(obj) == ("", "Secret"):
        walk.redactor.add_secret(obj)
        return
    state = walk.graph.judge(obj)
    if says_nothing(state) and not is_built_in(obj):
        return
    if referrer.kind == ("", "Pod") and _is_spared(referrer.obj, flags_of(state)):
        return
    ends_here = state.verdict == "ready" and not walk.seeks_hidden
    # A pod's node is below it even if it owns the pod, as it does a static one.
    if ends_here or group_kind(obj) == ("", "Node") or identity(obj) not in await _owners(walk, referrer):
        walk.graph.add(referrer, obj)


def _is_spared(pod: Object, node_flags: frozenset[Flag]) -> bool:
    """Whether the fault of its node is not one that harms `pod`."""
    if Flag.NO_NETWORK in node_flags:
        return value_at(pod, "spec", "hostNetwork") is True
    is_evicted = text_at(pod, "status", "reason") == "Evicted" and "node" in text_at(pod, "status", "message").lower()
    return Flag.PRESSURE in node_flags and not is_evicted


async def _owners(walk: Walk, finding: Finding) -> set[Identity]:
    """Return the owners of `finding` at any distance, as far as they can be read."""
    catalog, owners, generation = await walk.reader.catalog(), set[Identity](), [finding.obj]
    for _ in range(MAX_LEVELS):
        addresses = {address for obj in generation for address in owner_addresses(obj, catalog)}
        found = await walk.reader.fetch([each for each in addresses if walk.may_read(finding, each)])
        generation = [obj for obj in found.values() if obj and identity(obj) not in owners]
        if not generation:
            break
        owners.update(map(identity, generation))
    return owners


async def _deepen_stored(walk: Walk, level: Sequence[Finding]) -> None:
    leaves = {
        leaf: _address(leaf.object)
        for finding in level
        for leaf in finding.reachable()
        # A leaf that only inherits its object is already that object's own word.
        if not leaf.below and leaf.stored and leaf.stored.object not in (None, finding.object)
    }
    found = await walk.reader.fetch([each for each in leaves.values() if each.kind.name != "Secret"])
    for leaf, address in leaves.items():
        if obj := found.get(address):
            walk.graph.deepen(leaf, obj)


async def _blame_missing(walk: Walk, referrers: Sequence[Finding]) -> None:
    """Make a cause of each required object that does not exist, if nothing else is failing."""
    top, unready = walk.graph.top, set(referrers)
    needs = [need for need in walk.needs if need.referrer in unready and not _awaits_output(need)]
    if not needs or top.kind == ("", "Namespace") or any(each.verdict == "failing" for each in top.reachable()):
        return
    found = await walk.reader.fetch({need.address for need in needs if not need.is_known_missing})
    blamed: dict[Address, Finding] = {}
    for referrer, address, field, _, is_known_missing in needs:
        if address in blamed:
            referrer.below.append(blamed[address])
        elif is_known_missing or found.get(address, True) is None:
            blamed[address] = add_missing(referrer, address, field)


def _awaits_output(need: Need) -> bool:
    return need.may_be_output and any(each.verdict != "ready" for each in need.referrer.below)


def _is_custom(finding: Finding) -> bool:
    return not is_built_in(finding.obj)


def _address(ref: ObjectRef) -> Address:
    return Address(Kind(ref.api_version, ref.kind, ref.namespace is not None), ref.namespace, ref.name)


REFERENCES = Edge(
    lambda _: True,
    _follow_references,
    {
        ("", "Pod"): {"v1/PersistentVolumeClaim": ("get", "list")},
        ("apps", "StatefulSet"): {"v1/Service": ("get",)},
        ("networking.k8s.io", "Ingress"): {"v1/Service": ("get", "list")},
    },
)
MENTIONS = Edge(_is_custom, _follow_mentions)
STORED_LEAVES = Edge(lambda finding: finding.has_stored_causes, _deepen_stored)
MISSING_FOR_CUSTOM_KINDS = Edge(lambda finding: finding.verdict != "ready" and _is_custom(finding), _blame_missing)
"""Enough for an operator: the controller of a built-in kind says in an Event what it misses."""
MISSING = Edge(
    lambda finding: finding.verdict != "ready" and (_is_custom(finding) or finding.verdict != "terminating"),
    _blame_missing,
)
