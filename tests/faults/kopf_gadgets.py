"""A small kopf operator, with mistakes that kopf does nothing to prevent: run it with `kopf run`."""

import os
from datetime import UTC, datetime

import kopf

from tests.runtime.widgets import deployment
from upwell.kube import Client, load_config


def ready():
    now = datetime.now(UTC).isoformat()
    return [{"type": "Ready", "status": "True", "reason": "Deployed", "lastTransitionTime": now}]


@kopf.on.startup()
def configure(settings, **_):
    settings.posting.enabled = False


@kopf.on.create("gadgets")
async def create(name, spec, patch, **_):
    if "image" not in spec:
        raise kopf.PermanentError("spec.image is missing")
    child = deployment(name, spec["image"])
    kopf.adopt(child)
    async with Client(load_config(os.environ["KUBECONFIG"])) as client:
        await client.apply(child, manager="kopf")
    patch.status["conditions"] = ready()


@kopf.timer("gadgets", interval=0.3, when=lambda spec, **_: "image" in spec)
async def check(patch, status, **_):
    if status.get("conditions"):
        patch.status["conditions"] = ready()
