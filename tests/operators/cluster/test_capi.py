"""The provider `capi`. No Cluster API controller runs: each test writes the statuses that one would.

The CRDs are Cluster API's own where that data is at hand, and otherwise free-form ones of the same names.
"""

import asyncio
from contextlib import AsyncExitStack

import pytest
import yaml

from tests.operators.cluster.support import (
    cli,
    cli_watches,
    condition,
    conditions,
    denying,
    example,
    failure_fields,
    finished,
    in_background,
)
from upwell import load_documents, rbac_rules
from upwell.operators.cluster import Cluster, operator
from upwell.operators.cluster.capi import manifests
from upwell.operators.cluster.capi.manifests import CLUSTER, CONFIG_TEMPLATE, CONTROL_PLANE, DEPLOYMENT, MACHINE
from upwell.testing.objects import Objects

INFRASTRUCTURE = [f"infrastructure.cluster.x-k8s.io/v1beta2/{kind}" for kind in ("DevCluster", "DevMachineTemplate")]
UPGRADE = ("upgrade", "demo", "--kubernetes-version", "1.34.3")


def free_form_crd(name):
    group, version, kind = name.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": version, "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    plural = f"{kind.lower()}s"
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [served],
        },
    }


@pytest.fixture(scope="module")
def crds(request, control_plane):
    try:
        files = sorted((request.getfixturevalue("shared_data") / "capi" / "crds").glob("*.yaml"))
        definitions = [load_documents(file.read_bytes(), source=file.name)[0] for file in files]
    except pytest.skip.Exception:
        definitions = [free_form_crd(kind) for kind in (*manifests.APPLIED_KINDS, MACHINE, *INFRASTRUCTURE)]

    async def for_each(*actions):
        objects = Objects()
        async with control_plane.client() as objects.client:
            for action in actions:
                await asyncio.gather(*(action(objects, crd) for crd in definitions))

    asyncio.run(for_each(Objects.apply))
    yield
    asyncio.run(for_each(Objects.delete, Objects.until_gone))


class ClusterApi:
    """Plays Cluster API's controllers, for the Cluster of examples/cluster/capi.yaml."""

    def __init__(self, cluster, running):
        self.cluster = cluster
        self.running = running
        (self.file,) = example("capi.yaml")
        self.demo = Cluster.from_dict(self.file)
        self.groups = self.file["spec"]["workerNodeGroupConfigurations"]

    async def get(self, kind, name="demo"):
        return await self.cluster.client.get(kind, name)

    async def finish(self, kind, name="demo", *, at="v1.33.4", **changes):
        async def has_been_asked():
            live = await self.get(kind, name)
            return live and (live["spec"].get("version") or live["spec"]["template"]["spec"]["version"]) == at and live

        live = await self.cluster.eventually(has_been_asked)
        return await self.cluster.patch(live, {"status": finished(live, **changes)}, subresource="status")

    async def templates(self):
        found = await self.cluster.client.list(CONFIG_TEMPLATE, namespace=self.cluster.namespace)
        return {each["metadata"]["name"]: each["spec"]["template"]["spec"]["joinConfiguration"] for each in found}

    async def report(self, kind, *reported):
        live = await self.cluster.eventually(lambda: self.get(kind))
        await self.cluster.patch(live, {"status": {"conditions": list(reported)}}, subresource="status")

    async def supply_infrastructure(self):
        for each in example("capi-infrastructure.yaml"):
            await self.cluster.apply(each)

    async def write_kubeconfig(self):
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "demo-kubeconfig"}}
        await self.cluster.apply(secret | {"stringData": {"value": "apiVersion: v1"}})

    async def ready_cluster(self):
        await self.supply_infrastructure()
        await self.write_kubeconfig()
        await self.cluster.apply(self.file)
        await self.finish(CONTROL_PLANE)
        for group in self.groups:
            await self.finish(DEPLOYMENT, f"demo-{group['name']}")
        return await self.cluster.until(self.demo, ready=True)

    async def machine(self, name, label, status):
        reference = {"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "DevMachine", "name": name}
        machine = await self.cluster.apply(
            {
                "apiVersion": "cluster.x-k8s.io/v1beta2",
                "kind": "Machine",
                "metadata": {"name": name, "labels": {"cluster.x-k8s.io/cluster-name": "demo", **label}},
                "spec": {"clusterName": "demo", "bootstrap": {"dataSecretName": name}, "infrastructureRef": reference},
            }
        )
        return await self.cluster.patch(machine, {"status": status}, subresource="status")


@pytest.fixture
async def capi(crds, cluster):
    return ClusterApi(cluster, await cluster.run(operator))


def test_the_objects_have_the_shape_that_cluster_api_expects(shared_data):
    demo = Cluster.from_dict(example("capi.yaml")[0])
    (group,) = demo.spec.worker_node_group_configurations
    assert list(yaml.safe_load_all((shared_data / "capi" / "example.yaml").read_text()))[2:] == [
        manifests.capi_cluster(demo),
        manifests.control_plane(demo),
        manifests.config_template(demo, group, "demo-md-0"),
        manifests.deployment(demo, group, "demo-md-0"),
    ]


async def test_a_refused_upgrade_fails_in_the_cli_though_the_old_control_plane_is_healthy(cluster, capi):
    demo = await capi.ready_cluster()
    old, workers = await capi.get(CONTROL_PLANE), await capi.get(DEPLOYMENT, "demo-md-0")

    async with denying(cluster, old):
        printed = await cli(cluster, *UPGRADE, "--grace", "1s", exits=1)
        assert "warning" in printed
        assert "frozen for the audit" in printed.rpartition("warning")[2].partition("\n")[2]
        demo = await cluster.get(demo)
        assert (demo.status.failure_reason, demo.status.failure.terminal) == ("ControlPlaneReconciliationError", False)
        assert (demo.status.observed_generation, demo.status.reconciled_generation) == (2, 1)
        assert conditions(demo)["ControlPlaneReady"] == "OutdatedInformation"
        assert (await capi.get(CONTROL_PLANE), demo.status.kubernetes_version) == (old, "1.33.4")

    # The failure leaves when its own phase passes, while the next one waits on a status that is stale.
    demo = await cluster.until(demo, lambda now: failure_fields(now) == (None, None, None))
    assert (conditions(demo)["Ready"], demo.status.phase) == ("OutdatedInformation", "ControlPlaneReady")

    await capi.finish(CONTROL_PLANE, at="v1.34.3", version="v1.33.4")
    await cluster.until(demo, reason="RollingUpgradeInProgress")
    assert await capi.get(DEPLOYMENT, "demo-md-0") == workers
    await cluster.until(await cluster.apply(capi.demo), root_cause="KubernetesVersionDowngrade")

    async with in_background(cli(cluster, *UPGRADE)) as command:
        await capi.finish(CONTROL_PLANE, at="v1.34.3")
        demo = await cluster.until(demo, lambda now: now.status.phase == "WorkersReady", ready=False)
        assert not command.done()
        await capi.finish(DEPLOYMENT, "demo-md-0", at="v1.34.3")
        assert "runs Kubernetes 1.34.3" in await command


async def test_a_late_failure_fails_the_cli_and_a_short_one_is_a_warning(cluster, capi):
    capi.groups.append(capi.groups[0] | {"name": "md-1"})
    demo = await capi.ready_cluster()

    async with in_background(cli(cluster, *UPGRADE, "--grace", "500ms", exits=1)) as command, AsyncExitStack() as stack:
        await cluster.until(demo, lambda now: now.status.phase == "ControlPlaneReady")
        assert not (await asyncio.wait([command], timeout=1))[0]  # Held for longer than the grace.
        async with denying(cluster, await capi.get(DEPLOYMENT, "demo-md-0")):
            await capi.finish(CONTROL_PLANE, at="v1.34.3")
            printed = await command
            failure = (await cluster.get(demo)).status.failure
            assert (failure.reason, failure.step) == ("WorkersReconciliationError", "Workers")
            assert [cause.object.name for cause in failure.causes] == ["demo-md-0", "demo-md-1"]
            assert "WorkersReconciliationError" in printed

            watches = await cli_watches(cluster)
            second = await stack.enter_async_context(in_background(cli(cluster, *UPGRADE, "--grace", "2m")))
            await cluster.eventually(lambda: cli_watches(cluster, beyond=watches))

        for name in ("demo-md-0", "demo-md-1"):
            await capi.finish(DEPLOYMENT, name, at="v1.34.3")
        assert "warning: cannot apply the workers" in await second

    del capi.groups[1]
    capi.file["spec"]["kubernetesVersion"] = "1.34.3"
    await cli(cluster, "upgrade", file=capi.file)
    assert (await capi.get(DEPLOYMENT, "demo-md-1"), len(await capi.templates())) == (None, 1)


async def test_missing_objects_are_named_and_a_failing_machine_ends_the_wait(cluster, capi):
    infrastructure, template = example("capi-infrastructure.yaml")
    await cluster.apply(infrastructure)
    demo = await cluster.until(await cluster.apply(capi.demo), reason="MissingDependentObjects")
    assert "DevMachineTemplate/demo" in demo.status.failure_message
    assert await capi.get(CONTROL_PLANE) is None

    await cluster.apply(template)
    demo = await cluster.until(demo, lambda now: not now.status.failure, reason="ControlPlaneInitializationInProgress")
    assert conditions(demo)["WorkersReady"] == "ControlPlaneNotInitialized"

    label = {"cluster.x-k8s.io/control-plane": ""}
    broken = {"deprecated": {"v1beta1": {"failureReason": "CreateError", "failureMessage": "no such image"}}}
    machine = await capi.machine("demo-a", label, broken)
    failure = (await cluster.until(demo, reason="ControlPlaneNotReady")).status.failure
    assert [str(node.object) for node in failure.walk()][1:] == ["KubeadmControlPlane/demo", "Machine/demo-a"]
    assert (failure.terminal, failure.root_cause.reason) == (True, "CreateError")
    assert failure.message.endswith("no such image")

    await cluster.delete(machine)
    await cluster.until(demo, lambda now: not now.status.failure)
    await capi.machine("demo-b", label, {"conditions": [condition("Ready", False, "NotReady", "no node yet")]})
    await cluster.patch(demo, {"spec": {"progressDeadlineSeconds": 1}})
    failure = (await cluster.until(demo, reason="ControlPlaneNotReady")).status.failure
    assert [cause.reason for cause in failure.root_causes] == ["ProgressDeadlineExceeded", "NotReady"]
    assert not failure.terminal

    await cluster.patch(demo, {"spec": {"progressDeadlineSeconds": None}})
    await capi.finish(CONTROL_PLANE)
    await cluster.until(demo, lambda now: now.status.phase == "Kubeconfig" and not now.status.failure)
    await capi.write_kubeconfig()
    await capi.finish(DEPLOYMENT, "demo-md-0")
    await cluster.until(demo, ready=True)


async def test_deletion_waits_for_cluster_api_and_fails_when_it_is_refused(cluster, capi):
    demo = await capi.ready_cluster()
    theirs = await cluster.patch(await capi.get(CLUSTER), {"metadata": {"finalizers": ["cluster.cluster.x-k8s.io"]}})
    try:
        async with denying(cluster, theirs, "DELETE"):
            printed = await cli(cluster, "delete", "demo", "--grace", "0", exits=1)
            assert "ClusterDeletionError" in printed
            assert "frozen for the audit" in printed

        demo = await cluster.until(demo, reason="Deleting")
        assert "cluster.cluster.x-k8s.io" in demo.status.condition("Ready").message
        assert "held by" in await cli(cluster, "delete", "demo", "--timeout", "0", exits=3)
        assert await capi.get(CONTROL_PLANE)
    finally:
        await cluster.patch(theirs, {"metadata": {"finalizers": None}})
    await cluster.until_gone(demo)
    assert [await cluster.client.list(kind, namespace=cluster.namespace) for kind in manifests.APPLIED_KINDS] == [
        []
    ] * 4
    assert all([await capi.get(kind) for kind in INFRASTRUCTURE])
    assert await capi.get("v1/Secret", "demo-kubeconfig")


async def test_a_backup_copy_of_a_worker_group_is_not_waited_for(cluster, capi):
    demo = await capi.ready_cluster()
    group = await capi.get(DEPLOYMENT, "demo-md-0")
    marks = {name: group["metadata"][name] for name in ("labels", "annotations", "ownerReferences")}
    await cluster.client.create(group | {"metadata": marks | {"name": "backup"}})

    await capi.running.stop()  # So that the next attempt has seen the copy.
    await cluster.patch(demo, {"spec": {"workerNodeGroupConfigurations": [capi.groups[0] | {"count": 3}]}})
    await cluster.run(operator)

    async def has_grown():
        return (await cluster.get(group))["spec"]["replicas"] == 3

    await cluster.eventually(has_grown)
    await capi.finish(DEPLOYMENT, "demo-md-0")
    assert list((await cluster.until(demo, ready=True)).status.worker_versions) == ["md-0"]


async def test_a_failure_that_an_older_spec_left_does_not_fail_the_cli_while_the_operator_is_away(cluster, capi):
    demo = await capi.ready_cluster()
    await cluster.until(await cluster.patch(demo, {"spec": {"kubernetesVersion": "1.35.0"}}), reason="ClusterInvalid")
    await capi.running.stop()

    async with in_background(cli(cluster, "upgrade", "--grace", "0", file=capi.file)) as command:
        await cluster.eventually(lambda: cli_watches(cluster))
        await cluster.run(operator)
        assert "ClusterInvalid" not in await command


async def test_a_cluster_that_was_never_valid_can_be_deleted(cluster, capi):
    capi.file["metadata"]["name"] = "x-" * 40 + "x"
    del capi.file["spec"]["datacenterRef"]
    demo = await cluster.until(await cluster.apply(Cluster.from_dict(capi.file)), reason="ClusterInvalid")
    assert [cause.reason for cause in demo.status.failure.causes] == ["InvalidField"] * 3

    await cluster.delete(demo)
    await cluster.until_gone(demo)


async def test_an_infrastructure_error_rises_in_the_provider_s_words_and_clears(cluster, capi):
    await capi.supply_infrastructure()
    demo = await cluster.apply(capi.demo)
    await capi.report(CLUSTER, condition("InfrastructureReady", False, "VpcCreationStarted", "creating the vpc"))
    demo = await cluster.until(demo, lambda now: "creating the vpc" in str(now.status.condition("Ready")))
    assert demo.status.failure is None

    said = ("VpcReconciliationFailed", "failed to create vpc: UnauthorizedOperation")
    await capi.report(CLUSTER, condition("InfrastructureReady", False, *said))
    await cluster.until(demo, reason="ControlPlaneNotReady", root_cause=said[0])
    await capi.report(INFRASTRUCTURE[0], condition("Ready", False, *said))
    demo = await cluster.until(demo, lambda now: "DevCluster/demo" in (now.status.failure_message or ""))
    (cause,) = demo.status.failure.root_causes
    assert (cause.reason, cause.message, cause.terminal) == (*said, False)
    why = await cluster.upwell("why", "ucl/demo")
    assert "UnauthorizedOperation" in why.stdout

    await capi.report(INFRASTRUCTURE[0], condition("Ready", True))
    await cluster.until(demo, lambda now: not now.status.failure)

    no_room = condition("InfrastructureReady", False, "InstanceProvisionFailed", "InsufficientInstanceCapacity")
    await capi.machine("demo-a", {"cluster.x-k8s.io/control-plane": ""}, {"conditions": [no_room]})
    await cluster.until(demo, root_cause="InstanceProvisionFailed")


async def test_a_cluster_with_no_cni_hands_out_its_kubeconfig_and_says_what_it_waits_for(cluster, capi, tmp_path):
    await capi.supply_infrastructure()
    await capi.write_kubeconfig()
    path = tmp_path / "kubeconfig"
    async with in_background(cli(cluster, "create", "--write-kubeconfig", path, file=capi.file)) as command:
        await capi.finish(CONTROL_PLANE, readyReplicas=0)
        await capi.finish(DEPLOYMENT, "demo-md-0", readyReplicas=0)
        demo = await cluster.until(capi.demo, reason="WaitingForCNI")
        assert "install a CNI, with the kubeconfig in Secret/demo-kubeconfig" in demo.status.condition("Ready").message
        assert (demo.status.kubeconfig_secret_ref.name, demo.status.failure) == ("demo-kubeconfig", None)
        await cluster.eventually(lambda: path.exists() and path.read_text() == "apiVersion: v1")
        assert not command.done()

        await capi.finish(CONTROL_PLANE)
        await capi.finish(DEPLOYMENT, "demo-md-0")
        await command

    await capi.finish(CONTROL_PLANE, readyReplicas=0)
    await cluster.until(demo, reason="NodesNotReady")


@pytest.mark.parametrize("controls", [True, False], ids=["1.11 and 1.12", "1.13"])
async def test_cluster_api_can_own_the_control_plane(cluster, capi, controls):
    demo = await capi.ready_cluster()
    live, theirs = await capi.get(CONTROL_PLANE), await capi.get(CLUSTER)
    assert "ownerReferences" not in live["metadata"]
    owner = {"apiVersion": theirs["apiVersion"], "kind": "Cluster", "name": "demo", "uid": theirs["metadata"]["uid"]}
    owners = [owner | {"controller": controls}]
    await cluster.patch(live, {"metadata": {"ownerReferences": owners}})

    await cluster.patch(demo, {"spec": {"kubernetesVersion": "1.34.3"}})
    assert (await capi.finish(CONTROL_PLANE, at="v1.34.3"))["metadata"]["ownerReferences"] == owners
    await capi.finish(DEPLOYMENT, "demo-md-0", at="v1.34.3")
    await cluster.until(demo, lambda now: now.status.kubernetes_version == "1.34.3", ready=True)
    await capi.finish(CONTROL_PLANE, at="v1.34.3", readyReplicas=0)
    await cluster.until(demo, reason="NodesNotReady")


async def test_new_labels_and_taints_roll_the_group_and_the_old_template_goes_afterwards(cluster, capi):
    demo = await capi.ready_cluster()
    (old,) = await capi.templates()
    taint = {"key": "gpu", "effect": "NoSchedule"}
    capi.groups[0] |= {"labels": {"tier": "gpu", "node-role.kubernetes.io/gpu": ""}, "taints": [taint]}
    await cluster.apply(capi.file)
    await cluster.until(demo, lambda now: now.status.phase == "WorkersReady", reason="OutdatedInformation")

    machine = (await capi.get(DEPLOYMENT, "demo-md-0"))["spec"]["template"]
    new, templates = machine["spec"]["bootstrap"]["configRef"]["name"], await capi.templates()
    assert sorted(templates) == sorted([old, new])
    assert templates[new]["nodeRegistration"] == {
        "kubeletExtraArgs": [{"name": "node-labels", "value": "cluster.upwell.dev/group=md-0,tier=gpu"}],
        "taints": [taint],
    }
    assert "node-role.kubernetes.io/gpu" in machine["metadata"]["labels"]

    await capi.finish(DEPLOYMENT, "demo-md-0")
    await cluster.until(demo, ready=True)
    assert list(await capi.templates()) == [new]


async def test_a_removed_rbac_rule_is_named_and_clears_when_it_is_back(crds, cluster):
    rules = rbac_rules(operator)
    account = await cluster.account(rules)
    capi = ClusterApi(cluster, await cluster.run(operator, kubeconfig=account.kubeconfig))
    demo = await capi.ready_cluster()

    await account.grant([rule for rule in rules if "controlplane.cluster.x-k8s.io" not in rule["apiGroups"]])
    await cluster.patch(demo, {"spec": {"kubernetesVersion": "1.34.3"}})
    demo = await cluster.until(demo, root_cause="Forbidden")
    assert "kubeadmcontrolplanes" in demo.status.failure_message

    await account.grant(rules)
    await capi.finish(CONTROL_PLANE, at="v1.34.3")
    await capi.finish(DEPLOYMENT, "demo-md-0", at="v1.34.3")
    assert failure_fields(await cluster.until(demo, ready=True)) == (None, None, None)
