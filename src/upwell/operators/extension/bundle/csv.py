"""The parts of a ClusterServiceVersion that an install needs."""

from typing import Any, Literal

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


class Webhook(_Part):
    type: Literal["ValidatingAdmissionWebhook", "MutatingAdmissionWebhook", "ConversionWebhook"]
    generate_name: str = ""
    deployment_name: str = ""
    container_port: int | None = None
    """Despite its name, the port of the Service."""
    target_port: int | str | None = None
    webhook_path: str | None = None
    admission_review_versions: list[str] | None = None
    rules: list[dict[str, Any]] | None = None
    failure_policy: str | None = None
    match_policy: str | None = None
    object_selector: dict[str, Any] | None = None
    side_effects: str | None = None
    timeout_seconds: int | None = None
    reinvocation_policy: str | None = None
    conversion_crds: list[str] | None = msgspec.field(default=None, name="conversionCRDs")

    @property
    def name(self) -> str:
        return self.generate_name.removesuffix("-")

    @property
    def port(self) -> int:
        return self.container_port or 443

    @property
    def converts(self) -> bool:
        return self.type == "ConversionWebhook"

    @property
    def converts_crds(self) -> list[str]:
        return (self.conversion_crds or []) if self.converts else []


class _Spec(_Part):
    install: _Install
    install_modes: list[_InstallMode] | None = None
    customresourcedefinitions: _Definitions | None = None
    apiservicedefinitions: _ApiServices | None = None
    webhookdefinitions: list[Webhook] | None = None


class ClusterServiceVersion(_Part):
    """Describes the operator. It is rendered into objects, and never applied itself."""

    metadata: _Metadata
    spec: _Spec

    @property
    def deployments(self) -> list[Deployment]:
        return self.spec.install.spec.deployments or []

    @property
    def webhooks(self) -> list[Webhook]:
        return self.spec.webhookdefinitions or []

    @property
    def install_modes(self) -> list[str]:
        """Those that both the operator and we support."""
        supported = {mode.type for mode in self.spec.install_modes or () if mode.supported}
        return [mode for mode in ("AllNamespaces", "OwnNamespace", "SingleNamespace") if mode in supported]
