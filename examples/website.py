from upwell import Context, Model, Operator, Resource, Stalled, Status


class WebsiteSpec(Model):
    image: str
    replicas: int = 1


class WebsiteStatus(Status):
    ready_replicas: int = 0  # readyReplicas on the wire


class Website(Resource, group="example.com", version="v1"):
    spec: WebsiteSpec
    status: WebsiteStatus


operator = Operator("website")


@operator.reconcile(Website, owns=["apps/v1/Deployment"])
async def reconcile(site: Website, ctx: Context) -> None:
    with ctx.step("Validate"):
        if site.spec.image.endswith(":latest"):
            raise Stalled("UnpinnedImage", "spec.image must name a version")
    with ctx.step("Deploy"):
        labels = {"app": site.metadata.name}
        deployment = await ctx.apply({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": site.metadata.name},
            "spec": {
                "replicas": site.spec.replicas,
                "selector": {"matchLabels": labels},
                "template": {
                    "metadata": {"labels": labels},
                    "spec": {"containers": [{"name": "web", "image": site.spec.image}]},
                },
            },
        })
    site.status.ready_replicas = deployment.get("status", {}).get("readyReplicas", 0)
