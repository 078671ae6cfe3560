"""Putting certificates into a revision's objects as they are applied. The stored objects only say where."""

from dataclasses import replace
from datetime import UTC, datetime

from upwell import Context, Failure
from upwell.certificates import Certificates
from upwell.operators._shared import Object, dig, digest_of
from upwell.operators.extension import keys
from upwell.operators.extension.objects import ADMISSION, CRD_KIND, SECRET, group_kind
from upwell.operators.extension.revision.live import find
from upwell.operators.extension.revision.loading import RETRY_SECONDS, Loaded, Wanted


class Injector:
    """Serves one attempt. A Secret is in an earlier phase than its users, which get what the cluster has by then."""

    def __init__(self, phases: Loaded, ctx: Context) -> None:
        self._all = [wanted for members in phases.values() for wanted in members]
        self._ctx = ctx

    async def filled(self, wanted: Wanted) -> Wanted:
        """Return `wanted` as it is to be applied."""
        manifest = wanted.manifest
        if (service := _annotation(manifest, keys.CERTIFICATE_FOR)) and wanted.ref.qualified_kind == SECRET:
            return replace(wanted, manifest=manifest | {"data": await self._renewed(wanted, service)})
        if source := _annotation(manifest, keys.CERTIFICATE_FROM):
            namespace, _, name = source.partition("/")
            data = dig(await self._ctx.get(SECRET, name, namespace=namespace), "data") or {}
            if not (data.get("ca.crt") and data.get("tls.crt")):
                raise Failure("CertificateMissing", f"{wanted.ref} needs the certificate in the Secret {source}")
            return replace(wanted, manifest=_using(manifest, data))
        return wanted

    async def _renewed(self, secret: Wanted, service: str) -> dict[str, str]:
        ref, now = secret.ref, datetime.now(UTC)
        data = dig(await find(ref, self._ctx), "data") or {}
        present = Certificates.from_data(data)
        is_trusted = present.successor is not None and await self._is_trusted(f"{ref.namespace}/{ref.name}", data)
        renewed = present.advanced(service, ref.namespace or "", now=now, is_trusted=is_trusted)
        if due := renewed.next_step:
            self._ctx.wake_after((due - now).total_seconds() if due > now else RETRY_SECONDS)
        return renewed.to_data()

    async def _is_trusted(self, source: str, data: Object) -> bool:
        users = [each.ref for each in self._all if _annotation(each.manifest, keys.CERTIFICATE_FROM) == source]
        live = [obj for ref in users if (obj := await find(ref, self._ctx))]
        return all(config.get("caBundle") == data.get("ca.crt") for obj in live for config in _client_configs(obj))


def _annotation(obj: Object, key: str) -> str | None:
    return dig(obj, "metadata", "annotations", key) or None


def _client_configs(obj: Object) -> list[Object]:
    webhooks = obj.get("webhooks") or [dig(obj, "spec", "conversion", "webhook")]
    return [config for webhook in webhooks if (config := dig(webhook, "clientConfig"))]


def _using(manifest: Object, data: Object) -> Object:
    def trusting(webhook: Object) -> Object:
        return _merged(webhook, "clientConfig", caBundle=data["ca.crt"])

    kind = group_kind(manifest)
    if kind == CRD_KIND:
        return _merged(manifest, "spec", "conversion", "webhook", "clientConfig", caBundle=data["ca.crt"])
    if kind[0] == ADMISSION:
        return manifest | {"webhooks": [trusting(webhook) for webhook in manifest.get("webhooks") or ()]}
    # Many servers read their certificate only once, so a new one replaces the pods.
    restart = {keys.CERTIFICATE_DIGEST: digest_of(data["tls.crt"])}
    return _merged(manifest, "spec", "template", "metadata", "annotations", **restart)


def _merged(obj: Object, *path: str, **fields: str) -> Object:
    """Return a copy of `obj` with `fields` set in the map at `path`."""
    return obj | {path[0]: _merged(obj.get(path[0]) or {}, *path[1:], **fields)} if path else obj | fields
