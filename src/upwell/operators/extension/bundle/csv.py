"""The parts of a ClusterServiceVersion that an install needs."""

from typing import Any

import msgspec


class _Part(msgspec.Struct, rename="camel"):
    pass


class _Named(_Part):
    name: str


class _Metadata(_Named):
    annotations: dict[str, str] | None = None


class Deployment(_Named):
    spec: dict[str, Any]
    label: dict[str, str] | None = None


class Permission(_Part):
    service_account_name: str = ""
    rules: list[dict[str, Any]] | None = None


class _Strategy(_Part):
    deployments: list[Deployment] | None = None
    permissions: list[Permission] | None = None
    cluster_permissions: list[Permission] | None = None


class _Install(_Part):
    spec: _Strategy


class _InstallMode(_Part):
    type: str
    supported: bool


class _Definitions(_Part):
    owned: list[_Named] | None = None


class _ApiServices(_Part):
    owned: list[Any] | None = None


class _Spec(_Part):
    install: _Install
    install_modes: list[_InstallMode] | None = None
    customresourcedefinitions: _Definitions | None = None
    apiservicedefinitions: _ApiServices | None = None
    webhookdefinitions: list[Any] | None = None


class ClusterServiceVersion(_Part):
    """Describes the operator. It is rendered into objects, and never applied itself."""

    metadata: _Metadata
    spec: _Spec

    @property
    def install_modes(self) -> list[str]:
        """Those that both the operator and we support."""
        supported = {mode.type for mode in self.spec.install_modes or () if mode.supported}
        return [mode for mode in ("AllNamespaces", "OwnNamespace", "SingleNamespace") if mode in supported]
