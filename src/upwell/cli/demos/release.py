"""Three things fail at once in an update, and each leaves the tree alone."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from upwell import Metadata
from upwell.cli.stage import Stage
from upwell.operators.release import ClusterOperator, ClusterVersion, ReleaseOptions, operator
from upwell.operators.release.kinds import ClusterVersionSpec, Update

_REFUSED, _NOT_PULLED, _UNAVAILABLE = (
    "UpdatePayloadResourceNotFound",
    "WorkloadNotProgressing",
    "ClusterOperatorNotAvailable",
)
_OUTAGE = "no router pod can bind port 443"


def manifest(api_version: str, kind: str, name: str, namespace: str | None = None, **fields: object) -> dict[str, Any]:
    annotations = {"include.release.openshift.io/self-managed-high-availability": "true"}
    metadata = {"name": name, "annotations": annotations} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def _write_release(folder: Path, version: str, **more: dict[str, Any]) -> None:
    labels = {"app": "dns"}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "dns", "image": f"dns:{version}"}]}}
    dns = {"selector": {"matchLabels": labels}, "template": pod}
    ingress = {"versions": [{"name": "operator", "version": version}]}
    manifests = {
        "10_platform_namespace": manifest("v1", "Namespace", "platform"),
        "50_dns_deployment": manifest("apps/v1", "Deployment", "dns", "platform", spec=dns),
        "50_ingress_operator": manifest("release.upwell.dev/v1alpha1", "ClusterOperator", "ingress", status=ingress),
        "90_platform_version": manifest("v1", "ConfigMap", "version", "platform", data={"version": version}),
        **more,
    }
    write_payload(folder, version, manifests)


def write_payload(folder: Path, version: str, manifests: Mapping[str, object]) -> None:
    files = folder / version / "release-manifests"
    files.mkdir(parents=True)
    (files / "release-metadata").write_text(json.dumps({"kind": "cincinnati-metadata-v0", "version": version}))
    for name, content in manifests.items():
        (files / f"0000_{name}.json").write_text(json.dumps(content))


async def _report_ingress(stage: Stage, version: str, *, available: bool) -> None:
    """Play the component, which writes the status of its ClusterOperator."""
    availability = {"status": "True"} if available else {"status": "False", "reason": "PortInUse", "message": _OUTAGE}
    conditions = [{"type": "Available", **availability}, {"type": "Degraded", "status": "False"}]
    status = {"versions": [{"name": "operator", "version": version}], "conditions": conditions}
    ingress = ClusterOperator(metadata=Metadata(name="ingress"))
    await stage.eventually(lambda: stage.patch(ingress, {"status": status}, "status"))


async def _until_failing(stage: Stage, cluster: ClusterVersion, *reasons: str) -> None:
    def has_just_these(now: ClusterVersion) -> bool:
        nodes = now.status.failure.walk() if now.status.failure else ()
        return tuple(node.reason for node in nodes if node.step) == reasons

    await stage.until(cluster, has_just_these, timeout=120)


async def _condition(stage: Stage, type: str, *shows: str) -> str:
    path = f'jsonpath={{.status.conditions[?(@.type=="{type}")].message}}'
    return await stage.kubectl("get", "clusterversion/version", "-o", path, shows=shows)


async def _change(stage: Stage, **spec: object) -> None:
    await stage.kubectl("patch", "clusterversion/version", "--type=merge", "-p", json.dumps({"spec": spec}))


async def play(stage: Stage) -> None:
    site = manifest("v1", "ConfigMap", "site", "web", data={"title": "Console"})
    _write_release(stage.folder, "1.0.0")
    _write_release(stage.folder, "1.1.0", **{"50_console_site": site})
    await stage.serve(operator, options=[ReleaseOptions(release_dir=stage.folder)])

    stage.act("Release 1.0.0 is installed. The demo plays its component ingress, which reports that it is healthy.")
    spec = ClusterVersionSpec(desired_update=Update(image="1.0.0"))
    cluster = await stage.apply(ClusterVersion(metadata=Metadata(name="version"), spec=spec))
    await _report_ingress(stage, "1.0.0", available=True)
    await stage.until(cluster, ready=True, timeout=120)
    await stage.kubectl("get", "clusterversion", shows=["1.0.0 True False False"])

    stage.act("The update to 1.1.0 meets a missing namespace, an image that cannot be pulled, and an outage.")
    stage.plane.node.fail_pull("dns:1.1.0")
    await _change(stage, desiredUpdate={"image": "1.1.0"})
    await _report_ingress(stage, "1.0.0", available=False)
    await _until_failing(stage, cluster, _REFUSED, _NOT_PULLED, _UNAVAILABLE)
    await stage.kubectl("get", "clusterversion", shows=["1.1.0 True True True"])
    await _condition(stage, "Failing", 'namespaces "web" not found', "dns:1.1.0", "ingress is not available")

    stage.act("Every original error is in the tree, under its manifest.")
    causes = ['namespaces "web" not found', "0000_50_console_site.json", "ImagePullBackOff", "Pod/dns-", _OUTAGE]
    await stage.upwell("why", "clusterversion/version", exits=1, shows=causes)

    stage.act("With a feature gate on, the same tree is JSON in a condition.")
    await _change(stage, featureGates=["ReconciliationIssuesCondition"])
    await _until_failing(stage, cluster, _REFUSED, _NOT_PULLED, _UNAVAILABLE)
    if len(json.loads(await _condition(stage, "ReconciliationIssues", "ImagePullBackOff", _OUTAGE))["children"]) != 3:
        raise AssertionError("the JSON does not hold the three errors")

    stage.act("The namespace is created. Its error leaves, and the other two stay.")
    await stage.kubectl("create", "namespace", "web")
    await _until_failing(stage, cluster, _NOT_PULLED, _UNAVAILABLE)
    await _condition(stage, "Failing", "dns:1.1.0", "ingress is not available")

    stage.act("The image is pushed. One error is left, and it still holds back the last run level.")
    stage.plane.node.heal("dns:1.1.0")
    await _until_failing(stage, cluster, _UNAVAILABLE)
    await _condition(stage, "Failing", "ingress is not available")
    await stage.kubectl("get", "configmap/version", "-n", "platform", "-o", "jsonpath={.data}", shows=["1.0.0"])

    stage.act("Ingress recovers, at the new version. The update completes.")
    await _report_ingress(stage, "1.1.0", available=True)
    await stage.until(cluster, ready=True, timeout=120)
    await stage.kubectl("get", "clusterversion", shows=["1.1.0 True False False"])
    await _condition(stage, "ReconciliationIssues", "No issues found")
