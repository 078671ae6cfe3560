"""Comparing messages without the names, addresses and times that differ between objects with the same fault."""

import re

from upwell.diagnose.finding import Finding
from upwell.healthcheck.builtin.pods import steady_reason
from upwell.objects.fields import text_at
from upwell.status.text import mask_volatile

_NAME = re.compile(r"[a-z0-9][a-z0-9.-]*[a-z0-9]|[a-z0-9]")
_IDENTIFIER = re.compile(
    r"""
      \b\d{1,3}(\.\d{1,3}){3}(:\d+)?          # an IPv4 address
    | \[[0-9a-f:]{2,39}\](:\d+)?              # an IPv6 address
    | \b[0-9a-f]{64}\b                        # a container's id
    | -[bcdfghjklmnpqrstvwxz24-9]{5}\b        # what generateName appends
    | \ \(\d+\ restarts?(,\ running\ again)?\)
    """,
    re.VERBOSE,
)


def fault_of(finding: Finding) -> tuple[str, str, str]:
    """Return what findings with the same fault have in common."""
    return finding.object.kind, steady_reason(finding.reason), masked(finding.message, finding)


def masked(message: str, finding: Finding) -> str:
    """Return `message` without what differs between objects that have the same fault."""
    name, node = finding.object.name, text_at(finding.obj, "spec", "nodeName")
    if (name and name in message) or (node and node in message):
        # A StatefulSet's claim is named after its pod.
        message = _NAME.sub(lambda m: "*" if m[0] in (name, node) or m[0].endswith(f"-{name}") else m[0], message)
    return _IDENTIFIER.sub("", mask_volatile(message))
