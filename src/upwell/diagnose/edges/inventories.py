"""From a GitOps object to what it has applied: its inventory, and what it says of each resource."""

from collections.abc import Iterator, Sequence

from upwell.diagnose.edges.edge import Edge, Walk, one_by_one
from upwell.diagnose.edges.named import follow
from upwell.diagnose.edges.references import Reference, is_name
from upwell.diagnose.finding import Finding
from upwell.diagnose.sources.source import Address, Catalog
from upwell.healthcheck.heuristics.words import tone
from upwell.healthcheck.verdict import Flag
from upwell.objects.fields import Object, map_at, maps_at, text_at
from upwell.status.cause import ObjectRef
from upwell.status.text import legal_reason


async def _follow_inventories(walk: Walk, level: Sequence[Finding]) -> None:
    catalog = await walk.reader.catalog()
    await follow(walk, [(finding, each) for finding in level for each in _inventory(finding.obj, catalog)])


def _inventory(obj: Object, catalog: Catalog) -> Iterator[Reference]:
    """An entry's id is `NAMESPACE_NAME_GROUP_KIND`, as in Kubernetes' cli-utils."""
    for entry in maps_at(obj, "status", "inventory", "entries"):
        parts = text_at(entry, "id").split("_")
        if len(parts) == 4 and is_name(parts[1]):
            namespace, name, group, kind = parts
            for each in catalog.get(kind.lower(), ()):
                if each.group == group and each.has_status:
                    yield Reference(Address(each, namespace or None, name), "status.inventory", "optional")


def _has_inventory(finding: Finding) -> bool:
    is_elsewhere = "kubeConfig" in map_at(finding.obj, "spec")  # What it applies is in another cluster.
    return bool(map_at(finding.obj, "status", "inventory")) and not is_elsewhere


async def _quote_resources(walk: Walk, applier: Finding) -> None:
    """Make a cause of each resource that the applier says has failed, where the resource does not say more itself."""
    read = {(each.object.kind, each.object.namespace, each.object.name): each for each in applier.below}
    for entry, reason, message, is_about_applying in _complaints(applier.obj):
        version = "/".join(filter(None, (text_at(entry, "group"), text_at(entry, "version") or "v1")))
        namespace = text_at(entry, "namespace") or None
        ref = ObjectRef(
            api_version=version, kind=text_at(entry, "kind"), namespace=namespace, name=text_at(entry, "name")
        )
        itself = read.get((ref.kind, ref.namespace, ref.name))
        # An object that could not be applied looks fine, or is not there.
        if not itself or (is_about_applying and itself.verdict == "ready"):
            found = applier.add_below(ref, "failing", legal_reason(reason), message, Flag.REPORTED)
            read[ref.kind, ref.namespace, ref.name] = found


def _complaints(obj: Object) -> Iterator[tuple[Object, str, str, bool]]:
    for entry in maps_at(obj, "status", "operationState", "syncResult", "resources"):
        states = (text_at(entry, key) for key in ("status", "hookPhase"))
        if (state := next((each for each in states if tone(each) == "bad"), "")) and text_at(entry, "message"):
            yield entry, state, text_at(entry, "message"), True
    for entry in maps_at(obj, "status", "resources"):
        state, message = text_at(entry, "health", "status"), text_at(entry, "health", "message")
        if tone(state) == "bad" and message:
            yield entry, state, message, False


INVENTORY = Edge(_has_inventory, _follow_inventories)
RESOURCE_MESSAGES = Edge(
    lambda each: each.verdict == "failing" and any(_complaints(each.obj)), one_by_one(_quote_resources)
)
