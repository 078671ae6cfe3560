"""What a provider supplies. The phases, their failures, deadlines and the status are not its business."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from upwell import Context
from upwell.operators.cluster.kinds import Cluster
from upwell.operators.cluster.observation import Observation

Problem = tuple[str, str]
"""The path of a field, and what is wrong with it."""


class Provider(ABC):
    """One attempt at one Cluster. Each method is idempotent, and returns, raises `Waiting`, or raises anything else.

    A `Failure` with one of its phase's reasons is reported as it is. Any other exception becomes the cause of one.
    """

    progress_deadline: int
    """The seconds that a phase may wait, unless the spec says otherwise."""

    def __init__(self, cluster: Cluster, ctx: Context) -> None:
        self.cluster = cluster
        self.ctx = ctx

    @staticmethod
    @abstractmethod
    def problems(cluster: Cluster) -> Iterator[Problem]:
        """Yield what this provider cannot do with the spec. Pure."""

    @abstractmethod
    async def observe(self) -> None:
        """Read what runs. The spec may be invalid."""

    @abstractmethod
    def observation(self) -> Observation:
        """Return what is known by now, from `observe` and from the work since. No I/O."""

    @abstractmethod
    async def resolve(self) -> None:
        """Find all that the spec refers to."""

    async def preflight(self) -> None:  # noqa: B027 (optional)
        """Find out, while changing nothing, whether the control plane would start."""

    @abstractmethod
    async def apply_control_plane(self) -> None:
        """Set the control plane on its way to the spec."""

    @abstractmethod
    async def provide_kubeconfig(self) -> None:
        """Return once the kubeconfig's Secret exists."""

    @abstractmethod
    async def apply_workers(self) -> None:
        """Set every worker group on its way to the spec, and remove those that it no longer has."""

    @abstractmethod
    async def delete(self) -> None:
        """Return once nothing of the cluster is left. The spec may be invalid, and `observe` has not been called."""
