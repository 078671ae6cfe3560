"""The fields of which Kubernetes allows only one at a time. Pure.

An apply removes only what it has set itself. So the member that the server defaulted, or that another manager wrote,
would stay beside the new one, and the object would be refused. No schema marks these unions.
"""

from collections.abc import Mapping
from typing import Any

_ACTIONS = frozenset({"exec", "grpc", "httpGet", "sleep", "tcpSocket"})
_PROBES_AND_HOOKS = ("livenessProbe", "readinessProbe", "startupProbe", "postStart", "preStop")
# By the name of the field, or of the list, that holds them.
_MEMBERS = dict.fromkeys(_PROBES_AND_HOOKS, _ACTIONS) | {
    "defaultBackend": frozenset({"resource", "service"}),
    "env": frozenset({"value", "valueFrom"}),
    "spec": frozenset({"maxUnavailable", "minAvailable"}),
    "valueFrom": frozenset({"configMapKeyRef", "fieldRef", "fileKeyRef", "resourceFieldRef", "secretKeyRef"}),
}

INVALID_WITHOUT_MEMBER = frozenset({*_PROBES_AND_HOOKS, "valueFrom"})
"""Fields whose other parts, such as a probe's period, cannot stay once the manifest has dropped the field."""


def displaced(holder: str, wanted: Mapping[str, Any], live: Mapping[str, Any]) -> set[str]:
    """Return the fields of `live` that cannot stay beside those of `wanted`. `holder` is the name of both."""
    chosen = {name for name, value in wanted.items() if value is not None}
    members = (chosen | live.keys()) - {"name"} if holder == "volumes" else _MEMBERS.get(holder, frozenset())
    if chosen & members:
        return (live.keys() - chosen) & members
    # The convention for a union with a discriminator: `type: RollingUpdate` goes with `rollingUpdate`.
    before = live.get("type")
    if isinstance(before, str) and "type" in chosen and wanted["type"] != before:
        return {name for name in live.keys() - chosen if name.lower().removesuffix("profile") == before.lower()}
    return set()
