"""A real container's log, through a real kubelet."""

import pytest

from tests.node.manifests import container, deployment
from tests.runtime.widgets import DEPLOYMENT, Widget, operator_of, widget
from upwell import rbac_rules, why

pytestmark = pytest.mark.real_node

CRASH = r"""
printf '\0 noise %s\n' $(seq 2000)
echo FATAL: db refused hunter2-hunter2 at $(date +%T)
seq 5 | sed 's/^/INFO bye /'
exit 1
"""


async def test_the_telling_line_reaches_why_and_an_operator_that_asks_for_logs(cluster):
    async def reconcile(obj, ctx):
        ctx.redact("hunter2-hunter2")
        await ctx.apply(deployment("web", container(CRASH)))

    operator = operator_of(reconcile, owns=[DEPLOYMENT], logs=True)
    await cluster.install(Widget)
    await cluster.run(operator, kubeconfig=(await cluster.account(rbac_rules(operator))).kubeconfig)

    failing = await cluster.until(await cluster.apply(widget()), lambda now: "FATAL" in str(now.status.failure))
    assert failing.status.failure.root_cause.message.endswith("its log says: FATAL: db refused [secret] at *")

    async def lines():
        found = await why("deployment/web", namespace=cluster.namespace, client=cluster.client)
        return found.to_dict()["rootCauses"][0]["log"]["lines"] if found.root_causes else None

    (line,) = await cluster.eventually(lines)
    assert line.startswith("FATAL: db refused")
