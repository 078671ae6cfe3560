"""Objects and children as release 0.1.0 stored them."""

import hashlib
import json

from tests.runtime.widgets import CONFIG_MAP, Widget, config_map, edit, operator_of, widget
from upwell import Metadata

MANAGER = "widgets"


def as_released(name, namespace, parent, *, owned):
    """Return the manifest that release 0.1.0 applied for a ConfigMap."""
    ref, uid = parent.ref, parent.metadata.uid
    child = config_map(name, a="b")
    metadata = child["metadata"] = {"name": name, "namespace": namespace, "annotations": {}}
    if owned and namespace == ref.namespace:
        owner = {"apiVersion": ref.api_version, "kind": ref.kind, "name": ref.name, "uid": uid}
        metadata["ownerReferences"] = [owner | {"controller": True, "blockOwnerDeletion": True}]
    else:
        metadata["annotations"]["upwell.dev/parent"] = f"{ref.group}/{ref.kind}/{ref.namespace}/{ref.name}/{uid}"
    text = json.dumps(child, sort_keys=True, separators=(",", ":"))
    metadata["annotations"]["upwell.dev/applied"] = hashlib.blake2b(text.encode(), digest_size=12).hexdigest()
    return child


def test_that_is_what_the_release_sent():
    """The digests are from the release's own code, and cover the whole manifest."""
    parent = Widget(metadata=Metadata(name="w", namespace="shop", uid="uid"))
    children = [
        as_released("c", namespace, parent, owned=owned) for namespace in ("shop", "default") for owned in (True, False)
    ]
    assert [child["metadata"]["annotations"]["upwell.dev/applied"] for child in children] == [
        "1dbbd2809d0be7f6c733895b",
        "4e5a369e7f10827ecae5eb5c",
        *["7c6109d7928724916a1abd7d"] * 2,
    ]


async def test_no_child_is_written_again_or_deleted_and_each_is_still_pruned_when_it_should_be(cluster):
    here, attempts = cluster.namespace, []
    places = {
        "near": (here, True),
        "unowned": (here, False),
        "far": ("default", True),
        "far-unowned": ("default", False),
    }
    children = {f"{here}-{name}-{number}": place for name, place in places.items() for number in (1, 2)}

    async def reconcile(obj, ctx):
        for name, (namespace, owned) in children.items():
            if int(name[-1]) <= obj.spec.size:
                await ctx.apply(
                    config_map(name, a="b") | {"metadata": {"name": name, "namespace": namespace}}, owned=owned
                )
        await ctx.prune()
        attempts.append(obj)

    async def finalize(obj, ctx):
        await ctx.prune()

    async def existing():
        found = [
            name
            for name, (namespace, _) in children.items()
            if await cluster.client.get(CONFIG_MAP, name, namespace=namespace)
        ]
        return [name.removeprefix(f"{here}-") for name in found]

    await cluster.install(Widget)
    obj = await cluster.patch(await cluster.apply(widget(size=2)), {"metadata": {"finalizers": ["upwell.dev/widgets"]}})
    for name, (namespace, owned) in children.items():
        await cluster.client.apply(as_released(name, namespace, obj, owned=owned), manager=MANAGER)
    ready = {"type": "Ready", "status": "True", "reason": "Reconciled", "message": "", "observedGeneration": 1}
    status = {"contract": "upwell.dev/v1", "observedGeneration": 1, "size": 0}
    status["conditions"] = [ready | {"lastTransitionTime": "2026-01-01T00:00:00Z"}]
    await cluster.patch(obj, [{"op": "add", "path": "/status", "value": status}], subresource="status")

    operator = operator_of(reconcile, owns=[CONFIG_MAP])
    operator.finalize(Widget)(finalize)
    running = await cluster.run(operator)
    await cluster.eventually(lambda: attempts)
    await running.stop()
    assert [each.name for each in await running.writes()] == [f"{here}-far-unowned-{number}" for number in (1, 2)]

    await cluster.run(operator)
    await edit(cluster, obj, size=1)
    await cluster.until(obj, ready=True)
    assert await existing() == ["near-1", "unowned-1", "far-1", "far-unowned-1"]

    await cluster.delete(obj)
    await cluster.until_gone(obj)
    assert await existing() == ["unowned-1", "far-unowned-1"]
