"""The `pod` driver: each agent is the one pod of a StatefulSet."""

import logging
import socket
from dataclasses import replace
from pathlib import Path

from upwell import ApiError, Context, Host, Stalled, Waiting, to_wire
from upwell.operators._shared import Object, dig, digest_of
from upwell.operators.stack.connection import Endpoint, MintedToken
from upwell.operators.stack.kinds import Workspace
from upwell.operators.stack.kinds.common import GROUP, TemplateMetadata
from upwell.operators.stack.options import StackOptions
from upwell.operators.stack.templates import merge
from upwell.operators.stack.workspaces import tls
from upwell.operators.stack.workspaces.driver import AGENT_MODULE, Setup, agent_arguments

PORT = 50051
DIGEST_ANNOTATION = f"{GROUP}/setup"

_AUTHORITY_ANNOTATION = f"{GROUP}/authority"
_CONTAINER = "pulumi"
_DIRECTORY = "/workspace"
_AGENT = {"name": "upwell-agent", "mountPath": "/upwell/agent"}
_TLS = {"name": "upwell-tls", "mountPath": "/upwell/tls", "readOnly": True}
_SHARE = {"name": "share", "mountPath": "/share"}
_ENV_FILE = {"name": "PULUMI_ENV", "value": "/share/.env"}  # An init container may add variables to it.
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_UNPRIVILEGED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
_TERMINATION_SECONDS = 600
_RESTRICTED = {
    "securityContext": {
        "runAsNonRoot": True,
        "runAsUser": 1000,
        "runAsGroup": 1000,
        "seccompProfile": {"type": "RuntimeDefault"},
    },
    "containers": [{"name": _CONTAINER, "securityContext": _UNPRIVILEGED}],
}

log = logging.getLogger(__name__)


class PodDriver:
    """An agent outlives the operator, and goes with its Workspace through the garbage collector."""

    def __init__(self, host: Host, options: StackOptions) -> None:
        self._host = host
        self._options = options
        self._agent_image = options.agent_image

    async def complete(self, setup: Setup, ctx: Context) -> Setup:
        if self._agent_image is None:
            self._agent_image = await _own_image(ctx)
        authority = await tls.ensure_certificate(setup.workspace, ctx)
        digest = digest_of([setup.digest, self._agent_image, authority])
        return replace(setup, digest=digest, agent_image=self._agent_image, authority=authority)

    async def running_digest(self, workspace: Workspace, ctx: Context) -> str | None:
        pod = await _pod(workspace, ctx)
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
        pod = await _pod(workspace, ctx)
        is_outdated = pod is not None and _started_for(pod) != setup.digest
        waiting = "RollingUpdate" if is_outdated else "WaitingForReplicas"
        await ctx.require(applied, reason=lambda failure: failure.root_cause.reason, waiting=waiting)
        if pod is None or is_outdated or not _is_ready(pod):
            raise Waiting(waiting, "waiting for the workspace's pod to be ready")
        return self._endpoint(workspace, pod, setup.authority)

    async def stop(self, workspace: Workspace) -> None:
        return None

    async def survivor(self, workspace: Workspace, ctx: Context) -> Endpoint | None:
        pod = await _pod(workspace, ctx)
        if pod is None or not dig(pod, "status", "podIP"):
            return None
        # A pod of release 0.1.0 names no authority, and has no TLS. It is only listened to until its run ends.
        return self._endpoint(workspace, pod, dig(pod, "metadata", "annotations", _AUTHORITY_ANNOTATION))

    async def close(self) -> None:
        return None

    def _endpoint(self, workspace: Workspace, pod: Object, authority: str | None) -> Endpoint:
        return Endpoint(_address(pod), _instance(pod), MintedToken(self._host.api, workspace.ref), authority=authority)


async def _pod(workspace: Workspace, ctx: Context) -> Object | None:
    return await ctx.get("v1/Pod", f"{_name(workspace)}-0")


async def _own_image(ctx: Context) -> str:
    """Return the image that the operator runs in, or "" if that cannot be known."""
    try:
        namespace = (await ctx.run_blocking(_OWN_NAMESPACE.read_text)).strip()
        pod = await ctx.api.get("v1/Pod", socket.gethostname(), namespace=namespace)
    except FileNotFoundError:
        pod = None
    except ApiError as error:
        if error.code != 403:
            raise
        pod = None
    if pod is None:
        log.warning("the operator cannot read its own pod, so workspace images must hold upwell; set --agent-image")
        return ""
    images: dict[str, str] = {container["name"]: container["image"] for container in pod["spec"]["containers"]}
    return images.get("operator") or next(iter(images.values()))


def service(workspace: Workspace) -> Object:
    """Return the headless Service that the StatefulSet needs."""
    template = workspace.spec.service_template
    given = template.metadata if template else TemplateMetadata()
    metadata = {"name": _name(workspace), "labels": given.labels | _labels(workspace)}
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": metadata | ({"annotations": given.annotations} if given.annotations else {}),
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
        "containers": [_container(setup, options)],
        "volumes": [
            {"name": "workspace", "emptyDir": {}},
            {"name": _SHARE["name"], "emptyDir": {}},
            {"name": _TLS["name"], "secret": {"secretName": tls.secret_name(workspace)}},
        ],
    }
    if setup.agent_image:
        pod["initContainers"] = [_bootstrap(setup)]
        pod["volumes"].append({"name": _AGENT["name"], "emptyDir": {}})
    if spec.security_profile == "restricted":
        pod = merge(pod, _RESTRICTED)
    template = merge({"spec": pod}, spec.pod_template or {})
    annotations = {DIGEST_ANNOTATION: setup.digest, _AUTHORITY_ANNOTATION: setup.authority}
    template = merge(template, {"metadata": {"labels": labels, "annotations": annotations}})
    if isinstance(first := dig(template, "spec", "initContainers"), list):
        template["spec"]["initContainers"] = [merge({"env": [_ENV_FILE]}, container) for container in first]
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


def _bootstrap(setup: Setup) -> Object:
    container = {
        "name": "upwell-agent",
        "image": setup.agent_image,
        "command": ["python", "-P", "-m", f"{AGENT_MODULE}.bundle", _AGENT["mountPath"]],
        "securityContext": _UNPRIVILEGED,
        "volumeMounts": [_AGENT],
    }
    resources = setup.workspace.spec.resources  # A quota wants them of every container. They add nothing to the pod's.
    return container | ({"resources": resources} if resources else {})


def _container(setup: Setup, options: StackOptions) -> Object:
    spec = setup.workspace.spec
    image = spec.image or options.workspace_image
    if image is None:
        raise Stalled("SpecInvalid", "the pod has no image; set the Workspace's spec.image, or --workspace-image")
    arguments = agent_arguments(setup, grace=options.cancel_grace_seconds, kube_auth=True)
    arguments += [f"--listen=[::]:{PORT}", f"--directory={_DIRECTORY}", f"--tls={_TLS['mountPath']}"]
    arguments += [f"--env-file={_ENV_FILE['value']}"]
    copied = [f"{_AGENT['mountPath']}/python", *arguments, "--python=python3"]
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
        "command": copied if setup.agent_image else ["python", *arguments],
        "env": merge([{"name": "HOME", "value": _DIRECTORY}, {"name": "USER", "value": _CONTAINER}], env, "env"),
        "envFrom": to_wire(spec.env_from),
        "ports": [{"name": "grpc", "containerPort": PORT}],
        "readinessProbe": {"tcpSocket": {"port": "grpc"}, "periodSeconds": 2},
        "resources": spec.resources,
        "volumeMounts": [
            {"name": "workspace", "mountPath": _DIRECTORY},
            _SHARE,
            _TLS,
            *([_AGENT] if setup.agent_image else []),
        ],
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
