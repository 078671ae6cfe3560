"""From what the API server could not call, a webhook or an aggregated API, to the pods that should have answered."""

import re

from upwell.diagnose.edges.edge import Edge, Walk, one_by_one
from upwell.diagnose.edges.services import follow_to_service
from upwell.diagnose.finding import Finding
from upwell.diagnose.sources.source import Kind
from upwell.healthcheck.signals import signals_at
from upwell.healthcheck.verdict import Flag
from upwell.objects.fields import map_at, maps_at, text_at

_API_SERVICE = Kind("apiregistration.k8s.io/v1", "APIService", namespaced=False)
_CONFIGURATIONS = tuple(
    ("admissionregistration.k8s.io", f"{each}WebhookConfiguration") for each in ("Mutating", "Validating")
)
# How the API server reports an admission or a conversion webhook that it could not reach.
_FAILED_CALL = re.compile(r"webhook.{0,300}?https://([a-z0-9-]{1,63})\.([a-z0-9-]{1,63})\.svc\b")
_UNSERVED = re.compile(r"unable to handle the request|unable to retrieve the complete list|stale GroupVersion")


async def _follow_failed_call(walk: Walk, caller: Finding) -> None:
    # A Deployment repeats the error of its ReplicaSet, which is the one that called.
    is_echo = any(_FAILED_CALL.search(each.message) for each in caller.below)
    if not is_echo and (called := _FAILED_CALL.search(caller.full_message)):
        await follow_to_service(walk, caller, called[2], called[1], "the error of a webhook")


async def _follow_webhooks(walk: Walk, configuration: Finding) -> None:
    for webhook in maps_at(configuration.obj, "webhooks"):
        name, target = text_at(webhook, "name"), map_at(webhook, "clientConfig", "service")
        place = text_at(target, "namespace"), text_at(target, "name")
        service = all(place) and await follow_to_service(walk, configuration, *place, "webhooks.clientConfig")
        # One that fails open leaves the verdict as it is, so that its failure counts as hidden.
        if service and service.verdict != "ready" and text_at(webhook, "failurePolicy") != "Ignore":
            message = f'webhook "{name}" cannot answer, so the requests that it matches are refused'
            configuration.revise("progressing", "WebhookNotReady", message, Flag.DERIVED)


async def _follow_unserved(walk: Walk, finding: Finding) -> None:
    said = _all_that_it_says(finding)
    for api in await walk.reader.select(_API_SERVICE, None) or ():
        group = text_at(api, "spec", "group")
        # `custom.metrics.k8s.io` is not `metrics.k8s.io`; and after a verb, a resource comes before the group.
        mention = rf"(?<![\w.-]){re.escape(group)}/|\(\w+ [\w-]+\.{re.escape(group)}\b"
        if group and re.search(mention, said) and walk.graph.judge(api).verdict != "ready":
            walk.graph.add(finding, api)


def _all_that_it_says(finding: Finding) -> str:
    conditions = signals_at(map_at(finding.obj, "status")) if finding.kind == ("", "Namespace") else []
    return " ".join([finding.full_message, *(each.message for each in conditions if each.holds)])


FAILED_WEBHOOK_CALL = Edge(lambda each: each.verdict in ("failing", "terminating"), one_by_one(_follow_failed_call))
WEBHOOKS = Edge(
    lambda each: each.kind in _CONFIGURATIONS and each.verdict == "ready" and not each.parent,
    one_by_one(_follow_webhooks),
)
UNSERVED_API = Edge(lambda each: _UNSERVED.search(_all_that_it_says(each)) is not None, one_by_one(_follow_unserved))
