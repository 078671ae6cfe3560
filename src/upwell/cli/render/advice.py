"""The obvious next command, where there is one."""

import shlex
from collections.abc import Iterable, Iterator, Sequence

from upwell.diagnose.diagnosis import Diagnosis, culprits_of
from upwell.diagnose.edges.owners import blocks_update
from upwell.diagnose.finding import Finding
from upwell.diagnose.sources.owners import DEPLOYMENT
from upwell.diagnose.sources.source import Unseen
from upwell.healthcheck.builtin.helm import HELM_RELEASE
from upwell.healthcheck.verdict import Flag
from upwell.model.kind import english_plural
from upwell.objects.fields import count_at, map_at
from upwell.status.cause import ObjectRef

_MAX_COMMANDS = 3
_OWN_FLAGS = ("-n", "-c", "--previous", "--field-selector", "--all-namespaces", "--show-labels", "--replicas=1")
_REFUSALS = frozenset({"Forbidden", "Invalid", "KindNotServed", "NamespaceNotFound", "NotFound"})


def next_commands(diagnosis: Diagnosis, flags: Sequence[str] = ()) -> list[str]:
    """Return what to run about the first root causes. `flags` make kubectl reach the same cluster."""
    culprits = culprits_of(diagnosis)[:_MAX_COMMANDS]
    commands = [_kubectl(words, flags) for culprit in culprits for words in _steps(culprit)]
    commands += [_helm(each, flags) for culprit in culprits for each in culprit.path() if each.kind == HELM_RELEASE]
    return list(dict.fromkeys(filter(None, commands)))[:_MAX_COMMANDS]


def saving_commands(absent: Iterable[Unseen]) -> list[str]:
    """Return the commands that save what a dump lacks."""
    kinds: dict[str | None, set[str]] = {}
    for each in absent:
        kinds.setdefault(each.namespace, set()).add(
            each.kind.lower() if "." in each.kind else english_plural(each.kind)
        )
    every_kind = set[str]().union(*kinds.values())
    if len(kinds) > 1:
        words = ["get", ",".join(sorted(every_kind)), "--all-namespaces"]
    else:
        words = ["get", ",".join(sorted(every_kind)), *_in(next(iter(kinds), None))]
    command = _kubectl(words, ["-o", "yaml"]) if kinds else ""
    return [f"{command} > more.yaml"] if command else []


def _steps(culprit: Finding) -> Iterator[list[str]]:
    for finding in culprit.path():
        if blocks_update(finding):
            yield ["delete", *_named(finding.object)]
            return
    ref = culprit.object
    if culprit.kind == HELM_RELEASE:
        return
    if culprit.remedy:
        yield [*culprit.remedy, *_in(ref.namespace)]
        return
    if not (container := culprit.container):
        yield from filter(None, [_step(culprit)])
    elif not (culprit.log and culprit.log.is_from_dump):
        previous = ["--previous"] if container.previous else []
        yield ["logs", ref.name, "-c", container.name, *previous, *_in(ref.namespace)]
    if culprit.kind == ("", "Pod") and culprit.verdict == "failing":
        yield from (["rollout", "undo", *_named(each.object)] for each in culprit.path() if _has_a_way_back(each))


def _has_a_way_back(finding: Finding) -> bool:
    """Whether this is a Deployment whose earlier pods still serve, and that no controller would change again."""
    status = map_at(finding.obj, "status")
    has_old_pods = count_at(status, "replicas") > count_at(status, "updatedReplicas")
    is_managed = finding.parent or map_at(finding.obj, "metadata").get("ownerReferences")
    return finding.kind == DEPLOYMENT and has_old_pods and count_at(status, "availableReplicas") > 0 and not is_managed


def _step(culprit: Finding) -> list[str]:
    ref, reason = culprit.object, culprit.reason
    if Flag.DELETED in culprit.flags:
        return ["get", "events", "--field-selector", f"involvedObject.name={ref.name}", *_in(ref.namespace)]
    if reason == "FailedCreate" and "quota" in culprit.message:
        return ["describe", "resourcequota", *_in(ref.namespace)]
    if reason == "Unschedulable":
        return (
            ["get", "pvc", *_in(ref.namespace)] if "volumeclaim" in culprit.message.lower() else ["describe", "nodes"]
        )
    if ref.kind == "PersistentVolumeClaim" and reason in ("ProvisioningFailed", "FailedBinding"):
        return ["get", "storageclass"]
    if reason == "NoMatchingVolume":
        return ["get", "persistentvolumes,storageclasses"]
    if reason == "NotProvisioned":
        return ["get", "csidrivers,storageclasses"]
    if reason == "NotScheduled":
        return ["get", "leases", "--all-namespaces"]  # Each running scheduler renews one.
    if Flag.REPORTED in culprit.flags:
        return []  # It may never have been created.
    if reason == "NamespaceDeletionDiscoveryFailure":
        return ["get", "apiservices"]
    if culprit.verdict == "suspended" and (ref.group, ref.kind) == ("apps", "Deployment"):
        return ["rollout", "resume", *_named(ref)]
    if not culprit.obj and not culprit.stored:
        return ["get", _kind(ref), *_in(ref.namespace)] if Flag.MISSING in culprit.flags else []
    # A refused create has left nothing to describe.
    return [] if not culprit.obj and reason in _REFUSALS else ["describe", *_named(ref)]


def _kind(ref: ObjectRef) -> str:
    return f"{ref.kind.lower()}.{ref.group}" if "." in ref.group else ref.kind.lower()


def _named(ref: ObjectRef) -> list[str]:
    return [f"{_kind(ref)}/{ref.name}", *_in(ref.namespace)]


def _in(namespace: str | None) -> list[str]:
    return ["-n", namespace] if namespace else []


def _kubectl(words: Sequence[str], flags: Sequence[str]) -> str:
    return _command("kubectl", words, flags)


def _helm(release: Finding, flags: Sequence[str]) -> str:
    # A rollback would undo someone's upgrade, so it is left to whoever has seen the history.
    words = ["history", release.object.name, *_in(release.object.namespace)]
    return _command("helm", words, ["--kube-context" if flag == "--context" else flag for flag in flags])


def _command(program: str, words: Sequence[str], flags: Sequence[str]) -> str:
    """Return the command, or nothing if a name from a dump would be taken for a flag or cannot be typed."""
    if all(word.isprintable() and (word in _OWN_FLAGS or not word.startswith("-")) for word in words):
        return shlex.join([program, *words, *flags])
    return ""
