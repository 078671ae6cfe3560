import asyncio
from contextlib import asynccontextmanager

import pytest

from tests.diagnose.live import GROUP, definition, deployment, doodad, manifest, over_quota, report
from tests.diagnose.objects import causes
from upwell.diagnose.wait import loop as waiting_module
from upwell.diagnose.wait.policy import Decision
from upwell.diagnose.wait.start import wait, wait_by
from upwell.errors import SetupError


@asynccontextmanager
async def waiting(cluster, *targets, **options):
    """Yield a running wait, once it has had its first look, and the list of what it reports."""
    seen = []
    options = {"kubeconfig": cluster.kubeconfig, "timeout": 120, "settle": 0, **options}
    async with asyncio.TaskGroup() as tasks:
        task = tasks.create_task(wait(*targets, observer=seen.append, **options))
        await cluster.eventually(lambda: len(seen) >= len(targets))
        yield task, seen


@pytest.fixture
async def site(cluster):
    await cluster.apply(definition("Doodad"))
    return await doodad(cluster, "site")


async def test_a_failure_that_clears_within_the_grace_ends_in_success(cluster):
    quota, web = await over_quota(cluster)

    async with waiting(cluster, web, grace=120) as (task, seen):
        await cluster.delete(quota)

    assert (task.result().outcome, task.result().diagnosis.verdict) == ("reached", "ready")
    assert "exceeded quota" in seen[0].diagnosis.failure.message


async def test_watches_alone_carry_a_fault_three_levels_down(cluster, monkeypatch):
    monkeypatch.setattr(waiting_module, "POLL_SECONDS", 3600)

    async with waiting(cluster, "deploy/web", grace=0) as (task, seen):
        await cluster.apply(deployment("web", "web:never-starts"))
        await cluster.eventually(lambda: seen[-1].diagnosis.root_causes[0].reason == "ContainerCreating")
        cluster.node.fail_pull("web:never-starts")

    assert causes(seen[0].diagnosis) == ["Deployment/web NotFound"]
    assert (task.result().outcome, task.result().diagnosis.root_causes[0].object.kind) == ("failed", "Pod")


async def test_it_polls_where_it_may_not_watch(cluster, site, monkeypatch):
    monkeypatch.setattr(waiting_module, "POLL_SECONDS", 0.5)
    account = await cluster.account([{"apiGroups": [GROUP], "resources": ["doodads"], "verbs": ["get"]}])

    async with waiting(cluster, site, kubeconfig=account.kubeconfig) as (task, _):
        await report(cluster, site, True, "Available")

    assert task.result().outcome == "reached"


async def test_several_targets_must_be_ready_at_once(cluster, site):
    other = await doodad(cluster, "other", "Available")

    async with waiting(cluster, site, other) as (task, seen):
        await report(cluster, other, False, "Updating")
        await cluster.eventually(lambda: len(seen) == 3)
        await report(cluster, site, True, "Available")
        await cluster.eventually(lambda: len(seen) == 4)
        assert not task.done()
        await report(cluster, other, True, "Available")

    assert [each.verdict for each in (task.result().diagnosis, *task.result().diagnosis.others)] == ["ready", "ready"]


async def test_a_deletion_fails_one_wait_and_ends_the_other(cluster, site):
    async with waiting(cluster, site) as (for_ready, _), waiting(cluster, site, until="deleted") as (for_deleted, _):
        await cluster.delete(site)

    assert (for_ready.result().outcome, causes(for_ready.result().diagnosis)) == ("failed", ["Doodad/site Deleted"])
    assert for_deleted.result().outcome == "reached"


async def test_an_object_whose_definition_is_removed_counts_as_deleted(cluster):
    crd = await cluster.apply(definition("Passing"))
    obj = await cluster.apply(manifest(f"{GROUP}/v1/Passing", "a"))
    relay = await cluster.relay()

    async with waiting(cluster, obj, until="deleted", kubeconfig=relay.kubeconfig) as (task, seen):
        relay.cut()
        await cluster.delete(crd)
        await cluster.until_gone(crd)
        await cluster.eventually(lambda: seen[-1].error)
        assert not task.done()  # A lost connection is never success.
        relay.restore()

    assert task.result().outcome == "reached"


async def test_it_outlives_a_restart_of_the_api_server(cluster, site):
    async with waiting(cluster, site) as (task, seen):
        await cluster.plane.stop_api_server()
        await cluster.eventually(lambda: seen[-1].error)
        await cluster.plane.start_api_server()
        await report(cluster, site, True, "Available")

    assert (task.result().outcome, task.result().error) == ("reached", None)


async def test_a_caller_can_bring_its_own_policy(cluster, site):
    class UntilHalfway:
        def decide(self, observation):
            percent = observation.obj["status"].get("percent", 0)
            return Decision("reached" if percent >= 50 else "waiting", observation.diagnosis, remark=f"{percent}%")

    seen = []
    async with asyncio.TaskGroup() as tasks:
        task = tasks.create_task(
            wait_by(UntilHalfway(), site, timeout=120, observer=seen.append, client=cluster.client)
        )
        await cluster.eventually(lambda: seen)
        await report(cluster, site, False, "Creating", percent=50)

    assert (task.result().outcome, [each.remark for each in seen]) == ("reached", ["0%", "50%"])


async def test_a_selector_follows_what_comes_and_goes(cluster):
    async with waiting(cluster, "pods", selector="app=web") as (task, seen):
        await cluster.apply(deployment("web", "web:never-starts"))
        await cluster.eventually(lambda: seen[-1].diagnosis.object.name.startswith("web-"))
        await cluster.apply(deployment("web", "web:2"))

    result = task.result()
    assert seen[0].diagnosis.root_causes[0].message == "nothing matches yet"
    assert (result.outcome, result.diagnosis.object.kind, result.diagnosis.others) == ("reached", "Pod", ())
    assert (await wait("jobs", selector="", until="deleted", client=cluster.client)).outcome == "reached"


@pytest.mark.parametrize("may_read_definitions", [True, False])
async def test_it_waits_for_a_status_only_where_something_shows_that_one_is_written(cluster, may_read_definitions):
    monitor, database, meter = map(definition, ("Monitor", "Database", "Meter"))
    column = {"name": "Up", "type": "string", "jsonPath": '.status.conditions[?(@.type=="Ready")].status'}
    database["spec"]["versions"][0]["additionalPrinterColumns"] = [column]
    only_counts = {"type": "object", "properties": {"hits": {"type": "integer"}}}
    meter["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"] = only_counts
    for crd in (monitor, database, meter, definition("Doodad")):
        await cluster.apply(crd)
    await doodad(cluster, "reconciled", "Available")
    for kind in ("Monitor", "Database", "Meter", "Doodad"):
        await cluster.apply(manifest(f"{GROUP}/v1/{kind}", "a", spec={}))
    account = await cluster.account([{"apiGroups": [GROUP], "resources": ["*"], "verbs": ["get", "list"]}])

    async def look(kind, **options):
        kubeconfig = cluster.kubeconfig if may_read_definitions else account.kubeconfig
        result = await wait(f"{kind}/a", timeout=0, kubeconfig=kubeconfig, **options)
        return result.outcome, result.diagnosis.assumed

    async def is_ready_by_its_schema():
        return await look("meter", strict=True) == ("reached", False)

    assert await look("monitor") == ("reached", True)
    assert await look("monitor", strict=True) == await look("database") == await look("doodad") == ("timed-out", False)
    await cluster.eventually(is_ready_by_its_schema)  # The server publishes a new schema a moment later.


@pytest.mark.parametrize(
    ("targets", "options", "says"),
    [
        (["pods"], {}, "add -l or --all"),
        (["pod/a"], {"selector": "a=b"}, "is one object"),
        ([], {"selector": ""}, "give a kind"),
        (["pods"], {"selector": "a===b"}, "not a label selector"),
        (["helm/shop"], {}, "helm get manifest shop"),
        (["pod/a"], {"all_namespaces": True}, "-A needs"),
        (["pod/a"], {"until": "condition="}, "condition=TYPE"),
        (["pod/a"], {"until": "jsonpath={.a}=b"}, "cannot wait until"),
    ],
)
async def test_a_mistake_is_named_before_anything_is_asked(targets, options, says):
    with pytest.raises(SetupError, match=says):
        await wait(*targets, **options)
