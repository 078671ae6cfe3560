"""Where an API server is, and how to prove who we are to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True, slots=True, kw_only=True)
class ExecPlugin:
    """A program that prints credentials: a kubeconfig user's `exec`."""

    command: str
    api_version: str
    args: tuple[str, ...] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    install_hint: str = ""
    interactive_mode: str = "IfAvailable"
    provide_cluster_info: bool = False
    cluster_config: Any = field(default=None, repr=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class Config:
    """All that a `Client` needs; `load_config` makes one. Certificates and keys are PEM, and `repr` shows no secret.

    A `Path` in place of a credential is read again every minute and after a 401, as such files rotate.
    """

    server: str
    namespace: str = "default"
    context: str | None = None
    certificate_authority: bytes | None = field(default=None, repr=False)
    insecure: bool = False
    tls_server_name: str | None = None
    proxy: str | None = field(default=None, repr=False)
    compression: bool = True
    token: str | Path | None = field(default=None, repr=False)
    client_certificate: bytes | Path | None = field(default=None, repr=False)
    client_key: bytes | Path | None = field(default=None, repr=False)
    exec_plugin: ExecPlugin | None = None
    impersonation: tuple[tuple[str, str], ...] = ()
    """The `Impersonate-*` headers."""
    basic_auth: tuple[str, str] | None = field(default=None, repr=False)
    """A user name and a password, which only a proxy in front of the API server can take."""
