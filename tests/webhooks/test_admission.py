"""Validators and mutators, called by a real API server."""

import asyncio
import base64
import json
import ssl
import sys
import textwrap

import aiohttp
import psutil
import pytest

from tests.webhooks.caches import cache, define
from upwell import ApiError, Failure, Model, Operator, Resource, Webhooks, rbac_rules, serve

VALIDATING = "admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration"


def config_map(name, labels=None, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": labels or {}}, "data": data}


async def refusal(request):
    with pytest.raises(ApiError) as caught:
        await request
    return caught.value


async def test_every_mistake_is_printed_at_once_a_default_is_set_and_a_deletion_is_never_blocked(cluster):
    kinds = define(f"{cluster.namespace}.upwell.test")
    running = await cluster.run(kinds.operator)
    bad = cache(kinds.group, "v1alpha1", memoryMb=1, size=2)
    applied = await cluster.kubectl("apply", "-f", "-", stdin=json.dumps(bad))
    assert applied.stderr.splitlines() == [
        "Warning: write v1 instead",
        'The Cache "main" is invalid: ',
        "* spec.memory: must be 64 or more",
        "* spec.replicas: must be odd",
    ]
    good = cache(kinds.group, "v1", memory=64)
    good["metadata"]["finalizers"] = ["upwell.test/one", "upwell.test/two"]
    assert (await cluster.client.create(good))["spec"]["zone"] == "north"

    # The configuration comes back without its operator, as after a crash.
    (live,) = await cluster.client.list(VALIDATING, labels={"upwell.dev/registered-from": cluster.namespace})
    await running.stop()
    await cluster.client.create(live | {"metadata": {key: live["metadata"][key] for key in ("name", "labels")}})
    kind = f"{kinds.group}/v1/Cache"

    async def edits_are_blocked():
        try:
            await cluster.client.create(cache(kinds.group, "v1", "other", memory=64), dry_run=True)
        except ApiError as error:
            return "failed calling webhook" in error.message

    await cluster.eventually(edits_are_blocked)
    await cluster.client.patch(kind, "main", {"metadata": {"finalizers": ["upwell.test/one"]}})
    for value in ("{}", None):
        await cluster.client.patch(kind, "main", {"metadata": {"annotations": {"caches.upwell.dev/record": value}}})
    assert (await refusal(cluster.client.patch(kind, "main", {"metadata": {"annotations": {"a": "b"}}}))).code == 500
    await cluster.client.delete(kind, "main")
    assert (await refusal(cluster.client.patch(kind, "main", {"spec": {"memory": 1}}))).code == 500
    await cluster.client.patch(kind, "main", {"metadata": {"finalizers": None}, "spec": {"memory": 1}})
    assert await cluster.client.get(kind, "main") is None


class Container(Model):
    name: str
    image: str
    made_up: str = "a default of the class"


class PodSpec(Model):
    containers: list[Container]


class Pod(Resource, group="", version="v1", external=True):
    spec: PodSpec


async def test_hooks_on_foreign_kinds(cluster, caplog):
    operator, seen = Operator("policy"), []

    @operator.mutate(Pod)
    async def mirror(new, old, ctx):
        new.spec.containers[0].image = "mirror/web"
        new.spec.containers.append(Container(name="proxy", image="proxy"))

    @operator.validate(
        "v1/ConfigMap", labels="checked", when=lambda obj: "do" in obj["data"], reads=["v1/Secret"], timeout=2
    )
    async def check(new, old, ctx):
        seen.append((old and old["data"]["do"], ctx.dry_run))
        match new["data"]["do"]:
            case "raise":
                causes = [Failure("TooLong", "is too long", step="data.a"), Failure("Unknown", "is unknown")]
                raise Failure("Rejected", "breaks the policy", causes=causes)
            case "leak":
                login = await ctx.get("v1/Secret", "login")
                raise KeyError(base64.b64decode(login["data"]["password"]).decode())
            case "hang":
                await asyncio.Event().wait()
            case "exit":
                sys.exit(3)
            case "warn":
                ctx.warn("two\nlines")

    @operator.validate("v1/ConfigMap", labels={"lenient": "yes"}, fail_open=True)
    async def lenient(new, old, ctx):
        raise OSError("no route")

    account = await cluster.account(rbac_rules(operator))
    await cluster.run(operator, kubeconfig=account.kubeconfig)
    create, checked = cluster.client.create, {"checked": "yes"}

    container = {"name": "web", "image": "web", "args": ["--unknown-to-the-class"]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": {"containers": [container]}}
    first, second = (await create(pod, dry_run=True))["spec"]["containers"]
    assert (first["image"], first["args"], second["name"]) == ("mirror/web", container["args"], "proxy")

    await create(config_map("unlabelled", do="raise"))
    await create(config_map("not-wanted", checked, other="raise"))
    await create(config_map("dry", checked, do="nothing"), dry_run=True)
    await create(config_map("edited", checked, do="nothing"))
    await cluster.client.patch("v1/ConfigMap", "edited", {"data": {"do": "little"}})
    assert seen == [(None, True), (None, False), ("nothing", False)]

    error = await refusal(create(config_map("x", checked, do="raise")))
    assert [(cause["field"], cause["message"]) for cause in error.details["causes"]] == [
        ("Rejected", "breaks the policy"),
        ("data.a", "is too long"),
        ("Unknown", "is unknown"),
    ]
    assert "data.a: is too long; Unknown: is unknown" in error.message

    await create(
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"password": "hunter22"}}
    )
    texts = {"leak": "check failed: KeyError: '[secret]'", "hang": "check took more than 2 s", "exit": "SystemExit: 3"}
    for do, text in texts.items():
        assert text in (await refusal(create(config_map("x", checked, do=do)))).message
    assert "hunter22" not in caplog.text

    both = config_map("warned", checked | {"lenient": "yes"}, do="warn")
    created = await cluster.kubectl("create", "-f", "-", stdin=json.dumps(both))
    assert created.returncode == 0
    assert sorted(created.stderr.splitlines()) == ["Warning: lenient failed: OSError: no route", "Warning: two lines"]


async def test_a_webhook_covers_the_watched_namespaces_and_no_others(cluster):
    operator, kind = Operator("unique"), "v1/ConfigMap"
    a, b, unwatched = cluster.namespace, f"{cluster.namespace}-b", f"{cluster.namespace}-c"

    @operator.validate(kind, labels="host", reads=[kind])
    async def is_unique(new, old, ctx):
        for other in await ctx.list(kind, labels=new["metadata"]["labels"], namespace=""):
            ctx.refuse("metadata.labels.host", f"is taken in {other['metadata']['namespace']}")

    def claim(namespace):
        metadata = {"name": "site", "namespace": namespace, "labels": {"host": "shop"}}
        return cluster.client.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})

    for name in (b, unwatched):
        await cluster.client.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    async with serve(operator, client=cluster.client, namespace=[a, b], webhooks=Webhooks(host="127.0.0.1")):
        for name in (unwatched, b):
            await claim(name)
        assert (await refusal(claim(a))).message.endswith(f"is invalid: metadata.labels.host: is taken in {b}")
    for name in (b, unwatched):
        await cluster.client.delete("v1/Namespace", name)


async def test_a_review_that_is_too_large_too_deep_or_malformed_is_refused_and_the_next_is_answered(cluster):
    kinds = define(f"{cluster.namespace}.upwell.test")
    await cluster.run(kinds.operator)
    (live,) = await cluster.client.list(VALIDATING, labels={"upwell.dev/registered-from": cluster.namespace})
    config = live["webhooks"][0]["clientConfig"]
    tls = ssl.create_default_context(cadata=base64.b64decode(config["caBundle"]).decode())
    origin = config["url"].partition("/validate")[0]

    async def endless():
        for _ in range(9):
            yield b" " * 2**20

    def review(obj):
        return b'{"request":{"uid":"1","operation":"CREATE","desiredAPIVersion":"x","object":%b,"objects":[%b]}}' % (
            obj,
            obj,
        )

    malformed = [b"", b"{", b"[]", b"\xff\xfe", b'{"request":null}', b'{"request":{"uid":7}}']
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=tls)) as session:

        async def post(url, body):
            async with session.post(url, data=body) as response:
                return response.status, await response.json()

        for url in (config["url"], f"{origin}/convert/{kinds.crd}"):
            for body in malformed:
                code, status = await post(url, body)
                assert (code, status["message"][:23]) == (400, "the review is malformed"), body
            code, status = await post(url, review(b'{"spec":' + b"[" * 10**6 + b"]" * 10**6 + b"}"))
            assert (code, status["message"]) == (400, "the object is nested too deeply to read")
        assert (await post(config["url"], endless()))[0] == 413
        assert (await post(f"{origin}/other", b"{}"))[0] == 404
        assert not (await post(config["url"], review(b"7")))[1]["response"]["allowed"]
    assert await cluster.client.create(cache(kinds.group, "v1alpha1", memoryMb=64))


async def test_an_operator_with_no_webhook_loads_none_of_this_and_listens_nowhere(cluster, tmp_path):
    source = """
        import sys
        from upwell import Operator
        operator = Operator("plain")

        @operator.reconcile("v1/ServiceAccount")
        async def reconcile(obj, ctx):
            heavy = ("upwell.runtime.webhooks", "upwell.certificates", "cryptography", "aiohttp.web")
            print("loaded:", [name for name in heavy if name in sys.modules])
    """
    (tmp_path / "plain.py").write_text(textwrap.dedent(source))
    process = await cluster.spawn(tmp_path / "plain.py", "-n", cluster.namespace)
    await cluster.eventually(lambda: "loaded:" in process.log, timeout=120)
    assert "loaded: []" in process.log
    assert [each for each in psutil.Process(process.pid).net_connections() if each.status == "LISTEN"] == []
