"""Gateway API's conventions: a route hears from each of its parents, and a Gateway reports on each listener."""

from upwell.healthcheck.constructors import failing, progressing
from upwell.healthcheck.heuristics.reading import Reading
from upwell.healthcheck.heuristics.words import tone
from upwell.healthcheck.signals import signals_at
from upwell.healthcheck.verdict import Health
from upwell.objects.fields import Object, maps_at, text_at


def broken_listener(reading: Reading) -> Health | None:
    """Return the failure of a listener. A Gateway stays `Accepted` and `Programmed` while any other one works."""
    for listener in maps_at(reading.status, "listeners"):
        for each in signals_at(listener):
            is_refused = each.type == "Programmed" and each.holds is False and tone(each.reason) == "bad"
            if is_refused or (each.type == "Conflicted" and each.holds):
                return failing(each.reason or each.type, f'listener "{text_at(listener, "name")}": {each.text}')
    return None


def unusable_address(reading: Reading) -> Health | None:
    """Return the failure of a Gateway that asks for an address which it cannot have."""
    return next((each.as_failure() for each in reading.signals if each.reason == "AddressNotUsable"), None)


def silent_parent(reading: Reading) -> Health | None:
    """Return `progressing` if a route names a parent that has not reported on it."""
    silent = silent_parents(reading.obj) if "parents" in reading.status else []
    if not silent:
        return None
    parent = f'{text_at(silent[0], "kind") or "Gateway"} "{text_at(silent[0], "name")}"'
    return progressing("ParentNotReported", f"no controller has accepted it for {parent}")


def silent_parents(route: Object) -> list[Object]:
    """Return the `parentRefs` for which the status has no entry. A controller reports only on its own parents."""
    namespace = text_at(route, "metadata", "namespace")

    def place(ref: object) -> tuple[str, str, str]:
        return text_at(ref, "kind") or "Gateway", text_at(ref, "namespace") or namespace, text_at(ref, "name")

    reported = {place(each.get("parentRef")) for each in maps_at(route, "status", "parents")}
    return [ref for ref in maps_at(route, "spec", "parentRefs") if place(ref) not in reported]
