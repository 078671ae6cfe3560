import asyncio
import json
import os
import signal
import sys
from pathlib import Path
from subprocess import PIPE

import pytest

from tests.faults.gadgets import GADGET, GROUP, Writer, condition, gadget, install_gadgets
from tests.runtime.widgets import DEPLOYMENT, deployment, operator_of, rule, widget
from upwell.local.workspace import Workspace
from upwell.testing.commands import UPWELL

KOPF_OPERATOR = Path(__file__).parents[1] / "faults" / "kopf_gadgets.py"


@pytest.fixture
async def gadgets(cluster):
    await install_gadgets(cluster)
    async with Writer(cluster) as writer:
        yield writer


async def test_the_real_breaches_of_a_kopf_operator_are_found(cluster, gadgets):
    cluster.node.fail_pull("web:typo")
    await cluster.apply(gadget("no-image"))
    typo = await cluster.apply(gadget("typo", image="web:typo"))
    with Workspace() as workspace:
        kopf = [sys.executable, "-m", "kopf", "run", "--standalone", "-n", cluster.namespace, KOPF_OPERATOR]
        workspace.start(kopf, env=os.environ | {"KUBECONFIG": str(cluster.kubeconfig)})
        await cluster.until(typo, ready=True)

        async def the_pod_fails():
            pods = await cluster.client.list("v1/Pod", namespace=cluster.namespace)
            return "Pull" in json.dumps(pods[0]["status"])

        await cluster.eventually(the_pod_fails)
        result = await cluster.upwell("lint", "gdg", "--duration", "4s", "-o", "json")
    await cluster.patch(typo, {"metadata": {"finalizers": None}})

    assert result.returncode == 1, result.stderr
    breaches = {(each["object"]["name"], each["rule"]): each for each in json.loads(result.stdout)["breaches"]}
    assert breaches.keys() == {
        ("no-image", "no-ready-condition"),  # Its error went to kopf's log.
        ("typo", "no-generation"),
        ("typo", "failing-child"),
        ("typo", "transition-time"),
        ("typo", "needless-writes"),
    }
    assert breaches["typo", "failing-child"]["guarantee"] == 4
    assert "fails with ImagePullBackOff" in breaches["typo", "failing-child"]["detail"].replace(
        "ErrImagePull", "ImagePullBackOff"
    )


async def test_an_upwell_operator_and_kubernetess_own_pass_and_lint_only_reads(cluster):
    async def reconcile(obj, ctx):
        await ctx.apply(deployment(obj.metadata.name, obj.spec.mode))

    await cluster.run(operator_of(reconcile, owns=[DEPLOYMENT]))
    cluster.node.fail_pull("web:typo")
    await cluster.until(await cluster.apply(widget("good", mode="web:1")), ready=True)
    await cluster.until(await cluster.apply(widget("bad", mode="web:typo")), verdict="failing")
    reader = await cluster.account([rule("*", "get", "list", "watch", group="*")])

    for kind, name in (("widgets.runtime.test.upwell.dev", "Widget"), ("deploy", "Deployment")):
        result = await cluster.upwell(
            "lint", kind, "-n", cluster.namespace, "--duration=0", kubeconfig=reader.kubeconfig
        )
        assert (result.returncode, result.stderr) == (0, "")
        assert result.stdout.startswith(f"✓ No rule broken in 2 {name} objects")
    assert not any(request.is_write for request in await cluster.requests(user=reader.user))


async def test_ctrl_c_ends_the_watch_with_the_report_in_which_a_status_stays_text(cluster, gadgets):
    stale = await cluster.patch(await cluster.apply(gadget("stale")), {"spec": {"size": 2}})
    conditions = [condition("Ready", True), condition("\x1b[2J", True, "two words")]
    await gadgets.write(stale, {"observedGeneration": 1, "conditions": conditions})
    await cluster.apply(gadget("no-status"))

    flags = ["--duration=never", "--grace=0", "--allow=no-ready-condition", f"--kubeconfig={cluster.kubeconfig}"]
    lint = await asyncio.create_subprocess_exec(*UPWELL, "lint", "gadget", *flags, stdout=PIPE, stderr=PIPE)
    assert await lint.stderr.readline() == b"Watching 2 Gadget objects until Ctrl-C\n"
    lint.send_signal(signal.SIGINT)
    lines = (await lint.communicate())[0].decode().splitlines()

    assert lint.returncode == 1
    assert lines[:2] == [
        "✗ stale-ready (guarantee 4): Ready is True only for the current generation.",
        "    Gadget/stale: Ready stays True from generation 1, with the object at 2",
    ]
    assert lines[3] == r"    Gadget/stale: the reason of \x1b[2J is 'two words', which is not one CamelCase word"
    assert lines[4].startswith("2 rules broken in 2 Gadget objects")


async def test_a_mistake_gets_one_line_and_exit_2(cluster, gadgets):
    await cluster.apply(gadget("g"))
    no_watch = await cluster.account([rule("gadgets", "list", group=GROUP)])
    mistakes = {
        "found no matching Gadget to check in": ["gadgets", "-l", "app=none", "--duration=0"],
        "gadgetz": ["gadgetz"],
        "lint takes a kind": ["gadget/g"],
        "'flaping' is no rule": [GADGET, "--allow=flaping"],
        "cannot watch resource": ["gadgets", f"--kubeconfig={no_watch.kubeconfig}"],
    }
    results = await asyncio.gather(*(cluster.upwell("lint", *words) for words in mistakes.values()))
    for words, result in zip(mistakes, results, strict=True):
        assert (result.returncode, result.stdout) == (2, "")
        assert words in result.stderr.splitlines()[-1]
        assert "Traceback" not in result.stderr
