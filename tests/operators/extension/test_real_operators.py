"""The bundles of three real operators: limitador, apicast and nexus."""

import pytest

from tests.operators.extension.content import RBAC, manifest
from tests.operators.extension.rig import DEPLOYMENT, revision, root_reasons, says
from upwell.operators.extension import keys
from upwell.operators.extension.kinds.revision import inventory_of
from upwell.operators.extension.revision import reconcile

LIMITADOR = "limitador-operator"
IMAGE = "images.invalid/kuadrant/limitador-operator:v{}"


async def install_limitador(rig, name="limitador", version="0.7.0", channel="stable", **more):
    return await rig.install(name, LIMITADOR, version=version, channels=[channel], **more)


async def table(rig, kind):
    return [line.split() for line in (await rig.cluster.kubectl("get", kind)).stdout.splitlines()]


async def test_limitador_installs_upgrades_in_place_and_is_kept_from_dropping_two_fields(real):
    rig, cluster = real, real.cluster
    await rig.start()
    await rig.catalog(path="catalogs/main")
    cluster.node.hold(IMAGE.format("0.7.0"))
    extension = await install_limitador(rig)

    first = await cluster.until(revision("limitador-1"), lambda now: "deploy" in now.status.condition("Ready").message)
    assert (says(first, "Progressing"), says(first, "Available")) == ("True/RollingOut", "False/ProbeFailure")
    phases = {"identity": 1, "configuration": 1, "crds": 1, "roles": 3, "bindings": 2, "infrastructure": 1, "deploy": 1}
    assert [(phase.name, len(phase.objects)) for phase in first.spec.phases] == list(phases.items())
    assert (await rig.until_says(extension, Installed="False/Absent")).status.failure is None
    cluster.node.heal(IMAGE.format("0.7.0"))
    await rig.until_installed(extension, "0.7.0")
    assert says(await cluster.get(first), "Succeeded") == "True/Succeeded"

    heading, row = await table(rig, "clusterextensions")
    assert " ".join(heading) == "NAME INSTALLED BUNDLE VERSION INSTALLED PROGRESSING REASON AGE"
    assert row[:-1] == ["limitador", f"{LIMITADOR}.v0.7.0", "0.7.0", "True", "True", "Succeeded"]
    heading, row = await table(rig, "clusterextensionrevisions")
    assert (heading[1:-1], row[1:-1]) == (["AVAILABLE", "PROGRESSING", "REASON"], ["True", "True", "Succeeded"])
    assert (await table(rig, "clustercatalogs"))[0] == ["NAME", "LASTUNPACKED", "SERVING", "AGE"]

    await rig.want(extension, version="0.9.0")
    now = await cluster.until(extension, reason="NoUpgradePath")
    assert (says(now, "Progressing"), says(now, "Installed")) == ("True/Retrying", "True/Succeeded")
    assert "has 0.9.0, but" in now.status.failure.message
    assert "its successor is 0.8.0" in now.status.failure.message
    await rig.want(extension, version="9.9.9")
    await cluster.until(extension, reason="VersionNotFound")
    await rig.want(extension, version="0.7.0", channels=["beta"])
    await cluster.until(extension, reason="ChannelNotFound")
    await cluster.until(await rig.install("typo", "limitdor"), reason="PackageNotFound")

    options = {"ratio": 10, "ttl": 5000}
    stored = {"storage": {"redis-cached": {"options": options}}}
    limitador = await cluster.apply(manifest("limitador.kuadrant.io/v1alpha1", "Limitador", "mine", spec=stored))
    before = await rig.uids("limitador-1")
    cluster.node.hold(IMAGE.format("0.8.0"))
    await rig.want(extension, version="0.8.0", channels=["stable"])
    now = await cluster.until(extension, lambda now: "phase deploy" in str(now.status.active_revisions[1].conditions))
    assert (now.status.install.bundle.version, now.status.failure) == ("0.7.0", None)
    cluster.node.heal(IMAGE.format("0.8.0"))
    await rig.until_installed(extension, "0.8.0")
    await rig.until_says(first, Available="Unknown/Archived", Progressing="False/Archived", Ready="True/Archived")
    kept = {name: uid for name, uid in before.items() if "v0.7.0" not in name}
    assert len(kept) == 6
    assert await rig.uids("limitador-1") == kept
    assert kept.items() <= (await rig.uids("limitador-2")).items()

    await rig.want(extension, version="0.9.0")
    now = await cluster.until(extension, reason="CRDUpgradeUnsafe")
    assert (says(now, "Progressing"), says(now, "Stalled")) == ("False/Blocked", "True/CRDUpgradeUnsafe")
    assert root_reasons(now) == ["FieldRemoved", "FieldRemoved"]
    for field in options:
        assert f"spec.storage.redis-cached.options.{field}" in now.status.condition("Progressing").message
    assert await rig.revisions() == ["limitador-1", "limitador-2"]
    assert await cluster.get(limitador) == limitador

    await rig.enforce(extension, "None")
    await rig.until_installed(extension, "0.9.0")
    await rig.enforce(extension, "Strict")
    await rig.want(extension, version="0.11.0")
    await rig.until_installed(extension, "0.11.0")
    await rig.until_says(revision("limitador-3"), Ready="True/Archived")
    services = await cluster.client.list("v1/Service", namespace=rig.namespace)
    assert [service["metadata"]["name"] for service in services] == ["limitador-operator-metrics"]


@pytest.mark.parametrize(
    ("channel", "path"), [("stable", ["0.7.0", "0.8.0", "0.9.0", "0.11.0"]), ("fast", ["0.7.0", "0.9.0", "0.11.0"])]
)
async def test_an_open_range_walks_the_edges_of_its_channel(real, channel, path):
    await real.start()
    await real.catalog(path="catalogs/main")
    extension = await real.until_installed(await install_limitador(real), "0.7.0")
    await real.enforce(extension, "None")
    await real.want(extension, version=None, channels=[channel])
    await real.until_installed(extension, "0.11.0")
    revisions = [await real.cluster.get(revision(name)) for name in await real.revisions()]
    assert [each.metadata.annotations[keys.BUNDLE_VERSION] for each in revisions] == path


async def test_a_second_limitador_collides_on_the_crd_until_the_first_is_gone(real):
    await real.start()
    await real.catalog(path="catalogs/main")
    await real.create_namespace(f"{real.namespace}-other")
    first = await real.until_installed(await install_limitador(real, "first"), "0.7.0")
    second = await install_limitador(real, "second", spec={"namespace": f"{real.namespace}-other"})
    _, below = await real.until_risen(second, "second-1", "True/Retrying", "ObjectCollisions")
    assert [cause.object.name for cause in below.status.failure.causes] == ["limitadors.limitador.kuadrant.io"]
    await real.cluster.delete(first)
    await real.until_installed(second, "0.7.0")


async def test_one_catalog_must_win_and_none_is_needed_once_the_package_is_installed(real):
    rig, cluster = real, real.cluster
    await rig.start()
    catalogs = [await rig.catalog(name, path=f"catalogs/{name}") for name in ("main", "clean", "deprecated", "invalid")]
    extension = await install_limitador(rig)
    now = await cluster.until(extension, reason="CatalogNotServing")
    assert (now.status.failure.causes[0].object, root_reasons(now)) == (catalogs[3].ref, ["InvalidCatalog"])

    def only(*names):
        return {"matchExpressions": [{"key": keys.CATALOG_NAME, "operator": "In", "values": list(names)}]}

    await rig.want(extension, selector=only("main", "clean"))
    assert "clean, main" in (await cluster.until(extension, reason="AmbiguousCatalogs")).status.failure.message
    await cluster.patch(catalogs[1], {"spec": {"priority": 1}})
    await rig.until_installed(extension, "0.7.0")

    await rig.want(extension, selector=only("deprecated"), version=None)
    now = await rig.until_installed(extension, "0.7.0")
    told = [says(now, f"{part}Deprecated") for part in ("", "Package", "Channel", "Bundle")]
    assert told == ["True/Deprecated", "False/NotDeprecated", "True/Deprecated", "False/NotDeprecated"]

    config = await rig.get("v1/ConfigMap", "limitador-operator-manager-config")
    async with cluster.history(extension) as seen:
        for catalog in catalogs:
            await cluster.delete(catalog)
        await rig.until_says(extension, Deprecated="Unknown/DeprecationStatusUnknown")
        await cluster.delete(config)
        await cluster.until(config, lambda now: now["metadata"]["uid"] != config["metadata"]["uid"])
    assert not [each.status.failure for each in seen if each.status.failure]


async def test_apicast_needs_a_namespace_to_watch(real):
    await real.start()
    await real.catalog(path="catalogs/main")
    extension = await real.install("apicast", "apicast-operator")
    now = await real.until_says(extension, Progressing="False/InvalidConfiguration")
    assert "watchNamespace" in now.status.condition("Progressing").message

    config = {"configType": "Inline", "inline": {"watchNamespace": real.namespace}}
    await real.cluster.patch(extension, {"spec": {"config": config}})
    await real.until_installed(extension, "0.0.1")
    kinds = [ref.kind for ref in inventory_of(await real.cluster.get(revision("apicast-1")))]
    assert (len(kinds), "Role" in kinds, "ClusterRole" in kinds) == (6, True, False)


@pytest.mark.parametrize("minute", [4, pytest.param(60, marks=pytest.mark.soak)])
async def test_nexus_cannot_finish_and_keeps_its_cause_past_the_deadline(real, monkeypatch, minute):
    monkeypatch.setattr(reconcile, "MINUTE_SECONDS", minute)
    await real.start()
    await real.catalog(path="catalogs/main")
    extension = await real.install("nexus", "nexus-operator")
    _, below = await real.until_risen(extension, "nexus-1", "True/Retrying", "PhaseValidationError")
    assert (below.status.failure.step, root_reasons(below)) == ("roles", ["KindNotServed"])
    assert below.status.failure.root_cause.object.api_version == f"{RBAC}/v1beta1"
    assert not await real.cluster.client.list(DEPLOYMENT, namespace=real.namespace)

    await real.cluster.patch(extension, {"spec": {"progressDeadlineMinutes": 1}})
    late = "ProgressDeadlineExceeded"
    above, below = await real.until_risen(extension, "nexus-1", f"False/{late}", late, timeout=max(minute + 5, 30))
    assert (root_reasons(above), says(below, "Available")) == (["KindNotServed"], "Unknown/Reconciling")
    waited = await real.cluster.upwell("wait", "clusterextension/nexus")
    assert waited.returncode == 1
    assert "KindNotServed" in waited.stdout + waited.stderr
