"""The workload's operator, as a user of upwell would write it."""

from upwell import Context, Failure, Model, Operator, Resource


class WidgetSpec(Model):
    colour: str


class Widget(Resource, group="bench.upwell.dev", version="v1"):
    spec: WidgetSpec


operator = Operator("widgets")


@operator.reconcile(Widget, owns=["v1/ConfigMap"])
async def reconcile(widget: Widget, ctx: Context) -> None:
    if widget.spec.colour == "broken":
        raise Failure("NoSuchColour", "broken is not a colour")
    metadata = {"name": widget.metadata.name}
    await ctx.apply(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"colour": widget.spec.colour}}
    )
