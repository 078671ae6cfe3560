"""What it takes, beyond an apply, to keep a payload applied. On a real API server."""

import json
import re
from itertools import pairwise

import pytest

from tests.content.files import tar
from tests.operators.release.payloads import GATE, config_map, definition, document, files, workload
from tests.operators.release.rig import issues, said
from upwell import Failure
from upwell.operators.release.applying.workloads import INJECT_PROXY, with_environment

CONSOLE = {"capability.openshift.io/name": "Console"}


def deployment(rig=None, *, spec=None, pod=None, **container):
    body = workload("Deployment", "web", rig and rig.namespace, container.pop("image", "web:1"))
    body["spec"] |= spec or {}
    pod_of(body).update(pod or {})
    pod_of(body)["containers"][0] |= container
    return body


def pod_of(live):
    return live["spec"]["template"]["spec"]


def env(*pairs):
    return [{"name": name, "value": value} for name, value in pairs]


async def go_to(rig, version, *documents, **spec):
    rig.write(version, {f"50_c{n}_1": each for n, each in enumerate(documents)})
    await rig.ask(version, **spec)
    return await rig.until(lambda now: now.desired.version == version, ready=True)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([("A", "1"), ("B", "2"), ("A", "3")], [("B", "2"), ("A", "3")]),
        (
            [("A", "1"), ("A", "$(A):2"), ("B", "$(A)")],
            [("UPWELL_ENV_0", "1"), ("A", "$(UPWELL_ENV_0):2"), ("B", "$(A)")],
        ),
        ([("A", "1"), ("A", "$$(A)")], [("A", "$$(A)")]),
    ],
)
def test_a_repeated_variable_ends_with_the_value_that_the_kubelet_would_give_it(given, expected):
    assert pod_of(with_environment(deployment(env=env(*given)), {}))["containers"][0]["env"] == env(*expected)


def test_the_proxy_goes_only_where_it_is_asked_for_and_only_if_there_is_one():
    body, proxy = deployment(env=env(("NO_PROXY", "old"))), {"httpsProxy": "http://127.0.0.1:9"}
    assert with_environment(body, proxy) == body
    body["metadata"]["annotations"][INJECT_PROXY] = "main"
    assert with_environment(body, {}) == body
    expected = env(("HTTP_PROXY", ""), ("HTTPS_PROXY", "http://127.0.0.1:9"), ("NO_PROXY", ""))
    assert pod_of(with_environment(body, proxy))["containers"][0]["env"] == expected
    body["metadata"]["annotations"][INJECT_PROXY] = "other"
    with pytest.raises(Failure, match="the container 'other'"):
        with_environment(body, proxy)


async def test_what_is_added_to_a_workload_is_reverted_and_defaults_are_not_taken_for_additions(rig, passes):
    body = deployment(
        rig,
        pod={"volumes": [{"name": "scratch"}, {"name": "keys", "secret": {"secretName": "k", "optional": True}}]},
        env=[
            *env(("A", "0"), ("A", "1"), ("EMPTY", "")),
            {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        ],
        ports=[{"containerPort": 80, "name": "web"}, {"containerPort": 80, "protocol": "UDP"}],
        readinessProbe={"httpGet": {"port": 80}},
        resources={"limits": {"cpu": "1000m"}},
    )
    await rig.start()
    await go_to(rig, "1.0.0", body)
    applied = await rig.cluster.get(body)
    assert applied["metadata"]["generation"] == 1
    main = "/spec/template/spec/containers/0"
    for edits in (
        {f"{main}/command": ["sleep"], f"{main}/env/-": {"name": "DEBUG", "value": "1"}},
        {"/spec/template/spec/containers/-": {"name": "sidecar", "image": "web:1"}},
        {"/spec/template/spec/dnsPolicy": "Default", "/spec/template/spec/securityContext": {"runAsUser": 0}},
        {f"{main}/readinessProbe": {"exec": {"command": ["true"]}}},
        {f"{main}/securityContext": {"runAsUser": 0}, "/spec/strategy": {"type": "Recreate"}, "/spec/paused": True},
    ):
        await rig.cluster.patch(body, [{"op": "add", "path": path, "value": value} for path, value in edits.items()])
        await rig.cluster.until(body, lambda now: now["spec"] == applied["spec"])

    await rig.until(ready=True)
    await rig.restart()
    passes.clear()
    await rig.cluster.eventually(lambda: passes)
    assert [write for write in await rig.running.writes() if write.resource == "deployments"] == []


async def test_a_change_of_strategy_applies_in_both_directions(rig):
    await rig.start()
    for version, strategy in (("1.0.0", {}), ("1.1.0", {"type": "Recreate"}), ("1.2.0", {})):
        body = deployment(rig, spec={"strategy": strategy} if strategy else None)
        await go_to(rig, version, body)
        assert (await rig.cluster.get(body))["spec"]["strategy"]["type"] == strategy.get("type", "RollingUpdate")


async def test_a_takeover_drops_what_the_next_release_drops_in_one_rollout_and_keeps_what_it_never_set(rig):
    old = [deployment(rig, env=env(("OLD", "1"))), config_map("settings", rig.namespace, old="1", both="1")]
    await rig.cluster.client.create(old[0])
    await rig.cluster.client.create(old[1] | {"data": old[1]["data"] | {"theirs": "1"}})
    await rig.start()
    await go_to(rig, "1.0.0", *old)
    async with rig.cluster.history(old[0]) as versions:
        await go_to(
            rig, "1.1.0", deployment(rig, env=env(("NEW", "1"))), config_map("settings", rig.namespace, both="1")
        )
    pods = [pod_of(each) for each in versions]
    assert [after["containers"][0]["env"] for before, after in pairwise(pods) if before != after] == [env(("NEW", "1"))]
    assert await rig.data("settings") == {"both": "1", "theirs": "1"}


async def test_a_job_that_has_succeeded_does_not_run_again_until_its_manifest_changes(rig):
    def job(image):
        body = workload("Job", "migrate", rig.namespace, image)
        body["spec"]["ttlSecondsAfterFinished"] = 0
        return body

    async def is_gone():
        return await rig.cluster.get(job("")) is None

    await rig.start()
    first = await go_to(rig, "1.0.0", job("migrate:1"))
    await rig.cluster.eventually(is_gone)
    await rig.restart()
    assert (await go_to(rig, "1.0.1", job("migrate:1"))).completed_jobs == first.completed_jobs != []
    assert [write for write in await rig.running.writes() if write.resource == "jobs"] == []

    (record,) = (await go_to(rig, "1.0.2", job("migrate:2"))).completed_jobs
    assert record.hash != first.completed_jobs[0].hash
    assert (await go_to(rig, "1.0.3", config_map("a", rig.namespace))).completed_jobs == []


async def test_unknown_fields_are_dropped_with_a_warning_and_a_custom_resource_is_not_waited_for(rig):
    group = f"{rig.namespace}.upwell.dev"
    crd = definition(group, "Repo")
    conditions = {"type": "array", "items": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    status = {"type": "object", "properties": {"conditions": conditions}}
    schema = {"type": "object", "properties": {"spec": {"type": "object"}, "status": status}}
    crd["spec"]["versions"][0] |= {"schema": {"openAPIV3Schema": schema}, "subresources": {"status": {}}}
    create_only = {"release.openshift.io/create-only": "true"}
    repo = document(f"{group}/v1", "Repo", "r", rig.namespace, create_only, spec={"gone": 1})
    body = deployment(rig, spec={"replica": 2}, ports=[{"containerPort": 80, "port": 80}], imagePolicy="Always")
    await rig.start()
    try:
        await go_to(rig, "1.0.0", crd, repo, body)
    finally:
        await rig.cluster.delete(crd)
    events = await rig.cluster.client.list("v1/Event", namespace="default")
    told = " ".join(event["message"] for event in events if event["reason"] == "UnknownFieldsDropped")
    assert ".spec.gone" in told
    assert re.search(r"without \.spec\.replica, \S+\.imagePolicy, \S+\]\.port,", told)


@pytest.mark.parametrize("previous", ["in memory", "on disk", "gone"])
async def test_a_capability_that_an_applied_object_gains_is_enabled(rig, previous):
    def release(version, annotations):
        optional = config_map("optional", rig.namespace, {"capability.openshift.io/name": "Insights"})
        return config_map("base", rig.namespace), config_map("console", rig.namespace, annotations, v=version), optional

    await rig.start()
    status = await go_to(rig, "1.0.0", *release("1", None))
    assert (status.capabilities.known_capabilities, status.capabilities.manifests_left_out) == (["Insights"], 1)
    assert said(status, "ReleaseAccepted")[2].endswith("; 1 left out for capabilities that are not enabled: Insights")

    if previous != "in memory":
        await rig.running.stop()
        if previous == "gone":
            (rig.folder / "1.0.0").rename(rig.folder / "elsewhere")
        rig.write("1.1.0", {f"50_c{n}_1": each for n, each in enumerate(release("2", CONSOLE))})
        await rig.ask("1.1.0")
        await rig.start()
    status = await go_to(rig, "1.1.0", *release("2", CONSOLE))
    assert (status.capabilities.enabled_capabilities, await rig.data("console")) == (["Console"], {"v": "2"})
    assert said(status, "ImplicitlyEnabledCapabilities")[2].endswith(": Console")
    assert await rig.data("optional") is None

    status = await go_to(rig, "1.1.0", capabilities={"baselineCapabilitySet": "vCurrent"})
    assert (status.capabilities.enabled_capabilities, await rig.data("optional")) == (["Console", "Insights"], {})
    assert (status.capabilities.manifests_left_out, said(status, "ImplicitlyEnabledCapabilities")) == (0, None)


async def test_sixty_errors_are_all_in_the_json_and_in_the_log_once_and_without_secrets(rig, passes, caplog):
    secret = document("v1", "Secret", "keys", rig.namespace, stringData={"a": "hunter2-hunter2"})
    release = {f"50_c{n:02}_1": config_map(f"m{n}", f"missing{n}") for n in range(59)}
    leaking = config_map("leak", rig.namespace)
    leaking["metadata"]["labels"] = {"a": "hunter2-hunter2 !"}
    rig.write("1.0.0", release | {"90_z_1": secret, "90_z_2": leaking})
    await rig.start()
    await rig.ask("1.0.0", featureGates=[GATE])
    status = await rig.until(reason="MultipleErrors")
    assert (len(issues(status)["children"]), status.failure.omitted) == (60, 40)
    await rig.retry_now()
    await rig.cluster.eventually(lambda: len(passes) > 2)
    assert caplog.text.count('namespaces "missing58" not found') == 1
    assert "[secret] !" in caplog.text
    assert "hunter2" not in caplog.text + json.dumps(issues(status))


async def test_a_payload_comes_from_an_image_by_its_digest_and_is_pulled_once(rig, registry):
    payload = files("1.0.0", {"10_a_1": config_map("made", rig.namespace, a="1")})
    ignored = {"usr/share/config.yaml": b"[", "release-manifests/old/a.yaml": b"["}
    image = await registry.push("release:1.0.0", tar(ignored), tar(payload))
    await rig.start(plain_http=[registry.host])
    await rig.ask(f"{registry.host}/release:1.0.0")
    assert "by its digest" in (await rig.until(root_cause="NotFound")).failure.message
    await rig.ask(f"{registry.host}/release@sha256:{'0' * 64}")
    await rig.until(root_cause="SourceUnavailable")

    await rig.ask(image)
    assert (await rig.until(ready=True)).desired.image == image
    await registry.stop()
    await rig.ask(image, featureGates=[GATE])
    await rig.until(lambda now: said(now, "ReconciliationIssues"), ready=True)
    assert await rig.data("made") == {"a": "1"}
