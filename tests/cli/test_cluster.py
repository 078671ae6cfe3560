"""`upwell cluster`, where it needs no cluster to run. Its work with the operator is in tests/operators/cluster."""

import pytest

from tests.operators.cluster.support import cli, cli_watches, condition, in_background, manifest, typed
from upwell.operators.cluster import Cluster

UPGRADE = ("upgrade", "demo", "--kubernetes-version", "v1.34")


async def report(cluster, demo, version, generation):
    """Write what an operator would have left behind."""
    status = {
        "contract": "upwell.dev/v1",
        "observedGeneration": generation,
        "reconciledGeneration": generation,
        "kubernetesVersion": version,
        "conditions": [condition("Ready", True)],
    }
    return await cluster.patch(demo, {"status": status}, subresource="status")


@pytest.fixture
async def demo(cluster):
    """A Cluster that was ready at 1.33.4 when its operator stopped."""
    await cluster.install(Cluster)
    return await report(cluster, await cluster.apply(typed("1.33.4", flags={"v": "2"})), "1.33.4", 1)


async def test_with_no_operator_an_upgrade_times_out_though_the_old_status_says_ready(cluster, demo):
    printed = await cli(cluster, *UPGRADE, "--timeout", "1s", exits=3)
    assert "has not yet seen this change" in printed
    assert "Timed out" in printed

    await report(cluster, demo, "1.33.4", 2)  # Ready, for the right generation and the wrong version.
    await cli(cluster, *UPGRADE, "--timeout", "0", exits=3)
    await report(cluster, demo, "1.34.3", 2)
    assert "unchanged" in await cli(cluster, *UPGRADE)


async def test_a_lost_connection_is_never_success(cluster, demo):
    relay = await cluster.relay()
    async with in_background(
        cli(cluster, *UPGRADE, "--timeout", "8s", kubeconfig=relay.kubeconfig, exits=3)
    ) as command:
        await cluster.eventually(lambda: cli_watches(cluster))
        relay.cut()
        await report(cluster, demo, "1.34.3", 2)
        assert "no answer, trying again" in await command


async def test_someone_else_s_edit_fails_the_wait(cluster, demo):
    async with in_background(cli(cluster, *UPGRADE, exits=1)) as command:
        await cluster.eventually(lambda: cli_watches(cluster))
        await cluster.patch(demo, {"spec": {"kubernetesVersion": "1.33.4"}})
        assert "someone changed the spec" in await command


async def test_a_file_replaces_the_whole_spec_whoever_wrote_the_old_one(cluster, demo):
    file = manifest("1.34")
    file["metadata"]["labels"] = {"team": "web"}
    assert await cli(cluster, "upgrade", "--no-wait", file=file) == "Cluster/demo changed.\n"
    demo = await cluster.get(demo)
    assert (demo.spec, demo.metadata.labels) == (typed("1.34").spec, {"team": "web"})


async def test_a_mistake_is_one_line_and_writes_nothing(cluster, demo, tmp_path):
    taken, elsewhere = tmp_path / "config", manifest(name="other")
    taken.write_text("precious")
    elsewhere["metadata"]["namespace"] = "default"
    mistakes = [
        (["create"], manifest(), "exists in"),
        (["create"], manifest("banana", name="other"), "'banana' is not a version"),
        (["create"], manifest("1.30", name="other"), "no release of 1.30 is known"),
        (["create", "--write-kubeconfig", taken], manifest(name="other"), "name a new file"),
        (["create", "--write-kubeconfig", tmp_path / "no" / "file"], manifest(name="other"), "cannot write"),
        (["create", "-n", cluster.namespace], elsewhere, "drop one"),
        (["upgrade"], manifest(name="other"), "there is no Cluster/other"),
        (["upgrade"], manifest(port=6443), "immutable"),
        (["upgrade", "demo", "--kubernetes-version", "1.32"], None, "KubernetesVersionDowngrade"),
        (["upgrade", "demo"], None, "give either"),
        (["delete", "other"], None, "there is no Cluster/other"),
    ]
    for words, file, message in mistakes:
        (line,) = (await cli(cluster, *words, file=file, exits=2)).splitlines()
        assert message in line
    assert await cluster.get(typed(name="other")) is None
    assert ((await cluster.get(demo)).metadata.generation, taken.read_text()) == (1, "precious")
