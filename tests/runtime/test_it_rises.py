"""Guarantee 2."""

from tests.runtime.widgets import (
    DEPLOYMENT,
    NEVER,
    Part,
    Widget,
    deployment,
    edit,
    operator_of,
    part,
    path,
    true_conditions,
    widget,
)
from upwell import Failure, Stalled, Waiting


def with_parts(operator):
    @operator.reconcile(Part, owns=[DEPLOYMENT], backoff=NEVER)
    async def reconcile_part(obj, ctx):
        match obj.spec.mode:
            case "stalled":
                raise Stalled("BadPart", f"{obj.metadata.name} is bad")
            case "retrying":
                raise Failure("Outage", "the supplier is down")
            case "ok":
                pass
            case image:
                await ctx.apply(deployment(obj.metadata.name, image))

    return operator


async def test_a_pod_that_cannot_pull_its_image_is_named_two_levels_up_and_clears(cluster):
    async def reconcile(obj, ctx):
        with ctx.step("Assemble"):
            await ctx.apply(part(mode=obj.spec.mode))

    # With no backoff to bring another attempt, only looking below the Deployment can find the pod's failure.
    await cluster.run(with_parts(operator_of(reconcile, owns=[Part], backoff=NEVER)))
    obj = await cluster.until(await cluster.apply(widget(mode="no-such-image:1")), root_cause="ImagePullBackOff")

    failure = obj.status.failure
    assert path(failure) == ["Part", "Deployment", "ReplicaSet", "Pod"]
    assert (failure.reason, failure.step, failure.terminal) == ("ChildFailed", "Assemble", False)
    assert failure.message == f"Part/p: {failure.root_cause.message}"
    assert "no-such-image:1" in failure.root_cause.message

    await edit(cluster, obj, mode="web:1")
    assert (await cluster.until(obj, ready=True)).status.failure is None


async def test_a_failure_that_comes_later_below_an_unready_child_is_found(cluster):
    async def reconcile(obj, ctx):
        await ctx.apply(deployment("late", "late:1"))

    cluster.node.hold("late:1")
    await cluster.run(operator_of(reconcile, owns=[DEPLOYMENT], backoff=NEVER))
    obj = await cluster.apply(widget())
    await cluster.until(deployment("late"), lambda found: found["status"].get("unavailableReplicas"))
    await cluster.until(obj, verdict="progressing")

    cluster.node.fail_pull("late:1")
    await cluster.until(obj, root_cause="ImagePullBackOff")
    cluster.node.heal("late:1")
    await cluster.until(obj, ready=True)


async def test_a_failure_of_children_is_terminal_exactly_when_all_of_them_are(cluster):
    async def reconcile(obj, ctx):
        await ctx.apply(part("a", mode="stalled"))
        await ctx.apply(part("b", mode=obj.spec.mode))
        raise Waiting("Never", "a failing child outranks this")

    await cluster.run(with_parts(operator_of(reconcile, owns=[Part])))
    obj = await cluster.apply(widget(mode="retrying"))
    obj = await cluster.until(obj, lambda now: now.status.failure and len(now.status.failure.causes) == 2)
    assert [(str(cause.object), cause.terminal) for cause in obj.status.failure.causes] == [
        ("Part/a", True),
        ("Part/b", False),
    ]
    assert true_conditions(obj) == {"Reconciling"}

    await edit(cluster, obj, mode="stalled")
    obj = await cluster.until(obj, lambda now: now.status.failure and len(now.status.failure.causes) == 2)
    assert (obj.status.failure.terminal, true_conditions(obj)) == (True, {"Stalled"})


async def test_the_handlers_own_failure_keeps_its_flag_and_the_child_stays_in_the_tree(cluster):
    async def reconcile(obj, ctx):
        await ctx.apply(part(mode="retrying"))
        raise Stalled("Refused", "refused")

    await cluster.run(with_parts(operator_of(reconcile, owns=[Part])))
    failure = (await cluster.until(await cluster.apply(widget()), root_cause="Outage")).status.failure
    assert (failure.reason, failure.terminal, path(failure)) == ("Refused", True, ["Part"])


async def test_a_required_object_is_waited_for_and_its_failure_is_the_cause(cluster):
    async def reconcile(obj, ctx):
        needed = await ctx.get(Part, "p")
        if needed is None:
            raise Waiting("NoPart", "Part/p does not exist")
        await ctx.require(needed)
        obj.status.note = "got past it"

    await cluster.run(with_parts(operator_of(reconcile, reads=[Part], backoff=NEVER)))
    obj = await cluster.until(await cluster.apply(widget()), reason="NoPart")

    needed = await cluster.apply(part(mode="stalled"))
    obj = await cluster.until(obj, root_cause="BadPart")
    assert ([str(cause.object) for cause in obj.status.failure.causes], obj.status.note) == (["Part/p"], None)

    await edit(cluster, needed, mode="ok")
    assert (await cluster.until(obj, ready=True)).status.note == "got past it"


async def test_a_handler_that_judges_its_child_itself_has_the_last_word(cluster):
    async def reconcile(obj, ctx):
        found = await ctx.inspect(await ctx.apply(part(mode="stalled"), judge=False))
        obj.status.note = found.verdict
        if found.failure and obj.spec.mode == "retry":
            raise Failure("RunFailed", "it will run again", causes=[found.failure.with_terminal(False)])

    await cluster.run(with_parts(operator_of(reconcile, owns=[Part])))
    obj = await cluster.until(await cluster.apply(widget(mode="retry")), root_cause="BadPart")
    assert [node.terminal for node in obj.status.failure.walk()] == [False, False]

    await edit(cluster, obj, mode="ignore")
    assert (await cluster.until(obj, ready=True)).status.note == "failing"


async def test_two_objects_that_require_each_other_do_not_keep_each_other_failing(cluster):
    async def reconcile(obj, ctx):
        if obj.spec.size == 0:
            raise Failure("Empty", "the size is 0")
        if other := await ctx.get(Widget, obj.spec.mode):
            await ctx.require(other)

    await cluster.run(operator_of(reconcile))
    first = await cluster.apply(widget("a", mode="b", size=0))
    second = await cluster.until(await cluster.apply(widget("b", mode="a")), root_cause="Empty")

    await edit(cluster, first, size=1)
    await cluster.until(second, verdict="progressing")
    await cluster.until(first, verdict="progressing")
