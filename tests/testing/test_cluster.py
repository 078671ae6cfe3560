import pytest

from upwell.kube import ApiError, Client, load_config
from upwell.model import Model, Resource
from upwell.runtime.operator import Operator
from upwell.status.raised import Stalled

SETTINGS = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}


class LampSpec(Model):
    broken: bool


class Lamp(Resource, group="fixtures.example.com", version="v1"):
    spec: LampSpec


async def test_an_operator_runs_and_a_timeout_shows_its_failure(cluster):
    operator = Operator("lamps")

    @operator.reconcile(Lamp)
    async def reconcile(lamp, ctx):
        if lamp.spec.broken:
            raise Stalled("Blown", "the bulb has blown")

    running = await cluster.run(operator)
    lamp = await cluster.apply(Lamp.from_dict({"metadata": {"name": "desk"}, "spec": {"broken": True}}))
    lamp = await cluster.until(lamp, root_cause="Blown")
    with pytest.raises(AssertionError, match=r"(?s)Lamp/desk did not reach ready=True.*the bulb has blown"):
        await cluster.until(lamp, ready=True, timeout=2)
    assert (await cluster.upwell("why", "lamp/desk")).returncode == 1

    lamp.spec.broken = False
    assert (await cluster.until(await cluster.apply(lamp), ready=True)).status.failure is None
    assert ("lamps", "status") in {(write.resource, write.subresource) for write in await running.writes()}


async def test_history_holds_every_version(cluster):
    async with cluster.history(SETTINGS) as versions:
        for value in "abc":
            await cluster.apply(SETTINGS | {"data": {"key": value}})
    assert [version["data"]["key"] for version in versions] == ["a", "b", "c"]


async def test_an_account_has_just_its_rules_and_its_requests_are_recorded(cluster):
    await cluster.apply(SETTINGS)
    account = await cluster.account([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}])
    async with Client(load_config(account.kubeconfig)) as client:
        await client.get("v1/ConfigMap", "settings")
        await account.grant([])
        with pytest.raises(ApiError, match="forbidden"):
            await client.get("v1/ConfigMap", "settings")
    assert [request.code for request in await cluster.requests(user=account.user) if request.resource] == [200, 403]


@pytest.mark.parametrize(("fault", "reason"), [("cut", "ConnectionFailed"), ("swallow", "Timeout")])
async def test_a_relay_fails_until_it_is_restored(cluster, fault, reason):
    relay = await cluster.relay()
    async with Client(load_config(relay.kubeconfig)) as client:
        await client.request("GET", "/livez")
        getattr(relay, fault)()
        with pytest.raises(ApiError) as raised:
            await client.request("GET", "/livez", timeout=2)
        assert raised.value.reason == reason
        relay.restore()
        assert await client.request("GET", "/livez") == b"ok"


async def test_a_spawned_operator_gives_its_exit_code_and_log(cluster):
    process = await cluster.spawn("absent.py")
    assert await process.wait() == 2
    assert "absent.py" in process.log
