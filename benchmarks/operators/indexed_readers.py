"""Each Widget lists the ConfigMaps that name it."""

from with_upwell import Widget

from upwell import Context, Operator

operator = Operator("indexed")


@operator.reconcile(Widget, reads=["v1/ConfigMap"])
async def reconcile(widget: Widget, ctx: Context) -> None:
    found = await ctx.list("v1/ConfigMap", where={"data.widget": widget.metadata.name})
    print("attempt", widget.metadata.name, *(each["data"]["colour"] for each in found), flush=True)
