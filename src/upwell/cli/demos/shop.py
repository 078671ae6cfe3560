"""A quota refuses a pod three levels below a Shop (the default)."""

from typing import Any

from upwell import Metadata
from upwell.cli.stage import Stage
from upwell.examples.shop import ComponentSpec, Shop, ShopSpec, operator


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
