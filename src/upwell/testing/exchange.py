"""One request as the fault proxy saw it."""

import time
from dataclasses import dataclass, field
from typing import Self

from yarl import URL

from upwell.testing.audit import asks_to_write

_VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
_NAMESPACE_SUBRESOURCES = ("status", "finalize")


@dataclass(kw_only=True, eq=False)
class Exchange:
    """A request and what became of it. What does not apply, as on a discovery request, is empty.

    Times are those of `time.monotonic()`.
    """

    verb: str
    """As RBAC names it. A server-side apply is a `patch`."""
    uri: str
    api_version: str = ""
    resource: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""
    arrived: float = field(default_factory=time.monotonic)
    code: int = 0
    """The answer's status, or that of the error which ended a watch. 0 while there is none."""
    last_byte: float | None = None
    """When the client was last sent a part of the answer."""

    @classmethod
    def of(cls, method: str, uri: str) -> Self:
        """Return the record of a request that arrives now."""
        url = URL(uri, encoded=True)
        root, *parts = url.path.strip("/").split("/")
        length = {"api": 1, "apis": 2}.get(root, len(parts))
        api_version, parts = "/".join(parts[:length]), parts[length:]
        if not parts:
            return cls(verb=method.lower(), uri=uri)
        namespace = ""
        if parts[0] == "namespaces" and len(parts) > 2 and parts[2] not in _NAMESPACE_SUBRESOURCES:
            namespace, parts = parts[1], parts[2:]
        resource, name, subresource = [*parts, "", ""][:3]
        reading = "watch" if url.query.get("watch") in ("true", "1") else "get" if name else "list"
        return cls(
            verb="deletecollection" if method == "DELETE" and not name else _VERBS.get(method, reading),
            uri=uri,
            api_version=api_version,
            resource=resource,
            subresource=subresource,
            namespace=namespace,
            name=name,
        )

    @property
    def is_write(self) -> bool:
        """Whether it asked to store or delete something, granted or not."""
        return asks_to_write(self.verb, self.api_version.rpartition("/")[0], self.uri)

    def __str__(self) -> str:
        return f"{self.verb} {'/'.join(filter(None, [self.resource, self.name, self.subresource])) or self.uri}"
