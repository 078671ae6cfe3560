"""What a walk may do: for a user, who asks with their own rights, and for an operator."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from upwell.diagnose.edges import (
    api_extensions,
    calls,
    deletion,
    inventories,
    named,
    node_agents,
    nodes,
    owners,
    releases,
    routes,
    services,
)
from upwell.diagnose.edges.edge import Edge, Rights, Walk
from upwell.diagnose.evidence import claims, cron_jobs, events, kills, logs, past_pods, ready_workloads, statusless
from upwell.diagnose.finding import Finding
from upwell.diagnose.sources.owners import CRON_JOB
from upwell.diagnose.sources.source import Address, Reader
from upwell.diagnose.wording import SteadyWording, Wording
from upwell.healthcheck import DEFAULT_RULES, HealthRules, follows_contract, is_built_in
from upwell.objects.fields import list_at

Enricher = Callable[[Sequence[Finding], Reader], Awaitable[None]]


@dataclass(frozen=True, kw_only=True, slots=True)
class Scope:
    """The edges that a walk follows, in their order, and the limits that it keeps."""

    checks: tuple[Edge, ...]
    """For every object, ready or not. They may correct its verdict."""
    edges: tuple[Edge, ...]
    """For each object that the walk goes below."""
    last: tuple[Edge, ...]
    """For all that was found, when no edge leads further."""
    may_read: Callable[[Finding, Address], bool]
    """Whether an object that a finding names may be read."""
    may_hide_failure: Callable[[Finding], bool]
    """Whether to go below an object that is ready."""
    goes_below: Callable[[Finding], bool]
    """Whether to go below an object that is not."""
    wording: Wording
    add_logs: Enricher
    """What `enrich` is where logs may be read."""
    rules: HealthRules = DEFAULT_RULES
    enrich: Enricher | None = None
    """Adds to the root causes, once they are chosen and before they are redacted."""
    follow_calls: Callable[[Walk, Finding], Awaitable[str]] | None = None
    """Goes on from a root cause by what its log says. It returns a note for the deeper cause, if it found a way."""

    def assuming_ready(self) -> "Scope":
        """Return this scope, taking a target with no status for ready unless something shows that it will get one."""
        at = self.checks.index(statusless.ASSUME_FOR_CHILDREN)
        return replace(self, checks=(*self.checks[:at], statusless.ASSUME_FOR_TARGET, *self.checks[at:]))

    @property
    def rights(self) -> Rights:
        """What the edges read below each built-in kind."""
        merged: dict[tuple[str, str], dict[str, tuple[str, ...]]] = {}
        for edge in (*self.checks, *self.edges, *self.last):
            for kind, reads in edge.rights.items():
                for below, verbs in reads.items():
                    known = merged.setdefault(kind, {}).get(below, ())
                    merged[kind][below] = tuple(dict.fromkeys((*known, *verbs)))
        return merged


def _may_hide_failure(finding: Finding) -> bool:
    if finding.verdict != "ready":
        return False
    if finding.kind == CRON_JOB:
        return bool(list_at(finding.obj, "status", "active"))  # A run that can never start is active for ever.
    return not is_built_in(finding.obj) and not follows_contract(finding.obj)


def _is_in_own_namespace(referrer: Finding, address: Address) -> bool:
    is_secret = (address.kind.group, address.kind.name) == ("", "Secret")
    return not is_secret and address.namespace is not None and address.namespace == referrer.object.namespace


USER = Scope(
    checks=(
        statusless.NO_STATUS_DECLARED,
        statusless.ASSUME_FOR_CHILDREN,
        ready_workloads.PODS_OF_READY,
        services.SERVICE_PODS,
        routes.BACKENDS,
        api_extensions.WEBHOOKS,
        nodes.DRAIN_BLOCKERS,
        nodes.STRICT_BUDGET,
        nodes.NODE_PROBLEMS,
        ready_workloads.RECENT_MEMORY_KILL,
        cron_jobs.REFUSED_RUNS,
        cron_jobs.SKIPPED_RUNS,
        releases.RELEASE_WORKLOADS,
        named.STORED_LEAVES,
    ),
    edges=(
        events.WARNINGS,
        kills.KILLS,
        claims.PENDING_CLAIM,
        owners.OWNED,
        past_pods.EVICTIONS,
        past_pods.DELETED_PODS,
        named.REFERENCES,
        named.MENTIONS,
        routes.GATEWAYS,
        inventories.INVENTORY,
        releases.CHART_WORKLOADS,
        nodes.UNUSABLE_NODES,
        node_agents.PLUGINS,
        owners.BLOCKED_UPDATE,
        owners.LEAVING_PODS,
        deletion.NAMESPACE_CONTENTS,
        deletion.NAMESPACE_CONDITIONS,
        deletion.CLAIM_USERS,
        deletion.BUDGET_PODS,
        api_extensions.FAILED_WEBHOOK_CALL,
        api_extensions.UNSERVED_API,
    ),
    last=(releases.RELEASE_VERDICT, inventories.RESOURCE_MESSAGES, named.MISSING),
    may_read=lambda referrer, address: True,
    may_hide_failure=_may_hide_failure,
    # A stored tree is all that fails. Only the objects that it names can add depth.
    goes_below=lambda finding: not (finding.verdict == "failing" and follows_contract(finding.obj)),
    wording=Wording(),
    add_logs=logs.add_logs,
    follow_calls=calls.follow_calls,
)
"""Everything that can be read."""

OPERATOR = Scope(
    checks=(statusless.NO_STATUS_SERVED, statusless.NO_STATUS_DECLARED, ready_workloads.PODS_OF_READY),
    edges=(
        events.WARNINGS_OF_WAITING,
        kills.KILLS_BY_SPEC,
        owners.OWNED,
        past_pods.EVICTIONS,
        past_pods.DELETED_PODS,
        named.REFERENCES,
        owners.BLOCKED_UPDATE,
        owners.LEAVING_PODS,
        deletion.NAMESPACE_CONDITIONS,
    ),
    last=(named.MISSING_FOR_CUSTOM_KINDS,),
    may_read=_is_in_own_namespace,
    may_hide_failure=lambda finding: False,
    goes_below=lambda finding: not follows_contract(finding.obj),
    wording=SteadyWording(),
    add_logs=logs.add_steady_logs,
)
"""An operator looks with its own rights and writes where others read (guarantee 7). So it follows only owners and
references within a namespace, never to a Secret, and asks nothing about an object that keeps the contract."""
