"""Which optional parts of a payload are enabled. Pure."""

from collections.abc import Collection, Iterable

from upwell.operators._shared import Identity, identity
from upwell.operators.release.kinds import Capabilities
from upwell.operators.release.payloads.manifest import Manifest

CURRENT = "vCurrent"
"""The baseline that enables whatever the payload names."""

# What each of OpenShift's baselines adds to the one before it.
_ADDED = {
    "None": (),
    "v4.11": ("baremetal", "marketplace", "openshift-samples", "MachineAPI"),
    "v4.12": ("Console", "Insights", "Storage", "CSISnapshot"),
    "v4.13": ("NodeTuning",),
    "v4.14": ("Build", "DeploymentConfig", "ImageRegistry"),
    "v4.15": ("OperatorLifecycleManager", "CloudCredential"),
    "v4.16": ("Ingress", "CloudControllerManager"),
    "v4.17": (),
    "v4.18": ("OperatorLifecycleManagerV1",),
}


def requested(spec: Capabilities, *, known: Iterable[str] = ()) -> frozenset[str]:
    """Return the capabilities that `spec` asks for, of a payload that names those in `known`."""
    names, baseline = set(spec.additional_enabled_capabilities), spec.baseline_capability_set or "None"
    if baseline == CURRENT:
        return frozenset(names.union(known))
    for version, added in _ADDED.items():
        names.update(added)
        if version == baseline:
            break
    return frozenset(names)


def gained(disabled: Iterable[Manifest], applied: Collection[Identity]) -> frozenset[str]:
    """Return the capabilities without which objects that are `applied` now would be left behind, unmanaged."""
    return frozenset(name for each in disabled if identity(each.ref) in applied for name in each.capabilities)
