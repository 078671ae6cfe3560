"""A real Kubernetes control plane as local processes, simulated nodes, and the parts that they are built from."""

from typing import TYPE_CHECKING

from upwell._lazy import lazy_exports

if TYPE_CHECKING:
    from upwell.local.components import Components as Components
    from upwell.local.components import wait_until_listening as wait_until_listening
    from upwell.local.node import Node as Node
    from upwell.local.node import NodeSimulator as NodeSimulator
    from upwell.local.plane import ControlPlane as ControlPlane
    from upwell.local.ports import is_port_free as is_port_free
    from upwell.local.ports import reserve_port as reserve_port
    from upwell.local.processes import Process as Process
    from upwell.local.processes import ProcessExited as ProcessExited
    from upwell.local.processes import ProcessRecord as ProcessRecord
    from upwell.local.processes import last_error_line as last_error_line
    from upwell.local.programs import DownloadFailed as DownloadFailed
    from upwell.local.programs import ProgramNotFound as ProgramNotFound
    from upwell.local.programs import program as program
else:
    __all__, __getattr__ = lazy_exports(
        __name__,
        {
            "components": ["Components", "wait_until_listening"],
            "node": ["Node", "NodeSimulator"],
            "plane": ["ControlPlane"],
            "ports": ["is_port_free", "reserve_port"],
            "processes": ["Process", "ProcessExited", "ProcessRecord", "last_error_line"],
            "programs": ["DownloadFailed", "ProgramNotFound", "program"],
        },
    )
