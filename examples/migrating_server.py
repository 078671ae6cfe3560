"""Runs each version's migration once, and only then rolls that version out to an autoscaled StatefulSet."""

from typing import Annotated, Any

from msgspec import Meta

from upwell import Context, Model, Operator, Resource, Rule

JOB, STATEFUL_SET, AUTOSCALER = "batch/v1/Job", "apps/v1/StatefulSet", "autoscaling/v2/HorizontalPodAutoscaler"


class ServerSpec(Model, rules=[Rule("self.minReplicas <= self.maxReplicas", "minReplicas is above maxReplicas")]):
    image: str
    migrate: list[str] = ["migrate"]
    """The command that brings the data up to this image's version."""
    serve: list[str] = ["serve"]
    min_replicas: Annotated[int, Meta(ge=1)] = 1
    max_replicas: int = 5


class Server(Resource, group="example.com", version="v1"):
    spec: ServerSpec


operator = Operator("migrating-server")


@operator.reconcile(Server, owns=[JOB, STATEFUL_SET, AUTOSCALER], logs=True)
async def reconcile(server: Server, ctx: Context) -> None:
    with ctx.step("Migrate"):
        await ctx.run_job(migration(server))
    with ctx.step("Serve"):
        await ctx.apply(stateful_set(server), leave=["spec.replicas"])
        await ctx.apply(autoscaler(server), judge=False)  # The server works while there are no metrics.


def migration(server: Server) -> dict[str, Any]:
    container = {"name": "migrate", "image": server.spec.image, "command": server.spec.migrate}
    pod = {"restartPolicy": "Never", "containers": [container]}
    spec = {"backoffLimit": 0, "ttlSecondsAfterFinished": 600, "template": {"spec": pod}}
    return manifest(JOB, f"{server.metadata.name}-migrate", spec)


def stateful_set(server: Server) -> dict[str, Any]:
    labels = {"example.com/server": server.metadata.name}
    container = {"name": "server", "image": server.spec.image, "command": server.spec.serve}
    pod = {"containers": [container | {"resources": {"requests": {"cpu": "50m"}}}]}
    spec = {
        "replicas": server.spec.min_replicas,
        "selector": {"matchLabels": labels},
        "podManagementPolicy": "Parallel",  # In order, a pod that never gets ready would block its own fix.
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    return manifest(STATEFUL_SET, server.metadata.name, spec)


def autoscaler(server: Server) -> dict[str, Any]:
    target = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": server.metadata.name}
    spec = {"scaleTargetRef": target, "minReplicas": server.spec.min_replicas, "maxReplicas": server.spec.max_replicas}
    return manifest(AUTOSCALER, server.metadata.name, spec)


def manifest(kind: str, name: str, spec: dict[str, Any]) -> dict[str, Any]:
    api_version, _, kind = kind.rpartition("/")
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}
