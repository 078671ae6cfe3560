"""`ctx.api.logs` and `ctx.api.exec`, against a real kubelet and with no more rights than are printed."""

import pytest

from tests.runtime.widgets import NEVER, operator_of, widget
from upwell import ApiError, Failure, rbac_rules

USES = {"v1/Pod/log": ["get"], "v1/Pod/exec": ["create"]}
LARGE = "0123456789abcde\n" * 200_000


@pytest.mark.real_node
async def test_a_handler_reads_a_log_and_runs_commands_and_a_failed_one_rises(cluster):
    container = {"name": "c", "image": "upwell.test/shell", "command": ["sh", "-c", "echo one; echo two; sleep 999"]}
    spec = {"containers": [container], "terminationGracePeriodSeconds": 0}
    pod = await cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec})
    await cluster.until(pod, ready=True)
    seen = {}

    async def refusal(call):
        with pytest.raises((ApiError, Failure)) as raised:
            await call
        return f"{raised.value.reason}: {raised.value.message}"

    async def reconcile(obj, ctx):
        api = ctx.api
        seen["logs"] = await api.logs(pod), await api.logs("p", container="c", tail=1)
        seen["words"] = (await api.exec(pod, ["printf", "%s|", "a b", "$HOME&x=1+%41", "é", ""])).stdout
        seen["piped"] = (await api.exec(pod, ["cat"], stdin=LARGE)).stdout == LARGE
        seen["unread"] = (await api.exec(pod, ["sh", "-c", "exit 4"], stdin="x", check=False)).returncode
        seen["no pod"] = await refusal(api.exec("absent", ["true"]))
        seen["no container"] = await refusal(api.logs(pod, container="absent"))
        seen["no program"] = await refusal(api.exec(pod, ["absent"]))
        seen["slow"] = await refusal(api.exec(pod, ["sleep", "60"], timeout=0.2))
        seen["endless"] = await refusal(api.exec(pod, ["yes"]))
        ctx.redact("hunter2-hunter2")
        await api.exec(pod, ["sh", "-c", 'echo "no login for $(cat)" >&2; exit 3'], stdin="hunter2-hunter2")

    operator = operator_of(reconcile, uses=USES, backoff=NEVER)
    account = await cluster.account(rbac_rules(operator), namespaced=True)
    await cluster.run(operator, kubeconfig=account.kubeconfig)
    failed = await cluster.until(await cluster.apply(widget()), lambda obj: obj.status.failure, timeout=90)
    assert failed.status.failure.message == "sh in Pod/p exited with code 3: no login for [secret]"
    assert seen["logs"] == ("one\ntwo\n", "two\n")
    assert (seen["words"], seen["piped"], seen["unread"]) == ("a b|$HOME&x=1+%41|é||", True, 4)
    assert seen["no pod"] == 'NotFound: pods "absent" not found'
    assert "container absent is not valid" in seen["no container"]
    assert seen["no program"].startswith("CommandNotRun")
    assert "executable file not found" in seen["no program"]
    assert seen["slow"].startswith("CommandTimeout")
    assert seen["endless"].startswith("OutputTooLarge")
