from upwell import Admission, Context, Model, Operator, Resource


class QueueSpec(Model):
    partitions: int
    replicas: int = 3
    owner: str | None = None


class Queue(Resource, group="example.com", version="v1"):
    spec: QueueSpec


operator = Operator("queues")


@operator.mutate(Queue)
async def set_owner(new: Queue, old: Queue | None, ctx: Admission) -> None:
    new.spec.owner = new.spec.owner or f"team-{new.metadata.namespace}"


@operator.validate(Queue)
async def check(new: Queue, old: Queue | None, ctx: Admission) -> None:
    if old and new.spec.partitions < old.spec.partitions:
        ctx.refuse("spec.partitions", f"cannot shrink from {old.spec.partitions}")
    if new.spec.replicas % 2 == 0:
        ctx.refuse("spec.replicas", "must be odd, for a quorum")
    if new.spec.replicas == 1:
        ctx.warn("one replica loses messages when its node fails")


@operator.reconcile(Queue)
async def reconcile(queue: Queue, ctx: Context) -> None: ...
