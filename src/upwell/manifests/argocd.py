"""The health check through which Argo CD reads the contract. Without one, it gives a custom resource no health."""

from collections.abc import Iterable
from typing import Any

from upwell.errors import SetupError
from upwell.model import kind_info
from upwell.runtime.operator import Operator, reconcilers_of

# Lua 5.1, and without the string library, which Argo CD leaves out by default.
_HEALTH_CHECK = """\
local status = obj.status or {}
if status.observedGeneration ~= obj.metadata.generation then
  return {status = "Progressing", message = "waiting for the operator to see this generation"}
end
local ready = {}
for _, condition in ipairs(status.conditions or {}) do
  if condition.type == "Ready" then
    ready = condition
  end
end
if status.failure then
  return {status = "Degraded", message = status.failure.message}
end
return {status = ready.status == "True" and "Healthy" or "Progressing", message = ready.message or ""}
"""


def argocd_patch(operators: Iterable[Operator]) -> dict[str, Any]:
    """Return a merge patch for the ConfigMap `argocd-cm`, with a check for each kind whose status `operators` write.

    It is not a ConfigMap, because applying one of that name would erase Argo CD's other settings.
    """
    kinds = [kind_info(each.own_type) for operator in operators for each in reconcilers_of(operator) if each.own_type]
    if not kinds:
        raise SetupError("these operators write no status, so Argo CD has none to read; drop --argocd")
    return {"data": {f"resource.customizations.health.{kind.group}_{kind.kind}": _HEALTH_CHECK for kind in kinds}}
