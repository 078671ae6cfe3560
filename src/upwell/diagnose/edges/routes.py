"""From an Ingress or a route to the Services that it sends to, and to the Gateways that it waits for."""

from collections.abc import Iterator
from typing import NamedTuple

from upwell.diagnose.edges.edge import Edge, Walk, add_missing, look_up, one_by_one
from upwell.diagnose.edges.services import follow_to_service
from upwell.diagnose.finding import Finding
from upwell.diagnose.sources.source import Address, Kind
from upwell.healthcheck.heuristics.gateways import silent_parents
from upwell.healthcheck.verdict import Flag
from upwell.objects.fields import Object, entries_at, group_kind, int_at, map_at, maps_at, text_at

_INGRESS = ("networking.k8s.io", "Ingress")
_GATEWAY_GROUP = "gateway.networking.k8s.io"


class Backend(NamedTuple):
    """A Service that gets traffic, at a port given by name or number, or at none."""

    namespace: str
    name: str
    port: int | str | None
    field: str


def backends(obj: Object) -> list[Backend]:
    """Return the Services to which `obj` sends traffic, if it is an Ingress or is shaped like a route."""
    found = _of_ingress(obj) if group_kind(obj) == _INGRESS else _of_route(obj)
    return [*{each[:3]: each for each in found if each.name}.values()]


def _of_ingress(ingress: Object) -> Iterator[Backend]:
    places = [("spec.defaultBackend", map_at(ingress, "spec", "defaultBackend"))]
    for rule in maps_at(ingress, "spec", "rules"):
        places += [("spec.rules", map_at(path, "backend")) for path in maps_at(rule, "http", "paths")]
    annotated = {key.rpartition("/")[2].partition(".")[2] for key, _ in entries_at(ingress, "metadata", "annotations")}
    for field, backend in places:
        name, port = text_at(backend, "service", "name"), map_at(backend, "service", "port")
        if name not in annotated:  # Some controllers take such a name for an action that the annotation defines.
            yield Backend(
                text_at(ingress, "metadata", "namespace"), name, int_at(port, "number") or text_at(port, "name"), field
            )


def _of_route(route: Object) -> Iterator[Backend]:
    refs = [
        ("spec.rules.backendRefs", ref)
        for rule in maps_at(route, "spec", "rules")
        for ref in maps_at(rule, "backendRefs")
    ]
    if text_at(route, "spec", "to", "kind"):
        refs.append(("spec.to", map_at(route, "spec", "to")))
    for field, ref in refs:
        if (text_at(ref, "group"), text_at(ref, "kind") or "Service") == ("", "Service") and int_at(ref, "weight") != 0:
            namespace = text_at(ref, "namespace") or text_at(route, "metadata", "namespace")
            yield Backend(namespace, text_at(ref, "name"), int_at(ref, "port"), field)


async def _follow_backends(walk: Walk, router: Finding) -> None:
    for backend in backends(router.obj):
        service = await follow_to_service(walk, router, backend.namespace, backend.name, backend.field)
        if not service:
            continue
        if lack := _lacking_port(service.obj, backend):
            wrong = router.add_below(router.object, "failing", "PortNotFound", f"it sends to {service.object}, {lack}")
            wrong.obj = router.obj
        if (lack or service.verdict != "ready") and router.verdict == "ready":
            router.revise("progressing", "BackendNotReady", f"{service.object} cannot answer", Flag.DERIVED)


def _lacking_port(service: Object, backend: Backend) -> str:
    ports = maps_at(service, "spec", "ports")
    if not (ports and backend.port) or text_at(service, "spec", "type") == "ExternalName":
        return ""
    # The common Ingress controllers also take a number for the port that the Service sends to.
    if any(backend.port in (port.get("port"), port.get("name"), port.get("targetPort")) for port in ports):
        return ""
    has = ", ".join(f"{port.get('port')}" + (f" ({port['name']})" if port.get("name") else "") for port in ports)
    return f"which has no port {backend.port}, but {has}"


async def _follow_parents(walk: Walk, route: Finding) -> None:
    """No controller reports on a route whose Gateway does not exist, or is not yet working."""
    for ref in silent_parents(route.obj):
        if (text_at(ref, "group") or _GATEWAY_GROUP, text_at(ref, "kind") or "Gateway") != (_GATEWAY_GROUP, "Gateway"):
            continue
        kinds = [kind for kind in (await walk.reader.catalog()).get("gateway", ()) if kind.group == _GATEWAY_GROUP]
        kind = next(iter(kinds), Kind(f"{_GATEWAY_GROUP}/v1", "Gateway"))
        address = Address(kind, text_at(ref, "namespace") or route.object.namespace, text_at(ref, "name"))
        if address.name and (gateway := await look_up(walk, address)) is not None:
            if gateway:
                walk.graph.add(route, gateway)
            else:
                add_missing(route, address, "spec.parentRefs")


def _routes(finding: Finding) -> bool:
    is_judged = finding.verdict in ("terminating", "suspended") or Flag.BY_USER in finding.flags
    return not is_judged and bool(backends(finding.obj))


BACKENDS = Edge(_routes, one_by_one(_follow_backends))
GATEWAYS = Edge(lambda each: each.verdict != "ready" and bool(silent_parents(each.obj)), one_by_one(_follow_parents))
