"""One request to the API server, as its audit log or the fault proxy saw it."""

import time
from dataclasses import dataclass

from yarl import URL

_VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
_WRITING_VERBS = frozenset({*_VERBS.values(), "deletecollection"})
_REVIEW_GROUPS = frozenset({"authentication.k8s.io", "authorization.k8s.io"})  # Sent as creates, but nothing is stored.
_NAMESPACE_SUBRESOURCES = ("status", "finalize")


@dataclass(kw_only=True, eq=False)
class Request:
    """A request and what became of it. What does not apply, as on a discovery request, is empty."""

    verb: str
    """As RBAC names it. A server-side apply is a `patch`."""
    uri: str
    api_version: str = ""
    resource: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""
    code: int = 0
    """The answer's status, or that of the error which ended a watch. 0 while there is none."""
    user: str = ""
    """Only the audit log knows it."""
    user_agent: str = ""
    arrived: float = 0.0
    """When a proxy received it, by `time.monotonic()`. The audit log leaves it 0."""
    last_byte: float | None = None
    """When a proxy last sent the client a part of the answer."""

    @property
    def group(self) -> str:
        """The API group; empty for the core one."""
        return self.api_version.rpartition("/")[0]

    @property
    def is_write(self) -> bool:
        """Whether it asked to store or delete something, granted or not."""
        is_real = self.group not in _REVIEW_GROUPS and "dryRun" not in URL(self.uri, encoded=True).query
        return self.verb in _WRITING_VERBS and is_real

    def __str__(self) -> str:
        return f"{self.verb} {'/'.join(filter(None, [self.resource, self.name, self.subresource])) or self.uri}"


def arriving(method: str, uri: str, user_agent: str = "") -> Request:
    """Return the record of a request that arrives now."""
    url = URL(uri, encoded=True)
    root, *parts = url.path.strip("/").split("/")
    length = {"api": 1, "apis": 2}.get(root, len(parts))
    api_version, parts = "/".join(parts[:length]), parts[length:]
    if not parts:
        return Request(verb=method.lower(), uri=uri, user_agent=user_agent, arrived=time.monotonic())
    namespace = ""
    if parts[0] == "namespaces" and len(parts) > 2 and parts[2] not in _NAMESPACE_SUBRESOURCES:
        namespace, parts = parts[1], parts[2:]
    resource, name, subresource = [*parts, "", ""][:3]
    reading = "watch" if url.query.get("watch") in ("true", "1") else "get" if name else "list"
    return Request(
        verb="deletecollection" if method == "DELETE" and not name else _VERBS.get(method, reading),
        uri=uri,
        api_version=api_version,
        resource=resource,
        subresource=subresource,
        namespace=namespace,
        name=name,
        user_agent=user_agent,
        arrived=time.monotonic(),
    )
