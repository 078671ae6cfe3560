"""One entry of `status.conditions`."""

from typing import Literal

import msgspec

READY = "Ready"
RECONCILING = "Reconciling"
STALLED = "Stalled"


class Condition(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    """A standard Kubernetes condition. The runtime fills in the generation and the time."""

    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str = ""
    message: str = ""
    observed_generation: int | None = None
    last_transition_time: str | None = None

    @property
    def is_true(self) -> bool:
        """Whether `status` is "True"."""
        return self.status == "True"
