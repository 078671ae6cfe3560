"""An operator's own health rules, and its request for logs."""

import pytest

from tests.runtime.widgets import CONFIG_MAP, DEPLOYMENT, Widget, config_map, edit, operator_of, widget
from upwell import Operator, rbac_rules


async def test_a_child_is_judged_by_the_operators_rule(cluster):
    pytest.importorskip("cel_expr_python")
    check = {"apiVersion": "v1", "kind": "ConfigMap", "failed": "data.mode == 'bad'", "current": "data.mode == 'ok'"}
    operator = Operator("widgets", rules={"healthCheckExprs": [check]})

    @operator.reconcile(Widget, owns=[CONFIG_MAP])
    async def reconcile(obj, ctx):
        await ctx.apply(config_map("settings", mode=obj.spec.mode))

    await cluster.run(operator)
    failing = await cluster.until(await cluster.apply(widget(mode="bad")), root_cause="RuleFailed")
    assert "data.mode == 'bad'" in failing.status.failure.root_cause.message

    await edit(cluster, failing, mode="ok")
    await cluster.until(failing, ready=True)


def test_only_a_handler_that_asks_for_logs_gets_the_right_to_read_them():
    async def reconcile(obj, ctx): ...

    def verbs(**arguments):
        rules = rbac_rules(operator_of(reconcile, owns=[DEPLOYMENT], **arguments))
        return [rule["verbs"] for rule in rules if "pods/log" in rule["resources"]]

    assert (verbs(), verbs(logs=True)) == ([], [["get"]])
