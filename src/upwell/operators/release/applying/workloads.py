"""Where a workload needs more than a server-side apply of its manifest. Pure."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

from upwell import Failure, ObjectRef
from upwell.operators._leniency import with_unique_variables
from upwell.operators._shared import Object, dig

INJECT_PROXY = "config.openshift.io/inject-proxy"

_TEMPLATE = ("spec", "template")
_TEMPLATE_PATHS = {
    ("apps", "Deployment"): _TEMPLATE,
    ("apps", "DaemonSet"): _TEMPLATE,
    ("apps", "StatefulSet"): _TEMPLATE,
    ("batch", "Job"): _TEMPLATE,
    ("batch", "CronJob"): ("spec", "jobTemplate", *_TEMPLATE),
}
_STRATEGY_FIELDS = {"Deployment": "strategy", "DaemonSet": "updateStrategy", "StatefulSet": "updateStrategy"}
_PROXY_VARIABLES = {"HTTP_PROXY": "httpProxy", "HTTPS_PROXY": "httpsProxy", "NO_PROXY": "noProxy"}
_POD_LISTS = ("containers", "initContainers", "volumes")
# The settings of a pod that upstream resets when the manifest leaves them out, and what the API server then fills in.
_POD_DEFAULTS: dict[str, object] = {
    "automountServiceAccountToken": None,
    "dnsPolicy": "ClusterFirst",
    "hostNetwork": None,
    "hostUsers": None,
    "securityContext": {},
    "shareProcessNamespace": None,
    "terminationGracePeriodSeconds": 30,
}
_KEYED_BY = {"env": "name", "volumeMounts": "mountPath", "ports": "containerPort"}
_PROBES = ("livenessProbe", "readinessProbe", "startupProbe")
_HANDLERS = frozenset({"exec", "grpc", "httpGet", "tcpSocket"})
# What the API server fills in, and so is in the live object though no manifest has it.
_DEFAULTED = frozenset({"imagePullPolicy", "terminationMessagePath", "terminationMessagePolicy", "protocol"})


def is_workload(ref: ObjectRef) -> bool:
    """Whether objects of this kind have a pod template."""
    return (ref.group, ref.kind) in _TEMPLATE_PATHS


def with_environment(body: Mapping[str, Any], proxy: Mapping[str, str]) -> Object:
    """Return a workload with the cluster's `proxy` where it asks for it, and with each variable listed once.

    Raises:
        Failure: It asks for the proxy in a container that it does not have.
    """
    result = copy.deepcopy(dict(body))
    pod = dig(result, *_template_path(body), "spec")
    containers = [*_items(pod, "initContainers"), *_items(pod, "containers")]
    asked = dig(body, "metadata", "annotations", INJECT_PROXY)
    if asked and any(proxy.get(field) for field in _PROXY_VARIABLES.values()):
        variables = [{"name": name, "value": proxy.get(field, "")} for name, field in _PROXY_VARIABLES.items()]
        for name in asked.split(","):
            container = next((each for each in containers if each.get("name") == name), None)
            if container is None:
                raise Failure("InvalidManifest", f"{INJECT_PROXY} names the container {name!r}, and there is none")
            container["env"] = [*_items(container, "env"), *variables]
    for container in containers:
        container |= with_unique_variables(container)
    return result


def reverting_patch(live: Object, wanted: Mapping[str, Any]) -> Object | None:
    """Return the merge patch that undoes what others added to a workload, or None if they added nothing.

    An apply cannot: it removes only fields that it set itself.
    """
    path, spec = _template_path(wanted), dict[str, Any]()
    template = dig(wanted, *path)
    if not isinstance(dig(template, "spec"), dict):
        return None
    if any(_additions(dig(live, *path, "spec"), template["spec"])):
        spec = template | {"spec": dict.fromkeys((*_POD_LISTS, *_POD_DEFAULTS)) | template["spec"]}
        for key in reversed(path[1:]):
            spec = {key: spec}
    if field := _STRATEGY_FIELDS.get(wanted["kind"]):
        strategy = {"type": "RollingUpdate", "rollingUpdate": None} | (dig(wanted, "spec", field) or {})
        if dig(live, "spec", field, "type") != strategy["type"]:
            spec[field] = strategy
    if dig(live, "spec", "paused") and not dig(wanted, "spec", "paused"):
        spec["paused"] = None
    return {"spec": spec} if spec else None


def _template_path(body: Mapping[str, Any]) -> tuple[str, ...]:
    ref = ObjectRef.of(body)
    return _TEMPLATE_PATHS[ref.group, ref.kind]


def _items(holder: object, field: str) -> list[Object]:
    """Return the objects in a list. A manifest of another shape is left for the API server to refuse."""
    items = dig(holder, field)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _additions(live: Object, wanted: Object) -> Iterator[bool]:
    """Yield True for each thing that is in the live pod spec, and not in the wanted one."""
    for field, default in _POD_DEFAULTS.items():
        yield wanted.get(field) in (None, "") and live.get(field) not in (None, default)
    for volume, ours in _paired(live, wanted, "volumes", "name"):
        yield ours is None or _has_more(volume, ours if len(ours) > 1 else ours | {"emptyDir": {}})
    for field in ("containers", "initContainers"):
        for container, ours in _paired(live, wanted, field, "name"):
            if ours is None:
                yield True
                continue
            yield _has_more(container, ours)
            for path in (("securityContext",), ("resources", "limits"), ("resources", "requests")):
                yield _has_more(dig(container, *path), dig(ours, *path))
            for probe in _PROBES:
                yield any(dig(container, probe, kind) and not dig(ours, probe, kind) for kind in _HANDLERS)
            for name, key in _KEYED_BY.items():
                for item, own in _paired(container, ours, name, key):
                    # With hostNetwork, older API servers fill in hostPort.
                    yield own is None or _has_more(item, own | {"hostPort": 1} if wanted.get("hostNetwork") else own)


def _paired(live: Object, wanted: Object, field: str, key: str) -> Iterator[tuple[Object, Object | None]]:
    def key_of(item: Object) -> str:
        return f"{item.get(key)}/{item.get('protocol') or 'TCP'}"  # One port number may be listed for each protocol.

    ours = {key_of(item): item for item in _items(wanted, field)}
    return ((item, ours.get(key_of(item))) for item in _items(live, field))


def _has_more(live: Object | None, wanted: object) -> bool:
    present = (name for name, value in (live or {}).items() if value not in ({}, [], "") or name == "emptyDir")
    return any(name not in _DEFAULTED and dig(wanted, name) is None for name in present)
