import itertools
import textwrap

import pytest

from tests.runtime.widgets import CONFIG_MAP, SECRET, config_map, operator_of, secret, widget
from upwell import Stalled
from upwell.testing import Sweep
from upwell.testing.end_state import differences, state_of


@pytest.fixture
def whole(control_plane):
    return Sweep(control_plane)


def scenario_of(handler, **declared):
    async def scenario(cluster):
        await cluster.run(operator_of(handler, **declared))
        await cluster.until(await cluster.apply(widget()))

    return scenario


async def test_an_idempotent_operator_passes_at_every_point_apart_from_a_field_that_may_differ(whole):
    async def reconcile(obj, ctx):
        await ctx.apply(secret("login", password=obj.metadata.uid, owner=obj.metadata.name))

    result = await whole(scenario_of(reconcile, owns=[SECRET]), may_differ=["Secret/*:data.password"])
    assert result.writes >= 2
    assert result.runs == 2 * result.writes
    assert result.crashes >= 4


async def test_a_child_that_is_created_twice_is_caught(whole):
    async def reconcile(obj, ctx):
        if obj.status.note is None:
            child = config_map("") | {"metadata": {"generateName": "job-"}}
            obj.status.note = (await ctx.api.create(child))["metadata"]["name"]

    with pytest.raises(AssertionError) as caught:
        await whole(scenario_of(reconcile, uses={CONFIG_MAP: ["create"]}), timeout=1)
    assert "killed after its write `create configmaps/job-" in str(caught.value)
    assert "only='after 1'" in str(caught.value)
    assert "ConfigMap/job-<generated>#2 exists, and does not after a clean run" in str(caught.value)


async def test_a_changed_verdict_and_a_leak_outside_the_cluster_are_caught(whole):
    locks = set()

    async def reconcile(obj, ctx):
        if obj.metadata.namespace in locks:
            raise Stalled("Locked", "a run is under way")
        locks.add(obj.metadata.namespace)
        obj.status.note = "started"
        await ctx.save()
        locks.remove(obj.metadata.namespace)

    def outside(cluster):
        return {"locked": cluster.namespace in locks}

    with pytest.raises(AssertionError) as caught:
        await whole(scenario_of(reconcile), outside=outside, timeout=1)
    assert str(caught.value).splitlines() == [
        "The operator was killed before its write `patch widgets/w/status` (repeat with only='before 1').",
        "The end state differs:",
        "  Widget/w:rootCauses[0] is 'Locked', and absent after a clean run",
        "  Widget/w:verdict is 'failing', and 'ready' after a clean run",
        "  outside:locked is True, and False after a clean run",
    ]


async def test_a_spawned_operator_is_killed_for_real_and_started_again(whole, tmp_path):
    source, pids, cleaned = tmp_path / "widgets.py", tmp_path / "pids", []
    source.write_text(
        textwrap.dedent(f"""
        import os
        from tests.runtime.widgets import operator_of

        async def reconcile(obj, ctx):
            with open({str(pids)!r}, "a") as file:
                print(os.getpid(), file=file)

        operator = operator_of(reconcile)
        """)
    )

    async def scenario(cluster):
        await cluster.install(type(widget()))
        await cluster.spawn(source, "-n", cluster.namespace, env={"PYTHONPATH": "."})
        await cluster.until(await cluster.apply(widget()), ready=True)

    async def cleanup(cluster):
        cleaned.append(cluster.namespace)

    await whole(scenario, only="before 1", cleanup=cleanup)
    assert len(set(pids.read_text().split())) == 3
    assert len(set(cleaned)) == 2


async def test_a_scenario_that_starts_no_operator_is_refused(whole):
    with pytest.raises(AssertionError, match="start it in the scenario"):
        await whole(lambda cluster: cluster.apply(config_map("idle")))


def test_namespaces_uids_and_assigned_addresses_never_count_as_differences():
    def service(namespace, uid, address, port):
        metadata = {"name": "web", "namespace": namespace, "creationTimestamp": "", "labels": {"owner": uid}}
        spec = {"clusterIP": address, "externalName": f"db.{namespace}.svc", "ports": [{"port": port}]}
        obj = {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}
        return state_of([obj], None, namespace=namespace, may_differ=[])

    first = service("test-a", "0" * 8 + "-0000" * 3 + "-" + "0" * 12, "127.77.0.2", 80)
    second = service("test-b", "1" * 8 + "-1111" * 3 + "-" + "1" * 12, "127.77.0.3", 81)
    assert differences(first, second) == ["Service/web:spec.ports[0].port is 81, and 80 after a clean run"]


async def test_a_scenario_that_never_comes_to_rest_is_refused_with_what_goes_on(whole):
    counter = itertools.count()

    async def reconcile(obj, ctx):
        await ctx.apply(config_map("c", count=str(next(counter))))
        ctx.wake_after(0.01)

    with pytest.raises(
        AssertionError, match=r"not at rest 0.1 s after its end:\n  (ConfigMap/c:data.count|patch configmaps)"
    ):
        await whole(scenario_of(reconcile, owns=[CONFIG_MAP]), timeout=0.1)
