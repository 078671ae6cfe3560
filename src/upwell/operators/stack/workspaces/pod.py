"""The `pod` driver: each agent is the one pod of a StatefulSet."""

from upwell import ApiError, Context, Host, Stalled, Waiting, to_wire
from upwell.operators._shared import Object
from upwell.operators.stack.connection import Endpoint, MintedToken
from upwell.operators.stack.kinds import Workspace
from upwell.operators.stack.kinds.common import GROUP
from upwell.operators.stack.options import StackOptions
from upwell.operators.stack.templates import merge
from upwell.operators.stack.workspaces.driver import Setup, agent_arguments

PORT = 50051
DIGEST_ANNOTATION = f"{GROUP}/setup"

_CONTAINER = "pulumi"
_DIRECTORY = "/workspace"
_TERMINATION_SECONDS = 600
_RESTRICTED = {
    "securityContext": {
        "runAsNonRoot": True,
        "runAsUser": 1000,
        "runAsGroup": 1000,
        "seccompProfile": {"type": "RuntimeDefault"},
    },
    "containers": [
        {"name": _CONTAINER, "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}}
    ],
}


class PodDriver:
    """An agent outlives the operator, and goes with its Workspace through the garbage collector."""

    def __init__(self, host: Host, options: StackOptions) -> None:
        self._host = host
        self._options = options

    async def running_digest(self, workspace: Workspace, ctx: Context) -> str | None:
        pod = await ctx.get("v1/Pod", f"{_name(workspace)}-0")
        return _started_for(pod) if pod and _is_ready(pod) else None

    async def start(self, setup: Setup, ctx: Context) -> Endpoint:
        workspace, wanted = setup.workspace, stateful_set(setup, self._options)
        try:
            await ctx.apply(service(workspace))
            applied = await ctx.apply(wanted)
        except ApiError as error:
            if error.code == 400 or error.reason == "Invalid":
                raise Stalled("SpecInvalid", error.message, object=error.object) from None
            raise
        pod = await ctx.get("v1/Pod", f"{_name(workspace)}-0")
        is_outdated = pod is not None and _started_for(pod) != setup.digest
        waiting = "RollingUpdate" if is_outdated else "WaitingForReplicas"
        await ctx.require(applied, reason=lambda failure: failure.root_cause.reason, waiting=waiting)
        if pod is None or is_outdated or not _is_ready(pod):
            raise Waiting(waiting, "waiting for the workspace's pod to be ready")
        return self._endpoint(workspace, _address(pod), _instance(pod))

    async def stop(self, workspace: Workspace) -> None:
        return None

    def survivor(self, workspace: Workspace) -> Endpoint | None:
        address = workspace.status.address
        return self._endpoint(workspace, address, instance="") if address else None

    async def close(self) -> None:
        return None

    def _endpoint(self, workspace: Workspace, address: str, instance: str) -> Endpoint:
        return Endpoint(address, instance, MintedToken(self._host.api, workspace.ref))


def service(workspace: Workspace) -> Object:
    """Return the headless Service that the StatefulSet needs."""
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": _name(workspace), "labels": _labels(workspace)},
        "spec": {"clusterIP": "None", "selector": _labels(workspace), "ports": [{"name": "grpc", "port": PORT}]},
    }


def stateful_set(setup: Setup, options: StackOptions) -> Object:
    """Return the StatefulSet, or raise `Stalled` if no image is known."""
    workspace, spec = setup.workspace, setup.workspace.spec
    labels = _labels(workspace)
    pod: Object = {
        "serviceAccountName": spec.service_account_name,
        "terminationGracePeriodSeconds": _TERMINATION_SECONDS,
        "shareProcessNamespace": True,  # So that the pause container reaps Pulumi's orphans.
        "containers": [_container(workspace, options)],
        "volumes": [{"name": "workspace", "emptyDir": {}}],
    }
    if spec.security_profile == "restricted":
        pod = merge(pod, _RESTRICTED)
    template = merge({"spec": pod}, spec.pod_template or {})
    template = merge(template, {"metadata": {"labels": labels, "annotations": {DIGEST_ANNOTATION: setup.digest}}})
    return {
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"name": _name(workspace), "labels": labels},
        "spec": {
            "replicas": 1,
            "serviceName": _name(workspace),
            "podManagementPolicy": "Parallel",  # In order, a pod that never got ready would never be replaced.
            "selector": {"matchLabels": labels},
            "template": template,
        },
    }


def _container(workspace: Workspace, options: StackOptions) -> Object:
    spec = workspace.spec
    image = spec.image or options.workspace_image
    if image is None:
        raise Stalled("SpecInvalid", "the pod has no image; set the Workspace's spec.image, or --workspace-image")
    arguments = agent_arguments(workspace, grace=options.cancel_grace_seconds, kube_auth=True)
    # The kubelet expands $(NAME) in a value, and $$ is how to say a dollar sign.
    env = [
        {"name": variable.name, "valueFrom": to_wire(variable.value_from)}
        if variable.value_from
        else {"name": variable.name, "value": (variable.value or "").replace("$", "$$")}
        for variable in spec.env
    ]
    container = {
        "name": _CONTAINER,
        "image": image,
        "imagePullPolicy": spec.image_pull_policy,
        "command": ["python", *arguments, f"--listen=[::]:{PORT}", f"--directory={_DIRECTORY}"],
        "env": merge([{"name": "HOME", "value": _DIRECTORY}, {"name": "USER", "value": _CONTAINER}], env, "env"),
        "ports": [{"name": "grpc", "containerPort": PORT}],
        "readinessProbe": {"tcpSocket": {"port": "grpc"}, "periodSeconds": 2},
        "resources": spec.resources,
        "volumeMounts": [{"name": "workspace", "mountPath": _DIRECTORY}],
    }
    return {name: value for name, value in container.items() if value is not None}


def _name(workspace: Workspace) -> str:
    return f"{workspace.metadata.name}-workspace"


def _labels(workspace: Workspace) -> dict[str, str]:
    return {f"{GROUP}/workspace": workspace.metadata.name}


def _started_for(pod: Object) -> str | None:
    annotations: dict[str, str] = pod["metadata"].get("annotations") or {}
    return annotations.get(DIGEST_ANNOTATION)


def _is_ready(pod: Object) -> bool:
    status = pod.get("status", {})
    ready = any(entry["type"] == "Ready" and entry["status"] == "True" for entry in status.get("conditions", ()))
    return ready and "podIP" in status and "deletionTimestamp" not in pod["metadata"]


def _address(pod: Object) -> str:
    # Not the Service's name, for which DNS may still give the address of the pod before.
    ip = pod["status"]["podIP"]
    return f"[{ip}]:{PORT}" if ":" in ip else f"{ip}:{PORT}"


def _instance(pod: Object) -> str:
    containers = pod["status"].get("containerStatuses", ())
    restarts = sum(container["restartCount"] for container in containers if container["name"] == _CONTAINER)
    return f"{pod['metadata']['uid']}/{restarts}"
