"""A kind at any version."""

from typing import NamedTuple


class GroupKind(NamedTuple):
    """`group` is empty for the core API. In an RBAC rule, `kind` may end in a subresource: "ServiceAccount/token"."""

    group: str
    kind: str


def group_of(api_version: str) -> str:
    """Return the group of an `apiVersion`: "apps" for "apps/v1", and nothing for "v1"."""
    return api_version.rpartition("/")[0]
