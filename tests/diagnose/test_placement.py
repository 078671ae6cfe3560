"""From a pod that has no node to its claims and the nodes, and from a node to what holds up its drain."""

import pytest

from tests.diagnose.objects import NOW, ago, causes, clock, condition, event, judge, make, pod

UNBOUND = "0/1 nodes are available: pod has unbound immediate PersistentVolumeClaims."
SIZE = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}}


def claim(**spec):
    spec = {"storageClassName": "fast", **SIZE, **spec}
    return make("v1/PersistentVolumeClaim", "data", spec=spec, status={"phase": "Pending"})


def user():
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    return pod("db-0", "unschedulable", message=UNBOUND, spec={"volumes": volumes})


def storage_class(provisioner="kubernetes.io/no-provisioner", **fields):
    return make("storage.k8s.io/v1/StorageClass", "fast", namespace=None, provisioner=provisioner, **fields)


def volume(**spec):
    spec = {"storageClassName": "fast", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Ti"}, **spec}
    return make("v1/PersistentVolume", "disk-1", namespace=None, spec=spec, status={"phase": "Available"})


def node(name="a", *, ready=True, also=(), spec=None, **options):
    conditions = [condition("Ready", ready, "KubeletReady" if ready is True else "NodeStatusUnknown"), *also]
    return make("v1/Node", name, namespace=None, spec=spec or {}, status={"conditions": conditions}, **options)


def budget(*, expected=1):
    status = {"disruptionsAllowed": 0, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": expected}
    return make("policy/v1/PodDisruptionBudget", "web", spec={"selector": {"matchLabels": {"a": "b"}}}, status=status)


@pytest.mark.parametrize(
    ("wants", "has", "says"),
    [
        ({}, {"capacity": {"storage": "10G"}}, "disk-1 has only 10G"),
        ({}, {"storageClassName": "slow"}, 'disk-1 is of class "slow"'),
        ({}, {"claimRef": {"name": "logs"}}, "disk-1 is held by the claim logs"),
        ({"accessModes": ["ReadWriteMany"]}, {}, "disk-1 lacks ReadWriteMany"),
        ({"selector": {"matchLabels": {"tier": "ssd"}}}, {}, "disk-1 lacks the selector's labels"),
        ({"volumeName": "disk-2"}, {}, 'the volume "disk-2", which does not exist'),
    ],
)
async def test_a_pending_claim_says_why_no_volume_serves_it(wants, has, says):
    found = await judge(user(), claim(**wants), storage_class(), volume(**has), clock())

    assert causes(found) == ["PersistentVolumeClaim/data NoMatchingVolume"]
    assert says in found.root_causes[0].message


async def test_a_provisioner_is_blamed_only_if_it_has_not_taken_the_claim_up():
    objects = user(), claim(), storage_class("disk.example.com"), clock()
    at_work = event(claim(), "Provisioning", "External provisioner is provisioning volume", type="Normal")

    (cause,) = (await judge(*objects)).root_causes

    assert (cause.reason, "disk.example.com" in cause.message) == ("NotProvisioned", True)
    assert causes(await judge(*objects, at_work)) == ["Pod/db-0 Unschedulable"]


async def test_a_claim_that_waits_for_its_first_consumer_never_fails():
    found = await judge(claim(), storage_class("disk.example.com", volumeBindingMode="WaitForFirstConsumer"), clock())

    assert (found.verdict, causes(found)) == ("progressing", ["PersistentVolumeClaim/data WaitForFirstConsumer"])


@pytest.mark.parametrize(("age", "reason"), [(5, "Pending"), (300, "NotScheduled")])
async def test_a_pod_that_no_scheduler_has_touched_fails_after_a_minute(age, reason):
    waiting = make("v1/Pod", "web", metadata={"creationTimestamp": ago(age)}, spec={}, status={"phase": "Pending"})

    assert causes(await judge(waiting, clock())) == [f"Pod/web {reason}"]


@pytest.mark.parametrize(
    ("refusals", "other", "expected"),
    [
        ("1 node(s) had untolerated taint(s)", node("b", ready="Unknown"), "Node/b NodeStatusUnknown"),
        ("1 Insufficient cpu", node("b"), None),
    ],
)
async def test_nodes_are_blamed_for_a_pod_only_if_none_is_usable(refusals, other, expected):
    message = f"0/2 nodes are available: {refusals}, 1 node(s) were unschedulable. preemption: 0/2 nodes are available"

    found = await judge(pod("web", "unschedulable", message=message), node(spec={"unschedulable": True}), other)

    assert causes(found) == (["Node/a Cordoned", expected] if expected else ["Pod/web Unschedulable"])


async def test_a_node_under_pressure_is_failing_and_explains_only_the_pods_that_it_evicted():
    short = node(also=[condition("MemoryPressure", True, "KubeletHasInsufficientMemory")])
    evicted, crashing = (pod("web", state, spec={"nodeName": "a"}) for state in ("evicted", "crashing"))

    assert causes(await judge(short)) == causes(await judge(evicted, short)) == ["Node/a MemoryPressure"]
    assert causes(await judge(crashing, short)) == ["Pod/web CrashLoopBackOff"]


@pytest.mark.parametrize(("home", "blocks"), [("a", True), ("b", False)])
async def test_a_drain_is_held_up_by_the_budget_of_a_pod_on_that_node(home, blocks):
    leaving = node(metadata={"deletionTimestamp": NOW, "finalizers": ["example.com/drain"]})
    guarded = pod("web-0", "ready", metadata={"labels": {"a": "b"}}, spec={"nodeName": home})

    found = await judge(leaving, budget(), guarded)
    cordoned = await judge(node(spec={"unschedulable": True}), budget(), guarded)

    assert causes(found) == ["PodDisruptionBudget/web BlocksDrain" if blocks else "Node/a FinalizersPending"]
    assert (cordoned.verdict, len(cordoned.hidden)) == ("ready", blocks)


@pytest.mark.parametrize(("expected", "warnings"), [(1, ["PodDisruptionBudget/web NoDisruptionsAllowed"]), (2, [])])
async def test_a_budget_that_can_never_allow_a_disruption_is_a_warning(expected, warnings):
    found = await judge(budget(expected=expected))

    assert (found.verdict, causes(found.hidden)) == ("ready", warnings)


@pytest.mark.parametrize(("holds", "warnings"), [(True, ["Node/a KernelDeadlock"]), (False, [])])
async def test_a_problem_that_a_detector_reports_on_a_ready_node_is_a_warning(holds, warnings):
    found = await judge(node(also=[condition("KernelDeadlock", holds, "DockerHung"), condition("EtcdIsVoter", True)]))

    assert (found.verdict, causes(found.hidden)) == ("ready", warnings)


def plugin(path, state="pulling", on="n1"):
    template = {"spec": {"volumes": [{"name": "host", "hostPath": {"path": path}}]}}
    counts = {"desiredNumberScheduled": 1, "updatedNumberScheduled": 1}
    agent = make("apps/v1/DaemonSet", "agent", namespace="system", spec={"template": template}, status=counts)
    return [agent, pod("agent-a", state, namespace="system", owner=agent, spec={"nodeName": on, "hostNetwork": True})]


@pytest.mark.parametrize(
    ("said", "agent", "blamed"),
    [
        ("failed to setup network for sandbox", plugin("/etc/cni/net.d"), "agent-a"),
        ("failed to setup network for sandbox", plugin("/etc/cni/net.d", on="n2"), "web"),
        ("failed to setup network for sandbox", plugin("/etc/cni/net.d", "ready"), "web"),
        ("failed to setup network for sandbox", plugin("/proc"), "web"),
        ("driver name disk.example not found in the list", plugin("/var/lib/kubelet/plugins/disk.example/"), "agent-a"),
        ("driver name disk.example not found in the list", plugin("/var/lib/kubelet/plugins/nfs.example/"), "web"),
    ],
)
async def test_a_pod_that_a_plugin_does_not_serve_leads_to_the_plugin_on_its_node(said, agent, blamed):
    waiting = pod("web", "starting", spec={"nodeName": "n1"})

    (cause,) = (await judge(waiting, event(waiting, "Failed", said), *agent)).root_causes

    assert cause.object.name == blamed


async def test_a_node_with_no_network_is_the_victim_of_its_plugin_and_not_the_cause():
    unready = condition("Ready", False, "KubeletNotReady", "NetworkReady=false reason:NetworkPluginNotReady")
    bare = make("v1/Node", "n1", namespace=None, status={"conditions": [unready]})
    objects = [pod("web", "starting", spec={"nodeName": "n1"}), bare, *plugin("/opt/cni/bin")]

    for target in objects:
        assert causes(await judge(target, *objects)) == ["Pod/agent-a ImagePullBackOff"]
