"""Several versions of a kind on a real API server, and the change of the stored one."""

import asyncio
import secrets

import pytest

from tests.webhooks.caches import cache, define
from upwell import Operator, SetupError
from upwell.model.crd import CRD
from upwell.runtime.operator import hooks_of
from upwell.runtime.webhooks import migration
from upwell.testing import Sweep


@pytest.fixture(autouse=True)
def _one_api_server(monkeypatch):
    monkeypatch.setattr(migration, "SETTLE_SECONDS", 1)


async def test_an_object_written_as_v1alpha1_is_reconciled_as_v1_and_reads_back_whole_in_both(cluster):
    kinds = define(f"{cluster.namespace}.upwell.test", admission=False)
    await cluster.run(kinds.operator)

    async def apply(version, manager="user", **spec):
        return await cluster.client.apply(cache(kinds.group, version, **spec), manager=manager)

    async def spec(version):
        return (await cluster.client.get(f"{kinds.group}/{version}/Cache", "main"))["spec"]

    old = await apply("v1alpha1", memoryMb=64, size=3, note="old only")
    assert (await cluster.until(old, ready=True))["status"]["seen"] == "Cache"
    await apply("v1", "backups", backup="new only")
    await apply("v1alpha1", memoryMb=128, size=3, note="old only")
    assert await spec("v1alpha1") == {"memoryMb": 128, "size": 3, "note": "old only", "ports": []}
    assert await spec("v1") == {"memory": 128, "replicas": 3, "backup": "new only", "ports": []}

    # To prune what an apply has dropped, the API server has us convert objects that lack fields.
    await apply("v1alpha1", memoryMb=128)
    assert await spec("v1alpha1") == {"memoryMb": 128, "size": 1, "ports": []}
    await apply("v1", memory=256)
    assert await spec("v1") == {"memory": 256, "replicas": 1, "backup": "new only", "ports": []}


def old_spec(number):
    return {"memoryMb": 64 + number, "size": 3, "note": f"note {number}", "ports": [{"name": "a", "number": number}]}


async def store_as_v1alpha1(cluster, group, count):
    """Leave objects with fields of both versions in etcd, as v1alpha1."""
    running = await cluster.run(define(group, stored="v1alpha1", admission=False).operator, check=False)
    for batch in range(0, count, 10):
        objects = (cache(group, "v1alpha1", f"c{n:03}", **old_spec(n)) for n in range(batch, min(batch + 10, count)))
        await asyncio.gather(*(cluster.client.apply(obj, manager="user") for obj in objects))
    await cluster.client.patch(f"{group}/v1/Cache", "c000", {"spec": {"backup": "daily"}})
    await running.stop()


async def until_migrated(cluster, kinds):
    async def only_v1_is_stored():
        return (await cluster.client.get(CRD, kinds.crd))["status"]["storedVersions"] == ["v1"]

    await cluster.eventually(only_v1_is_stored, timeout=240)


async def assert_whole(cluster, kinds, count):
    old = await cluster.client.list(f"{kinds.group}/v1alpha1/Cache")
    assert [each["spec"] for each in old] == [old_spec(number) for number in range(count)]
    # With no converter, an object that etcd still had as v1alpha1 would come back without these fields.
    await cluster.client.patch(CRD, kinds.crd, {"spec": {"conversion": {"strategy": "None", "webhook": None}}})

    async def conversion_is_off():
        return "memoryMb" not in (await cluster.client.get(f"{kinds.group}/v1alpha1/Cache", "c000"))["spec"]

    await cluster.eventually(conversion_is_off)
    new = await cluster.client.list(f"{kinds.group}/v1/Cache")
    assert [each["spec"].get("memory") for each in new] == [64 + number for number in range(count)]
    assert new[0]["spec"]["backup"] == "daily"


async def test_a_version_can_be_dropped_only_once_its_objects_are_migrated(cluster, caplog):
    caplog.set_level("INFO", "upwell")
    kinds = define(f"{cluster.namespace}.upwell.test", admission=False)
    await store_as_v1alpha1(cluster, kinds.group, 3)
    with pytest.raises(SetupError, match=r"v1alpha1: a stored version was removed.*@operator\.convert"):
        await cluster.install(kinds.Cache)

    running = await cluster.run(kinds.operator, check=False)
    await until_migrated(cluster, kinds)
    await assert_whole(cluster, kinds, 3)
    await running.stop()
    with pytest.raises(SetupError, match=r"managedFields of Cache/c000 name .*v1alpha1.*served=False"):
        await cluster.install(kinds.Cache)

    running = await cluster.run(define(kinds.group, admission=False, served=False).operator, check=False)
    await cluster.eventually(lambda: "can now be dropped" in caplog.text)
    await running.stop()
    await cluster.install(kinds.Cache)

    applied = await cluster.client.apply(cache(kinds.group, "v1", "c001", memory=512), manager="user")
    assert (applied["spec"]["memory"], applied["spec"]["ports"]) == (512, [])  # The manager has kept what it owned.


@pytest.mark.soak
@pytest.mark.timeout(3600)
async def test_a_change_of_stored_version_passes_the_crash_sweep_with_200_objects(control_plane):
    group = f"sweep-{secrets.token_hex(4)}.upwell.test"
    old, kinds = define(group, stored="v1alpha1"), define(group)

    async def scenario(cluster):
        await cluster.install(old.OldCache)
        for batch in range(0, 200, 10):
            objects = (cache(group, "v1alpha1", f"c{n:03}", **old_spec(n)) for n in range(batch, batch + 10))
            await asyncio.gather(*map(cluster.client.create, objects))
        # Its status writes would migrate the objects by themselves, so this operator reconciles nothing.
        operator = Operator("caches")
        for (source, target), converter in hooks_of([kinds.operator]).versions[0].converters.items():
            operator.convert(source, target)(converter)
        await cluster.run(operator)
        await until_migrated(cluster, kinds)
        await cluster.until_restarted()
        await cluster.client.patch(f"{group}/v1/Cache", "c000", {"spec": {"backup": "daily"}})
        await assert_whole(cluster, kinds, 200)

    async def cleanup(cluster):
        await cluster.client.delete(CRD, kinds.crd)

        async def is_gone():
            return await cluster.client.get(CRD, kinds.crd) is None

        await cluster.eventually(is_gone, timeout=120)

    result = await Sweep(control_plane, whole=False)(scenario, cleanup=cleanup, sample=6)
    assert (result.writes, result.crashes) == (201, 6)
