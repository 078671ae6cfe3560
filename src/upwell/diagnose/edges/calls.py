"""From a container that says it cannot reach a host to the Service of that name, if that cannot answer."""

import re
from collections.abc import Iterator

from upwell.diagnose.edges.edge import Walk
from upwell.diagnose.edges.services import SERVICE, follow_to_service
from upwell.diagnose.finding import Finding
from upwell.healthcheck.verdict import Flag
from upwell.objects.fields import Object, map_at, maps_at, text_at
from upwell.objects.selectors import parse_selector, selector_of

_MAX_HOSTS = 5
_UNANSWERED = re.compile(
    r"refused|timed ?out|timeout|no route|no response|unreach|unavailable|waiting for"
    r"|(?:not|n't|to) (?:be )?(?:connect|reach|establish)",
    re.IGNORECASE,
)
_UNRESOLVED = re.compile(
    r"no such host|not known|UnknownHost|ENOTFOUND|NXDOMAIN|bad address|host not found|(?:resolve|translate) host",
    re.IGNORECASE,
)
_NAME = r"[a-z0-9][a-z0-9.-]{0,252}+"
# Only where a host stands: a Service may be called `server` or `database`, as words in the sentence are.
_HOST = re.compile(
    rf"""(?://|@|(?<!\w)["']|host=|host\ \(|lookup\ |ENOTFOUND\ |UnknownHostException:\ |[Ww]aiting\ for\ )
        ({_NAME})(?![\w=])
      | (?<![\w.-])({_NAME})(?::\d|/[\d<]|\ port\ \d)""",
    re.VERBOSE,
)
_NUMBERED = re.compile(r".+-\d+")


async def follow_calls(walk: Walk, pod: Finding) -> str:
    """Put below `pod` the first Service that it has called in vain, and return a note with its own words for that."""
    if not pod.container or Flag.OUT_OF_MEMORY in pod.flags:
        return ""
    lines = [*(pod.log.lines if pod.log else ()), pod.message]
    calls = {host: line for line in reversed(lines) for host in _hosts(line)}
    for host, line in [*calls.items()][:_MAX_HOSTS]:
        service = await _service_at(walk, host, pod.object.namespace or "")
        if service and _may_explain(service, pod, line) and await _cannot_answer(walk, pod, service):
            return f"{pod.object} cannot reach Service/{text_at(service, 'metadata', 'name')}: {line}"
    return ""


def _hosts(line: str) -> Iterator[str]:
    if _UNANSWERED.search(line) or _UNRESOLVED.search(line):
        hosts = ((found[1] or found[2]).rstrip(".") for found in _HOST.finditer(line))
        yield from (host for host in hosts if not host.isdecimal())  # That is a part of a date or a time.


async def _service_at(walk: Walk, host: str, own_namespace: str) -> Object | None:
    for namespace, name in _places(host, own_namespace):
        for obj in await walk.reader.select(SERVICE, namespace) or ():
            if name in (text_at(obj, "metadata", "name"), text_at(obj, "spec", "clusterIP")):
                return obj
    return None


def _places(host: str, own_namespace: str) -> Iterator[tuple[str | None, str]]:
    """Yield each namespace in which `host` may be, with the Service's name or address. None stands for any."""
    labels = host.split(".")
    if all(map(str.isdecimal, labels)):
        if len(labels) == 4 and host not in ("127.0.0.1", "0.0.0.0"):
            yield from ((own_namespace, host), (None, host))  # The user may have rights only in their own.
    elif "svc" in labels[2:]:
        at = labels.index("svc", 2)
        yield labels[at - 1], labels[at - 2]
    else:
        # One pod of a StatefulSet has its name before its Service's.
        for rest in (labels, labels[1:]) if _NUMBERED.fullmatch(labels[0]) else (labels,):
            if len(rest) in (1, 2):
                yield (rest[1] if rest[1:] else own_namespace), rest[0]


def _may_explain(service: Object, pod: Finding, line: str) -> bool:
    # Only a headless Service loses its name with its pods.
    if not (selector := selector_of(service)) or (
        _UNRESOLVED.search(line) and text_at(service, "spec", "clusterIP") != "None"
    ):
        return False
    is_beside = text_at(service, "metadata", "namespace") == pod.object.namespace
    labels = map_at(pod.obj, "metadata", "labels")
    return not (is_beside and all(each.holds(labels) for each in parse_selector(selector)))  # Its own peers.


async def _cannot_answer(walk: Walk, pod: Finding, obj: Object) -> bool:
    place = text_at(obj, "metadata", "namespace"), text_at(obj, "metadata", "name")
    if not (service := await follow_to_service(walk, pod, *place, "its log")):
        return False
    # A call that failed settles what was only suspect.
    service.flags -= {Flag.NO_MATCH}
    if service.cautions and len(service.cautions) == len(maps_at(obj, "spec", "ports")) and pod.verdict == "failing":
        suspect = service.cautions[0]
        service.revise("failing", suspect.reason, suspect.message)
        service.remedy = suspect.remedy
    if service.verdict == "ready" or service.reason == "AddressPending":
        pod.below.remove(service)
    return service in pod.below
