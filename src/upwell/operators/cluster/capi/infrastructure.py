"""Telling an infrastructure provider's errors from its progress. Pure.

Cluster API's contract has no word for the difference: both are Ready=False, with a reason of the provider's choice.
"""

import re

from upwell.operators._shared import Object, dig

_ERROR_REASON = re.compile("Fail|Error|Invalid|Unauthorized|Forbidden|Denied|Exceeded|Insufficient|Unreachable")
_LOSS_REASON = re.compile("NotFound|Terminated|Stopped|Deleted")
# A Ready that sums up other conditions has the reason NotReady, and their messages.
_ERROR_MESSAGE = re.compile(r"\b(failed|error|unable to|cannot|could not)\b", re.IGNORECASE)


def is_error(obj: Object, condition: Object) -> bool:
    """Whether a False condition of `obj`, which a provider wrote or Cluster API mirrors, reports an error."""
    older = dig(obj, "status", "deprecated", "v1beta1", "conditions") or ()
    severities = {each.get("severity") for each in (condition, *older) if each.get("type") == condition["type"]}
    if "Error" in severities:  # Providers give Warning to errors and to slow starts alike.
        return True
    reason, message = condition.get("reason") or "", condition.get("message") or ""
    is_lost = _LOSS_REASON.search(reason) and not dig(obj, "metadata", "deletionTimestamp")
    is_waiting = reason.startswith("Wait")
    return bool(_ERROR_REASON.search(reason) or is_lost or (_ERROR_MESSAGE.search(message) and not is_waiting))
