"""Two levels of one operator: a Shop is made of Components, and each Component runs a Deployment.

Neither handler mentions a condition or a pod, yet whatever stops a pod is read on the Shop.
"""

from upwell import Context, Metadata, Model, Operator, Resource, Status


class ComponentSpec(Model):
    image: str
    """The container image to run."""
    command: list[str] | None = None
    """In place of the image's own."""
    replicas: int = 1


class ComponentStatus(Status):
    ready_replicas: int = 0


class Component(Resource, group="example.upwell.dev", version="v1"):
    """One service of a shop."""

    spec: ComponentSpec
    status: ComponentStatus = ComponentStatus()


class ShopSpec(Model):
    components: dict[str, ComponentSpec]
    """The shop's services, by name."""


class Shop(Resource, group="example.upwell.dev", version="v1"):
    """A web shop."""

    spec: ShopSpec


operator = Operator("shop")


@operator.reconcile(Shop, owns=[Component])
async def reconcile_shop(shop: Shop, ctx: Context) -> None:
    components = [
        Component(metadata=Metadata(name=f"{shop.metadata.name}-{name}"), spec=spec)
        for name, spec in shop.spec.components.items()
    ]
    await ctx.gather(*(ctx.apply(component) for component in components))
    await ctx.prune()


@operator.reconcile(Component, owns=["apps/v1/Deployment"])
async def reconcile_component(component: Component, ctx: Context) -> None:
    labels = {"app": component.metadata.name}
    command = {"command": component.spec.command} if component.spec.command else {}
    with ctx.step("Deploy"):
        deployment = await ctx.apply(
            {
                "apiVersion": "apps/v1",
                "kind": "Deployment",
                "metadata": {"name": component.metadata.name},
                "spec": {
                    "replicas": component.spec.replicas,
                    "selector": {"matchLabels": labels},
                    "template": {
                        "metadata": {"labels": labels},
                        "spec": {"containers": [{"name": "main", "image": component.spec.image, **command}]},
                    },
                },
            }
        )
    component.status.ready_replicas = deployment.get("status", {}).get("readyReplicas", 0)
