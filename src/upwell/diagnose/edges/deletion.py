"""What holds up a deletion or a disruption."""

from upwell.diagnose.edges.edge import Edge, Walk, of_kind, one_by_one
from upwell.diagnose.edges.references import claims_of
from upwell.diagnose.finding import Finding
from upwell.healthcheck.verdict import Flag
from upwell.objects.fields import maps_at, text_at
from upwell.objects.selectors import selector_of
from upwell.status.text import legal_reason

_NAMESPACE = ("", "Namespace")


async def _follow_contents(walk: Walk, namespace: Finding) -> None:
    walk.graph.add_all(namespace, await walk.reader.contents(namespace.object.name))


async def _explain_namespace(walk: Walk, namespace: Finding) -> None:
    """Give a terminating namespace, in which nothing was found, the words of its own conditions."""
    holding = [each for each in maps_at(namespace.obj, "status", "conditions") if each.get("status") in ("True", True)]
    holding.sort(key=lambda each: not text_at(each, "type").endswith("Failure"))
    if holding and all(each.rank < namespace.rank for each in namespace.below):
        message = "; ".join(text_at(each, "message") or text_at(each, "reason") for each in holding)
        namespace.revise(namespace.verdict, legal_reason(text_at(holding[0], "type")), message)


async def _note_claim_users(walk: Walk, claim: Finding) -> None:
    pods = await walk.reader.pods(claim.object.namespace or "", "") or ()
    users = sorted(text_at(pod, "metadata", "name") for pod in pods if claim.object.name in claims_of(pod))
    if users:
        more = f" and {len(users) - 1} more" if len(users) > 1 else ""
        claim.notes.append(f"it stays for as long as pod {users[0]}{more} mounts it")


async def _follow_budget(walk: Walk, budget: Finding) -> None:
    if selector := selector_of(budget.obj):
        pods = await walk.reader.pods(budget.object.namespace or "", selector)
        walk.graph.add_all(budget, pods or ())
        if pods == [] and budget.verdict == "progressing" and Flag.NO_STATUS not in budget.flags:
            budget.revise("ready", "", "")  # With no pods it protects nothing, and holds up nothing.


NAMESPACE_CONTENTS = Edge(of_kind(_NAMESPACE), one_by_one(_follow_contents))
NAMESPACE_CONDITIONS = Edge(of_kind(_NAMESPACE), one_by_one(_explain_namespace))
CLAIM_USERS = Edge(
    lambda finding: finding.kind == ("", "PersistentVolumeClaim") and finding.verdict == "terminating",
    one_by_one(_note_claim_users),
)
BUDGET_PODS = Edge(of_kind(("policy", "PodDisruptionBudget")), one_by_one(_follow_budget))
