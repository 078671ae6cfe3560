"""Keeps a copy of one Secret in every namespace that has some labels. Try it with `upwell dev replicator.py`."""

from upwell import Column, Context, Model, Operator, Resource, Status, Waiting


class Source(Model):
    namespace: str
    name: str


class SharedSecretSpec(Model):
    source: Source
    """The Secret to copy. Each copy is named after this object."""
    namespace_labels: dict[str, str]
    """A namespace gets a copy if it has all of these."""


class SharedSecretStatus(Status):
    copies: int = 0


class SharedSecret(
    Resource,
    group="example.com",
    version="v1",
    scope="Cluster",
    columns=[Column("Copies", ".status.copies"), Column.condition("Ready"), Column.condition("Ready", "message")],
):
    """A Secret that several namespaces need. Whoever may create one can read any Secret, so it is not namespaced."""

    spec: SharedSecretSpec
    status: SharedSecretStatus = SharedSecretStatus()


operator = Operator("replicator")


@operator.reconcile(SharedSecret, owns=["v1/Secret"], reads=["v1/Namespace"])
async def reconcile(shared: SharedSecret, ctx: Context) -> None:
    name, source = shared.metadata.name, shared.spec.source
    original = await ctx.get("v1/Secret", source.name, namespace=source.namespace)
    if original is None:  # The copies stay: a Secret that is being rotated may be gone for a moment.
        raise Waiting("NoSource", f"there is no Secret {source.name} in {source.namespace}")

    namespaces = [
        namespace["metadata"]["name"]
        for namespace in await ctx.list("v1/Namespace", labels=shared.spec.namespace_labels)
        if "deletionTimestamp" not in namespace["metadata"]
        and (namespace["metadata"]["name"], name) != (source.namespace, source.name)
    ]
    copy = {"apiVersion": "v1", "kind": "Secret", "type": original["type"], "data": original.get("data", {})}
    copies = (copy | {"metadata": {"namespace": namespace, "name": name}} for namespace in namespaces)
    # A Secret's type cannot change. A namespace that refuses its copy holds up the prune, and no other copy.
    await ctx.gather(*(ctx.apply(manifest, recreate=True) for manifest in copies))
    await ctx.prune()
    shared.status.copies = len(namespaces)
