"""From a Helm release, or from an object that installs a chart, to its workloads."""

from collections.abc import Callable, Sequence

from upwell.diagnose.edges.edge import Edge, Walk, of_kind, one_by_one
from upwell.diagnose.finding import Finding
from upwell.diagnose.sources.source import Kind, Reader
from upwell.healthcheck import is_built_in
from upwell.healthcheck.builtin.helm import HELM_RELEASE, LONGEST_OPERATION
from upwell.healthcheck.verdict import Flag
from upwell.objects.fields import Object, count_at, map_at, text_at, time_at

_SECRET = Kind("v1", "Secret", has_status=False)
_WORKLOADS = (*(Kind("apps/v1", name) for name in ("Deployment", "StatefulSet", "DaemonSet")), Kind("batch/v1", "Job"))


async def helm_releases(reader: Reader, namespace: str | None) -> list[Object] | None:
    """Return each release as an object, or None if they cannot be read. Only the metadata of Helm's Secrets is."""
    secrets = await reader.select(_SECRET, namespace, labels="owner=helm")
    if secrets is None:
        return None
    latest = {}
    for secret in sorted(secrets, key=lambda each: count_at(each, "metadata", "labels", "version")):
        metadata, labels = map_at(secret, "metadata"), map_at(secret, "metadata", "labels")
        place = {"namespace": text_at(metadata, "namespace"), "name": text_at(labels, "name")}
        latest[*place.values()] = {
            "apiVersion": f"{HELM_RELEASE.group}/v3",
            "kind": HELM_RELEASE.kind,
            "metadata": {**place, "creationTimestamp": metadata.get("creationTimestamp")},
            "status": {"phase": text_at(labels, "status"), "revision": count_at(labels, "version")},
        }
    return [release for (_, name), release in latest.items() if name]


async def pending_releases(reader: Reader, namespace: str | None) -> list[Object]:
    """Return the releases with an operation that has not ended. No other object shows that."""
    releases = await helm_releases(reader, namespace) or ()
    return [each for each in releases if text_at(each, "status", "phase").startswith("pending")]


async def _follow_release(walk: Walk, release: Finding) -> None:
    name, namespace = release.object.name, release.object.namespace or ""

    def belongs(obj: Object) -> bool:
        # A hook that failed before the release was deployed is history.
        return _release_of(obj) == name or (release.verdict != "ready" and _is_hook_of(obj, release))

    await _add_workloads(walk, release, namespace, belongs)


def _is_hook_of(obj: Object, release: Finding) -> bool:
    """Helm does not mark a hook with its release. Most charts label it, and otherwise its time tells."""
    if "helm.sh/hook" not in map_at(obj, "metadata", "annotations"):
        return False
    if label := text_at(obj, "metadata", "labels", "app.kubernetes.io/instance"):
        return label == release.object.name
    began, created = (time_at(each, "metadata", "creationTimestamp") for each in (release.obj, obj))
    return bool(began and created and began <= created <= began + LONGEST_OPERATION)


async def _follow_chart(walk: Walk, installer: Finding) -> None:
    spec, ref = map_at(installer.obj, "spec"), installer.object
    target = text_at(spec, "targetNamespace")
    names = (text_at(spec, "releaseName"),) if "releaseName" in spec else (ref.name, f"{target}-{ref.name}")

    def belongs(obj: Object) -> bool:
        labels = map_at(obj, "metadata", "labels")
        place = labels.get(f"{ref.group}/namespace", ref.namespace), labels.get(f"{ref.group}/name")
        return place == (ref.namespace, ref.name) or _release_of(obj) in names

    await _add_workloads(walk, installer, target or ref.namespace or "", belongs)


async def _add_workloads(walk: Walk, parent: Finding, namespace: str, belongs: Callable[[Object], bool]) -> None:
    for kind in _WORKLOADS if namespace else ():
        members = filter(belongs, await walk.reader.select(kind, namespace) or ())
        walk.graph.add_all(parent, (obj for obj in members if walk.graph.judge(obj).verdict != "suspended"))


def _release_of(obj: Object) -> str | None:
    # A Deployment hands its annotations down, and so do some operators.
    is_own = not map_at(obj, "metadata").get("ownerReferences")
    return text_at(obj, "metadata", "annotations", "meta.helm.sh/release-name") or None if is_own else None


def _installs_chart(finding: Finding) -> bool:
    spec = map_at(finding.obj, "spec")
    return not is_built_in(finding.obj) and ("chart" in spec or "chartRef" in spec) and "kubeConfig" not in spec


async def _depend_on_workloads(walk: Walk, releases: Sequence[Finding]) -> None:
    """Helm's record says only how its last operation ended."""
    for release in releases:
        if release.verdict == "ready" and any(each.verdict != "ready" for each in release.below):
            release.revise(
                "progressing", "WorkloadsNotReady", "it is deployed, but not all of it is ready", Flag.DERIVED
            )


RELEASE_WORKLOADS = Edge(of_kind(HELM_RELEASE), one_by_one(_follow_release))
RELEASE_VERDICT = Edge(of_kind(HELM_RELEASE), _depend_on_workloads)
CHART_WORKLOADS = Edge(_installs_chart, one_by_one(_follow_chart))
