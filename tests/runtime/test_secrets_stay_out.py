"""Guarantee 7."""

import asyncio
import base64
import gc
import json
import logging
import threading
import uuid
from urllib.parse import quote

from tests.runtime.widgets import (
    DEPLOYMENT,
    SECRET,
    deployment,
    event_reasons,
    operator_of,
    secret,
    widget,
)
from upwell import Resource, Stalled, Waiting, to_wire
from upwell.runtime.telemetry.logs import RedactingFormatter

READ, APPLIED, GIVEN = "read/välue&1", "applied-value", "tiny"


async def test_no_secret_reaches_the_status_an_event_or_the_log(cluster, caplog):
    async def reconcile(obj, ctx):
        encoded = (await ctx.get(SECRET, "login"))["data"]["password"]
        await ctx.apply(secret("made", token=APPLIED))
        ctx.redact(GIVEN)
        password = base64.b64decode(encoded).decode()
        logging.getLogger("some.sdk").warning("logging in with %s", password)
        obj.status.note = "a typed field is the author's own"
        spellings = f"{password} {encoded} {quote(password, safe='')} {json.dumps(password)} {APPLIED} {GIVEN}"
        # The last one straddles the place where a long message is cut.
        raise ValueError(f"{spellings} postgres://app:pw@db".ljust(1010, ".") + APPLIED * 400)

    caplog.handler.setFormatter(RedactingFormatter())
    await cluster.apply(secret("login", password=READ))
    await cluster.run(operator_of(reconcile, owns=[SECRET]))
    obj = await cluster.until(await cluster.apply(widget()), root_cause="ValueError")
    await event_reasons(cluster, obj, 1)

    hidden = '[secret] [secret] [secret] "[secret]" [secret] [secret] postgres://[secret]@db...'
    assert obj.status.failure.message.startswith(hidden)
    assert "logging in with [secret]" in caplog.text
    everything = json.dumps([to_wire(obj.status), await cluster.events(obj)], ensure_ascii=False) + caplog.text
    assert [part for part in ("välue", "applied", "-value", GIVEN, "app:pw") if part in everything] == []


async def test_a_secret_that_an_earlier_attempt_read_stays_hidden(cluster):
    remembered = []

    async def reconcile(obj, ctx):
        if not remembered:
            remembered.append(base64.b64decode((await ctx.api.get(SECRET, "login"))["data"]["password"]).decode())
            raise ValueError("first")
        raise KeyError(remembered[0])

    await cluster.apply(secret("login", password=READ))
    await cluster.run(operator_of(reconcile, uses={SECRET: ["get"]}))
    obj = await cluster.until(await cluster.apply(widget()), root_cause="KeyError")
    assert obj.status.failure.message == "'[secret]'"


async def test_of_a_containers_termination_only_the_reason_and_the_exit_code_rise(cluster):
    async def reconcile(obj, ctx):
        await ctx.apply(deployment("web", "by-hand:1"))

    cluster.node.leave_alone(image="by-hand:1")
    await cluster.run(operator_of(reconcile, owns=[DEPLOYMENT]))
    obj = await cluster.apply(widget())
    (pod,) = await cluster.eventually(lambda: cluster.client.list("v1/Pod", namespace=cluster.namespace))
    container = {"name": "web", "image": "by-hand:1", "imageID": "", "ready": False, "restartCount": 1}
    container["state"] = {"waiting": {"reason": "CrashLoopBackOff"}}
    container["lastState"] = {"terminated": {"reason": "Error", "exitCode": 7, "message": "bad password hunter2"}}
    await cluster.patch(pod, {"status": {"phase": "Running", "containerStatuses": [container]}}, subresource="status")

    obj = await cluster.until(obj, root_cause="CrashLoopBackOff")
    assert "7" in obj.status.failure.root_cause.message
    assert "hunter2" not in json.dumps(to_wire(obj.status))


async def test_a_secret_of_several_lines_is_hidden_in_the_traceback_of_a_group(cluster, caplog):
    key = "-----BEGIN KEY-----\nMIIEvQIBADANBgkq\n\nhkiG9w0BAQEFAASC\n-----END KEY-----\n"

    async def reconcile(obj, ctx):
        await ctx.get(SECRET, "login")
        raise ExceptionGroup("uploads", [ExceptionGroup("eu", [ValueError(f"cannot parse {key}")])])

    await cluster.apply(secret("login", key=key))
    await cluster.run(operator_of(reconcile, reads=[SECRET]))
    await cluster.until(await cluster.apply(widget()), root_cause="ValueError")
    assert "ValueError: cannot parse [secret]" in caplog.text
    assert "MIIEvQ" not in caplog.text


async def test_tokens_of_attempts_long_past_are_forgotten_and_all_recent_ones_are_not(cluster):
    attempts = []

    async def reconcile(obj, ctx):
        attempts.append(obj)
        for number in range(300):
            ctx.redact(f"token-{len(attempts)}-{number:03}")
        if len(attempts) < 4:
            raise Waiting("Polling", "again", after=0)
        raise Stalled("Refused", "token-1-000 token-3-000 token-4-000")

    await cluster.run(operator_of(reconcile))
    obj = await cluster.until(await cluster.apply(widget()), reason="Refused")
    assert obj.status.failure.message == "token-1-000 [secret] [secret]"


async def test_no_thread_or_task_logs_a_secret_whatever_handles_its_records(cluster, caplog):
    values, log = (
        {route: f"{route}-{uuid.uuid4().hex}" for route in ("executor", "thread", "task")},
        logging.getLogger("sdk"),
    )

    async def fail():
        raise ExceptionGroup("several", [ValueError(f"bad token {values['task']}")])

    async def reconcile(obj, ctx):
        await ctx.get(SECRET, "login")
        await asyncio.get_running_loop().run_in_executor(None, log.warning, "executor %s", values["executor"])
        threading.Thread(target=log.warning, args=("thread %r", values["thread"])).start()
        asyncio.ensure_future(fail())  # noqa: RUF006

    await cluster.apply(secret("login", **values))
    await cluster.run(operator_of(reconcile, reads=[SECRET]))
    await cluster.apply(widget())
    lines = ("executor [secret]", "thread '[secret]'", "ValueError: bad token [secret]")
    await cluster.eventually(lambda: gc.collect() >= 0 and all(line in caplog.text for line in lines))
    assert not [value for value in values.values() if value in caplog.text]


async def test_a_reconciled_secret_is_hidden_when_its_kind_is_declared_as_a_class(cluster):
    class Secret(Resource, group="", version="v1", external=True):
        data: dict[str, str] = {}

    async def reconcile(obj, ctx):
        raise Stalled("Weak", f"{base64.b64decode(obj.data['password']).decode()} is weak")

    await cluster.run(operator_of(reconcile, Secret))
    login = await cluster.apply(secret("login", password="hunter2hunter2"))
    assert (await cluster.eventually(lambda: cluster.events(login)))[0]["message"] == "[secret] is weak"


async def test_a_secret_that_a_spawned_task_reads_is_hidden_in_the_status_of_the_object_that_spawned_it(cluster):
    read = []

    async def worker(host):
        yield host

    async def log_in(host):
        read.append(await host.api.get(SECRET, "login", namespace=cluster.namespace))

    async def reconcile(obj, ctx):
        host = ctx.service(worker)
        await host.spawn(log_in(host))
        raise Stalled("Refused", f"{base64.b64decode(read[0]['data']['password']).decode()} is wrong")

    operator = operator_of(reconcile, reads=[SECRET])
    operator.service(worker)
    await cluster.apply(secret("login", password="read in the background"))
    await cluster.run(operator)
    obj = await cluster.until(await cluster.apply(widget()), root_cause="Refused")
    assert obj.status.failure.message == "[secret] is wrong"
