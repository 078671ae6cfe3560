"""Links that own Links: a chain for a failure to rise through, or a crowd under one parent."""

from upwell import Context, Metadata, Model, Operator, Resource, Stalled


class LinkSpec(Model):
    levels: int = 1
    width: int = 1


class Link(Resource, group="bench.upwell.dev", version="v1"):
    spec: LinkSpec


operator = Operator("links")


@operator.reconcile(Link, owns=[Link], reads=["v1/ConfigMap"])
async def reconcile(link: Link, ctx: Context) -> None:
    if link.spec.levels == 1:
        if await ctx.get("v1/ConfigMap", f"break-{link.metadata.name.partition('-')[0]}"):
            raise Stalled("Broken", f"{link.metadata.name} is broken")
        return
    below = LinkSpec(levels=link.spec.levels - 1)
    for number in range(link.spec.width):
        await ctx.apply(Link(metadata=Metadata(name=f"{link.metadata.name}-{number}"), spec=below))
