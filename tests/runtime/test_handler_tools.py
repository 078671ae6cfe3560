"""Reasons of one's own, deadlines, retries on conflict, memory, and who controls an object."""

import asyncio
import weakref
from datetime import UTC, datetime, timedelta

import pytest

from tests.runtime.widgets import CONFIG_MAP, NEVER, Part, config_map, edit, operator_of, part, widget
from upwell import Cause, ControllerRef, Failure, ObjectRef, Stalled, Waiting, cause_of, controller_of
from upwell.runtime.handler.deadline import is_subject_to_deadline, past_deadline

POD = ObjectRef(api_version="v1", kind="Pod", name="web")


def cause(message, *, terminal=False, object=None):
    return Cause(object=object, reason="Broken", message=message, terminal=terminal)


def test_a_failure_from_causes_quotes_three_and_names_each_object_once():
    causes = [cause("it crashed", object=POD), cause("Pod/web is gone", object=POD), *map(cause, "cde")]
    failure = Failure.from_causes("SiteDown", causes, summary="no page")
    assert failure.message == "no page: Pod/web: it crashed; Pod/web is gone; c (and 2 more)"
    assert cause_of(failure).causes == tuple(causes)


def test_a_failure_from_causes_is_terminal_only_if_all_are_and_needs_one():
    assert type(Failure.from_causes("X", [cause("a", terminal=True)])) is Stalled
    assert type(Failure.from_causes("X", [cause("a", terminal=True), cause("b")])) is Failure
    with pytest.raises(ValueError, match="at least one cause"):
        Failure.from_causes("X", [])


async def test_a_required_object_gets_the_handler_s_own_reasons(cluster):
    async def reconcile(obj, ctx):
        parts = [await ctx.apply(part("good")), await ctx.apply(part(mode=obj.spec.mode))]
        reason = "PartFailed" if obj.spec.size == 1 else lambda tree: f"{tree.reason}Inside"
        await ctx.require(parts, reason=reason, waiting="PartPending")

    operator = operator_of(reconcile, owns=[Part])

    @operator.reconcile(Part)
    async def reconcile_part(obj, ctx):
        if obj.spec.mode == "slow":
            raise Waiting("Casting", "the metal is hot")
        if obj.spec.mode == "bad":
            raise Stalled("Cracked", "it has a crack", step="Cool")

    await cluster.run(operator)
    obj = await cluster.apply(widget(mode="slow"))
    obj = await cluster.until(obj, lambda now: "Part/p: the metal is hot" in str(now.status.conditions))
    assert obj.status.condition("Ready").reason == "PartPending"

    await edit(cluster, obj, mode="bad")
    failure = (await cluster.until(obj, root_cause="Cracked")).status.failure
    assert (failure.reason, failure.message) == ("PartFailed", "Part/p: it has a crack")
    assert (failure.terminal, failure.step, len(failure.causes)) == (True, "Cool", 1)

    await edit(cluster, obj, size=2)
    await cluster.until(obj, reason="CrackedInside")
    await edit(cluster, obj, mode="ok")
    await cluster.until(obj, ready=True)


async def test_an_own_reason_also_covers_a_failure_that_comes_after_the_handler_has_looked(cluster):
    looked, go_on = asyncio.Event(), asyncio.Event()

    async def reconcile(obj, ctx):
        await ctx.require(await ctx.get(Part, "p"), reason="PartFailed")
        looked.set()
        await go_on.wait()

    operator = operator_of(reconcile, reads=[Part])

    @operator.reconcile(Part)
    async def reconcile_part(obj, ctx):
        if obj.spec.mode == "bad":
            raise Stalled("Cracked", "it has a crack")

    await cluster.run(operator)
    needed = await cluster.until(await cluster.apply(part()), ready=True)
    obj = await cluster.apply(widget())
    async with cluster.history(obj) as versions:
        await looked.wait()
        for _ in ("during an attempt", "while it is ready"):
            await edit(cluster, needed, mode="bad")
            await cluster.until(needed, root_cause="Cracked")
            go_on.set()
            await cluster.until(obj, root_cause="Cracked")
            await edit(cluster, needed, mode="ok")
            await cluster.until(obj, ready=True)
    assert {each.status.failure.reason for each in versions if each.status.failure} == {"PartFailed"}


async def test_a_wait_fails_at_its_deadline_with_nothing_else_to_wake_it_and_can_still_pass(cluster):
    began = []

    async def reconcile(obj, ctx):
        began.append(datetime.now(UTC) - timedelta(seconds=59))
        with ctx.step("Approve"), ctx.deadline(60, since=began[0]):
            if obj.spec.mode != "ok":
                raise Waiting("Unapproved", "nobody has signed", suspects=[cause("the mail bounced")])

    await cluster.run(operator_of(reconcile, backoff=NEVER))
    obj = await cluster.until(await cluster.apply(widget(mode="wait")), reason="ProgressDeadlineExceeded")
    failure = obj.status.failure
    assert failure.message == "still waiting after the deadline of 60s: nobody has signed"
    assert [each.reason for each in failure.root_causes] == ["ProgressDeadlineExceeded", "Broken"]
    assert (failure.step, failure.terminal, len(began)) == ("Approve", False, 2)

    await edit(cluster, obj, mode="ok")
    await cluster.until(obj, ready=True)


@pytest.mark.parametrize(
    ("error", "by_default", "if_terminal"),
    [
        (Waiting("A", "a"), True, True),
        (ExceptionGroup("tasks", [Waiting("A", "a")]), True, True),
        (Failure("A", "a"), False, True),
        (OSError("a"), False, True),
        (Stalled("A", "a"), False, False),
    ],
)
def test_which_endings_a_deadline_replaces(error, by_default, if_terminal):
    assert is_subject_to_deadline(error, terminal=False) is by_default
    assert is_subject_to_deadline(error, terminal=True) is if_terminal


def test_a_terminal_deadline_keeps_what_held_the_block_up():
    tree = cause_of(past_deadline(Failure("Outage", "it is down"), "too late", terminal=True, after=None))
    assert (tree.message, tree.terminal, tree.root_cause.reason) == ("too late: it is down", True, "Outage")


async def test_modify_loses_no_other_write_and_leaves_a_successor_alone(cluster):
    stale = await cluster.apply(config_map("count", n="1"))
    replaced = await cluster.apply(config_map("replaced", n="1"))
    await cluster.patch(stale, {"data": {"n": "10"}})
    await cluster.delete(replaced)
    await cluster.apply(config_map("replaced", n="1"))
    results = []

    def add_one(live):
        return {"data": {"n": str(int(live["data"]["n"]) + 1)}}

    async def reconcile(obj, ctx):
        for live, change in ((stale, add_one), (replaced, add_one), (stale, lambda _: None)):
            results.append(await ctx.api.modify(live, change))
        await ctx.api.modify(config_map("count"), add_one)

    await cluster.run(operator_of(reconcile, uses={CONFIG_MAP: ["get", "patch"]}, backoff=NEVER))
    obj = await cluster.until(await cluster.apply(widget()), reason="TypeError")
    assert "expected a live object" in obj.status.failure.message
    assert [result and result["data"] for result in results] == [{"n": "11"}, None, None]


async def test_memory_lasts_between_attempts_is_shown_to_others_and_ends_with_the_object(cluster):
    class Visits:
        count = 0

    kept = weakref.WeakSet()

    async def reconcile(obj, ctx):
        visits = ctx.memory(Visits)
        visits.count += 1
        kept.add(visits)
        obj.status.size = ctx.memory(Visits, of=first).count if obj.spec.mode == "ask" else visits.count

    await cluster.run(operator_of(reconcile))
    first = await cluster.until(await cluster.apply(widget()), ready=True)
    await edit(cluster, first, size=2)
    await cluster.until(first, lambda now: now.status.size == 2)
    asker = await cluster.until(await cluster.apply(widget("asker", mode="ask")), ready=True)
    assert asker.status.size == 2

    await cluster.delete(first)
    await cluster.eventually(lambda: len(kept) == 1)
    assert (await cluster.until(await cluster.apply(widget()), ready=True)).status.size == 1
    await edit(cluster, asker, size=2)
    await cluster.until(asker, lambda now: now.status.size == 0)


async def test_the_controller_of_a_child_is_known_with_or_without_an_owner_reference(cluster):
    seen = []

    async def reconcile(obj, ctx):
        seen[:] = [await ctx.apply(config_map(name), owned=name == "owned") for name in ("owned", "loose")]

    await cluster.run(operator_of(reconcile, owns=[CONFIG_MAP]))
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    names = {"group": obj.ref.group, "kind": "Widget", "name": "w", "uid": obj.metadata.uid}
    assert [controller_of(child) for child in seen] == [ControllerRef(**names, owns=owns) for owns in (True, False)]
    assert controller_of(seen[0] | {"metadata": seen[0]["metadata"] | {"name": "backup"}}).is_copy
    assert controller_of(obj) is None
    with pytest.raises(ValueError, match="ownerReferences"):
        controller_of({"metadata": {"ownerReferences": "none"}})
