"""A revision's trouble reaches its extension, in the same words, and leaves when it is mended."""

import base64
import json

import pytest

from tests.operators.extension.content import bundle, manifest, noise
from tests.operators.extension.rig import DEPLOYMENT, revision, root_reasons, says
from upwell import rbac_rules
from upwell.operators.extension import operator
from upwell.operators.extension.revision import reconcile

SERVICE = manifest("v1", "Service", "metrics", spec={"ports": [{"port": 8080}]})


async def test_a_retrying_revision_says_so_on_its_extension_until_the_namespace_exists(rig):
    cluster, missing = rig.cluster, f"{rig.namespace}-later"
    rig.publish({"1.0.0": bundle("1.0.0", [rig.crd()])})
    await rig.start(kubeconfig=(await cluster.account(rbac_rules(operator))).kubeconfig)
    await rig.catalog()
    extension = await rig.install(spec={"namespace": missing})

    above, below = await rig.until_risen(extension, "widget-1", "True/Retrying", "PhaseValidationError")
    assert (says(below, "Available"), says(below, "Succeeded")) == ("Unknown/Reconciling", None)
    assert (below.status.failure.step, root_reasons(below)) == ("identity", ["NamespaceNotFound"])
    assert says(above, "Installed") == "False/Failed"
    assert [each.reason for each in above.status.active_revisions[0].conditions] == ["Reconciling", "Retrying"]
    why = await cluster.upwell("why", "clusterextension/widget")
    assert why.returncode == 1
    assert missing in why.stdout

    # An error of its own comes first, and the revision's stays in the tree.
    await rig.want(extension, version="7")
    both = await cluster.until(extension, reason="VersionNotFound")
    assert root_reasons(both) == ["VersionNotFound", "NamespaceNotFound"]
    await rig.want(extension, version=None)

    await rig.create_namespace(missing)
    await rig.until_installed(extension, "1.0.0")
    assert await rig.revisions() == ["widget-1"]


async def test_a_pod_that_fails_after_the_install_rises_and_the_extension_stays_installed(rig):
    cluster = rig.cluster
    rig.publish({"1.0.0": bundle("1.0.0", [SERVICE])})
    await rig.start()
    await rig.catalog()
    cluster.node.fail_pull("widget:1.0.0")
    extension = await rig.install()
    await cluster.until(extension, root_cause="ImagePullBackOff")  # The pod's Event can be seen before its status.
    above, _ = await rig.until_risen(extension, "widget-1", "True/RollingOut", "ProbeFailure")
    assert root_reasons(above) == ["ImagePullBackOff"]
    cluster.node.heal("widget:1.0.0")
    await rig.until_installed(extension, "1.0.0")

    cluster.node.crash("widget:1.0.0")
    above = await cluster.until(extension, lambda now: now.status.failure.root_cause.object.kind == "Pod")
    below = await cluster.get(revision("widget-1"))
    assert (says(above, "Installed"), says(below, "Succeeded")) == ("True/Succeeded", "True/Succeeded")
    for obj in (above, below):
        assert (says(obj, "Available"), says(obj, "Progressing")) == ("False/ProbeFailure", "True/RollingOut")
        assert not obj.status.condition("Ready").is_true
    assert "Pod/widget-" in (await cluster.upwell("why", "clusterextension/widget")).stdout

    cluster.node.heal("widget:1.0.0")
    await rig.until_installed(extension, "1.0.0")


@pytest.mark.parametrize("minute", [3, pytest.param(60, marks=pytest.mark.soak)])
async def test_past_the_deadline_a_wait_is_stalled_and_can_still_succeed(rig, monkeypatch, minute):
    monkeypatch.setattr(reconcile, "MINUTE_SECONDS", minute)
    rig.publish({"1.0.0": bundle()})
    await rig.start()
    await rig.catalog()
    rig.cluster.node.hold("widget:1.0.0")
    extension = await rig.install(spec={"progressDeadlineMinutes": 720})
    await rig.until_says(revision("widget-1"), Available="False/ProbeFailure", Progressing="True/RollingOut")

    await rig.cluster.patch(extension, {"spec": {"progressDeadlineMinutes": 1}})
    late = "ProgressDeadlineExceeded"
    above, below = await rig.until_risen(extension, "widget-1", f"False/{late}", late, timeout=minute + 60)
    assert (says(above, "Stalled"), says(below, "Available")) == (f"True/{late}", "False/ProbeFailure")
    assert root_reasons(above) == ["ProbeFailure"]
    assert "Deployment/widget" in above.status.failure.message

    rig.cluster.node.heal("widget:1.0.0")
    await rig.until_installed(extension, "1.0.0")


async def test_once_the_spec_is_mended_the_old_stall_is_never_shown_for_it(rig, monkeypatch):
    monkeypatch.setattr(reconcile, "MINUTE_SECONDS", 0.5)
    rig.publish({"1.0.0": bundle("1.0.0"), "1.1.0": bundle("1.1.0")})
    await rig.start()
    await rig.catalog()
    rig.cluster.node.hold("widget:1.0.0")
    extension = await rig.install(version="1.0.0", spec={"progressDeadlineMinutes": 1})
    await rig.cluster.until(extension, reason="ProgressDeadlineExceeded")

    async with rig.cluster.history(extension) as seen:
        mended = {"progressDeadlineMinutes": None, "source": {"catalog": {"version": "1.1.0"}}}
        await rig.cluster.patch(extension, {"spec": mended})
        await rig.until_installed(extension, "1.1.0")
    assert not [each for each in seen if each.status.observed_generation == 2 and says(each, "Stalled")]


async def test_a_stalled_rollout_gives_way_to_a_new_version_in_the_catalog(rig, monkeypatch):
    monkeypatch.setattr(reconcile, "MINUTE_SECONDS", 0.5)
    rig.publish({"1.0.0": bundle("1.0.0")})
    await rig.start()
    catalog = await rig.catalog()
    rig.cluster.node.hold("widget:1.0.0")
    extension = await rig.install(spec={"progressDeadlineMinutes": 1})
    await rig.cluster.until(extension, reason="ProgressDeadlineExceeded")

    rig.publish({"1.0.0": bundle("1.0.0"), "1.1.0": bundle("1.1.0")})
    await rig.poke(catalog)
    await rig.until_installed(extension, "1.1.0")


async def test_a_missing_right_is_named_with_its_verb_and_resource(rig):
    everything = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}
    groups = ["extension.upwell.dev", "apps", "rbac.authorization.k8s.io", "apiextensions.k8s.io", "events.k8s.io"]
    core = ["secrets", "serviceaccounts", "namespaces", "configmaps", "pods", "events"]
    account = await rig.cluster.account(
        [everything | {"apiGroups": groups}, everything | {"apiGroups": [""], "resources": core}]
    )
    rig.publish({"1.0.0": bundle("1.0.0", [SERVICE])})
    await rig.start(kubeconfig=account.kubeconfig)
    await rig.catalog()
    extension = await rig.install()

    above, _ = await rig.until_risen(extension, "widget-1", "True/Retrying", "ReconcileFailure")
    assert root_reasons(above) == ["Forbidden"]
    assert 'cannot list resource "services"' in above.status.condition("Progressing").message
    assert await rig.get(DEPLOYMENT, "widget") is None

    await account.grant([everything])
    await rig.until_installed(extension, "1.0.0")


async def test_a_second_install_collides_and_a_blocked_revision_rises_too(rig):
    cluster, other = rig.cluster, f"{rig.namespace}-other"
    rig.publish({"1.0.0": bundle("1.0.0", [rig.crd()])})
    await rig.start()
    await rig.catalog()
    await rig.create_namespace(other)
    first = await rig.until_installed(await rig.install("first"), "1.0.0")
    before = await cluster.get(rig.crd())

    second = await rig.install("second", spec={"namespace": other})
    above, below = await rig.until_risen(second, "second-1", "True/Retrying", "ObjectCollisions")
    assert (below.status.failure.step, root_reasons(above)) == ("crds", ["Collision"])
    assert above.status.condition("Progressing").message == (
        f"phase crds: CustomResourceDefinition/widgets.{rig.group} is controlled by "
        "ClusterExtensionRevision/first-1 of the extension first"
    )
    assert await cluster.get(rig.crd()) == before
    await cluster.delete(first)
    await rig.until_installed(second, "1.0.0")

    cluster.contract.allow("flapping")  # The Secret goes four times, and the operator may see each gap.
    secret = await rig.get("v1/Secret", below.spec.phases[0].objects[0].ref.name)
    await cluster.delete(secret)
    await rig.until_risen(second, "second-1", "True/Retrying", "ObjectSourceUnavailable")
    await cluster.apply(secret | {"immutable": False})
    above, below = await rig.until_risen(second, "second-1", "False/Blocked", "ObjectSourceMutable")
    assert (says(below, "Available"), says(above, "Installed")) == ("Unknown/Reconciling", "True/Succeeded")
    for stored, progressing, reason in [
        (manifest("v1", "ConfigMap", ""), "True/Retrying", "RevisionValidationFailure"),
        (manifest("v1", "ConfigMap", "other"), "False/Blocked", "ObjectSourceChanged"),
    ]:
        await cluster.delete(secret)
        changed = {below.spec.phases[0].objects[0].ref.key: base64.b64encode(json.dumps(stored).encode()).decode()}
        await cluster.apply(secret | {"data": secret["data"] | changed})
        await rig.until_risen(second, "second-1", progressing, reason)
    await cluster.delete(secret)
    await cluster.apply(secret)
    await rig.until_installed(second, "1.0.0")


async def test_what_cannot_become_a_revision_blocks_the_extension_with_a_status_that_fits(rig):
    cluster, fields = rig.cluster, [f"field{number}" for number in range(2000)]
    rig.publish(
        {
            "1.0.0": bundle("1.0.0", [rig.crd(fields=["size", *fields])]),
            "2.0.0": bundle("2.0.0", [rig.crd(fields=["size"])]),
            "3.0.0": bundle("3.0.0", [manifest("v1", "ConfigMap", "noise", data={"noise": noise(2_700_000)})]),
            "4.0.0": bundle("4.0.0", apiservicedefinitions={"owned": [{}]}),
            "5.0.0": bundle("5.0.0", modes=["OwnNamespace"]),
        }
    )
    await rig.start()
    await rig.catalog()
    extension = await rig.install(version="1.0.0", upgradeConstraintPolicy="SelfCertified")
    await rig.until_installed(extension, "1.0.0")

    await rig.want(extension, version="2.0.0")
    status = (await cluster.until(extension, reason="CRDUpgradeUnsafe")).status
    assert len(status.failure.causes) + status.failure.omitted == 2000
    assert all(len(condition.message.encode()) <= 32768 for condition in status.conditions)

    for version, step, reason, progressing in [
        ("2.0.0", "preflight", "CRDUpgradeUnsafe", "False/Blocked"),
        ("3.0.0", "render", "BundleTooLarge", "False/Blocked"),
        ("4.0.0", "render", "UnsupportedBundle", "False/Blocked"),
        ("5.0.0", "render", "InvalidConfiguration", "False/InvalidConfiguration"),
        ("one or two", "resolve", "InvalidVersionRange", "False/Blocked"),
    ]:
        await rig.want(extension, version=version)
        now = await cluster.until(extension, reason=reason)
        assert (now.status.failure.step, says(now, "Progressing")) == (step, progressing)
        assert (says(now, "Stalled"), says(now, "Installed")) == (f"True/{reason}", "True/Succeeded")

    await rig.want(extension, version="1.x")
    await rig.until_installed(extension, "1.0.0")
    assert await rig.revisions() == ["widget-1"]
