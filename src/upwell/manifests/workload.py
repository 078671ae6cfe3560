"""The Deployment that runs an installation, within the `restricted` Pod Security level."""

from collections.abc import Sequence
from typing import Any

from upwell.errors import SetupError
from upwell.manifests.installation import Installation
from upwell.manifests.webhooks import PORT_NAME, secret_name
from upwell.runtime.declare.webhooks import SERVICE_PORT
from upwell.runtime.webhooks.configurations import READY_PATH

_PORT = 8080
_USER = 65532
_HOME = "/home/upwell"
_SCRATCH = {"tmp": "/tmp", "home": _HOME}  # Programs that an operator installs or runs keep their caches at home.


def namespace_object(name: str) -> dict[str, Any]:
    """Return a Namespace that admits only hardened pods."""
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def deployment(installation: Installation, *, image: str, replicas: int, arguments: Sequence[str]) -> dict[str, Any]:
    """Return the Deployment. `arguments` are the targets of `upwell run`, followed by any flags for them."""
    if not image or not image.isprintable() or " " in image:
        raise SetupError(f"{image!r} is not an image; write one such as registry.example.com/operator:1.0")
    selector = {"matchLabels": installation.labels}
    spread = {"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway"}
    container = _container(image, _run_arguments(installation, arguments))
    if installation.hooks:
        container["ports"].append({"name": PORT_NAME, "containerPort": SERVICE_PORT})
        # Ready once it answers, and not once its caches are loaded: their lists may need its conversions.
        request = {"path": READY_PATH, "port": PORT_NAME, "scheme": "HTTPS"}
        container["readinessProbe"] |= {"httpGet": request, "periodSeconds": 2}
    pod = {
        "serviceAccountName": installation.name,
        "enableServiceLinks": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _USER,
            "runAsGroup": _USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "topologySpreadConstraints": [spread | {"labelSelector": selector}],
        "containers": [container],
        "volumes": [{"name": name, "emptyDir": {}} for name in _SCRATCH],
    }
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": installation.metadata(installation.name, installation.namespace),
        "spec": {
            "replicas": replicas,
            "selector": selector,
            "template": {"metadata": {"labels": installation.labels}, "spec": pod},
        },
    }


def _run_arguments(installation: Installation, arguments: Sequence[str]) -> list[str]:
    # Leader election even for one replica, since a rolling update runs two.
    flags = ["--leader-elect", f"--listen=:{_PORT}", "--log-format=json"]
    flags += [f"--namespace={name}" for name in installation.namespaces]
    flags += [f"--selector={installation.selector}"] if installation.selector else []
    if installation.hooks:
        flags.append(f"--webhook-service={installation.name}")
        flags += [f"--webhook-secret={secret_name(installation)}"] if installation.cert_manager else []
    # The kubelet would expand $(NAME), and turns $$ into $.
    return [argument.replace("$", "$$") for argument in (*flags, *arguments)]


def _container(image: str, arguments: list[str]) -> dict[str, Any]:
    return {
        "name": "operator",
        "image": image,
        "command": ["upwell", "run"],
        "args": arguments,
        "env": [{"name": "HOME", "value": _HOME}],
        "ports": [{"name": "metrics", "containerPort": _PORT}],
        # /healthz fails as soon as a watch is down, and a restart does not bring an API server back: so 5 minutes.
        "livenessProbe": _probe("/healthz", failures=30),
        "readinessProbe": _probe("/readyz", failures=3),
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "1Gi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": name, "mountPath": path} for name, path in _SCRATCH.items()],
    }


def _probe(path: str, *, failures: int) -> dict[str, Any]:
    request = {"path": path, "port": "metrics"}
    return {"httpGet": request, "periodSeconds": 10, "timeoutSeconds": 5, "failureThreshold": failures}
