"""Upgrades, history and uninstalls, on a package of our own."""

import pytest

from tests.operators.extension import content
from tests.operators.extension.content import bundle, manifest
from tests.operators.extension.rig import DEPLOYMENT, revision, says
from upwell.operators.extension import keys
from upwell.operators.extension.kinds.revision import inventory_of
from upwell.operators.extension.revision import teardown

SETTINGS = manifest("v1", "ConfigMap", "settings", data={"mode": "fast"})
HOLD = {"metadata": {"finalizers": ["example.com/hold"]}}
LET_GO = {"metadata": {"finalizers": None}}


async def store_widget(rig):
    widget = manifest(f"{rig.group}/v1", "Widget", "mine", spec={"size": "large"})
    return await rig.cluster.eventually(lambda: rig.cluster.apply(widget))


async def test_a_restart_writes_nothing(rig):
    rig.publish({"1.0.0": bundle("1.0.0", [rig.crd(), SETTINGS])})
    await rig.start()
    await rig.catalog()
    await rig.until_installed(await rig.install(), "1.0.0")
    await rig.start()

    async def reached_the_last_phase():
        return "deployments" in [request.resource for request in await rig.running.requests()]

    await rig.cluster.eventually(reached_the_last_phase)
    await rig.stop()  # It lets the attempts finish.
    assert await rig.running.writes() == []


async def test_only_a_change_of_the_spec_interrupts_a_stuck_rollout(rig):
    cluster = rig.cluster
    rig.publish({"1.0.0": bundle("1.0.0", [SETTINGS])})
    await rig.start()
    catalog = await rig.catalog()
    cluster.node.hold("widget:1.0.0")
    extension = await rig.install(version=">=1.0.0 <2.0.0")
    await rig.until_says(revision("widget-1"), Available="False/ProbeFailure")
    before = await cluster.until(catalog, ready=True)

    rig.publish({"1.0.0": bundle("1.0.0", [SETTINGS]), "1.1.0": bundle("1.1.0")})
    await rig.start()
    await cluster.until(catalog, lambda now: now.status.resolved_source != before.status.resolved_source)
    await cluster.patch(extension, {"spec": {"progressDeadlineMinutes": 720}})
    await rig.until_says(extension, Progressing="True/RollingOut", Installed="False/Absent")
    assert await rig.revisions() == ["widget-1"]

    await rig.want(extension, version="1.1.0")
    await rig.until_installed(extension, "1.1.0")
    await rig.until_says(revision("widget-1"), Available="Unknown/Archived", Progressing="False/Archived")
    assert await rig.get("v1/ConfigMap", "settings") is None


async def test_a_dropped_crd_and_its_objects_outlive_upgrades_and_deleted_revisions(rig):
    cluster, versions = rig.cluster, [f"1.{minor}.0" for minor in range(8)]
    # One image throughout, so that no hop waits for a pod.
    rig.publish({version: bundle("1.0.0", [] if version == "1.1.0" else [rig.crd()]) for version in versions})
    await rig.start()
    await rig.catalog()
    extension = await rig.until_installed(await rig.install(version="1.0.0"), "1.0.0")
    widget, crd = await store_widget(rig), await cluster.get(rig.crd())
    assert "ownerReferences" not in crd["metadata"]

    await rig.want(extension, version="1.1.0")
    await rig.until_installed(extension, "1.1.0")
    await rig.until_says(revision("widget-1"), Ready="True/Archived")
    assert (await cluster.get(crd))["metadata"]["labels"][keys.RETAINED_BY] == "widget"
    assert "ObjectRetained" in [event["reason"] for event in await cluster.events(revision("widget-1"))]

    await rig.want(extension, version=None)
    await rig.until_installed(extension, "1.7.0")
    assert keys.RETAINED_BY not in (await cluster.get(crd))["metadata"]["labels"]
    assert await rig.revisions() == [f"widget-{number}" for number in range(3, 9)]

    # A plain deletion releases the objects, and the next revision takes them back.
    uids = await rig.uids("widget-8")
    await cluster.delete(revision("widget-8"))
    await cluster.until(revision("widget-9"), ready=True)
    assert await rig.uids("widget-9") == uids

    done = await cluster.kubectl("delete", "clusterextensionrevision/widget-9", "--cascade=foreground")
    assert done.returncode == 0, done.stderr
    await cluster.until(revision("widget-10"), ready=True)
    await rig.until_installed(extension, "1.7.0")
    assert await cluster.get(widget) == widget
    assert (await cluster.get(crd))["metadata"]["uid"] == crd["metadata"]["uid"]


async def test_deleting_the_newest_revision_does_not_roll_a_crd_back(rig):
    cluster = rig.cluster
    rig.publish({"1.0.0": bundle("1.0.0", [rig.crd(fields=["size"])]), "1.1.0": bundle("1.1.0", [rig.crd()])})
    await rig.start()
    await rig.catalog()
    extension = await rig.until_installed(await rig.install(version="1.0.0"), "1.0.0")
    cluster.node.hold("widget:1.1.0")
    await rig.want(extension, version="1.1.0")
    await rig.until_says(revision("widget-2"), Available="False/ProbeFailure")
    await cluster.until(manifest("apps/v1", "Deployment", "widget"), lambda now: "widget:1.1.0" in str(now["spec"]))

    await rig.want(extension, version="1.0.0")
    await cluster.until(extension, reason="CRDUpgradeUnsafe")
    await cluster.delete(revision("widget-2"))
    await cluster.until_gone(revision("widget-2"))
    await cluster.patch(extension, {"spec": {"progressDeadlineMinutes": 720}})  # Both make another attempt.
    await cluster.until(revision("widget-1"), lambda now: now.spec.progress_deadline_minutes == 720)
    await cluster.until(extension, reason="CRDUpgradeUnsafe")
    assert "colour" in str((await cluster.get(rig.crd()))["spec"])

    cluster.node.heal("widget:1.1.0")
    await rig.want(extension, version="1.1.0")
    await rig.until_installed(extension, "1.1.0")


@pytest.mark.parametrize("patience", [2, pytest.param(30, marks=pytest.mark.soak)])
async def test_a_foreign_finalizer_shows_on_the_extension_and_an_uninstall_leaves_nothing(rig, monkeypatch, patience):
    monkeypatch.setattr(teardown, "DELETION_TIMEOUT_SECONDS", patience)
    cluster = rig.cluster
    rig.publish({"1.0.0": bundle("1.0.0", [rig.crd(), SETTINGS]), "1.1.0": bundle("1.1.0", [rig.crd()])})
    await rig.start()
    await rig.catalog()
    extension = await rig.until_installed(await rig.install(version="1.0.0"), "1.0.0")

    await cluster.patch(SETTINGS, HOLD)
    async with cluster.history(extension) as seen:
        await rig.want(extension, version="1.1.0")
        above, below = await rig.until_risen(extension, "widget-1", "True/Retrying", "TeardownPending", timeout=90)
    assert "example.com/hold" in above.status.condition("Progressing").message
    assert says(below, "Available") == "Unknown/Reconciling"
    assert all(says(each, "Installed") == "True/Succeeded" for each in seen)
    await cluster.patch(SETTINGS, LET_GO)
    await rig.until_installed(extension, "1.1.0")

    widget = await cluster.patch(await store_widget(rig), HOLD)
    inventory = inventory_of(await cluster.get(revision("widget-2")))
    await cluster.delete(extension)
    await rig.until_risen(extension, "widget-2", "True/Retrying", "TeardownPending", timeout=90)
    assert await rig.get(DEPLOYMENT, "widget"), "the operator must outlive its CRD, to clear its finalizers"
    await cluster.patch(widget, LET_GO)
    await cluster.until_gone(extension)
    assert await rig.revisions() == []
    assert not [ref for ref in inventory if await rig.get(f"{ref.api_version}/{ref.kind}", ref.name)]

    async def no_secret_is_left():
        return not await cluster.client.list("v1/Secret", namespace=rig.namespace)

    await cluster.eventually(no_secret_is_left)


async def test_an_orphaned_install_stays_and_a_new_extension_carries_on_with_it(rig):
    rig.publish({"1.0.0": bundle("1.0.0", [rig.crd()])})
    await rig.start()
    await rig.catalog()
    await rig.until_installed(await rig.install(), "1.0.0")
    uids = await rig.uids("widget-1")

    assert (await rig.cluster.kubectl("delete", "clusterextension/widget", "--cascade=orphan")).returncode == 0
    extension = await rig.until_installed(await rig.install(), "1.0.0")
    assert await rig.uids("widget-1") == uids
    assert (await rig.cluster.get(revision("widget-1"))).metadata.controller.uid == extension.metadata.uid


async def test_a_bundle_of_sixty_crds_and_five_megabytes_installs(rig):
    crds = [rig.crd(kind=f"Kind{number}", description=content.noise(88_000, seed=number)) for number in range(60)]
    rig.publish({"1.0.0": bundle("1.0.0", crds)})
    await rig.start()
    await rig.catalog()
    extension = await rig.install()
    await rig.cluster.until(extension, ready=True, timeout=240)
    phases = (await rig.cluster.get(revision("widget-1"))).spec.phases
    assert {phase.name: len(phase.objects) for phase in phases if "crds" in phase.name} == {"crds": 50, "crds-2": 10}
    assert len({entry.ref.name for phase in phases for entry in phase.objects}) > 1
