"""Telling a built-in kind by its fields. Go programs leave `kind` out when they save a list that they have fetched."""

from upwell.objects.fields import Object, value_at

# Fields that the API server always fills in for the kind. The first row that fits wins.
_SHAPES = (
    ("v1", "Event", "involvedObject"),
    ("events.k8s.io/v1", "Event", "regarding"),
    ("v1", "Pod", "spec.containers status.phase"),
    ("v1", "Node", "status.nodeInfo"),
    ("v1", "Service", "spec.type spec.sessionAffinity"),
    ("v1", "PersistentVolume", "spec.persistentVolumeReclaimPolicy"),
    ("v1", "PersistentVolumeClaim", "spec.accessModes spec.resources status.phase"),
    ("v1", "Namespace", "spec.finalizers status.phase"),
    ("v1", "ResourceQuota", "spec.hard status.used"),
    ("apps/v1", "Deployment", "spec.template spec.strategy"),
    ("apps/v1", "StatefulSet", "spec.template spec.podManagementPolicy"),
    ("apps/v1", "DaemonSet", "spec.template status.desiredNumberScheduled"),
    ("apps/v1", "ReplicaSet", "spec.template spec.replicas spec.selector.matchLabels"),
    ("batch/v1", "Job", "spec.template spec.backoffLimit"),
    ("batch/v1", "CronJob", "spec.jobTemplate spec.schedule"),
    ("autoscaling/v2", "HorizontalPodAutoscaler", "spec.scaleTargetRef spec.maxReplicas"),
    ("policy/v1", "PodDisruptionBudget", "status.disruptionsAllowed"),
    ("networking.k8s.io/v1", "Ingress", "spec.rules status.loadBalancer"),
    ("discovery.k8s.io/v1", "EndpointSlice", "addressType"),
    ("storage.k8s.io/v1", "StorageClass", "provisioner"),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition", "spec.group spec.names"),
)


def type_by_shape(obj: Object) -> Object:
    """Return the `apiVersion` and `kind` that an object's fields show, or nothing."""
    for api_version, kind, paths in _SHAPES:
        if all(value_at(obj, *path.split(".")) is not None for path in paths.split()):
            return {"apiVersion": api_version, "kind": kind}
    return {}
