"""The agents of one running operator. None of this is needed after a restart."""

import os
from collections.abc import AsyncIterator
from dataclasses import dataclass

from upwell import Host
from upwell.operators.stack.connection import Endpoint
from upwell.operators.stack.kinds import Workspace
from upwell.operators.stack.options import StackOptions
from upwell.operators.stack.workspaces.driver import Driver
from upwell.operators.stack.workspaces.local import LocalDriver
from upwell.operators.stack.workspaces.pod import PodDriver


@dataclass(frozen=True, slots=True)
class Prepared:
    """An agent that has passed every step, and may be given an Update."""

    endpoint: Endpoint
    digest: str


class Pool:
    """Both maps are keyed by the Workspace's uid."""

    def __init__(self, host: Host, driver: Driver) -> None:
        self.driver = driver
        self.prepared: dict[str, Prepared] = {}
        self.failures: dict[str, int] = {}
        self._host = host

    def prepare_again(self, workspace: Workspace) -> None:
        """Have the Workspace go through its steps again, because an Update found that one no longer holds."""
        self.prepared.pop(workspace.metadata.uid, None)
        self._host.wake(workspace)


async def agent_pool(host: Host) -> AsyncIterator[Pool]:
    """Choose the driver, and stop its agents with the operator."""
    options = host.options(StackOptions)
    runtime = options.workspace_runtime or ("pod" if "KUBERNETES_SERVICE_HOST" in os.environ else "local")
    driver: Driver = PodDriver(host, options) if runtime == "pod" else LocalDriver(host, options)
    try:
        yield Pool(host, driver)
    finally:
        await driver.close()
