"""Which kinds the API server serves."""

import asyncio
import difflib
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import TypeVar

import msgspec

from upwell.kube.encoding import JSON
from upwell.kube.errors import ApiError, KindNotServed, unreadable
from upwell.kube.resources import ApiResource, segment
from upwell.kube.saved import SavedAnswer
from upwell.kube.transport import Transport

AGGREGATED = f"{JSON};g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,{JSON}"
TIMEOUT = 30.0

_T = TypeVar("_T")


class _Wire(msgspec.Struct, rename="camel"):
    pass


class _Kind(_Wire):
    kind: str = ""


class _Subresource(_Wire):
    subresource: str


class _Resource(_Wire):
    resource: str
    response_kind: _Kind | None = None
    scope: str = ""
    singular_resource: str = ""
    short_names: list[str] | None = None
    verbs: list[str] | None = None
    subresources: list[_Subresource] | None = None


class _Version(_Wire):
    version: str
    freshness: str = ""
    resources: list[_Resource] | None = None


class _Name(_Wire):
    name: str = ""


class _Group(_Wire):
    metadata: _Name = msgspec.field(default_factory=_Name)
    versions: list[_Version] | None = None


class _LegacyGroup(_Wire):
    name: str
    versions: list[_Version]
    preferred_version: _Version | None = None


class _Root(_Wire):
    """The answer at /api or /apis: `items` if it is aggregated, and otherwise `versions` or `groups`."""

    kind: str
    items: list[_Group] | None = None
    versions: list[str] | None = None
    groups: list[_LegacyGroup] | None = None


class _LegacyResource(_Wire):
    name: str
    kind: str
    namespaced: bool = False
    singular_name: str = ""
    short_names: list[str] | None = None
    verbs: list[str] | None = None


class _LegacyList(_Wire):
    resources: list[_LegacyResource] | None = None


class _SharedRefresh:
    """Lets concurrent callers share a refresh, but only one that began after they asked: an older one may be stale."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._begun = self._finished = 0
        self._error: ApiError | None = None

    async def run(self, refresh: Callable[[], Awaitable[None]], *, unless: Callable[[], bool]) -> None:
        asked = self._begun
        async with self._lock:
            if unless():
                return
            if self._finished <= asked:
                self._begun += 1
                try:
                    await refresh()
                    self._error = None
                except ApiError as error:
                    self._error = error
                self._finished = self._begun
            if error_ := self._error:
                raise ApiError(error_.code, error_.reason, error_.message, error_.details)


class Discovery:
    """A cache of the served kinds. A kind that is not in it is looked for once more before it counts as missing."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._by_name: dict[str, ApiResource] = {}
        self._catalog: list[ApiResource] | None = None  # Every version, in the server's order of preference.
        self._refreshes: defaultdict[str, _SharedRefresh] = defaultdict(_SharedRefresh)
        self.unavailable: dict[str, str] = {}
        self.folder: Path | None = None
        """Where the list of all kinds is saved for the next process."""

    async def resolve(self, name: str) -> ApiResource:
        """Return the kind called `name`, such as `apps/v1/Deployment`."""
        if resource := self._by_name.get(name):
            return resource
        api_version, _, kind = name.rpartition("/")
        group, _, version = api_version.rpartition("/")
        if not kind or not version or "/" in group:
            raise KindNotServed(f"{name!r} does not name a kind; write it like v1/ConfigMap or apps/v1/Deployment")

        async def refresh() -> None:
            # One version's own list is small, and shows a new CRD sooner than the aggregated one does.
            self._by_name |= {str(resource): resource for resource in await self._version(group, version)}

        await self._refreshes[api_version].run(refresh, unless=lambda: name in self._by_name)
        if resource := self._by_name.get(name):
            return resource
        raise self.not_served(name)

    async def find(self, text: str) -> ApiResource:
        """Return the kind that a person means by `text`, as kubectl reads it."""
        if "/" in text:
            return await self.resolve(text)
        await self._refreshes[""].run(self._load, unless=lambda: _match(self._catalog or (), text) is not None)
        if resource := _match(self._catalog or (), text):
            return resource
        names = {name for resource in self._catalog or () for name in (resource.plural, resource.kind.lower())}
        close = difflib.get_close_matches(text.lower()[:100], names, n=1, cutoff=0.8)
        fix = f"did you mean {close[0]!r}?" if close else "`kubectl api-resources` lists those that it has"
        dead = f" ({', '.join(self.unavailable)} did not answer)" if self.unavailable else ""
        raise KindNotServed(f"the API server has no kind {text!r}{dead}; {fix}")

    async def resources(self, *, refresh: bool = False) -> list[ApiResource]:
        """Return every kind once, in its preferred version."""
        await self._refreshes[""].run(self._load, unless=lambda: self._catalog is not None and not refresh)
        preferred: dict[tuple[str, str], ApiResource] = {}
        for resource in self._catalog or ():
            preferred.setdefault((resource.group, resource.plural), resource)
        return list(preferred.values())

    def not_served(self, name: str) -> KindNotServed:
        """Forget the kind called `name`, which may come back in another shape, and return the error for it."""
        if self._by_name.pop(name, None):
            self._catalog = None
        return KindNotServed(
            f"the API server does not serve {name}; install its CRD, or check the version and spelling"
        )

    async def _load(self) -> None:
        core, named = await self._get("/api", _Root, AGGREGATED), await self._get("/apis", _Root, AGGREGATED)
        found: dict[tuple[str, str], list[ApiResource] | str] = {}
        for root in (core, named):
            found |= _aggregated(root) if root.kind == "APIGroupDiscoveryList" else await self._legacy(root)
        self._catalog = [resource for listed in found.values() if isinstance(listed, list) for resource in listed]
        self._by_name |= {str(resource): resource for resource in reversed(self._catalog)}
        self.unavailable = {"/".join(filter(None, key)): why for key, why in found.items() if isinstance(why, str)}

    async def _legacy(self, root: _Root) -> dict[tuple[str, str], list[ApiResource] | str]:
        keys = [("", version) for version in root.versions or ()]
        for group in root.groups or ():
            versions = [group.preferred_version, *group.versions]
            keys += dict.fromkeys((group.name, version.version) for version in versions if version)

        async def resources_or_why_not(group: str, version: str) -> list[ApiResource] | str:
            try:
                return await self._version(group, version)
            except ApiError as error:
                return error.message

        return dict(zip(keys, await asyncio.gather(*(resources_or_why_not(*key) for key in keys)), strict=True))

    async def _version(self, group: str, version: str) -> list[ApiResource]:
        root = f"/apis/{segment(group, 'API group')}" if group else "/api"
        try:
            listed = (await self._get(f"{root}/{segment(version, 'API version')}", _LegacyList, JSON)).resources or []
        except ApiError as error:
            if error.code != 404:
                raise
            return []
        parts = [entry.name.partition("/") for entry in listed]
        return [
            ApiResource(
                group=group,
                version=version,
                kind=entry.kind,
                plural=entry.name,
                singular=entry.singular_name or entry.kind.lower(),
                short_names=tuple(entry.short_names or ()),
                namespaced=entry.namespaced,
                verbs=frozenset(entry.verbs or ()),
                subresources=frozenset(sub for parent, _, sub in parts if sub and parent == entry.name),
            )
            for entry in listed
            if "/" not in entry.name
        ]

    async def _get(self, path: str, shape: type[_T], accept: str) -> _T:
        saved = SavedAnswer(self.folder, self._transport.server + path) if self.folder and shape is _Root else None
        body = await self._transport.request("GET", path, accept=accept, timeout=TIMEOUT, saved=saved)
        try:
            return msgspec.json.decode(body, type=shape)
        except msgspec.DecodeError as error:
            raise unreadable(self._transport.server, error) from None


def _aggregated(root: _Root) -> dict[tuple[str, str], list[ApiResource] | str]:
    return {
        (group.metadata.name, version.version): (
            "the server behind it does not answer" if version.freshness == "Stale" else _listed(group, version)
        )
        for group in root.items or ()
        for version in group.versions or ()
    }


def _listed(group: _Group, version: _Version) -> list[ApiResource]:
    return [
        ApiResource(
            group=group.metadata.name,
            version=version.version,
            kind=entry.response_kind.kind,
            plural=entry.resource,
            singular=entry.singular_resource or entry.response_kind.kind.lower(),
            short_names=tuple(entry.short_names or ()),
            namespaced=entry.scope == "Namespaced",
            verbs=frozenset(entry.verbs or ()),
            subresources=frozenset(sub.subresource for sub in entry.subresources or ()),
        )
        for entry in version.resources or ()
        if entry.response_kind and entry.response_kind.kind
    ]


def _match(catalog: Iterable[ApiResource], text: str) -> ApiResource | None:
    """Return the best match for `name`, `name.group` or `name.version.group`; among equals, the server's first."""
    name, _, qualifier = text.lower().partition(".")
    ranked = []
    for resource in catalog:
        by_name = name in (resource.plural, resource.singular, resource.kind.lower())
        exact = qualifier in ("", resource.group, f"{resource.version}.{resource.group}", resource.api_version)
        if (by_name or name in resource.short_names) and (exact or resource.group.startswith(qualifier)):
            ranked.append(((not exact, not by_name), resource))
    return min(ranked, key=lambda pair: pair[0])[1] if ranked else None
