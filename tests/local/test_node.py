"""The simulated node, under the real scheduler and controller manager."""

import pytest

from upwell.local import Node, NodeSimulator


def pod_spec(image, **spec):
    return {"containers": [{"name": "app", "image": image}], **spec}


def pod(image, name="app", **spec):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": pod_spec(image, **spec)}


def workload(kind, image, **spec):
    labels = {"app": kind.lower()}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(image)}
    spec = {"selector": {"matchLabels": labels}, "template": template, **spec}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": kind.lower()}, "spec": spec}


def job(image):
    spec = {"backoffLimit": 0, "template": {"spec": pod_spec(image, restartPolicy="Never")}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job"}, "spec": spec}


def has(kind):
    return lambda obj: any(each["type"] == kind and each["status"] == "True" for each in obj["status"]["conditions"])


def waits_with(reason):
    return lambda pod: pod["status"]["containerStatuses"][0]["state"]["waiting"]["reason"] == reason


@pytest.mark.parametrize(
    ("kind", "spec", "field", "count"),
    [
        ("Deployment", {"replicas": 3}, "availableReplicas", 3),
        ("StatefulSet", {"replicas": 2}, "availableReplicas", 2),
        ("DaemonSet", {}, "numberAvailable", 1),
    ],
)
async def test_workloads_become_available_and_roll_out(cluster, kind, spec, field, count):
    for image in ("web:1", "web:2"):
        applied = await cluster.apply(workload(kind, image, **spec))
        await cluster.until(applied, lambda obj: obj["status"][field] == count, ready=True)

    async def only_new_pods_are_left():
        pods = await cluster.client.list("v1/Pod", namespace=cluster.namespace)
        return [each["spec"]["containers"][0]["image"] for each in pods] == ["web:2"] * count

    await cluster.eventually(only_new_pods_are_left)


@pytest.mark.parametrize(("image", "outcome"), [("task:1", "Complete"), ("task:crash", "Failed"), ("oom", "Failed")])
async def test_a_job_ends_as_its_image_says(cluster, image, outcome):
    await cluster.until(await cluster.apply(job(image)), has(outcome))


async def test_kubectl_shows_each_fault_as_it_would_on_a_real_node(cluster):
    expected = {
        "no-such-image": "0/1 ImagePullBackOff",
        "crash": "0/1 CrashLoopBackOff",
        "oom": "0/1 CrashLoopBackOff",
        "never-ready": "0/1 Running",
        "never-starts": "0/1 ContainerCreating",
        "bloom": "1/1 Running",
    }
    pods = [await cluster.apply(pod(f"registry.example/web:{tag}", name=tag)) for tag in expected]
    pods.append(await cluster.apply(pod("web:1", name="init", initContainers=[{"name": "init", "image": "crash"}])))
    for each in pods:
        await cluster.until(each, lambda pod: pod["status"]["containerStatuses"])

    rows = [line.split() for line in (await cluster.kubectl("get", "pods", "--no-headers")).stdout.splitlines()]
    assert {row[0]: " ".join(row[1:3]) for row in rows} == expected | {"init": "0/1 Init:CrashLoopBackOff"}


async def test_a_test_can_hold_break_and_heal_any_image(cluster):
    cluster.node.hold("web:1")
    app = await cluster.apply(pod("web:1"))
    await cluster.until(app, waits_with("ContainerCreating"))
    cluster.node.fail_pull("web:1")
    await cluster.until(app, waits_with("ImagePullBackOff"))
    cluster.node.heal("web:1")
    await cluster.until(app, has("Ready"))

    cluster.node.run_out_of_memory("web:1")
    app = await cluster.until(app, waits_with("CrashLoopBackOff"))
    last_run = app["status"]["containerStatuses"][0]["lastState"]["terminated"]
    assert (last_run["reason"], last_run["exitCode"]) == ("OOMKilled", 137)
    cluster.node.reset()
    await cluster.until(app, has("Ready"))


async def test_a_pod_that_is_left_alone_keeps_the_status_a_test_gives_it_and_can_be_deleted(cluster):
    cluster.node.leave_alone(image="mine:1")
    mine = await cluster.until(await cluster.apply(pod("mine:1", name="mine")), has("PodScheduled"))
    await cluster.patch(mine, {"status": {"message": "set by the test"}}, "status")
    await cluster.until(await cluster.apply(pod("web:1")), has("Ready"))

    status = (await cluster.get(mine))["status"]
    assert (status["phase"], status["message"]) == ("Pending", "set by the test")
    await cluster.delete(mine)
    await cluster.until_gone(mine)


async def test_a_failing_pod_gets_the_warning_that_a_kubelet_sends(cluster):
    app = await cluster.apply(pod("web:never-ready"))

    async def warnings():
        return [event for event in await cluster.events(app) if event["type"] == "Warning"]

    [warning] = await cluster.eventually(warnings)
    assert (warning["reason"], warning["count"]) == ("Unhealthy", 3)
    assert warning["message"].startswith("Readiness probe failed")


async def test_nodes_have_the_names_labels_and_versions_given_and_dropped_ones_go(cluster):
    async def nodes():
        return {
            node["metadata"]["name"]: (
                node["metadata"]["labels"].get("pool"),
                node["status"]["nodeInfo"]["kubeletVersion"],
            )
            for node in await cluster.client.list("v1/Node")
        }

    before = await nodes()
    first = [Node("a", labels={"pool": "gpu"}, version="1.33.4"), Node("b", version="1.33.4")]
    async with NodeSimulator(cluster.client, first, name="second") as simulator:
        assert await nodes() == before | {"a": ("gpu", "v1.33.4"), "b": (None, "v1.33.4")}
        await simulator.set_nodes([Node("a", version="1.34.3")])
        assert await nodes() == before | {"a": (None, "v1.34.3")}
        await simulator.set_nodes([])
    assert await nodes() == before


async def test_data_and_the_node_survive_a_restart_of_the_api_server(cluster):
    before = await cluster.until(await cluster.apply(pod("web:1")), has("Ready"))
    await cluster.plane.restart_api_server()

    assert (await cluster.get(before))["metadata"]["uid"] == before["metadata"]["uid"]
    await cluster.until(await cluster.apply(workload("Deployment", "web:1")), has("Available"))
