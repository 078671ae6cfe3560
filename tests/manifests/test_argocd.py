"""The health check for Argo CD, run by a real Lua on objects that the runtime wrote."""

import pytest

from tests.manifests.support import declaring
from upwell import Failure, Metadata, Model, Operator, Resource, Stalled, Waiting
from upwell.errors import SetupError
from upwell.local import program
from upwell.manifests.argocd import argocd_patch
from upwell.testing.commands import run_command


class LampSpec(Model):
    state: str


class Lamp(Resource, group="manifests.upwell.dev", version="v1"):
    spec: LampSpec


OUTCOMES = {"waiting": Waiting, "retrying": Failure, "stalled": Stalled}
operator = Operator("lamp")


@operator.reconcile(Lamp)
async def reconcile(lamp, ctx):
    if outcome := OUTCOMES.get(lamp.spec.state):
        raise outcome("Dark", f"the lamp is {lamp.spec.state}")


def as_lua(value):
    match value:
        case dict():
            return "{" + ",".join(f"[ {as_lua(key)} ]={as_lua(item)}" for key, item in value.items()) + "}"
        case list():
            return "{" + ",".join(map(as_lua, value)) + "}"
        case str():
            return f"[==[{value}]==]"
        case _:
            return str(value).lower()


async def health(obj):
    """Run the check as Argo CD does: in Lua 5.1, with the object in `obj`, and without the string library."""
    [check] = argocd_patch([operator])["data"].values()
    script = f"""
        obj, string, getmetatable("").__index = {as_lua(obj)}, nil, nil
        local health = (function() {check} end)()
        io.write(health.status, "|", health.message)
    """
    result = await run_command([await program("lua", "5.1"), "-"], env={}, stdin=script, timeout=60)
    assert result.stderr == ""
    return tuple(result.stdout.split("|"))


async def test_argo_cd_reads_each_state_and_trusts_none_of_an_old_generation(cluster):
    async def switch(state):
        manifest = Lamp(metadata=Metadata(name="lamp"), spec=LampSpec(state=state)).to_dict()
        manifest.pop("status", None)
        return await cluster.apply(manifest)

    unseen = ("Progressing", "waiting for the operator to see this generation")
    await cluster.install(Lamp)
    assert await health(await switch("new")) == unseen
    await cluster.run(operator)

    for state, verdict, expected in [
        ("on", "ready", "Healthy"),
        ("waiting", "progressing", "Progressing"),
        ("retrying", "failing", "Degraded"),
        ("stalled", "failing", "Degraded"),
        ("mended", "ready", "Healthy"),
    ]:
        lamp = await switch(state)
        assert await health(lamp) == unseen  # The reply to the edit still holds the status before it.
        status, message = await health(await cluster.until(lamp, verdict=verdict))
        assert status == expected
        assert state not in OUTCOMES or message == f"the lamp is {state}"


def test_an_operator_that_writes_no_status_has_no_check():
    with pytest.raises(SetupError, match="write no status"):
        argocd_patch([declaring("v1/ConfigMap")])
