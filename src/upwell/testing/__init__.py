"""Testing operators against a real control plane. Installing upwell registers the pytest fixtures."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from upwell.testing.account import Account
    from upwell.testing.audit import Request
    from upwell.testing.cluster import Cluster
    from upwell.testing.commands import Process
    from upwell.testing.contract import Contract
    from upwell.testing.exchange import Exchange
    from upwell.testing.proxy import Proxy
    from upwell.testing.relay import Relay
    from upwell.testing.running import Running
    from upwell.testing.sweep import Sweep, SweepResult

__all__ = [
    "Account",
    "Cluster",
    "Contract",
    "Exchange",
    "Process",
    "Proxy",
    "Relay",
    "Request",
    "Running",
    "Sweep",
    "SweepResult",
]

_MODULES = {
    "Account": "account",
    "Cluster": "cluster",
    "Contract": "contract",
    "Exchange": "exchange",
    "Process": "commands",
    "Proxy": "proxy",
    "Relay": "relay",
    "Request": "audit",
    "Running": "running",
    "Sweep": "sweep",
    "SweepResult": "sweep",
}

# Names load on first use, because pytest imports this package in every project that has upwell installed.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from upwell.local.extra import needs_local_extra

        with needs_local_extra():
            return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
