"""Applying a child with someone else's rights."""

from tests.runtime.widgets import CONFIG_MAP, Widget, config_map, edit, operator_of, widget
from upwell import rbac_rules


async def test_a_child_is_applied_only_once_the_impersonated_account_may_write_it(cluster):
    tenant = await cluster.account([])

    async def reconcile(obj, ctx):
        await ctx.apply(config_map("settings", a="b"), as_user=tenant.user)

    operator = operator_of(reconcile, owns=[CONFIG_MAP], uses={"v1/ServiceAccount": ["impersonate"]})
    await cluster.install(Widget)
    await cluster.run(operator, kubeconfig=(await cluster.account(rbac_rules(operator))).kubeconfig)
    obj = await cluster.until(await cluster.apply(widget()), root_cause="Forbidden")
    assert f'User "{tenant.user}" cannot patch resource "configmaps"' in obj.status.failure.root_cause.message

    await tenant.grant([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create", "patch"]}])
    await edit(cluster, obj, size=2)
    await cluster.until(obj, ready=True)
    assert (await cluster.client.get(CONFIG_MAP, "settings"))["data"] == {"a": "b"}
