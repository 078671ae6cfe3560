"""A real Kubernetes control plane as local processes, simulated nodes, and the parts that they are built from."""

from importlib import import_module
from typing import TYPE_CHECKING

from upwell.local.extra import needs_local_extra

if TYPE_CHECKING:
    from upwell.local.components import Components, wait_until_listening, wait_until_ready
    from upwell.local.node import Node, NodeSimulator
    from upwell.local.plane import ControlPlane
    from upwell.local.ports import is_port_free, reserve_port
    from upwell.local.processes import Process, ProcessExited, ProcessRecord, last_error_line
    from upwell.local.programs import DEFAULT_VERSION, DownloadFailed, ProgramNotFound, program

__all__ = [
    "DEFAULT_VERSION",
    "Components",
    "ControlPlane",
    "DownloadFailed",
    "Node",
    "NodeSimulator",
    "Process",
    "ProcessExited",
    "ProcessRecord",
    "ProgramNotFound",
    "is_port_free",
    "last_error_line",
    "program",
    "reserve_port",
    "wait_until_listening",
    "wait_until_ready",
]

_EXPORTS = {
    "components": ("Components", "wait_until_listening", "wait_until_ready"),
    "node": ("Node", "NodeSimulator"),
    "plane": ("ControlPlane",),
    "ports": ("is_port_free", "reserve_port"),
    "processes": ("Process", "ProcessExited", "ProcessRecord", "last_error_line"),
    "programs": ("DEFAULT_VERSION", "DownloadFailed", "ProgramNotFound", "program"),
}

if not TYPE_CHECKING:  # A type checker would accept any misspelt name if it saw this.

    def __getattr__(name: str) -> object:
        for module, names in _EXPORTS.items():
            if name in names:
                with needs_local_extra():
                    return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
