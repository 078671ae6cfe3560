"""The agents of one running operator. None of this is needed after a restart."""

import os
from collections.abc import AsyncIterator
from dataclasses import dataclass

from upwell import Host
from upwell.operators.stack.connection import Endpoint
from upwell.operators.stack.options import StackOptions
from upwell.operators.stack.workspaces.driver import Driver
from upwell.operators.stack.workspaces.local import LocalDriver
from upwell.operators.stack.workspaces.pod import PodDriver


@dataclass(frozen=True, slots=True)
class Prepared:
    """An agent that has passed every step, and may be given an Update."""

    endpoint: Endpoint
    digest: str


@dataclass(slots=True)
class AgentState:
    """The `ctx.memory` of one Workspace."""

    prepared: Prepared | None = None
    failures: int = 0


@dataclass(frozen=True, slots=True)
class Pool:
    host: Host
    driver: Driver


async def agent_pool(host: Host) -> AsyncIterator[Pool]:
    """Choose the driver, and stop its agents with the operator."""
    options = host.options(StackOptions)
    runtime = options.workspace_runtime or ("pod" if "KUBERNETES_SERVICE_HOST" in os.environ else "local")
    driver: Driver = PodDriver(host, options) if runtime == "pod" else LocalDriver(host, options)
    try:
        yield Pool(host, driver)
    finally:
        await driver.close()
