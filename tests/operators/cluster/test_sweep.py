from tests.operators.cluster.support import SLOW, typed, version_of
from upwell import rbac_rules
from upwell.operators.cluster import operator


async def test_under_its_generated_rbac_a_cluster_ends_the_same_wherever_the_operator_dies(sweep, host):
    async def create_fail_and_mend(cluster):
        account = await cluster.account(rbac_rules(operator))
        await cluster.run(operator, kubeconfig=account.kubeconfig)
        demo = await cluster.until(await cluster.apply(typed("1.34.3")), ready=True, timeout=SLOW)
        await cluster.apply(typed("1.34.3", flags={"event-ttl": "banana"}))
        await cluster.until(demo, reason="ControlPlaneConfigInvalid", timeout=SLOW)
        await cluster.apply(typed("1.34.3"))
        await cluster.until(demo, ready=True, timeout=SLOW)

    async def what_runs(cluster):
        async with host.client(await cluster.get(typed())) as inside:
            return {"version": await version_of(inside), "programs": sorted(each.name() for each in host.processes())}

    async def delete(cluster):
        await cluster.delete(typed())
        await cluster.until_gone(typed(), timeout=SLOW)

    await sweep(create_fail_and_mend, outside=what_runs, may_differ=["Secret/*:data.value"], cleanup=delete, sample=1)
