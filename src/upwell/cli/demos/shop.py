"""A quota refuses a pod three levels below a Shop (the default)."""

import json
from typing import Any

from upwell import Metadata
from upwell.cli.stage import Stage
from upwell.examples.shop import ComponentSpec, Shop, ShopSpec, operator

_CRASH = "sleep 3; echo 'FATAL: password authentication failed for user shop'; exit 1"
_SERVE = "exec httpd -f -p 8080"
_RESTARTS = 3


async def allow_no_pods(stage: Stage) -> None:
    quota: dict[str, Any] = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "team"}}
    await stage.apply(quota | {"spec": {"hard": {"pods": "0"}}})
    await stage.until(quota, lambda now: now["status"]["hard"])


async def raise_the_quota(stage: Stage) -> None:
    await stage.kubectl("patch", "quota", "team", "-p", '{"spec":{"hard":{"pods":"5"}}}')


def _blames_the_replica_set(shop: Shop) -> bool:
    where = shop.status.failure.root_cause.object if shop.status.failure else None
    return where is not None and where.kind == "ReplicaSet"


async def play(stage: Stage) -> None:
    await stage.serve(operator)

    stage.act("A Shop is created in a namespace whose quota allows no pods.")
    await allow_no_pods(stage)
    spec = ShopSpec(components={"web": ComponentSpec(image="storefront:1.4")})
    shop = await stage.apply(Shop(metadata=Metadata(name="books"), spec=spec))

    stage.act("The quota refuses the pod. The refusal rises to the Shop, with the path to it.")
    await stage.until(shop, _blames_the_replica_set)
    await stage.kubectl("get", "shops", shows=["False", "FailedCreate", "exceeded quota: team"])
    path = ["Component/books-web", "Deployment/books-web", "ReplicaSet/books-web-"]
    await stage.upwell("why", "shop/books", exits=1, shows=["exceeded quota: team", *path])

    stage.act("The quota is raised. Nobody touches the Shop, and the failure leaves it.")
    await raise_the_quota(stage)
    await stage.until(shop, lambda now: now.status.failure is None, ready=True, timeout=120)
    await stage.kubectl("get", "shops", shows=["True"])
    await stage.upwell("why", "shop/books", shows=["ready"])


async def play_on_a_real_node(stage: Stage) -> None:
    await stage.serve(operator)

    stage.act("A Shop is created whose container starts well, and dies three seconds later.")
    web = ComponentSpec(image="upwell.test/shell", command=["sh", "-c", _CRASH])
    shop = await stage.apply(Shop(metadata=Metadata(name="books"), spec=ShopSpec(components={"web": web})))

    stage.act("It keeps crashing. That rises to the Shop, with the path to it.")
    await stage.until(shop, root_cause="CrashLoopBackOff", timeout=120)
    async with stage.history(shop) as versions:
        await stage.kubectl("get", "shops", shows=["False", "CrashLoopBackOff"])
        evidence = ["exit code 1", "password authentication failed", "Deployment/books-web", "Pod/books-web-"]
        await stage.upwell("why", "shop/books", exits=1, shows=evidence)

        stage.act("After each restart the container runs, and its Deployment says ready. The Shop never does.")
        (pod,) = await stage.client.list("v1/Pod", namespace=stage.client.namespace)
        await stage.until(pod, _runs_after_several_restarts, timeout=180)
        await stage.kubectl("get", "pods,deployments")
        await stage.kubectl("get", "shops", shows=["False", "CrashLoopBackOff"])
    if any(version.status.failure is None for version in versions):
        raise AssertionError("the failure left the Shop between two crashes")

    stage.act("The command is mended, and the failure leaves.")
    mended = {"spec": {"components": {"web": {"command": ["sh", "-c", _SERVE]}}}}
    await stage.kubectl("patch", "shop", "books", "--type=merge", "-p", json.dumps(mended, separators=(",", ":")))
    await stage.until(shop, lambda now: now.status.failure is None, ready=True, timeout=120)
    await stage.kubectl("get", "shops", shows=["True"])
    await stage.upwell("why", "shop/books", shows=["ready"])


def _runs_after_several_restarts(pod: dict[str, Any]) -> bool:
    (container,) = pod["status"]["containerStatuses"]
    return container["restartCount"] >= _RESTARTS and "running" in container["state"]
