"""The same validator in kopf. Its certificate is in the folder `$CERTIFICATES`."""

import os
from pathlib import Path

import kopf


@kopf.on.login()
def login(**arguments):
    return kopf.login_with_kubeconfig(**arguments)


@kopf.on.startup()
def configure(settings, **_):
    folder = Path(os.environ["CERTIFICATES"])
    settings.posting.enabled = False
    settings.admission.managed = "bench.kopf.dev"
    settings.admission.server = kopf.WebhookServer(
        addr="127.0.0.1", cafile=folder / "ca.crt", certfile=folder / "tls.crt", pkeyfile=folder / "tls.key"
    )


@kopf.on.validate("v1", "configmaps", labels={"judge": "kopf"})
async def check(body, **_):
    if body["data"]["size"] == "0":
        raise kopf.AdmissionError("data.size: must not be 0", code=422)
