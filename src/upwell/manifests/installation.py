"""`Installation`: which operators run where, and the names that follow from that."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from upwell.errors import SetupError
from upwell.objects.selectors import parse_selector
from upwell.runtime.declare.selection import checked_namespace, watched_namespaces
from upwell.runtime.declare.webhooks import Hooks
from upwell.runtime.operator import Operator, hooks_of
from upwell.runtime.process.election import lease_name

_MAX_NAME = 63


@dataclass(frozen=True, kw_only=True)
class Installation:
    """One Deployment of `operators` in `namespace`. `watched` and `selector` make it one shard of their objects."""

    operators: Sequence[Operator]
    namespace: str
    watched: str | Sequence[str] | None = None
    selector: str | None = None
    cert_manager: bool = False
    """Whether cert-manager makes the webhooks' certificate, and not the operator."""

    def __post_init__(self) -> None:
        for name in (self.namespace, *([self.watched] if isinstance(self.watched, str) else self.watched or ())):
            checked_namespace(name)
        if self.cert_manager and not self.hooks:
            raise SetupError("these operators have no webhook, and so need no certificate; drop --cert-manager")
        if self.hooks and self.name[0].isdigit():
            raise SetupError(f"{self.name} cannot name the webhooks' Service; start the operator's name with a letter")
        if self.selector is not None and not parse_selector(self.selector):
            raise SetupError("an empty selector makes no shard; write one such as shard=a, or leave it out")

    @property
    def namespaces(self) -> tuple[str, ...]:
        """Those that it watches. Empty for all."""
        return watched_namespaces(self.watched)

    @property
    def hooks(self) -> Hooks:
        """Its webhooks."""
        return hooks_of(self.operators)

    @property
    def lease(self) -> str:
        """The name of the Lease that its replicas compete for."""
        return lease_name([operator.name for operator in self.operators], ",".join(self.namespaces), self.selector)

    @property
    def name(self) -> str:
        """The name of its Deployment and ServiceAccount, which differs from shard to shard."""
        return _fitted(self.lease.replace(".", "-"), "-operator")

    @property
    def role_name(self) -> str:
        """The name of its roles and bindings, which no other installation and no stock role has."""
        return f"upwell:{self.namespace}:{self.name}"

    @property
    def labels(self) -> dict[str, str]:
        """What marks its objects, and selects its pods."""
        return {"app.kubernetes.io/name": _stem(self.operators), "app.kubernetes.io/instance": self.name}

    def metadata(self, name: str, namespace: str | None) -> dict[str, object]:
        """Return the metadata of one of its objects."""
        return {"name": name, **({"namespace": namespace} if namespace else {}), "labels": self.labels}


def own_namespace(operators: Sequence[Operator]) -> str:
    """Return the name of a namespace for `operators` alone."""
    return _fitted(_stem(operators), "-system")


def _stem(operators: Sequence[Operator]) -> str:
    return _fitted("-".join(sorted(operator.name for operator in operators)))


def _fitted(stem: str, suffix: str = "") -> str:
    """Return `stem` and `suffix` within the length of a label. Names that differ still do."""
    if len(stem + suffix) > _MAX_NAME:
        suffix = f"-{hashlib.sha256(stem.encode()).hexdigest()[:8]}{suffix}"
    return stem[: _MAX_NAME - len(suffix)] + suffix
