"""A kind as the API server serves it, and the URLs of its objects."""

import re
from dataclasses import dataclass
from urllib.parse import quote

from upwell.kube.errors import ApiError
from upwell.objects.kinds import GroupKind

_PLAIN_SEGMENT = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:-]*")


@dataclass(frozen=True, slots=True, kw_only=True)
class ApiResource:
    """One kind in one version. `str()` gives the form that names it everywhere else: `apps/v1/Deployment`."""

    group: str
    version: str
    kind: str
    plural: str
    singular: str = ""
    short_names: tuple[str, ...] = ()
    namespaced: bool = True
    verbs: frozenset[str] = frozenset()
    subresources: frozenset[str] = frozenset()

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def group_kind(self) -> GroupKind:
        """The group and the kind, which are the same at every version."""
        return GroupKind(self.group, self.kind)

    def path(self, namespace: str | None = None, name: str | None = None, subresource: str | None = None) -> str:
        """Return the path of the collection, of an object or of its subresource.

        Args:
            namespace: None for all. A cluster-scoped kind ignores it.
            name: None for the collection.
            subresource: Such as "status". It needs a `name`.

        Raises:
            ApiError: A name would lead to another path.

        Example:
            >>> ApiResource(group="", version="v1", kind="Pod", plural="pods").path("shop", "web", "log")
            '/api/v1/namespaces/shop/pods/web/log'
        """
        path = f"/apis/{self.group}/{self.version}" if self.group else f"/api/{self.version}"
        if namespace and self.namespaced:
            path = f"{path}/namespaces/{segment(namespace, 'namespace')}"
        if name is None:
            return f"{path}/{self.plural}"
        path = f"{path}/{self.plural}/{segment(name, 'name')}"
        return f"{path}/{segment(subresource, 'subresource')}" if subresource else path

    def __str__(self) -> str:
        return f"{self.api_version}/{self.kind}"


def segment(text: str, what: str) -> str:
    """Return `text` as one segment of a path. Refuses what Kubernetes allows in no name, as quoting cannot save it."""
    if isinstance(text, str) and _PLAIN_SEGMENT.fullmatch(text):
        return text
    if not isinstance(text, str) or text in ("", ".", "..") or "/" in text or "%" in text:
        message = f"{text!r} is not a valid {what}: use text that is not empty, '.' or '..', and has no '/' or '%'"
        raise ApiError(400, "BadRequest", message)
    return quote(text, safe=":@", errors="replace")
