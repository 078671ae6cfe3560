"""The `ctx.step` blocks of one attempt: which are open, which have failed, and when one clears its failure."""

from collections.abc import Sequence

from upwell.runtime.handler.conclusion import DEADLINE_EXCEEDED, Judged
from upwell.status.cause import Cause


class Steps:
    """Several blocks may have one name, and may be open at once."""

    def __init__(self) -> None:
        self._open: list[str] = []
        self._failed: dict[int, tuple[BaseException, str]] = {}

    @property
    def innermost(self) -> str | None:
        """The block that was entered last, of those that are open."""
        return self._open[-1] if self._open else None

    def enter(self, name: str) -> None:
        self._open.append(name)

    def leave(self, name: str) -> None:
        self._open.remove(name)

    def failed(self, name: str, error: BaseException) -> None:
        self._failed.setdefault(id(error), (error, name))  # The innermost step. Holding `error` keeps its id.

    def step_of(self, error: BaseException) -> str | None:
        """Return the step in which `error` was raised."""
        return self._failed.get(id(error), (error, None))[1]

    def may_fail_again(self, failure: Cause, children: Sequence[Judged]) -> bool:
        """Whether the step of `failure`, one block of which has passed, could still end this attempt as it did."""
        step = failure.step
        if self._open.count(step or "") > 1 or any(name == step for _, name in self._failed.values()):
            return True
        is_overdue = failure.reason == DEADLINE_EXCEEDED
        in_step = (child for child in children if child.step == step)
        return any(child.health.failure or (is_overdue and child.is_awaited) for child in in_step)

    def forget_errors(self) -> None:
        """Drop the exceptions. Their tracebacks lead back here, and reference cycles wait long for the collector."""
        self._failed.clear()
