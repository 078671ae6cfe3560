"""The workload's operator in cloudcoil, with 16 workers and no Events. It needs Python 3.14."""

from cloudcoil.apimachinery import ObjectMeta
from cloudcoil.application import Application
from cloudcoil.controller import Context, ReconcileStatus
from cloudcoil.crd import custom_resource
from cloudcoil.models.kubernetes.core.v1 import ConfigMap
from cloudcoil.pydantic import BaseModel
from cloudcoil.resources import Resource


class WidgetSpec(BaseModel):
    colour: str


@custom_resource(api_version="bench.upwell.dev/v1", plural="widgets")
class Widget(Resource):
    spec: WidgetSpec
    status: ReconcileStatus | None = None


app = Application("widgets")
widgets = app.controller(Widget, owns=(ConfigMap,), workers=16, events=False, all_namespaces=True)


@widgets.reconcile()
async def reconcile(widget: Widget, ctx: Context[Widget]) -> None:
    await ctx.ensure(ConfigMap(metadata=ObjectMeta(name=widget.name), data={"colour": widget.spec.colour}))


if __name__ == "__main__":
    app.main()
