"""What the two ways of running an agent have in common."""

from dataclasses import dataclass
from typing import Protocol

from upwell import Context
from upwell.operators.stack.connection import Endpoint
from upwell.operators.stack.kinds import Workspace
from upwell.operators.stack.references import Values

AGENT_MODULE = "upwell.operators.stack.agent"


@dataclass(frozen=True, slots=True)
class Setup:
    """All that an agent is started for."""

    workspace: Workspace
    values: Values
    digest: str
    """An agent that was started for another digest is replaced."""
    agent_image: str | None = None
    """For a pod: where the agent is copied from."""
    authority: str | None = None
    """For a pod: what signed its certificate."""


class Driver(Protocol):
    """Runs one agent for each Workspace."""

    async def complete(self, setup: Setup, ctx: Context) -> Setup:
        """Return `setup` with what this driver adds to it, which is part of the digest too."""

    async def running_digest(self, workspace: Workspace, ctx: Context) -> str | None:
        """Return the digest that the Workspace's agent was started for, if it has one."""

    async def start(self, setup: Setup, ctx: Context) -> Endpoint:
        """Return the agent for `setup`, starting or replacing one if need be. Raises `Waiting` until it listens."""

    async def stop(self, workspace: Workspace) -> None:
        """End the Workspace's agent. Raises `Waiting` until it is gone."""

    async def survivor(self, workspace: Workspace, ctx: Context) -> Endpoint | None:
        """Return the agent that may still run an operation which an earlier operator started."""

    async def close(self) -> None:
        """End whatever must not outlive the operator."""


def agent_arguments(setup: Setup, *, grace: float, kube_auth: bool) -> list[str]:
    """Return the arguments of `python` that both drivers give. They hold names, and no value."""
    metadata, level = setup.workspace.metadata, setup.workspace.spec.pulumi_log_level
    arguments = ["-P", "-m", AGENT_MODULE, f"--grace={grace:g}"]
    arguments += [f"--pulumi-log-level={level}"] if level else []
    secret = (each for each in setup.values.variables if each.value_from and each.value_from.secret_key_ref)
    arguments += [f"--secret-env={variable.name}" for variable in secret]
    return [*arguments, f"--workspace={metadata.namespace}/{metadata.name}"] if kube_auth else arguments
