import asyncio
import secrets

from upwell.local.real import keeper


async def test_an_object_that_is_refused_is_logged_and_tried_until_it_is_created(cluster, caplog):
    namespace = f"late-{secrets.token_hex(4)}"
    obj = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "rules", "namespace": namespace}}

    async with cluster.plane.client() as client, asyncio.TaskGroup() as tasks:
        tasks.create_task(keeper._create(client, obj))
        await cluster.eventually(lambda: "ConfigMap/rules is not created yet" in caplog.text)
        await client.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})

    assert caplog.text.count(f'namespaces "{namespace}" not found') == 1
