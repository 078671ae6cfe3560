"""Running a phase. Whatever goes wrong in it becomes its failure here, so that no phase can forget to report."""

from dataclasses import dataclass
from datetime import UTC, datetime

from upwell import Failure, Stalled, Waiting, cause_of
from upwell.operators.cluster.kinds import Cluster
from upwell.operators.cluster.phases import CHANGES, DELETE, OBSERVE, NotConverging, Phase
from upwell.operators.cluster.provider import Provider

_ORDER = {phase.name: index for index, phase in enumerate((OBSERVE, *CHANGES, DELETE))}


@dataclass(frozen=True, slots=True)
class Position:
    """The phase that an attempt has reached, and since when this generation has been there."""

    phase: Phase
    since: datetime


async def run_phase(phase: Phase, provider: Provider) -> None:
    """Return if `phase` passes; otherwise raise `Waiting`, or a `Failure` with one of its reasons."""
    ctx, cluster, position = provider.ctx, provider.cluster, _position(provider.cluster, phase)
    ctx.note(position)
    with ctx.step(phase.name):
        try:
            with ctx.deadline(
                cluster.spec.progress_deadline_seconds or provider.progress_deadline, since=position.since
            ):
                await phase.run(provider)
        except Waiting as wait:
            wait.keep_failure = _failure_stands(cluster, phase, retrying=wait.keep_failure)
            raise
        except Exception as error:
            if isinstance(error, Failure) and error.reason in phase.reasons:
                raise
            raise _failure(phase, error) from None


def _position(cluster: Cluster, phase: Phase) -> Position:
    status = cluster.status
    same = status.phase == phase.name and status.observed_generation == cluster.metadata.generation
    return Position(phase, (status.phase_start_time if same else None) or datetime.now(UTC))


def _failure(phase: Phase, error: Exception) -> Failure:
    tree = cause_of(error)
    is_group = isinstance(error, NotConverging) or tree.reason in ("MultipleFailures", "ProgressDeadlineExceeded")
    causes, after = (error.causes, error.after) if isinstance(error, Failure) and is_group else ((error,), None)
    # Only a provider's own verdict is final. A refusal by the API server may be a policy that goes unseen.
    final = isinstance(error, NotConverging) and all(cause.terminal for cause in tree.causes)
    root = tree.root_cause
    where = f"{root.object}: " if root.object and f"{root.object}" not in root.message else ""
    return (Stalled if final else Failure)(
        phase.reasons[-1], f"cannot {phase.task}: {where}{root.message}", causes=causes or (error,), after=after
    )


def _failure_stands(cluster: Cluster, phase: Phase, *, retrying: bool) -> bool:
    """Whether the stored failure outlasts a wait in `phase`: it does if its own phase has not been tried again."""
    failure = cluster.status.failure
    if failure is None or cluster.status.observed_generation != cluster.metadata.generation:
        return False
    return _ORDER.get(failure.step or "", -1) > _ORDER[phase.name] or (retrying and failure.step == phase.name)
