"""Replicas behind a Service, under the printed manifests and RBAC. A ClusterIP of the test plane is on loopback."""

import asyncio
import base64
import ssl
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta

import pytest

from upwell import ApiError, Client, Operator, SetupError, Webhooks, load_config, serve
from upwell.certificates import Authority, Certificates, rotation
from upwell.manifests.installation import Installation
from upwell.manifests.webhooks import secret_name, webhook_objects, webhook_rules
from upwell.runtime.operator import hooks_of
from upwell.runtime.webhooks import keeper, running
from upwell.runtime.webhooks.server import Server

operator = Operator("guard")


@operator.validate("v1/LimitRange", labels="guarded")
async def check(new, old, ctx):
    ctx.refuse("spec", "is guarded")


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    for module in (rotation, keeper):
        monkeypatch.setattr(module, "PROPAGATION", timedelta(seconds=3))
    monkeypatch.setattr(running, "DRAIN_SECONDS", 0)


class Installed:
    """Two replicas at the Service's address. The API server calls the one on port 9443."""

    def __init__(self, cluster, installation):
        self.cluster, self.installation = cluster, installation

    async def answer(self):
        metadata = {"name": "x", "namespace": "default", "labels": {"guarded": "yes"}}
        try:
            await self.cluster.client.create(
                {"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata}, dry_run=True
            )
        except ApiError as error:
            return error.message
        return "admitted"

    async def is_answered(self):
        assert "is guarded" in await self.answer()
        return True

    async def must_be_answered(self):
        if "is guarded" not in (answer := await self.answer()):
            pytest.fail(answer)  # `eventually` would take a failed assertion for "not yet".

    async def served(self):
        """Return the certificate of each replica, after a new handshake under what the API server trusts."""
        tls = ssl.create_default_context(cadata=(await self.bundle()).decode())
        name, found = f"{self.installation.name}.{self.cluster.namespace}.svc", set()
        for port in (9443, 9444):
            _, writer = await asyncio.open_connection(self.address, port, ssl=tls, server_hostname=name)
            found.add(ssl.DER_cert_to_PEM_cert(writer.get_extra_info("ssl_object").getpeercert(True)).encode())
            writer.close()
        return found

    async def bundle(self):
        live = await self.cluster.get(self.configuration)
        return base64.b64decode(live["webhooks"][0]["clientConfig"].get("caBundle", ""))

    async def until_all_serve(self, is_wanted):
        async def all_do():
            certificates = await self.served()
            await self.must_be_answered()
            return len(certificates) == 1 and is_wanted(*certificates)

        await self.cluster.eventually(all_do)


@asynccontextmanager
async def installed(cluster, *, cert_manager=False):
    installation = Installation(operators=[operator], namespace=cluster.namespace, cert_manager=cert_manager)
    result = Installed(cluster, installation)
    objects = {
        obj["kind"]: await cluster.apply(obj)
        for obj in webhook_objects(installation)
        if not obj["apiVersion"].startswith("cert-manager.io")
    }
    result.address, result.secret = objects["Service"]["spec"]["clusterIP"], objects.get("Secret")
    result.configuration = objects["ValidatingWebhookConfiguration"]
    assert result.address.startswith("127.77.0.")
    account = await cluster.account([rule for _, rule in webhook_rules(installation)])
    secret = secret_name(installation) if cert_manager else None
    async with AsyncExitStack() as stack:
        stack.push_async_callback(cluster.delete, result.configuration)
        for port in (9443, 9444):
            client = await stack.enter_async_context(Client(load_config(account.kubeconfig)))
            webhooks = Webhooks(service=installation.name, secret=secret, listen=f"{result.address}:{port}")
            await stack.enter_async_context(serve(operator, client=client, webhooks=webhooks))
        await cluster.eventually(result.is_answered)
        yield result


async def test_replicas_share_a_certificate_and_rotate_its_authority_with_no_refused_request(cluster):
    async with installed(cluster) as webhook:
        (first,), old_bundle = await webhook.served(), await webhook.bundle()
        await cluster.patch(webhook.secret, {"metadata": {"annotations": {"upwell.dev/rotate": "now"}}})
        await webhook.until_all_serve(lambda certificate: certificate != first)

        async def old_authority_is_dropped():
            await webhook.must_be_answered()
            return old_bundle not in await webhook.bundle()

        await cluster.eventually(old_authority_is_dropped)

        # What is wiped or spoilt comes back as it was.
        data = (await cluster.get(webhook.secret))["data"]
        await cluster.patch(webhook.secret, {"data": None})
        await cluster.patch(webhook.configuration, [{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}])
        await cluster.until(webhook.secret, lambda now: now.get("data") == data)
        await cluster.eventually(webhook.bundle)
        await cluster.patch(webhook.secret, {"data": {"tls.key": base64.b64encode(b"PRIVATE KEY").decode()}})
        await cluster.until(webhook.secret, lambda now: now["data"] == data)


async def test_someone_elses_secret_may_change_its_authority_and_certificate_at_once(cluster):
    async def issue():
        authority = Authority.create("theirs")
        pair = authority.issue("guard", hosts=[f"guard-operator.{cluster.namespace}.svc"])
        data = Certificates(authority.pair.certificate, pair).to_data()
        await cluster.apply(
            {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "guard-operator-tls"}, "data": data}
        )
        return pair.certificate

    first = await issue()
    async with installed(cluster, cert_manager=True) as webhook:
        assert await webhook.served() == {first}
        second = await issue()
        await webhook.until_all_serve(lambda certificate: certificate == second)


@pytest.mark.parametrize("turns", range(4))
async def test_a_replica_stops_even_as_its_secret_changes(cluster, turns):
    await cluster.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "guard-webhooks"}})
    kept = keeper.Keeper(cluster.client, Server(), hooks_of([operator]), service="guard", secret=None)
    task = asyncio.create_task(kept._keep())
    await kept.serving.wait()
    kept._wake.set()
    for _ in range(turns):
        await asyncio.sleep(0)
    task.cancel()
    await cluster.eventually(task.cancelled)


async def test_a_missing_permission_ends_the_start_with_its_cause(cluster):
    account = await cluster.account([])
    async with Client(load_config(account.kubeconfig)) as client:
        with pytest.raises(SetupError, match=r'guard-webhooks.*cannot get resource "secrets"'):
            async with serve(operator, client=client, webhooks=Webhooks(service="guard", listen="127.0.0.1:0")):
                pass
