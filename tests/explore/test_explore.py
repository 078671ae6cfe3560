"""The fixture, as an author meets it: on handlers with a bug, and on one with none."""

import asyncio
import json
import secrets

import pytest

from tests.runtime.widgets import CONFIG_MAP, config_map, operator_of, widget
from upwell import ApiError, Stalled


async def applies_its_child(obj, ctx):
    await ctx.apply(config_map("settings", mode=obj.spec.mode))


async def creates_its_child_once(obj, ctx):
    if obj.status.note is None:
        await ctx.apply(config_map("settings", mode="fast"))
        obj.status.note = "created"
    elif await ctx.get(CONFIG_MAP, "settings"):
        await ctx.apply(config_map("settings", mode="fast"))
    else:
        raise Stalled("SettingsLost", "the settings are gone")


async def gives_up_on_any_refusal(obj, ctx):
    try:
        await applies_its_child(obj, ctx)
    except ApiError as error:
        raise Stalled("ApplyFailed", error.message) from None


async def makes_a_new_token_each_time(obj, ctx):
    await ctx.apply(config_map("settings", token=secrets.token_hex()))


async def polls_and_writes_each_time(obj, ctx):
    ctx.wake_after(0.01)
    await makes_a_new_token_each_time(obj, ctx)


def operator(handler):
    return operator_of(handler, owns=[CONFIG_MAP])


async def test_a_bug_is_found_and_shrunk_to_a_script_that_replays(explore):
    buggy, examples = operator(gives_up_on_any_refusal), [widget(), widget(mode="slow")]
    with pytest.raises(AssertionError) as found:
        await explore(buggy, examples=examples, steps=500, parallel=1, timeout=3)
    report = str(found.value)
    assert "Guarantee 3 (it clears) is breached [not-cleared]:\n  an attempt at Widget/w ended as Stalled" in report
    assert "What happened:\n  1. the examples are created\n  2. " in report
    assert "Widget/w: It is failing: ApplyFailed" in report
    script = json.loads(report.rpartition("script=")[2])
    assert len(script) <= 3

    with pytest.raises(AssertionError, match="not-cleared"):
        await explore(buggy, examples=examples, script=script, timeout=3)
    await explore(operator(applies_its_child), examples=examples, script=script)


@pytest.mark.parametrize(
    ("handler", "script", "says"),
    [
        (creates_its_child_once, ["delete-child ConfigMap/settings"], "Widget/w was ready at the start, and is not"),
        (makes_a_new_token_each_time, [], "a restart made the operator patch configmaps/settings"),
        (polls_and_writes_each_time, [], r"hot-loop|no-rest"),
    ],
)
async def test_a_handlers_bug_is_named(explore, handler, script, says):
    with pytest.raises(AssertionError, match=says):
        await explore(operator(handler), examples=[widget(), widget(mode="slow")], script=script, timeout=2)


async def test_the_fields_of_a_parent_that_has_left_its_selection_may_stay(explore):
    async def contributes(obj, ctx):
        await ctx.contribute(config_map("shared", key="value"))

    selective = operator_of(contributes, when=lambda obj: obj.spec.mode == "ok", owns=[CONFIG_MAP])
    examples = [widget(), widget(mode="off"), config_map("shared")]
    await explore(selective, examples=examples, script=["apply Widget/w 1", "delete Widget/w background"])


async def test_the_search_waits_for_the_attempt_that_follows_the_end_of_an_obstacle(explore):
    async def works_before_each_write(obj, ctx):
        for name in ("first", obj.metadata.uid, "last"):
            await asyncio.sleep(0.8)  # Longer than the quiet that counts as rest.
            await ctx.apply(config_map(name))

    script = ["delete Widget/w orphan", "apply Widget/w 0", "delete-child ConfigMap/first"]
    result = await explore(operator(works_before_each_write), examples=[widget()], script=script)
    assert result.disturbances == len(script)


async def test_a_rule_can_be_allowed(explore):
    result = await explore(
        operator(makes_a_new_token_each_time), examples=[widget()], script=[], allow=["restart-writes"]
    )
    assert result.scripts == 1


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ({"examples": [config_map("settings")]}, "holds no object of a kind that Operator"),
        ({"allow": ["quiet"]}, "'quiet' is no rule: use one of"),
        ({"steps": 0}, "must be above 0"),
        ({"script": ["explode Widget/w"]}, "'explode' is no action: use one of apply, delete"),
        ({"script": ["restart --slowly"]}, "--slowly is no fault: use one of --no-wait"),
        ({"script": ["delete Widget/other orphan"]}, "'delete Widget/other orphan' could not be played"),
    ],
)
async def test_a_wrong_argument_is_named(explore, arguments, says):
    with pytest.raises(ValueError, match=says):
        await explore(operator(applies_its_child), **{"examples": [widget()]} | arguments)
