"""The operator's flags."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from upwell import Model


class StackOptions(Model):
    """The flags of `upwell run stack`."""

    workspace_runtime: Literal["local", "pod"] | None = None
    """Where Pulumi runs: in a child process, which is no sandbox, or in a pod. By default a pod, if this is in one."""
    workspace_image: str | None = None
    """The image of workspace pods that name none."""
    agent_image: str | None = None
    """Where pods get their agent from. By default the operator's own image; if empty, the workspace's must hold it."""
    max_concurrent_updates: Annotated[int, Meta(ge=1)] = 8
    """How many Updates run at once. The others queue."""
    min_resync_seconds: Annotated[int, Meta(ge=1)] = 60
    """The floor under every Stack's resyncFrequencySeconds."""
    cancel_grace_seconds: Annotated[float, Meta(gt=0)] = 60
    """How long an interrupted Pulumi may go on with the steps in flight."""
    agent_kubeconfig: Path | None = None
    """Makes local agents check their caller with the API server, as pods do, using this kubeconfig."""
