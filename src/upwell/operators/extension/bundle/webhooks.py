"""The objects that a bundle's webhook definitions stand for, under the names and paths that OLM gives them. Pure.

No key is made here, as the result is stored. Annotations say where the rollout is to put certificates.
"""

import json
from collections import Counter
from collections.abc import Iterator

from upwell.operators._shared import Object, dig
from upwell.operators.extension import keys
from upwell.operators.extension.bundle.csv import ClusterServiceVersion, Deployment, Webhook
from upwell.operators.extension.objects import ADMISSION, CRD_KIND, group_kind

_CONFIGURATIONS = {
    "ValidatingAdmissionWebhook": "ValidatingWebhookConfiguration",
    "MutatingAdmissionWebhook": "MutatingWebhookConfiguration",
}
# Where controller-runtime looks for its certificate, and where an aggregated API server does.
_MOUNTS = {
    "webhook-cert": ("/tmp/k8s-webhook-server/serving-certs", "tls"),
    "apiservice-cert": ("/apiserver.local.config/certificates", "apiserver"),
}
_RUNS_A_DEPLOYMENT = ["deployments", "replicasets", "pods", "endpoints", "endpointslices"]


def problems(csv: ClusterServiceVersion, crds: set[str]) -> Iterator[str]:
    """Yield what is wrong with the webhook definitions. `crds` are the names of those that the bundle ships."""
    deployments = {deployment.name: deployment for deployment in csv.deployments}
    for hook in csv.webhooks:
        if hook.deployment_name not in deployments:
            yield f"the webhook {hook.name} is served by the deployment {hook.deployment_name!r}, which is not defined"
        elif not dig(deployments[hook.deployment_name].spec, "selector", "matchLabels"):
            yield f"the deployment {hook.deployment_name} serves a webhook, so it needs spec.selector.matchLabels"
        if not hook.name and not hook.converts:
            yield "an admission webhook has no generateName"
    for (_, name), count in Counter((hook.type, hook.name) for hook in csv.webhooks if not hook.converts).items():
        if count > 1:
            yield f"{count} webhooks of one type are named {name}"
    for crd, count in Counter(crd for hook in csv.webhooks for crd in set(hook.converts_crds)).items():
        if crd not in crds:
            yield f"a webhook converts the CRD {crd}, which is not in manifests/"
        elif count > 1:
            yield f"{count} webhooks convert the CRD {crd}"


def dangers(csv: ClusterServiceVersion) -> Iterator[str]:
    """Yield each rule by which a webhook that is down could keep anyone from removing it."""
    for hook in csv.webhooks:
        for group in sorted(_groups(hook) & {"*", keys.GROUP}):
            yield f"the webhook {hook.name} intercepts the API group {group!r}, and could block its own removal"


def with_webhooks(
    objects: list[Object], csv: ClusterServiceVersion, namespace: str, watched: str | None
) -> list[Object]:
    """Return the rendered `objects` with all that their webhooks need."""
    servers = [each for each in csv.deployments if any(hook.deployment_name == each.name for hook in csv.webhooks)]
    converters = {crd: hook for hook in csv.webhooks for crd in hook.converts_crds}
    own_groups = {dig(obj, "spec", "group") for obj in objects if group_kind(obj) == CRD_KIND}
    made = [obj for server in servers for obj in (_service(server, csv, namespace), _secret(server, namespace))]
    for hook in csv.webhooks:
        if not hook.converts:
            exemptions = [] if _groups(hook) <= own_groups else _exemptions(csv, namespace)
            made.append(_configuration(hook, namespace, watched, exemptions))
    replaced = {(group_kind(obj), obj["metadata"]["name"]) for obj in made}
    for obj in objects:
        kind, name = group_kind(obj), obj["metadata"]["name"]
        if kind == CRD_KIND and name in converters:
            made.append(_converted(obj, converters[name], namespace))
        elif kind == ("apps", "Deployment") and name in (server.name for server in servers):
            made.append(_serving(obj, namespace))
        elif (kind, name) not in replaced:
            made.append(obj)
    return made


def _groups(hook: Webhook) -> set[str]:
    return set() if hook.converts else {group for rule in hook.rules or () for group in rule.get("apiGroups") or ()}


def _suffixed(base: str, suffix: str) -> str:
    return f"{base[: 62 - len(suffix)]}-{suffix}"


def _service_name(deployment: str) -> str:
    return _suffixed(deployment.replace(".", "-"), "service")


def _secret_name(deployment: str) -> str:
    return _suffixed(_service_name(deployment), "cert")


def _service(server: Deployment, csv: ClusterServiceVersion, namespace: str) -> Object:
    targets = {hook.port: hook.target_port or hook.port for hook in csv.webhooks if hook.deployment_name == server.name}
    ports = [{"name": str(port), "port": port, "targetPort": targets[port]} for port in sorted(targets)]
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": _service_name(server.name), "namespace": namespace},
        "spec": {"selector": server.spec["selector"]["matchLabels"], "ports": ports},
    }


def _secret(server: Deployment, namespace: str) -> Object:
    annotations = {keys.CERTIFICATE_FOR: _service_name(server.name)}
    metadata = {"name": _secret_name(server.name), "namespace": namespace, "annotations": annotations}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "kubernetes.io/tls"}


def _using_certificate(metadata: Object, deployment: str, namespace: str) -> Object:
    # cert-manager's injector would fight over the caBundle.
    kept = {key: value for key, value in metadata.get("annotations", {}).items() if "io/inject-ca-from" not in key}
    return metadata | {"annotations": kept | {keys.CERTIFICATE_FROM: f"{namespace}/{_secret_name(deployment)}"}}


def _client_config(hook: Webhook, namespace: str) -> Object:
    service = {"namespace": namespace, "name": _service_name(hook.deployment_name), "port": hook.port}
    return {"service": service | {"path": hook.webhook_path or "/"}}


def _configuration(hook: Webhook, namespace: str, watched: str | None, exemptions: list[Object]) -> Object:
    only_watched = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": [watched]}
    webhook = {
        "name": hook.name,
        "clientConfig": _client_config(hook, namespace),
        "admissionReviewVersions": hook.admission_review_versions,
        "rules": hook.rules,
        "failurePolicy": hook.failure_policy,
        "matchPolicy": hook.match_policy,
        "sideEffects": hook.side_effects,
        "timeoutSeconds": hook.timeout_seconds,
        "objectSelector": hook.object_selector,
        "namespaceSelector": watched and {"matchExpressions": [only_watched]},
        "reinvocationPolicy": hook.reinvocation_policy if hook.type == "MutatingAdmissionWebhook" else None,
        "matchConditions": exemptions,
    }
    return {
        "apiVersion": f"{ADMISSION}/v1",
        "kind": _CONFIGURATIONS[hook.type],
        "metadata": _using_certificate({"name": hook.name}, hook.deployment_name, namespace),
        "webhooks": [{name: value for name, value in webhook.items() if value}],
    }


def _exemptions(csv: ClusterServiceVersion, namespace: str) -> list[Object]:
    """Return match conditions under which a webhook that is down cannot block its own pods, or its own repair.

    Not an objectSelector: anyone could get past that with a label.
    """
    prefixes = json.dumps([deployment.name.replace(".", "-")[:50] for deployment in csv.deployments])
    name = "(has(request.name) && request.name != '' ? request.name : object.?metadata.?generateName.orValue(''))"
    own_pods = (
        f"has(request.namespace) && request.namespace == {json.dumps(namespace)}"
        f" && request.resource.resource in {json.dumps(_RUNS_A_DEPLOYMENT)}"
        f" && {prefixes}.exists(prefix, {name}.replace('.', '-').startsWith(prefix))"
    )
    installing = (
        f"[object, oldObject].exists(o, o != null && o.?metadata.?labels[?'{keys.OWNER_NAME}'].hasValue())"
        f" && authorizer.group('{keys.GROUP}').resource('clusterextensionrevisions').subresource('finalizers')"
        ".check('update').allowed()"
    )
    return [
        {"name": f"{keys.GROUP}/not-its-own-pods", "expression": f"!({own_pods})"},
        {"name": f"{keys.GROUP}/not-an-install", "expression": f"!({installing})"},
    ]


def _converted(crd: Object, hook: Webhook, namespace: str) -> Object:
    versions = hook.admission_review_versions or ["v1"]
    webhook = {"clientConfig": _client_config(hook, namespace), "conversionReviewVersions": versions}
    return crd | {
        "metadata": _using_certificate(crd["metadata"], hook.deployment_name, namespace),
        "spec": crd["spec"] | {"conversion": {"strategy": "Webhook", "webhook": webhook}},
    }


def _serving(deployment: Object, namespace: str) -> Object:
    """Return `deployment` with the certificate mounted, in place of whatever the bundle mounts there."""
    name, template = deployment["metadata"]["name"], deployment["spec"]["template"]
    pod, paths = dict(template["spec"]), {path for path, _ in _MOUNTS.values()}
    mounts = [mount for container in pod["containers"] for mount in container.get("volumeMounts") or ()]
    displaced = {*_MOUNTS, *(mount.get("name") for mount in mounts if mount.get("mountPath", "").rstrip("/") in paths)}

    def kept(parent: Object, field: str) -> list[Object]:
        return [each for each in parent.get(field) or () if each.get("name") not in displaced]

    ours = [{"name": volume, "mountPath": path} for volume, (path, _) in _MOUNTS.items()]
    pod["containers"] = [each | {"volumeMounts": kept(each, "volumeMounts") + ours} for each in pod["containers"]]
    if pod.get("initContainers"):
        pod["initContainers"] = [each | {"volumeMounts": kept(each, "volumeMounts")} for each in pod["initContainers"]]
    pod["volumes"] = kept(pod, "volumes")
    for volume, (_, stem) in _MOUNTS.items():
        items = [{"key": f"tls.{part}", "path": f"{stem}.{part}"} for part in ("crt", "key")]
        pod["volumes"].append({"name": volume, "secret": {"secretName": _secret_name(name), "items": items}})
    return deployment | {
        "metadata": _using_certificate(deployment["metadata"], name, namespace),
        "spec": deployment["spec"] | {"template": template | {"spec": pod}},
    }
