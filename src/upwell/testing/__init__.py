"""Testing operators against a real control plane. Installing upwell registers the pytest fixtures.

Names load on first use, because pytest imports this package in every project that has upwell installed.
"""

from typing import TYPE_CHECKING

from upwell._lazy import lazy_exports

if TYPE_CHECKING:
    from upwell.testing.account import Account as Account
    from upwell.testing.cluster import Cluster as Cluster
    from upwell.testing.commands import Spawned as Spawned
    from upwell.testing.contract import Contract as Contract
    from upwell.testing.proxy import Proxy as Proxy
    from upwell.testing.relay import Relay as Relay
    from upwell.testing.request import Request as Request
    from upwell.testing.running import Running as Running
    from upwell.testing.sweep import Sweep as Sweep
    from upwell.testing.sweep import SweepResult as SweepResult
else:
    __all__, __getattr__ = lazy_exports(
        __name__,
        {
            "account": ["Account"],
            "cluster": ["Cluster"],
            "commands": ["Spawned"],
            "contract": ["Contract"],
            "proxy": ["Proxy"],
            "relay": ["Relay"],
            "request": ["Request"],
            "running": ["Running"],
            "sweep": ["Sweep", "SweepResult"],
        },
    )
