"""From a pod that no node takes to the nodes, and from a node that is being drained to the budgets in the way."""

import re

from upwell.diagnose.edges.edge import Edge, Walk, one_by_one
from upwell.diagnose.finding import Finding
from upwell.diagnose.sources.source import NODE, Kind
from upwell.healthcheck.heuristics.words import tone_of_type
from upwell.healthcheck.signals import signals_at
from upwell.healthcheck.verdict import Flag
from upwell.objects.fields import Object, count_at, entries_at, int_at, map_at, maps_at, text_at, value_at
from upwell.objects.selectors import selector_of
from upwell.status.cause import ObjectRef
from upwell.status.text import legal_reason

BUDGET = Kind("policy/v1", "PodDisruptionBudget")

# The scheduler counts the nodes that it turned down for each reason; after that it reports on preemption.
_REFUSAL = re.compile(r"(?:: |, )\d+ (?=[A-Za-z])(.*?)(?=, \d+ |\. |\.?$)")
_PROBLEM = re.compile(r"Deadlock|Read[Oo]nly|Problem$|^Frequent")
_OWN_TAINT = "node.kubernetes.io/"


async def _follow_nodes(walk: Walk, pod: Finding) -> None:
    """Blame the nodes if every one that the pod could use is down, short of something or cordoned."""
    refusals = _REFUSAL.findall(pod.message.partition("preemption:")[0])
    is_about_state = [("taint" in each or "unschedulable" in each) for each in refusals]
    wanted = entries_at(pod.obj, "spec", "nodeSelector")
    if not any(is_about_state) or not (wanted or all(is_about_state)):
        return
    nodes = [
        node
        for node in await walk.reader.select(NODE, None) or ()
        if all(map_at(node, "metadata", "labels").get(key) == value for key, value in wanted)
        and _is_open_to(node, pod.obj)
    ]
    failing = [node for node in nodes if walk.graph.judge(node).verdict == "failing"]
    cordoned = [node for node in nodes if value_at(node, "spec", "unschedulable") is True and node not in failing]
    if len(failing) + len(cordoned) < len(nodes):
        return
    walk.graph.add_all(pod, failing)
    for node in cordoned:
        found = pod.add_below(ObjectRef.of(node), "failing", "Cordoned", "it is cordoned, so it takes no new pods")
        found.obj, found.remedy = node, ("uncordon", found.object.name)


def _is_open_to(node: Object, pod: Object) -> bool:
    """Whether `pod` tolerates the taints that people have put on `node`, as far as their keys tell."""
    tolerated = {text_at(each, "key") for each in maps_at(pod, "spec", "tolerations")}
    keys = (
        text_at(each, "key") for each in maps_at(node, "spec", "taints") if each.get("effect") != "PreferNoSchedule"
    )
    return "" in tolerated or all(key in tolerated or key.startswith(_OWN_TAINT) for key in keys)


async def _follow_budgets(walk: Walk, node: Finding) -> None:
    # A node that is only cordoned may not be meant to be drained.
    flags = () if node.verdict == "terminating" else (Flag.CAUTION,)
    for budget in await walk.reader.select(BUDGET, None) or ():
        if int_at(budget, "status", "disruptionsAllowed") != 0 or not (selector := selector_of(budget)):
            continue
        ref = ObjectRef.of(budget)
        pods = await walk.reader.pods(ref.namespace or "", selector) or []
        here = sorted(text_at(pod, "metadata", "name") for pod in pods if _would_be_evicted(pod, node.object.name))
        if here:
            message = (
                f"it allows 0 disruptions ({_allowance(budget)}), so pod {here[0]} cannot be evicted from {node.object}"
            )
            found = node.add_below(ref, "failing", "BlocksDrain", message, *flags)
            found.obj = budget
            if not flags:
                walk.graph.add_all(found, [pod for pod in pods if walk.graph.judge(pod).verdict == "failing"])


def _would_be_evicted(pod: Object, node: str) -> bool:
    stays = any(each.get("kind") in ("DaemonSet", "Node") for each in maps_at(pod, "metadata", "ownerReferences"))
    return text_at(pod, "spec", "nodeName") == node and text_at(pod, "status", "phase") == "Running" and not stays


async def _caution_of_problems(walk: Walk, node: Finding) -> None:
    """A problem detector adds conditions of its own, and leaves the node Ready."""
    for each in signals_at(map_at(node.obj, "status")):
        if each.holds and (tone_of_type(each.type) == "bad" or _PROBLEM.search(each.type)):
            found = node.add_below(node.object, "failing", legal_reason(each.type), each.text, Flag.CAUTION)
            found.obj = node.obj


async def _caution_of_budget(walk: Walk, budget: Finding) -> None:
    message = (
        f"it allows 0 disruptions though all its pods are healthy ({_allowance(budget.obj)}), so every drain hangs"
    )
    budget.add_below(budget.object, "failing", "NoDisruptionsAllowed", message, Flag.CAUTION).obj = budget.obj


def _allowance(budget: Object) -> str:
    return (
        f"{count_at(budget, 'status', 'currentHealthy')} healthy, {count_at(budget, 'status', 'desiredHealthy')} needed"
    )


def _never_allows(finding: Finding) -> bool:
    if finding.kind != (BUDGET.group, BUDGET.name) or finding.verdict != "ready":
        return False
    status = map_at(finding.obj, "status")
    return 0 < count_at(status, "expectedPods") <= count_at(status, "desiredHealthy")


def _is_drained(finding: Finding) -> bool:
    if finding.kind != ("", "Node") or (finding.parent and finding.parent.kind == ("", "Pod")):
        return False
    return finding.verdict == "terminating" or value_at(finding.obj, "spec", "unschedulable") is True


UNUSABLE_NODES = Edge(
    lambda each: each.kind == ("", "Pod") and each.reason == "Unschedulable", one_by_one(_follow_nodes)
)
DRAIN_BLOCKERS = Edge(_is_drained, one_by_one(_follow_budgets))
NODE_PROBLEMS = Edge(
    lambda each: each.kind == ("", "Node") and each.verdict == "ready" and not each.parent,
    one_by_one(_caution_of_problems),
)
STRICT_BUDGET = Edge(_never_allows, one_by_one(_caution_of_budget))
