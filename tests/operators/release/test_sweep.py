from tests.operators.release.payloads import cluster_operator, config_map, invalid_service
from tests.operators.release.rig import VERSION, Rig, component


async def test_an_update_ends_the_same_wherever_the_operator_dies(sweep, tmp_path):
    async def install_fail_and_mend(cluster):
        rig = Rig(cluster, tmp_path / cluster.namespace)
        first, last = (config_map(name, rig.namespace, version="1.1.0") for name in ("first", "last"))
        db = cluster_operator("db", "1.1.0", relatedObjects=[{"resource": "namespaces", "name": "db"}])
        rig.write("1.0.0", {"10_a_1": config_map("first", rig.namespace, version="1.0.0")})
        rig.write("1.1.0", {"10_a_1": invalid_service("a", rig.namespace), "10_db_1": db, "20_z_1": last})
        await rig.start()
        await rig.ask("1.0.0")
        await rig.until(ready=True)

        await rig.ask("1.1.0")
        await rig.until_failing("UpdatePayloadResourceInvalid")
        await rig.report("db", "1.0.0", Available=False)
        await rig.until_failing("UpdatePayloadResourceInvalid", "ClusterOperatorNotAvailable")
        assert await rig.data("last") is None

        rig.write("1.1.0", {"10_a_1": first})
        await rig.report("db", "1.1.0")
        await rig.until(ready=True)

    async def history_and_related_objects(cluster):
        history = (await cluster.get(VERSION)).status.history
        related = (await cluster.get(component("db"))).status.related_objects
        return {"history": [[each.version, each.state] for each in history], "related": [each.name for each in related]}

    async def cleanup(cluster):
        await Rig(cluster, tmp_path).reset()

    await sweep(install_fail_and_mend, outside=history_and_related_objects, cleanup=cleanup, sample=2)
