"""Bundles with webhooks. On simulated nodes no webhook ever answers, which is the hard case for a rollout."""

import asyncio
import base64
from datetime import timedelta
from pathlib import Path

import pytest

from tests.node.manifests import IMAGE
from tests.operators.extension import content
from tests.operators.extension.content import bundle, crd, manifest, workload
from tests.operators.extension.rig import WEBHOOKS, revision
from tests.operators.extension.test_bundles import EVERY_MODE, rendered
from upwell import ApiError, Client, Failure, load_config
from upwell.certificates import rotation
from upwell.content import read_folder
from upwell.operators.extension import keys
from upwell.operators.extension.objects import CRD
from upwell.operators.extension.revision import teardown

VALIDATING = WEBHOOKS[0]


def hook(type, name, **fields):
    defaults = {
        "deploymentName": "widget",
        "targetPort": 9443,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    return {"type": type, "generateName": f"{name}.widget.example.com", "webhookPath": f"/{name}"} | defaults | fields


def validating(groups, resources=("*",), operations=("CREATE", "UPDATE"), **fields):
    rule = {"apiGroups": groups, "apiVersions": ["*"], "resources": list(resources), "operations": list(operations)}
    return hook("ValidatingAdmissionWebhook", "validate", rules=[rule], **fields)


def converting(group, **fields):
    return hook("ConversionWebhook", "convert", conversionCRDs=[f"widgets.{group}"], **fields)


def two_versions(group, stored):
    definition, (second,) = crd(group), crd(group, fields=("size", "color"))["spec"]["versions"]
    versions = [*definition["spec"]["versions"], second | {"name": "v2"}]
    definition["spec"]["versions"] = [each | {"storage": each["name"] == stored} for each in versions]
    return definition


def test_webhooks_render_under_olms_names_and_displace_what_the_bundle_brings_for_them():
    spec = workload("widget", "widget")
    pod = spec["template"]["spec"]
    pod["volumes"] = [{"name": "cert", "secret": {"secretName": "by-cert-manager"}}, {"name": "tmp", "emptyDir": {}}]
    pod["containers"][0]["volumeMounts"] = [{"name": "cert", "mountPath": "/tmp/k8s-webhook-server/serving-certs/"}]
    files = bundle(
        objects=[crd(), manifest("v1", "Service", "widget-service")],
        modes=EVERY_MODE,
        install={"spec": {"deployments": [{"name": "widget", "spec": spec}]}},
        webhookdefinitions=[validating(["example.com"]), converting("example.com")],
    )
    phases = rendered(files, watchNamespace="apps")
    assert list(phases) == ["configuration", "crds", "infrastructure", "deploy", "admission"]
    (secret,), (definition,), (service,), (deployment,), (configuration,) = phases.values()
    assert (secret["metadata"]["name"], "data" in secret) == ("widget-service-cert", False)
    assert service["spec"]["ports"] == [{"name": "443", "port": 443, "targetPort": 9443}]
    called = {"namespace": "home", "name": "widget-service", "port": 443, "path": "/convert"}
    assert definition["spec"]["conversion"]["webhook"]["clientConfig"] == {"service": called}
    volumes = deployment["spec"]["template"]["spec"]["volumes"]
    assert [each["name"] for each in volumes] == ["tmp", "webhook-cert", "apiservice-cert"]
    (webhook,) = configuration["webhooks"]
    assert webhook["namespaceSelector"]["matchExpressions"][0]["values"] == ["apps"]
    assert "matchConditions" not in webhook  # It sees only its own kinds.


@pytest.mark.parametrize(
    ("hooks", "reason", "words"),
    [
        ([validating([""], deploymentName="other")], "InvalidBundle", "'other', which is not defined"),
        ([validating([""]), validating(["apps"])], "InvalidBundle", "2 webhooks of one type"),
        ([converting("other.com")], "InvalidBundle", "widgets.other.com, which is not in manifests/"),
        ([converting("example.com")] * 2, "InvalidBundle", "2 webhooks convert"),
        ([validating(["*"])], "UnsupportedBundle", "could block its own removal"),
    ],
)
def test_a_bad_webhook_definition_is_named(hooks, reason, words):
    with pytest.raises(Failure, match=words) as failed:
        rendered(bundle(objects=[crd()], webhookdefinitions=hooks))
    assert failed.value.reason == reason


async def test_a_webhook_that_is_down_blocks_others_but_not_its_own_upgrade_or_uninstall(rig):
    cluster, groups = rig.cluster, ["", "apps", content.RBAC, "discovery.k8s.io", rig.group]
    hooks = [validating(groups, ["*/*"], ["*"])]
    shipped = {version: [rig.crd(), manifest("v1", "ConfigMap", f"for-{version}")] for version in ("1.0.0", "1.1.0")}
    rig.publish(
        {key: bundle(key, objects, modes=EVERY_MODE, webhookdefinitions=hooks) for key, objects in shipped.items()}
    )
    home = f"{rig.namespace}-home"
    await rig.create_namespace(home)
    account = await cluster.account([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create"]}])
    await rig.start()
    await rig.catalog()
    spec = {"namespace": home, "config": {"inline": {"watchNamespace": home}}}
    extension = await rig.until_installed(await rig.install(version="1.0.0", spec=spec), "1.0.0")
    secret = await rig.get("v1/Secret", "widget-service-cert", home)
    configuration = await rig.get(VALIDATING, "validate.widget.example.com")
    assert configuration["webhooks"][0]["clientConfig"]["caBundle"] == secret["data"]["ca.crt"]

    other = manifest("v1", "ConfigMap", "widget-lookalike", home)
    other["metadata"]["labels"] = keys.owner_labels("widget")

    async def is_refused():
        async with Client(load_config(account.kubeconfig)) as user:
            try:
                await user.create(other, dry_run=True)
            except ApiError as error:
                return "failed calling webhook" in error.message
        return False

    await cluster.eventually(is_refused)
    await rig.want(extension, version="1.1.0")
    await rig.until_installed(extension, "1.1.0")
    assert (await rig.get("v1/Secret", "widget-service-cert", home))["data"] == secret["data"]
    await cluster.delete(extension)
    await cluster.until_gone(extension)

    async def nothing_is_left():
        return not await rig.leftovers()

    await cluster.eventually(nothing_is_left)


async def test_a_conversion_that_is_down_or_dropped_does_not_strand_its_crd(rig, monkeypatch):
    monkeypatch.setattr(teardown, "DELETION_TIMEOUT_SECONDS", 2)
    cluster, name, hooks = rig.cluster, f"widgets.{rig.group}", [converting(rig.group)]
    gadgets = rig.crd(kind="Gadget")
    gadget_hooks = [hook("ConversionWebhook", "convert", conversionCRDs=[gadgets["metadata"]["name"]])]
    rig.publish(
        {
            "1.0.0": bundle("1.0.0", [rig.crd(), gadgets], webhookdefinitions=gadget_hooks),
            "2.0.0": bundle("2.0.0", [two_versions(rig.group, "v2")], webhookdefinitions=hooks),
        }
    )
    await rig.start()
    await rig.catalog()
    extension = await rig.until_installed(await rig.install(version="1.0.0"), "1.0.0")
    await cluster.apply(manifest(f"{rig.group}/v1", "Widget", "stored-as-v1"))
    await rig.want(extension, version="2.0.0")
    await rig.until_installed(extension, "2.0.0")
    await cluster.until(gadgets, lambda live: live["spec"]["conversion"] == {"strategy": "None"})

    cluster.node.fail_pull("widget:2.0.0")
    for pod in await cluster.client.list("v1/Pod", namespace=rig.namespace):
        await cluster.delete(pod)
    await cluster.until(extension, reason="ProbeFailure")
    await cluster.delete(extension)
    await cluster.until_gone(extension, timeout=120)
    assert await rig.get(CRD, name) is None


@pytest.mark.parametrize(("package", "version"), [("kube-green", "0.7.1"), ("kepler-operator", "0.24.0")])
async def test_a_real_bundle_with_webhooks_rolls_out(rig, shared_data, package, version):
    files = read_folder(shared_data, f"olm-webhooks/{package}/{version}")
    rig.publish({version: files})
    monitors = crd("monitoring.coreos.com", "ServiceMonitor")  # Kepler ships one, so it needs Prometheus's CRD.
    monitors["spec"]["versions"][0]["schema"] = {
        "openAPIV3Schema": {"x-kubernetes-preserve-unknown-fields": True, "type": "object"}
    }
    monitors["metadata"]["labels"] = {keys.OWNER_NAME: "prometheus"}
    await rig.cluster.apply(monitors)
    await rig.start()
    await rig.catalog()
    await rig.until_installed(await rig.install(), version)
    configurations = [each for kind in WEBHOOKS for each in await rig.cluster.client.list(kind)]
    assert len(configurations) == {"kube-green": 1, "kepler-operator": 2}[package]
    for (webhook,) in (each["webhooks"] for each in configurations):
        assert base64.b64decode(webhook["clientConfig"]["caBundle"]).startswith(b"-----BEGIN CERTIFICATE")
        assert await rig.get("v1/Service", webhook["clientConfig"]["service"]["name"], rig.namespace)


def serving_bundle(version, group, stored):
    """Its pod runs the machine's Python, which the real node shows to pods."""
    folders = [name for name in ("usr", "lib", "lib64") if Path("/", name).exists()]
    container = {
        "name": "server",
        "image": IMAGE,
        "command": ["/usr/bin/python3", "/server/server.py"],
        "env": [
            {"name": "VERSION", "value": version},
            {"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
        ],
        "readinessProbe": {"tcpSocket": {"port": 9443}, "periodSeconds": 1},
        "volumeMounts": [{"name": name, "mountPath": f"/{name}", "readOnly": True} for name in (*folders, "server")],
    }
    volumes = [{"name": name, "hostPath": {"path": f"/{name}"}} for name in folders]
    spec = workload("widget", IMAGE, minReadySeconds=2)
    spec["template"]["spec"] = {
        "containers": [container],
        "volumes": [*volumes, {"name": "server", "configMap": {"name": "server"}}],
    }
    program = manifest(
        "v1", "ConfigMap", "server", data={"server.py": Path(__file__).with_name("webhook_server.py").read_text()}
    )
    rules = validating([group])["rules"]
    return bundle(
        version,
        [two_versions(group, stored), program],
        install={"spec": {"deployments": [{"name": "widget", "spec": spec}]}},
        webhookdefinitions=[
            validating([group]),
            hook("MutatingAdmissionWebhook", "mutate", rules=rules),
            converting(group),
        ],
    )


@pytest.mark.soak
@pytest.mark.real_node
@pytest.mark.skipif(not Path("/usr/bin/python3").exists(), reason="the webhook's pod needs /usr/bin/python3")
async def test_real_webhooks_serve_through_an_upgrade_and_a_rotation_and_leave_nothing(rig, monkeypatch):
    cluster, v1, v2 = rig.cluster, f"{rig.group}/v1", f"{rig.group}/v2"
    monkeypatch.setattr(rotation, "PROPAGATION", timedelta(seconds=2))
    rig.publish({"1.0.0": serving_bundle("1.0.0", rig.group, "v1"), "2.0.0": serving_bundle("2.0.0", rig.group, "v2")})
    await rig.start()
    await rig.catalog()
    extension = await rig.until_installed(await rig.install(version="1.0.0"), "1.0.0")

    async def refusal():
        try:
            await cluster.client.create(
                manifest(v1, "Widget", "bad", rig.namespace, spec={"size": "huge"}), dry_run=True
            )
        except ApiError as error:
            return error.message.rpartition("denied the request: ")[2]

    async def is_refused():
        return await refusal() == "1.0.0 makes no huge widgets"

    await cluster.eventually(is_refused)
    await cluster.apply(manifest(v2, "Widget", "good", spec={"color": "red"}))
    assert (await rig.get(f"{v1}/Widget", "good", rig.namespace))["spec"] == {"colour": "red", "size": "medium"}

    answers = []

    async def keep_asking():
        while True:
            answers.append(await refusal())
            await asyncio.sleep(0.05)

    async def pods():
        return {pod["metadata"]["name"] for pod in await cluster.client.list("v1/Pod", namespace=rig.namespace)}

    asking = asyncio.create_task(keep_asking())
    try:
        await rig.want(extension, version="2.0.0")
        await rig.until_installed(extension, "2.0.0")
        secret, old_pods = await rig.get("v1/Secret", "widget-service-cert", rig.namespace), await pods()
        # What was issued for a year is now due, and its successor will not be.
        monkeypatch.setattr(rotation, "RENEW_BEFORE", timedelta(days=400))
        monkeypatch.setattr(rotation, "LIFETIME", timedelta(days=800))
        await rig.poke(revision("widget-2"))
        await cluster.until(secret, lambda live: live["data"]["tls.crt"] != secret["data"]["tls.crt"])

        async def pods_are_replaced():
            return old_pods.isdisjoint(await pods())

        await cluster.eventually(pods_are_replaced, timeout=90)
        await rig.until_installed(extension, "2.0.0")
    finally:
        asking.cancel()
    assert set(answers) == {f"{version} makes no huge widgets" for version in ("1.0.0", "2.0.0")}
    assert await refusal() == "2.0.0 makes no huge widgets"
    assert (await rig.get(f"{v2}/Widget", "good", rig.namespace))["spec"] == {"color": "red", "size": "medium"}

    await cluster.delete(extension)
    await cluster.until_gone(extension)

    async def nothing_is_left():
        return not await rig.leftovers() and not await pods()

    await cluster.eventually(nothing_is_left)
