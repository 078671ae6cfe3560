"""The rules for a spec, and for the step to it from what runs. Pure: the CLI applies them before it writes."""

import ipaddress
import re
from collections.abc import Iterator

from upwell import Cause
from upwell.operators._shared import DNS_LABEL
from upwell.operators.cluster.kinds import (
    GROUP_LABEL,
    MAX_LABEL_LENGTH,
    Cluster,
    ClusterStatus,
    WorkerGroup,
    pending_restore,
)
from upwell.operators.cluster.provider import Problem
from upwell.operators.cluster.providers import PROVIDERS
from upwell.operators.cluster.versions import Version, wanted_release

MAX_WORKER_LAG = 2

_LABEL_WORD = r"[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?"
_LABEL_KEY = re.compile(rf"((?=[^/]{{1,253}}/){DNS_LABEL}(\.{DNS_LABEL})*/)?{_LABEL_WORD}")
_FLAG = re.compile(r"[a-z0-9][-a-z0-9]{0,127}")


def violations(cluster: Cluster, *, heading_for: str | None = None) -> list[Cause]:
    """Return one cause for each rule that the spec breaks.

    Skew is judged from the versions in the status, which run, and not from the previous spec: so two quick edits
    cannot skip a minor version, and an upgrade that never started can be taken back. `heading_for` is the version
    that a rollout under way will reach.
    """
    fields = [*_problems(cluster), *PROVIDERS[cluster.spec.provider].problems(cluster)]
    broken = [("InvalidField", f"{path}: {problem}") for path, problem in fields]
    if wanted := Version.parse(cluster.spec.kubernetes_version):
        status = cluster.status
        if pending_restore(cluster):  # What runs is about to be replaced.
            status, heading_for = ClusterStatus(), None
        running = Version.reported(status.kubernetes_version)
        broken += _control_plane_skew(wanted, running, Version.reported(heading_for))
        for group in cluster.spec.worker_node_group_configurations:
            running = Version.reported((status.worker_versions or {}).get(group.name))
            broken += (("WorkerVersionSkew", message) for message in _worker_skew(group, wanted, running))
    return [Cause(reason=reason, message=message, terminal=True) for reason, message in broken]


def _control_plane_skew(
    wanted: Version, running: Version | None, heading_for: Version | None
) -> Iterator[tuple[str, str]]:
    known = sorted(filter(None, (running, heading_for)), key=lambda version: version.series)
    if not known:
        return
    lowest, highest = known[0], known[-1]
    if wanted.major != lowest.major:
        yield "KubernetesVersionSkew", f"cannot go from {lowest} to {wanted}: the major version is fixed"
    elif wanted.minor < highest.minor:
        state = "runs" if highest is running else "is on its way to"
        yield "KubernetesVersionDowngrade", f"cannot go down to {wanted}: the control plane {state} {highest}"
    elif wanted.minor > lowest.minor + 1:
        between = Version(lowest.major, lowest.minor + 1)
        yield "KubernetesVersionSkew", f"cannot go from {lowest} to {wanted} in one step; upgrade to {between} first"


def _worker_skew(group: WorkerGroup, control_plane: Version, running: Version | None) -> Iterator[str]:
    wanted = Version.parse(group.kubernetes_version) if group.kubernetes_version else control_plane
    if wanted is None:
        return
    subject = f"worker group {group.name}"
    if wanted.major != control_plane.major or not 0 <= control_plane.minor - wanted.minor <= MAX_WORKER_LAG:
        yield (
            f"{subject} cannot run {wanted} with a control plane at {control_plane}; "
            f"use the same minor version, or up to {MAX_WORKER_LAG} below it"
        )
    elif running and wanted.minor < running.minor:
        yield f"{subject} cannot go down from {running} to {wanted}"
    elif running and wanted.minor > running.minor + 1:
        between = Version(running.major, running.minor + 1)
        yield f"{subject} cannot go from {running} to {wanted} in one step; upgrade it to {between} first"


def _problems(cluster: Cluster) -> Iterator[Problem]:
    spec, control_plane = cluster.spec, cluster.spec.control_plane_configuration
    if len(cluster.metadata.name) > MAX_LABEL_LENGTH:
        yield "metadata.name", f"it becomes the value of a label; use at most {MAX_LABEL_LENGTH} characters"
    yield from _version_problems("spec.kubernetesVersion", spec.kubernetes_version)
    if control_plane.count % 2 == 0:
        yield "spec.controlPlaneConfiguration.count", f"etcd needs an odd number of members, not {control_plane.count}"
    for flag, value in control_plane.api_server_extra_args.items():
        path = "spec.controlPlaneConfiguration.apiServerExtraArgs"
        if not _FLAG.fullmatch(flag):
            yield path, f"{flag!r} is not the name of a flag; write it without dashes in front, as in event-ttl"
        elif not value.isprintable():
            yield path, f"the value of {flag} holds a line break or another control character"
    if name := pending_restore(cluster):
        yield from _restore_problems(cluster, name)
    names = [group.name for group in spec.worker_node_group_configurations]
    for index, group in enumerate(spec.worker_node_group_configurations):
        path = f"spec.workerNodeGroupConfigurations[{index}]"
        if group.name in names[:index]:
            yield f"{path}.name", f"another group is called {group.name!r}"
        yield from _group_problems(path, group)
    network = spec.cluster_network
    for field, ranges in {"pods": network.pods, "services": network.services}.items() if network else ():
        for block in ranges.cidr_blocks if ranges else ():
            if not _is_cidr(block):
                yield f"spec.clusterNetwork.{field}.cidrBlocks", f"{block!r} is not a range such as 10.96.0.0/12"


def _restore_problems(cluster: Cluster, name: str) -> Iterator[Problem]:
    versions = {backup.name: backup.kubernetes_version for backup in cluster.status.backups or ()}
    if name not in versions:
        yield "spec.restoreFrom", f"there is no backup {name!r}; the cluster has {', '.join(versions) or 'none'}"
    elif versions[name] != wanted_release(cluster.spec):
        yield "spec.kubernetesVersion", f"the backup {name} is of {versions[name]}; ask for that version with it"


def _group_problems(path: str, group: WorkerGroup) -> Iterator[Problem]:
    if not re.fullmatch(DNS_LABEL, group.name):
        yield f"{path}.name", f"{group.name!r} is not made of up to 63 lower-case letters, digits and hyphens"
    if group.kubernetes_version:
        yield from _version_problems(f"{path}.kubernetesVersion", group.kubernetes_version)
    for key, value in group.labels.items():
        if key == GROUP_LABEL:
            yield f"{path}.labels", f"{key} is set by the operator; remove it"
        elif not _LABEL_KEY.fullmatch(key):
            yield f"{path}.labels", f"{key!r} is not the name of a label, such as tier or example.com/tier"
        elif value and not re.fullmatch(_LABEL_WORD, value):
            yield f"{path}.labels", f"{value!r} is not the value of a label: up to 63 letters, digits, '-', '_' and '.'"
    taints = [(taint.key, taint.effect) for taint in group.taints or ()]
    for index, taint in enumerate(group.taints or ()):
        where = f"{path}.taints[{index}]"
        if not _LABEL_KEY.fullmatch(taint.key):
            yield f"{where}.key", f"{taint.key!r} is not the key of a taint, such as gpu or example.com/gpu"
        elif taint.key.startswith("node.kubernetes.io/"):
            yield f"{where}.key", f"{taint.key} is set and lifted by Kubernetes; choose another"
        elif taint.value and not re.fullmatch(_LABEL_WORD, taint.value):
            yield f"{where}.value", f"{taint.value!r} is not made of up to 63 letters, digits, '-', '_' and '.'"
        elif taints[index] in taints[:index]:
            yield where, f"another taint has the key {taint.key} and the effect {taint.effect}"


def _version_problems(path: str, text: str) -> Iterator[Problem]:
    if Version.parse(text) is None:
        yield path, f'{text!r} is not a version such as "1.34" or "1.34.3"'


def _is_cidr(text: str) -> bool:
    try:
        ipaddress.ip_network(text, strict=False)
    except ValueError:
        return False
    return text.rpartition("/")[2].isdigit()
