"""Registering a process that runs outside the cluster: the API server calls it by URL."""

import asyncio
import base64
import logging
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

from yarl import URL

from upwell.certificates import Authority
from upwell.errors import SetupError
from upwell.kube import ApiError, Client
from upwell.model.crd import CRD, webhook_conversion
from upwell.model.versions import Versions
from upwell.runtime.declare.rights import kind_name
from upwell.runtime.declare.webhooks import Hooks
from upwell.runtime.webhooks import configurations
from upwell.runtime.webhooks.configurations import GROUP, KINDS, Placement
from upwell.runtime.webhooks.reviews import admission_answer, admission_request
from upwell.runtime.webhooks.server import Server

REGISTERED_LABEL = "upwell.dev/registered-from"
"""On what points to a process outside the cluster. Its value is that process's default namespace."""

_PROBE_LABEL = "upwell.dev/webhook-probe"
_PROBE_SECONDS = 30
_POLL_SECONDS = 0.02

log = logging.getLogger("upwell")


@asynccontextmanager
async def registered(
    client: Client,
    server: Server,
    hooks: Hooks,
    *,
    host: str,
    address: str,
    name: str,
    watched: Sequence[str],
    selector: str | None,
) -> AsyncIterator[None]:
    """Listen, and enter once the API server calls. The configurations, which are called `name`, go at the end."""
    authority = Authority.create("upwell-webhooks")
    server.present(authority.issue("upwell", hosts=[host]))
    bundle = base64.b64encode(authority.pair.certificate).decode()
    async with server.listening(address) as port, AsyncExitStack() as stack:
        origin = URL.build(scheme="https", host=host, port=port)

        def client_config(path: str) -> dict[str, Any]:
            return {"url": f"{origin}{path}", "caBundle": bundle}

        plurals = {hook.kind: (await client.resolve(kind_name(hook.kind))).plural for hook in hooks.admission}
        placement = Placement(
            client_config=client_config, plural=plurals.__getitem__, watched=watched, selector=selector
        )
        metadata = {"name": name, "labels": {REGISTERED_LABEL: client.namespace}}
        # Even with only conversions one is made, for its probe: no CRD is to point where nobody answers.
        entries = configurations.webhooks_by_kind(hooks.admission, placement) or {KINDS["validate"]: []}
        for kind in KINDS.values():
            await client.delete(f"{GROUP}/v1/{kind}", name)  # What a killed process has left.
        for kind, webhooks in entries.items():
            probe = _Probe(server)
            wanted = configurations.configuration(kind, metadata, [*webhooks, probe.entry(client_config(probe.path))])
            stack.push_async_callback(_delete, client, await client.create(wanted))
            await probe.until_called(client, origin)
        for versions in hooks.versions:
            await _point_crd(client, versions, client_config(configurations.conversion_path(versions)))
        log.info("the API server calls the webhooks at %s", origin)
        yield


async def forget_registrations(client: Client) -> None:
    """Undo what processes with the client's namespace have registered. Only for a cluster whose data is throwaway."""
    labels = {REGISTERED_LABEL: client.namespace}
    for kind in KINDS.values():
        for found in await client.list(f"{GROUP}/v1/{kind}", labels=labels, metadata_only=True):
            await _delete(client, found)
    spec = {"conversion": {"strategy": "None", "webhook": None}}
    for found in await client.list(CRD, labels=labels, metadata_only=True):
        await client.patch(
            CRD, found["metadata"]["name"], {"metadata": {"labels": {REGISTERED_LABEL: None}}, "spec": spec}
        )


class _Probe:
    """A webhook for one dry run of our own. A configuration takes effect whole, a moment after it is stored."""

    def __init__(self, server: Server) -> None:
        self._token = secrets.token_hex(8)
        self._called = False
        self.path = f"/probe/{self._token}"
        server.route(self.path, self._answer)

    def entry(self, client_config: dict[str, Any]) -> dict[str, Any]:
        selector = {"objectSelector": {"matchLabels": {_PROBE_LABEL: self._token}}}
        return configurations.entry("probe", client_config, "v1", "configmaps") | selector

    async def until_called(self, client: Client, origin: URL) -> None:
        # In kube-system, which our other webhooks spare.
        metadata = {"name": f"probe-{self._token}", "namespace": "kube-system", "labels": {_PROBE_LABEL: self._token}}
        try:
            async with asyncio.timeout(_PROBE_SECONDS):
                while not self._called:
                    await client.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}, dry_run=True)
                    await asyncio.sleep(0 if self._called else _POLL_SECONDS)
        except TimeoutError:
            raise SetupError(f"the API server has not called {origin} in {_PROBE_SECONDS} s") from None
        except ApiError as error:
            if "failed calling webhook" in error.message and self._token in error.message:
                problem = error.message.rpartition('": ')[2]
                raise SetupError(
                    f"the API server cannot reach {origin} ({problem}); give another --webhook-host"
                ) from None
            if not self._called:
                raise

    async def _answer(self, body: bytes) -> bytes:
        self._called = True
        return admission_answer(admission_request(body).uid, allowed=True)


async def _point_crd(client: Client, versions: Versions, client_config: dict[str, Any]) -> None:
    name = versions.crd_name
    live = await client.get(CRD, name)
    if live is None:
        raise SetupError(f"the cluster has no CRD {name}; run with --install-crds")
    if service := live["spec"]["conversion"].get("webhook", {}).get("clientConfig", {}).get("service"):
        raise SetupError(
            f"the Service {service['namespace']}/{service['name']} converts {name}, which would stop with this process "
            "if it took over; use a cluster in which the operator is not installed"
        )
    metadata = {"labels": {REGISTERED_LABEL: client.namespace}}
    await client.patch(CRD, name, {"metadata": metadata, "spec": {"conversion": webhook_conversion(client_config)}})


async def _delete(client: Client, obj: dict[str, Any]) -> None:
    with suppress(ApiError):  # The API server may have gone first.
        await client.delete(f"{GROUP}/v1/{obj['kind']}", obj["metadata"]["name"], uid=obj["metadata"]["uid"])
