"""The certificates of a Service: kept in a Secret, served, and trusted by every caller.

Every replica does all of this, and each write is guarded by a resourceVersion, so none waits for a leader. A change
is followed by the next only after `PROPAGATION`: trust the new authority, serve its certificate, drop the old one.
"""

import asyncio
import base64
import logging
import ssl
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from upwell.certificates import Certificates
from upwell.certificates.rotation import PROPAGATION, unexpired
from upwell.errors import SetupError
from upwell.kube import ApiError, ApiResource, Client
from upwell.kube.watch import follow
from upwell.model.crd import CRD
from upwell.runtime.declare.webhooks import Hooks
from upwell.runtime.schedule.backoff import backoff_delay
from upwell.runtime.webhooks.configurations import GROUP, KINDS, configuration_name, own_secret_name
from upwell.runtime.webhooks.server import Server

ROTATE_ANNOTATION = "upwell.dev/rotate"
"""On the Secret, it asks for a new authority now. It is removed when the rotation starts."""

_SECRET = "v1/Secret"
_IDLE_SECONDS = 3600.0

log = logging.getLogger("upwell")


class Keeper:
    """With `secret`, someone else makes and renews the certificate."""

    def __init__(self, client: Client, server: Server, hooks: Hooks, *, service: str, secret: str | None) -> None:
        self._client = client
        self._server = server
        self._service = service
        self._namespace = client.namespace
        self._is_own = secret is None
        self._secret = secret or own_secret_name(service)
        kinds = sorted({f"{GROUP}/v1/{KINDS[hook.action]}" for hook in hooks.admission})
        self._callers = [(kind, configuration_name(service, self._namespace)) for kind in kinds]
        self._callers += [(CRD, versions.crd_name) for versions in hooks.versions]
        self._seen: Certificates | None = None
        self._served: Certificates | None = None
        self._changed_at = time.monotonic()
        self._wake = asyncio.Event()
        self.serving = asyncio.Event()

    async def work(self) -> list[Coroutine[Any, Any, None]]:
        """Return what must run for ever. It raises `SetupError` if a permission is missing from the start."""
        watched = [(await self._client.resolve(kind), name) for kind, name in [(_SECRET, self._secret), *self._callers]]
        return [self._keep(), *(self._watch(resource, name) for resource, name in watched)]

    async def _keep(self) -> None:
        failures = 0
        while True:
            self._wake.clear()
            was_settled = self._is_settled
            try:
                await self._step()
                failures, rest = 0, _IDLE_SECONDS
                if not (was_settled and self._is_settled):
                    rest = self._changed_at + PROPAGATION.total_seconds() - time.monotonic()
                elif self._seen and self._seen.successor:  # Its time is by the clock of the replica that made it.
                    rest = 1
            except (ApiError, ValueError, ssl.SSLError) as error:
                code = error.code if isinstance(error, ApiError) else None
                message = (
                    f"cannot keep the webhooks' certificate in the Secret {self._namespace}/{self._secret}: {error}"
                )
                if code == 403 and not self.serving.is_set():
                    raise SetupError(message) from None
                if code != 409:  # Another replica was first.
                    log.warning("%s", message)
                failures += 1
                rest = backoff_delay(failures, 0.2, 30)
            with suppress(TimeoutError):
                async with asyncio.timeout(rest):
                    await self._wake.wait()

    async def _watch(self, resource: ApiResource, name: str) -> None:
        async for _ in follow(self._client, resource, namespace=self._namespace, fields={"metadata.name": name}):
            self._wake.set()

    @property
    def _is_settled(self) -> bool:
        return time.monotonic() - self._changed_at >= PROPAGATION.total_seconds()

    async def _step(self) -> None:
        secret = await self._client.get(_SECRET, self._secret)
        if secret is None:
            raise ValueError("it does not exist" + ("; apply the manifests again" if self._is_own else " yet"))
        stored = Certificates.from_data(secret.get("data") or {})
        if stored != self._seen:
            self._seen, self._changed_at = stored, time.monotonic()
        await (self._keep_own(secret, stored) if self._is_own else self._follow_others(stored))
        self.serving.set()

    async def _keep_own(self, secret: dict[str, Any], stored: Certificates) -> None:
        now, names = datetime.now(UTC), (self._service, self._namespace)
        if stored.serving and stored.serving.expires > now and stored.bundle:
            await self._inject(lambda _: stored.bundle)
            with suppress(ssl.SSLError):
                self._serve(stored)
        # A Secret that was emptied or spoilt gets back what this replica serves, and what the callers trust.
        wanted = self._served or Certificates(b"", None)
        wanted = wanted.advanced(*names, now=now, is_trusted=self._is_settled)
        annotations = secret["metadata"].get("annotations", {})
        if wanted == stored and not stored.successor and annotations.pop(ROTATE_ANNOTATION, None) is not None:
            wanted = stored.with_successor(*names)
        elif wanted == stored and self._is_settled:
            wanted = stored.without_predecessors()
        if wanted != stored:
            await self._client.replace(secret | {"data": wanted.to_data()})
            log.info("wrote the webhooks' certificates to the Secret %s/%s", self._namespace, self._secret)
            await self._step()

    async def _follow_others(self, stored: Certificates) -> None:
        now = datetime.now(UTC)
        if stored.serving is None:
            raise ValueError("it has no tls.crt and tls.key")
        # Their authority can change in the same write as their certificate. So the old one stays trusted, and served.
        needed = unexpired(stored.bundle or stored.serving.certificate, now)
        if not needed:
            raise ValueError("its ca.crt has expired, or is not PEM")

        def with_needed(bundle: bytes) -> bytes:
            trusted = unexpired(bundle, now)
            return bundle if set(needed) <= set(trusted) else b"".join(dict.fromkeys([*needed, *trusted]))

        await self._inject(with_needed)
        if self._server.pair is None or self._server.pair.expires <= now or self._is_settled:
            self._serve(stored)

    def _serve(self, certificates: Certificates) -> None:
        assert certificates.serving
        self._server.present(certificates.serving)
        self._served = certificates

    async def _inject(self, wanted: Callable[[bytes], bytes]) -> None:
        """Set each `caBundle` that is for our Service to what `wanted` makes of it."""
        for kind, name in self._callers:
            live = await self._client.get(kind, name)
            patch = []
            for pointer, config in self._client_configs(live or {}):
                bundle = base64.b64decode(config.get("caBundle", ""))
                if (new := wanted(bundle)) != bundle:
                    patch.append({"op": "add", "path": f"{pointer}/caBundle", "value": base64.b64encode(new).decode()})
            if live and patch:
                guard = {"op": "add", "path": "/metadata/resourceVersion", "value": live["metadata"]["resourceVersion"]}
                self._changed_at = time.monotonic()
                await self._client.patch(kind, name, [guard, *patch])

    def _client_configs(self, obj: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
        webhooks = {f"/webhooks/{index}": each for index, each in enumerate(obj.get("webhooks") or ())}
        webhooks["/spec/conversion/webhook"] = obj.get("spec", {}).get("conversion", {}).get("webhook", {})
        for pointer, webhook in webhooks.items():
            service = webhook.get("clientConfig", {}).get("service", {})
            if (service.get("namespace"), service.get("name")) == (self._namespace, self._service):
                yield f"{pointer}/clientConfig", webhook["clientConfig"]
