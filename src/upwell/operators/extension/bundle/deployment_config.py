"""`deploymentConfig`: an administrator's changes to a bundle's Deployments, as OLM means them. Pure."""

from collections.abc import Iterable

import msgspec

from upwell.operators._shared import Object, dig


class DeploymentConfig(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """The values are as in a pod's spec, and the API server checks them."""

    env: list[Object] = []
    env_from: list[Object] = []
    volumes: list[Object] = []
    volume_mounts: list[Object] = []
    tolerations: list[Object] = []
    resources: Object | None = None
    node_selector: dict[str, str] | None = None
    affinity: dict[str, Object | None] | None = None
    annotations: dict[str, str] = {}


def configured(deployment: Object, config: DeploymentConfig) -> Object:
    """Return `deployment` with `config` applied to its pod, and to each container but the init containers."""
    template = deployment["spec"]["template"]
    pod = dict(template["spec"])
    pod["containers"] = [_container(dict(each), config) for each in pod.get("containers") or ()]
    _merge_by_name(pod, "volumes", config.volumes)
    _append_new(pod, "tolerations", config.tolerations)
    if config.node_selector is not None:
        pod["nodeSelector"] = config.node_selector
    if config.affinity is not None:
        pod["affinity"] = _affinity(pod.get("affinity") or {}, config.affinity)
        if not pod["affinity"]:
            del pod["affinity"]
    template = _annotated(template, config) | {"spec": pod}
    return _annotated(deployment, config) | {"spec": deployment["spec"] | {"template": template}}


def _container(container: Object, config: DeploymentConfig) -> Object:
    _merge_by_name(container, "env", config.env)
    _append_new(container, "envFrom", config.env_from)
    _merge_by_name(container, "volumeMounts", config.volume_mounts)
    if config.resources is not None:
        container["resources"] = config.resources
    return container


def _merge_by_name(parent: Object, field: str, items: Iterable[Object]) -> None:
    for item in items:
        merged = list(parent.get(field) or ())
        same = [index for index, each in enumerate(merged) if each.get("name") == item.get("name")]
        if same:
            merged[same[-1]] = item
        parent[field] = merged if same else [*merged, item]


def _append_new(parent: Object, field: str, items: Iterable[Object]) -> None:
    for item in items:
        if item not in (present := parent.get(field) or []):
            parent[field] = [*present, item]


def _affinity(present: Object, wanted: dict[str, Object | None]) -> Object:
    """Each part that is given replaces the bundle's. An empty part removes it, and no part at all removes all."""
    given = {name: part for name, part in wanted.items() if part is not None}
    return {name: part for name, part in (present | given).items() if part and any(part.values())} if given else {}


def _annotated(obj: Object, config: DeploymentConfig) -> Object:
    annotations = config.annotations | (dig(obj, "metadata", "annotations") or {})  # The bundle's own win.
    return obj | {"metadata": obj["metadata"] | {"annotations": annotations}}
