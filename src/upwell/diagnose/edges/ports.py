"""Whether a Service's pods offer the ports that it sends to. Pure."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from upwell.objects.fields import Object, int_at, maps_at, text_at, value_at

_MAX_PODS = 20  # The pods of one Service are of few templates.
_LISTENS = re.compile(r"PORT$|LISTEN|BIND")
_PROBES = ("readinessProbe", "livenessProbe", "startupProbe")


class PortFault(NamedTuple):
    """A port of a Service that leads nowhere."""

    message: str
    is_certain: bool
    """A name that no pod has gives no endpoints. A number is only suspect: a program can listen on any."""


class _Port(NamedTuple):
    name: str
    number: int | None
    protocol: str

    def __str__(self) -> str:
        return f"{self.number}/{self.protocol}" + (f" ({self.name})" if self.name else "")


def port_faults(service: Object, pods: Sequence[Object]) -> list[PortFault]:
    """Return what is wrong with each port of `service` that none of `pods` offers."""
    specs = [
        (pod, each)
        for pod in pods[:_MAX_PODS]
        for key in ("containers", "initContainers")
        for each in maps_at(pod, "spec", key)
    ]
    offered = [*dict.fromkeys(_offered(port) for _, spec in specs for port in maps_at(spec, "ports"))]
    targets = [(port, _target(port)) for port in maps_at(service, "spec", "ports")]
    unused = [each for each in offered if not any(_serves(each, target) for _, target in targets)]
    has = f"they declare {', '.join(map(str, offered))}" if offered else "they declare no ports"
    faults = []
    for port, target in targets if specs else ():
        if any(_serves(each, target) for each in offered):
            continue
        goes = f"port {port.get('port')} goes to {target.name or target.number}/{target.protocol}"
        if target.name:
            faults.append(PortFault(f"{goes}, which no selected pod offers, so it has no endpoints: {has}", True))
        elif any(each.number == target.number for each in offered) or (unused and _is_undeclared(target, pods)):
            faults.append(PortFault(f"{goes}, which no selected pod declares: {has}", False))
    return faults


def _is_undeclared(target: _Port, pods: Sequence[Object]) -> bool:
    """Whether the pods list their ports, and mention this one nowhere: not in a probe, a flag or a variable."""
    mention = re.compile(rf"(?<!\d){target.number}(?!\d)")
    for pod in pods[:_MAX_PODS]:
        containers = maps_at(pod, "spec", "containers")
        texts = (str(value_at(each, key)) for each in containers for key in ("command", "args", *_PROBES))
        if not (containers and containers[0].get("ports")) or any(map(mention.search, texts)):
            return False
        listens = (
            each for spec in containers for each in maps_at(spec, "env") if _LISTENS.search(text_at(each, "name"))
        )
        if any(mention.search(text_at(each, "value")) for each in listens):
            return False
    return True


def _offered(port: Object) -> _Port:
    return _Port(text_at(port, "name"), int_at(port, "containerPort"), text_at(port, "protocol") or "TCP")


def _target(port: Object) -> _Port:
    number = int_at(port, "targetPort")
    name = "" if number is not None else text_at(port, "targetPort")
    return _Port(name, None if name else number or int_at(port, "port"), text_at(port, "protocol") or "TCP")


def _serves(offered: _Port, target: _Port) -> bool:
    matches = offered.name == target.name if target.name else offered.number == target.number
    return matches and offered.protocol == target.protocol
