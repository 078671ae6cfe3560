"""The search on the four operators that come with upwell."""

import pytest

from tests.operators.cluster.support import condition, example, finished
from tests.operators.cluster.test_capi import crds as crds
from tests.operators.extension import content
from tests.operators.extension.rig import API
from tests.operators.release import payloads
from tests.operators.release.rig import VERSION
from tests.operators.stack.conftest import offline_pulumi as offline_pulumi
from tests.operators.stack.rig import EXPORTS_ONE, PASSPHRASE, from_secret
from tests.runtime.widgets import secret
from upwell.operators import cluster as clusters
from upwell.operators import extension, release, stack

pytestmark = pytest.mark.soak

STACK_API = "stack.upwell.dev/v1alpha1"


async def test_the_release_operator(explore, tmp_path):
    def examples(cluster):
        for version in ("1.0.0", "1.1.0", "1.2.0"):
            documents = {
                "10_a_1": payloads.config_map("first", cluster.namespace, version=version),
                "10_db_1": payloads.cluster_operator("db", "1.0.0"),
                "20_z_1": payloads.workload("Deployment", "last", cluster.namespace, f"last:{version}"),
            }
            if version == "1.2.0":
                documents["10_a_2"] = payloads.invalid_service("a", cluster.namespace)
            payloads.write(tmp_path / version, payloads.files(version, documents))
            yield VERSION.to_dict() | {"spec": {"desiredUpdate": {"image": version, "force": True}}, "status": {}}

    def status(component, healthy):
        conditions = [condition("Available", healthy), condition("Degraded", not healthy)]
        return {"versions": [{"name": "operator", "version": "1.0.0"}], "conditions": conditions}

    options = [release.ReleaseOptions(release_dir=tmp_path)]
    await explore(release.operator, examples=examples, options=options, status=status, steps=100)


async def test_the_extension_operator(explore, cluster, tmp_path):
    settings = content.manifest("v1", "ConfigMap", "settings", data={"mode": "fast"})
    content.write(tmp_path / "bundles" / "1.0.0", content.bundle("1.0.0", [settings]))
    content.write(tmp_path / "bundles" / "1.1.0", content.bundle("1.1.0"))
    content.write(tmp_path / "catalog", content.catalog("1.0.0", "1.1.0"))

    def examples(cluster):
        source = {"type": "Directory", "directory": {"path": "catalog"}}
        yield content.manifest(API, "ClusterCatalog", "main", spec={"source": source})
        for version in ("1.0.0", "1.1.0", "9.9.9"):
            wanted = {"packageName": "widget", "version": version, "upgradeConstraintPolicy": "SelfCertified"}
            spec = {"namespace": cluster.namespace, "source": {"sourceType": "Catalog", "catalog": wanted}}
            yield content.manifest(API, "ClusterExtension", "widget", spec=spec)

    options = [extension.ExtensionOptions(content_root=tmp_path, system_namespace=cluster.namespace)]
    await explore(extension.operator, examples=examples, options=options, steps=100)


@pytest.mark.usefixtures("crds")
async def test_the_cluster_operator(explore):
    (demo,) = example("capi.yaml")
    (group,) = demo["spec"]["workerNodeGroupConfigurations"]
    grown = demo | {"spec": demo["spec"] | {"workerNodeGroupConfigurations": [group, group | {"name": "md-1"}]}}
    kubeconfig = secret("demo-kubeconfig", value="apiVersion: v1")

    def status(obj, healthy):
        if obj["kind"] not in ("KubeadmControlPlane", "MachineDeployment") or "replicas" not in obj["spec"]:
            return None
        return finished(obj, conditions=[condition("Available", healthy)])

    examples = [*example("capi-infrastructure.yaml"), kubeconfig, demo, grown]
    await explore(clusters.operator, examples=examples, status=status, steps=100)


async def test_the_stack_operator(explore, tmp_path):
    def examples(cluster):
        (state := tmp_path / cluster.namespace).mkdir()
        yield secret("passphrase", value=PASSPHRASE)
        for main in (EXPORTS_ONE, "raise ValueError('not yet')\n"):
            yield content.manifest(STACK_API, "Program", "app", spec={"files": {"__main__.py": main}})
        spec = {
            "stack": "dev",
            "backend": state.as_uri(),
            "programRef": {"name": "app"},
            "envRefs": {"PULUMI_CONFIG_PASSPHRASE": from_secret("passphrase", "value")},
            "maxUpdateFailures": 1,
        }
        yield content.manifest(STACK_API, "Stack", "app", spec=spec)

    options = [stack.StackOptions(workspace_runtime="local", cancel_grace_seconds=1)]
    # A local agent restarts with its operator, and its Workspace then has another address.
    await explore(stack.operator, examples=examples, options=options, steps=25, parallel=1, allow=["restart-writes"])
