"""What the real API server makes of a generated CRD."""

import enum
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import pytest
from msgspec import Meta

from upwell.kube import ApiError
from upwell.model import Atomic, Column, Immutable, KeyedBy, Metadata, Model, Resource, Rule, Status, to_wire
from upwell.model.crd import crd_for
from upwell.runtime.process.crds import CRD, install_crds
from upwell.status.cause import Cause, ObjectRef
from upwell.status.conditions import Condition


class Tier(enum.StrEnum):
    FREE = "Free"
    PAID = "Paid"


class Source(Model, rules=[Rule("has(self.git) != has(self.image)", "set exactly one of git and image")]):
    git: str | None = None
    image: str | None = None


class Network(Model):
    namespace: Annotated[str, Immutable]
    mtu: int = 1500


class Pool(Model):
    name: Annotated[str, Meta(max_length=63)]
    size: Annotated[int, Meta(ge=1, description="Machines.")] = 1
    zone: Annotated[str, Meta(max_length=63), Immutable] | None = None


class Timeouts(Model, rules=[Rule("self.slow <= self.dead", "slow must come first")]):
    slow: float = 1.0
    dead: float = 2.5


class Phase(Model):
    objects: Annotated[list[dict[str, Any]], Meta(max_length=50)]


class FleetSpec(Model):
    source: Source
    provider: Annotated[Literal["local", "capi"], Immutable] = "local"
    tier: Tier = Tier.FREE
    network: Network | None = None
    pools: Annotated[list[Pool], KeyedBy("name"), Meta(max_length=20)] = []
    phases: Annotated[list[Phase], Atomic, Immutable, Meta(max_length=20)] = []
    timeouts: Timeouts = Timeouts()
    surge: int | str = "25%"
    config: dict[str, Any] = {}
    value: Any = None
    modes: list[str | None] = []
    zones: set[str] = set()
    key: bytes | None = None
    since: datetime | None = None
    owner: ObjectRef | None = None


class Revision(Model):
    conditions: Annotated[list[Condition], KeyedBy("type")] = []
    failure: Cause | None = None


class FleetStatus(Status):
    machines: int = 0
    revisions: list[Revision] = []


class Fleet(
    Resource,
    group="schema.example.com",
    version="v1alpha1",
    short_names=["flt"],
    categories=["vehicles"],
    rules=[Rule("size(self.metadata.name) <= 10", "the name has at most 10 characters")],
    columns=[
        Column("Machines", ".status.machines"),
        Column("Tier", ".spec.tier", wide=True),
        Column.condition("Ready"),
        Column.condition("Ready", "reason"),
    ],
):
    """Machines that work together."""

    spec: FleetSpec
    status: FleetStatus


@pytest.fixture
async def write(cluster):
    """Apply the Fleet with these spec fields, as YAML would have them, and return what is stored."""
    await install_crds(cluster.client, [Fleet])

    async def write(*, name="a", **spec):
        manifest = {
            "apiVersion": "schema.example.com/v1alpha1",
            "kind": "Fleet",
            "metadata": {"name": name, "namespace": cluster.namespace},
            "spec": {"source": {"git": "g"}, **spec},
        }
        return await cluster.client.apply(manifest, manager="test")

    return write


async def test_the_server_stores_the_crd_as_it_was_generated(cluster, write):
    live = await cluster.client.get(CRD, "fleets.schema.example.com")
    assert live["spec"] == {**crd_for(Fleet)["spec"], "conversion": {"strategy": "None"}}


async def test_the_server_fills_in_the_same_defaults_as_the_model(write):
    stored = await write()
    assert stored["spec"] == to_wire(FleetSpec(source=Source(git="g")))
    assert stored["status"] == {"observedGeneration": -1}


async def test_every_type_comes_back_as_it_was_sent(write):
    spec = FleetSpec(
        source=Source(image="i"),
        tier=Tier.PAID,
        network=Network(namespace="n"),
        pools=[Pool(name="p", zone="z")],
        phases=[Phase(objects=[{"kind": "X", "data": {"gone": None}}])],
        surge=3,
        config={"null": None, "deep": [{"a": None}, 1.5]},
        value=[None, {"a": 1}],
        modes=["a", None],
        zones={"b", "a"},
        key=b"\xff\x00",
        since=datetime(2026, 1, 2, 3, 4, 5, 6, tzinfo=UTC),
        owner=ObjectRef(api_version="v1", kind="Pod", name="p"),
    )
    assert Fleet.from_dict(await write(**to_wire(spec))).spec == spec


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"source": {}}, "set exactly one of git and image"),
        ({"timeouts": {"slow": 9}}, "slow must come first"),
        ({"tier": "Gold"}, "Unsupported value"),
        ({"pools": [{"name": "p", "size": 0}]}, "greater than or equal to 1"),
        ({"pools": [{"name": "p"}, {"name": "p"}]}, "(?i)duplicate"),
        ({"name": "much-too-long"}, "at most 10 characters"),
    ],
)
async def test_the_server_enforces_constraints_and_rules(write, spec, words):
    with pytest.raises(ApiError, match=words):
        await write(**spec)


@pytest.mark.parametrize(
    ("before", "after", "field"),
    [
        ({}, {"provider": "capi"}, "spec.provider"),
        ({"network": {"namespace": "a"}}, {"network": {"namespace": "b"}}, "spec.network.namespace"),
        ({"network": {"namespace": "a"}}, {}, "spec.network.namespace"),
        ({}, {"network": {"namespace": "a"}}, "spec.network.namespace"),
        ({"pools": [{"name": "p", "zone": "z"}]}, {"pools": [{"name": "p"}]}, r"spec.pools\[0\].zone"),
        ({"phases": [{"objects": [{"a": {"b": 1}}]}]}, {"phases": [{"objects": [{"a": {"b": 2}}]}]}, "spec.phases"),
    ],
)
async def test_an_immutable_field_cannot_be_changed_set_or_unset(write, before, after, field):
    await write(**before)
    with pytest.raises(ApiError, match=f"{field}: .*is immutable"):
        await write(**after)
    assert (await write(**before, tier="Paid"))["spec"]["tier"] == "Paid"


async def test_a_deep_failure_is_stored_whole_and_kubectl_shows_the_columns(cluster, write):
    await write()
    tree = Cause(reason="Leaf", message="m", terminal=False, count=2)
    for _ in range(10):
        tree = Cause(reason="ChildFailed", message="m", terminal=False, causes=(tree,))
    status = FleetStatus(observed_generation=1, machines=7, failure=tree, revisions=[Revision(failure=tree)])
    status.set_condition("Ready", False, "Leaf")
    fleet = Fleet(
        metadata=Metadata(name="a", namespace=cluster.namespace), spec=FleetSpec(source=Source()), status=status
    )

    stored = await cluster.client.apply(fleet.to_dict(), manager="operator", subresource="status")

    assert stored["status"] == to_wire(status)
    table = await cluster.kubectl("get", "flt", "-n", cluster.namespace)
    assert table.stdout.split() == ["NAME", "MACHINES", "READY", "REASON", "a", "7", "False", "Leaf"]
