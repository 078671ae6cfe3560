"""What an operator has declared of webhooks, and where the API server finds them."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from upwell.errors import SetupError
from upwell.kube.config import Config
from upwell.model import kind_info
from upwell.model.versions import Versions
from upwell.runtime.declare.rights import Kind, Rights
from upwell.runtime.declare.selection import Selection

SERVICE_PORT = 9443
MAX_TIMEOUT = 29
"""The API server waits 30 s at most, and our own account of a time-out must reach it before that."""
HOST_VARIABLE = "UPWELL_WEBHOOK_HOST"
LISTEN_VARIABLE = "UPWELL_WEBHOOK_LISTEN"

_HOST = re.compile(r"[A-Za-z0-9]([A-Za-z0-9.-]{0,251}[A-Za-z0-9])?|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*")


@dataclass(frozen=True, kw_only=True)
class Webhooks:
    """Where the API server finds the operators' webhooks. Give `service` in a cluster, and `host` outside one.

    Raises:
        SetupError: Both or neither are given, or `secret` is given without `service`.

    Example:
        >>> Webhooks(host="127.0.0.1").address
        '127.0.0.1:0'
    """

    service: str | None = None
    """The Service that `upwell manifests` prints, in the client's namespace."""
    secret: str | None = None
    """A TLS Secret there that someone else renews, such as cert-manager. By default the operator keeps its own."""
    host: str | None = None
    """The name or address at which the API server reaches this very process, which then registers itself."""
    listen: str | None = None
    """HOST:PORT. By default port 9443 of every interface behind a Service, and otherwise a free port of `host`."""
    registrar: Config | None = None
    """Who registers the webhooks and keeps their certificates. By default the operator's own identity."""

    def __post_init__(self) -> None:
        if bool(self.service) == bool(self.host):
            raise SetupError("webhooks are reached through a Service or at a host; give one of the two")
        if self.secret and not self.service:
            raise SetupError("a webhook Secret holds the certificate of a Service; name that Service too")
        if self.host and not _HOST.fullmatch(self.host):
            raise SetupError(f"{self.host!r} is not a host; give a name or an address, with no port")

    @property
    def address(self) -> str:
        """The HOST:PORT to listen on."""
        return self.listen or (f":{SERVICE_PORT}" if self.service else f"{self.host}:0")


@dataclass(frozen=True, kw_only=True)
class AdmissionHook:
    """The arguments of `@operator.validate` or `@operator.mutate`, and its function."""

    operator: str
    action: Literal["validate", "mutate"]
    name: str
    """A DNS label that no other hook of the operator has."""
    kind: Kind
    handler: Callable[[Any, Any, Any], Awaitable[None]]
    selection: Selection
    rights: Rights
    timeout: float
    fail_open: bool

    @property
    def path(self) -> str:
        """Where it is served."""
        return f"/{self.action}/{self.operator}/{self.name}"

    @property
    def is_foreign(self) -> bool:
        """Whether the kind is someone else's."""
        return isinstance(self.kind, str) or kind_info(self.kind).external


@dataclass(frozen=True, slots=True)
class Hooks:
    """All the webhooks of the operators in one process. False if there are none."""

    admission: list[AdmissionHook] = field(default_factory=list)
    versions: list[Versions] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.admission or self.versions)


def hook_name(function: str, taken: set[str]) -> str:
    """Return a DNS label for a function's name that is not `taken`."""
    stem = re.sub("[^a-z0-9]+", "-", function.lower())[:56].strip("-") or "hook"
    return next(name for name in (stem, *(f"{stem}-{n}" for n in range(2, len(taken) + 3))) if name not in taken)
