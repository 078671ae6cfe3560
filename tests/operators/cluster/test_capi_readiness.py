import pytest

from tests.operators.cluster.support import condition, example, finished
from upwell.operators.cluster import Cluster
from upwell.operators.cluster.capi import manifests
from upwell.operators.cluster.capi.readiness import control_plane_gap, deployment_gap, has_settings_of, lacks_cni
from upwell.operators.cluster.validation import violations

FAILED = {"v1beta1": {"failureReason": "CreateError", "failureMessage": "no such image"}}
SICK = [condition("Available", True), condition("EtcdClusterHealthy", False, "NotHealthy", "no quorum")]


@pytest.fixture
def demo():
    cluster = Cluster.from_dict(example("capi.yaml")[0])
    cluster.spec.control_plane_configuration.count = 3
    return cluster


def live(manifest, **changes):
    manifest["metadata"]["generation"] = 2
    return manifest | {"status": finished(manifest, **changes)}


@pytest.mark.parametrize(
    ("changes", "reason", "failures"),
    [
        ({}, None, []),
        ({"observedGeneration": 1}, "OutdatedInformation", []),
        ({"observedGeneration": None}, "OutdatedInformation", []),
        ({"version": "v1.32.3"}, "RollingUpgradeInProgress", []),
        ({"replicas": 4}, "RollingUpgradeInProgress", []),
        ({"replicas": None, "upToDateReplicas": None}, "ScalingUp", []),
        ({"replicas": 5, "upToDateReplicas": 5}, "ScalingDown", []),
        ({"readyReplicas": 2}, "NodesNotReady", []),
        ({"conditions": []}, "KubeadmControlPlaneNotReady", []),
        ({"conditions": [condition("Available", True, observedGeneration=1)]}, "KubeadmControlPlaneNotReady", []),
        ({"conditions": SICK}, "ControlPlaneComponentsUnhealthy", ["NotHealthy"]),
        ({"conditions": SICK, "readyReplicas": 1}, "NodesNotReady", ["NotHealthy"]),
        ({"conditions": SICK, "upToDateReplicas": 1}, "RollingUpgradeInProgress", []),
        ({"conditions": SICK, "observedGeneration": 1}, "OutdatedInformation", []),
        ({"deprecated": FAILED}, "KubeadmControlPlaneNotReady", ["CreateError"]),
        ({"deprecated": FAILED, "observedGeneration": 1}, "OutdatedInformation", []),
        (
            {"conditions": [condition("Available", "Unknown", "InternalError")]},
            "KubeadmControlPlaneNotReady",
            ["InternalError"],
        ),
        (
            {"conditions": [condition("Available", "Unknown", "InternalError", observedGeneration=1)]},
            "KubeadmControlPlaneNotReady",
            [],
        ),
    ],
)
def test_a_control_plane_is_judged_by_current_status_alone(demo, changes, reason, failures):
    gap = control_plane_gap(None, live(manifests.control_plane(demo), **changes), [])
    assert (gap and gap.reason, [cause.reason for cause in gap.failures] if gap else []) == (reason, failures)


@pytest.mark.parametrize(
    ("reasons", "at_rest", "fails"),
    [
        (["DoesNotExist", "Provisioning"], False, False),
        (["Provisioning", "Failed"], False, True),
        (["Provisioning"], True, True),
    ],
)
def test_the_last_machine_s_static_pods_may_take_their_time_to_start(demo, reasons, at_rest, fails):
    pods = [
        condition(f"{name}PodHealthy", False, reason)
        for name, reason in zip(("Etcd", "APIServer"), reasons, strict=False)
    ]
    control_plane = live(manifests.control_plane(demo), conditions=SICK, readyReplicas=2)
    gap = control_plane_gap(None, control_plane, [{"status": {"conditions": pods}}], at_rest=at_rest)
    assert (gap.reason, bool(gap.failures)) == ("NodesNotReady", fails)


def test_a_failure_of_cluster_api_s_own_cluster_ends_the_wait(demo):
    theirs = manifests.capi_cluster(demo) | {"status": {"deprecated": FAILED}}
    (cause,) = control_plane_gap(theirs, live(manifests.control_plane(demo)), []).failures
    assert (str(cause.object), cause.message, cause.terminal) == ("Cluster/demo", "no such image", True)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({}, None),
        ({"observedGeneration": 1}, "OutdatedInformation"),
        ({"upToDateReplicas": 1}, "RollingUpgradeInProgress"),
        ({"readyReplicas": None}, "NodesNotReady"),
        ({"conditions": [condition("Available", False)]}, "MachineDeploymentNotReady"),
    ],
)
def test_a_worker_group_is_judged_likewise(demo, changes, reason):
    (group,) = demo.spec.worker_node_group_configurations
    gap = deployment_gap(live(manifests.deployment(demo, group, "template"), **changes), [])
    assert (gap and gap.reason) == reason


def test_a_removed_flag_is_a_change_and_a_webhook_s_default_is_not(demo):
    applied = manifests.control_plane(demo)
    applied["spec"]["rollout"] = {"strategy": {"type": "RollingUpdate"}}
    assert has_settings_of(applied, manifests.control_plane(demo))

    demo.spec.control_plane_configuration.api_server_extra_args.clear()
    without = manifests.control_plane(demo, applied)
    assert not has_settings_of(applied, without)
    assert without["spec"]["kubeadmConfigSpec"]["clusterConfiguration"]  # Cluster API's webhook lets none go.
    assert manifests.control_plane(demo, without) == without
    never_had_one = manifests.control_plane(demo)
    assert "kubeadmConfigSpec" not in manifests.control_plane(demo, never_had_one)["spec"]


@pytest.mark.parametrize(
    ("label", "refused"),
    [
        ("kubernetes.io/role", True),
        ("app.kubernetes.io/name", True),
        ("kops.k8s.io/instancegroup", True),
        ("node.kubernetes.io/pool", False),
        ("node-role.kubernetes.io/worker", False),
        ("topology.kubernetes.io/zone", False),
        ("node.cluster.x-k8s.io/pool", False),
    ],
)
def test_a_label_with_which_no_kubelet_starts_is_refused(demo, label, refused):
    demo.spec.worker_node_group_configurations[0].labels = {label: "a"}
    assert [label in cause.message for cause in violations(demo)] == [True] * refused


@pytest.mark.parametrize(
    ("said", "fails"),
    [
        ({"reason": "VpcReconciliationFailed"}, True),
        ({"reason": "NotReady", "message": "* LoadBalancerAvailable: Failed to create load balancer"}, True),
        ({"reason": "NoSuchKey", "severity": "Error"}, True),
        ({"reason": "InstanceTerminated"}, True),
        ({"reason": "InternalError"}, True),
        ({"reason": "NatGatewaysCreationStarted", "message": "3 of 8 completed"}, False),
        ({"reason": "InstanceNotReady", "severity": "Warning"}, False),
        ({"reason": "WaitForDNSNameResolve", "message": "cannot resolve it yet"}, False),
        ({"reason": "NotReady", "message": "Waiting for DevCluster status.initialization.provisioned"}, False),
        ({"reason": "VpcReconciliationFailed", "observedGeneration": 1}, False),
    ],
)
def test_an_infrastructure_provider_s_errors_are_told_from_its_progress(demo, said, fails):
    theirs = manifests.capi_cluster(demo) | {"status": {"conditions": [condition("InfrastructureReady", False) | said]}}
    theirs["metadata"]["generation"] = 2
    gap = control_plane_gap(theirs, live(manifests.control_plane(demo), conditions=[]), [])
    assert [cause.reason for cause in gap.failures] == [said["reason"]] * fails


@pytest.mark.parametrize(
    ("message", "lacks"), [("NetworkReady=false reason:NetworkPluginNotReady", True), ("PLEG is not healthy", False)]
)
def test_no_cni_is_asked_for_when_a_node_names_another_cause(demo, message, lacks):
    control_plane = live(manifests.control_plane(demo), readyReplicas=0)
    machine = {"status": {"conditions": [condition("NodeReady", False, "NodeNotReady", message)]}}
    assert lacks_cni(control_plane_gap(None, control_plane, []), control_plane, [machine]) is lacks


def test_a_template_without_a_digest_keeps_its_name_until_its_labels_change(demo):
    (group,) = demo.spec.worker_node_group_configurations
    group.labels = {"tier": "web"}
    old = manifests.config_template(demo, group, "demo-md-0")
    assert manifests.template_name(demo, group, "demo-md-0", old) == "demo-md-0"
    group.labels = {}
    assert manifests.template_name(demo, group, "demo-md-0", old).startswith("demo-md-0-")
