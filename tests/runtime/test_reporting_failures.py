"""Guarantee 8."""

from datetime import datetime
from typing import Annotated

import pytest
from prometheus_client import REGISTRY

from tests.runtime.widgets import NEVER, Widget, WidgetSpec, edit, event_reasons, operator_of, rule, widget
from upwell import ApiError, Dispensable, Metadata, Model, Resource, Rule, Status
from upwell.runtime.process.crds import install_crds

WATCH = rule("widgets", "get", "list", "watch")
EVENTS = rule("events", "create", group="events.k8s.io")


def refusals():
    labels = {"kind": "Widget", "reason": "Forbidden"}
    return REGISTRY.get_sample_value("upwell_status_write_failures_total", labels) or 0


async def test_a_status_write_refused_by_rbac_is_told_of_elsewhere_and_retried_without_the_handler(cluster, caplog):
    seen, before = [], refusals()

    async def reconcile(obj, ctx):
        seen.append(obj.status.note)
        obj.status.note = "id-123"

    await install_crds(cluster.client, [Widget])
    account = await cluster.account([WATCH, EVENTS])
    await cluster.run(operator_of(reconcile), kubeconfig=account.kubeconfig, install_crds=False)
    obj = await cluster.apply(widget())

    assert await event_reasons(cluster, obj, 1) == ["StatusRefused"]
    assert "resources: [widgets/status], verbs: [patch]" in caplog.text
    await cluster.eventually(lambda: refusals() >= before + 3)
    assert seen == [None]

    await edit(cluster, obj, size=2)
    await cluster.eventually(lambda: len(seen) == 2)
    assert seen[1] == "id-123"

    await account.grant([WATCH, EVENTS, rule("widgets/status", "patch")])
    assert (await cluster.until(obj, ready=True)).status.note == "id-123"
    assert await event_reasons(cluster, obj, 2) == ["StatusRefused", "Recovered"]
    assert len(seen) == 2


async def test_a_crd_that_lacks_a_field_is_named_in_the_conditions_and_nothing_stored_is_erased(cluster):
    class OldStatus(Status):
        kept: str | None = None

    class NewStatus(OldStatus):
        added: str | None = None

    class Old(Resource, group="old.test.upwell.dev", version="v1", kind="Relic"):
        status: OldStatus

    class New(Resource, group="old.test.upwell.dev", version="v1", kind="Relic"):
        status: NewStatus

    attempts = []

    async def reconcile(obj, ctx):
        attempts.append(obj)
        obj.status.added = "new"

    await install_crds(cluster.client, [Old])
    obj = await cluster.apply(New(metadata=Metadata(name="r")))
    await cluster.patch(obj, {"status": {"kept": "stored"}}, subresource="status")
    await cluster.run(operator_of(reconcile, New), install_crds=False)

    obj = await cluster.until(obj, root_cause="StatusRefused")
    assert "has no field status.added; update it with" in obj.status.condition("Ready").message
    assert (obj.status.kept, obj.status.added) == ("stored", None)

    await install_crds(cluster.client, [New])
    obj = await cluster.until(obj, ready=True)
    assert (obj.status.kept, obj.status.added, obj.status.failure, len(attempts)) == ("stored", "new", None, 1)


async def test_a_crd_that_lacks_only_dispensable_fields_costs_one_warning(cluster, caplog):
    class OldRun(Model):
        number: int

    class NewRun(OldRun):
        log: Annotated[str | None, Dispensable] = None

    class OldStatus(Status):
        run: OldRun | None = None

    class NewStatus(Status):
        run: NewRun | None = None
        hint: Annotated[str, Dispensable] | None = None
        id: str | None = None

    class Old(Resource, group="dispensable.test.upwell.dev", version="v1", kind="Relic"):
        status: OldStatus

    class New(Resource, group="dispensable.test.upwell.dev", version="v1", kind="Relic"):
        status: NewStatus

    async def reconcile(obj, ctx):
        asked = obj.metadata.annotations
        obj.status.run, obj.status.hint = NewRun(number=int(asked["number"]), log="here"), "new"
        obj.status.id = asked.get("id")
        await ctx.save()
        if asked == {"number": "2"}:  # An edit comes before the attempt's last write, which then changes nothing.
            await cluster.patch(obj, {"metadata": {"annotations": {"number": "3"}}})

    await install_crds(cluster.client, [Old])
    await cluster.run(operator_of(reconcile, New), install_crds=False)
    for number, last in ((1, 1), (2, 3)):
        obj = await cluster.apply(New(metadata=Metadata(name="r", annotations={"number": str(number)})))
        obj = await cluster.until(obj, lambda now, wanted=last: now.status.run == NewRun(number=wanted), ready=True)
    assert (obj.status.hint, caplog.text.count("has no field status.hint, status.run.log; update it")) == (None, 1)

    await cluster.patch(obj, {"metadata": {"annotations": {"id": "needed"}}})
    obj = await cluster.until(obj, root_cause="StatusRefused")
    assert "managedFields" not in str(obj.status.failure)  # The server's refusal of the save quotes the whole object.
    await install_crds(cluster.client, [New])
    obj = await cluster.until(obj, ready=True)
    assert (obj.status.hint, obj.status.run.log, obj.status.id) == ("new", "here", "needed")


async def test_save_writes_at_once_or_raises(cluster):
    stored = []

    async def reconcile(obj, ctx):
        obj.status.note = "id-123" if obj.spec.mode == "ok" else "x" * 2_000_000
        if obj.spec.mode == "ok":
            await ctx.save()
            stored.append((await cluster.get(obj)).status)
        else:
            with pytest.raises(ApiError):
                await ctx.save()

    await cluster.run(operator_of(reconcile, backoff=NEVER))
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    assert stored[0].note == "id-123"
    assert stored[0].condition("Ready") is None or not stored[0].condition("Ready").is_true

    await edit(cluster, obj, mode="huge")
    obj = await cluster.until(obj, root_cause="StatusRefused")
    assert (obj.status.note, obj.status.failure.causes) == ("id-123", ())


class TicketStatus(Status, rules=[Rule("!has(self.seats) || self.seats < 10", "too many seats")]):
    id: str | None = None
    expires: datetime | None = None
    names: list[str] | None = None
    seats: int | None = None


class Ticket(Resource, group="refused.test.upwell.dev", version="v1"):
    spec: WidgetSpec
    status: TicketStatus


@pytest.mark.parametrize(
    ("field", "value", "kept_id"),
    [
        ("expires", datetime.fromisoformat("2030-01-01T00:00:00"), "id-123"),
        ("names", ["x" * 1000] * 2000, "id-123"),
        ("names", ["x" * 1000] * 4000, "id-123"),
        ("seats", 10, None),
    ],
    ids=["invalid", "too large for etcd", "too large for the server", "against a rule on the whole"],
)
async def test_a_refused_value_clears_once_the_handler_stops_setting_it(cluster, field, value, kept_id):
    async def reconcile(obj, ctx):
        if obj.spec.mode == "bad":
            obj.status.id = "id-123"
            setattr(obj.status, field, value)

    await cluster.run(operator_of(reconcile, Ticket))
    obj = await cluster.apply(Ticket(metadata=Metadata(name="t"), spec=WidgetSpec(mode="bad")))
    await cluster.until(obj, root_cause="StatusRefused")
    await edit(cluster, obj, mode="ok")
    obj = await cluster.until(obj, ready=True)
    assert (obj.status.id, getattr(obj.status, field)) == (kept_id, None)
