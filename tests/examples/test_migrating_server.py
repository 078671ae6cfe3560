"""examples/migrating_server.py, under the RBAC that is generated for it."""

import pytest

from examples.migrating_server import Server, ServerSpec, migration, operator, stateful_set
from upwell import Metadata, rbac_rules


def server(image="app:1", **spec):
    return Server(metadata=Metadata(name="app"), spec=ServerSpec(image=image, **spec))


async def start(cluster):
    await cluster.install(Server)
    account = await cluster.account(rbac_rules(operator))
    await cluster.run(operator, kubeconfig=account.kubeconfig)


async def serving(cluster):
    spec = (await cluster.get(stateful_set(server())))["spec"]
    return spec["template"]["spec"]["containers"][0]["image"], spec["replicas"]


async def migrate_scale_and_upgrade(cluster):
    await start(cluster)
    app = await cluster.until(await cluster.apply(server()), ready=True)
    await cluster.patch(stateful_set(app), {"spec": {"replicas": 2}}, subresource="scale")
    await cluster.until(await cluster.apply(server("app:2")), ready=True)
    assert await serving(cluster) == ("app:2", 2)


async def test_a_version_is_rolled_out_only_after_its_migration_and_keeps_its_scale(cluster):
    await migrate_scale_and_upgrade(cluster)
    app = await cluster.until(await cluster.apply(server("crash:3")), lambda now: now.status.failure.terminal)
    assert (app.status.failure.step, await serving(cluster)) == ("Migrate", ("app:2", 2))


@pytest.mark.soak
async def test_it_ends_the_same_wherever_its_operator_dies(sweep):
    await sweep(migrate_scale_and_upgrade)


@pytest.mark.soak
async def test_it_keeps_the_guarantees(explore):
    await explore(operator, examples=[server(), server("app:2", max_replicas=3)])


@pytest.mark.soak
@pytest.mark.real_node
async def test_it_runs_real_containers_and_the_autoscaler_has_its_way(cluster):
    def version(script, **spec):
        return server("upwell.test/shell", migrate=["sh", "-c", script], serve=["sleep", "3600"], **spec)

    await start(cluster)
    app = await cluster.apply(version("echo 'error: column price exists' >&2; exit 3"))
    await cluster.until(
        app, lambda now: now.status.failure.terminal and "column price exists" in str(now.status.failure)
    )
    assert await cluster.get(stateful_set(app)) is None

    await cluster.until(await cluster.apply(version("echo migrated")), ready=True)
    job = await cluster.get(migration(app))
    await cluster.apply(version("echo migrated", min_replicas=2))
    await cluster.until(stateful_set(app), lambda live: live["status"]["readyReplicas"] == 2, timeout=120)
    await cluster.until(app, ready=True)
    assert (await cluster.get(job))["metadata"]["uid"] == job["metadata"]["uid"]
