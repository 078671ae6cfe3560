"""Manifests and steps that the tests on a real control plane share."""

from upwell.diagnose.why import why

GROUP = "diagnose.upwell.test"


def manifest(kind, name, **parts):
    api_version, _, kind = kind.rpartition("/")
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **parts}


def template(name, image, **spec):
    return {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "app", "image": image}], **spec}}


def deployment(name, image, *, replicas=1, kind="Deployment", **spec):
    spec |= {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template(name, image)}
    return manifest(f"apps/v1/{kind}", name, spec=spec)


def definition(kind, *, scope="Namespaced", status=True):
    fields = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {"type": "object", "properties": {"spec": fields, **({"status": fields} if status else {})}}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    version["subresources"] = {"status": {}} if status else {}
    spec = {
        "group": GROUP,
        "scope": scope,
        "names": {"kind": kind, "plural": f"{kind.lower()}s"},
        "versions": [version],
    }
    return manifest("apiextensions.k8s.io/v1/CustomResourceDefinition", f"{kind.lower()}s.{GROUP}", spec=spec)


def owned_by(owner, obj):
    identity = {key: owner["metadata"][key] for key in ("name", "uid")}
    obj["metadata"]["ownerReferences"] = [{"apiVersion": owner["apiVersion"], "kind": owner["kind"], **identity}]
    return obj


async def report(cluster, obj, ready, reason, message="", **status):
    """Write the status that a controller would."""
    conditions = [{"type": "Ready", "status": str(ready), "reason": reason, "message": message}]
    return await cluster.patch(obj, {"status": {"conditions": conditions, **status}}, subresource="status")


async def doodad(cluster, name, reason="Creating", *, kind="Doodad", owner=None, spec=None, message=""):
    obj = manifest(f"{GROUP}/v1/{kind}", name, spec=spec or {})
    obj = await cluster.apply(owned_by(owner, obj) if owner else obj)
    return await report(cluster, obj, reason == "Available", reason, message)


async def over_quota(cluster):
    """Return a quota of no pods, and a Deployment that has been refused by it."""
    quota = await cluster.apply(manifest("v1/ResourceQuota", "no-pods", spec={"hard": {"pods": "0"}}))
    await cluster.until(quota, lambda live: live.get("status", {}).get("used"))
    web = await cluster.apply(deployment("web", "web:1"))
    return quota, await cluster.until(web, lambda live: "exceeded quota" in str(live["status"]))


async def until_cause(cluster, target, reason, *, count=1):
    """Return the diagnosis once its first root cause is this one."""

    async def found():
        diagnosis = await why(target, client=cluster.client)
        return [(each.reason, each.count) for each in diagnosis.root_causes[:1]] == [(reason, count)] and diagnosis

    return await cluster.eventually(found)
