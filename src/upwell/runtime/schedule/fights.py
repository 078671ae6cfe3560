"""Noticing that another field manager keeps undoing a repair (guarantee 10)."""

from dataclasses import dataclass

from upwell.runtime.schedule.loops import QUIET, RECONCILE_LOOP, Activity, Brake
from upwell.runtime.schedule.own_writes import Repair, Target
from upwell.runtime.schedule.queue import Priority
from upwell.status.cause import Cause

# A person may change a field a few times. A controller does so at once, or again and again on its period.
_QUICK_REPAIRS, _QUICK_WITHIN = 4, 15.0
_SLOW_REPAIRS, _LONGEST_PERIOD = 8, 90.0


@dataclass(slots=True)
class _Fight:
    first_at: float
    last_at: float
    repairs: int = 0
    quiet: float | None = None
    """Set once the conflict is reported as a failure: the seconds that a repair must last for that to clear."""
    strikes: int = 0

    def count(self, now: float) -> None:
        self.repairs, self.last_at, took = self.repairs + 1, now, now - self.first_at
        if self.quiet is None and self.repairs >= (_QUICK_REPAIRS if took <= _QUICK_WITHIN else _SLOW_REPAIRS):
            self.quiet = QUIET + 2 * took / (self.repairs - 1)
        self.strikes += self.quiet is not None

    def is_over(self, now: float) -> bool:
        return now - self.last_at >= (self.quiet or _LONGEST_PERIOD)


class Fights:
    """The recent repairs of every object's children."""

    def __init__(self) -> None:
        self._fights: dict[Target, dict[tuple[Target, Repair], _Fight]] = {}

    def __contains__(self, subject: Target) -> bool:
        return subject in self._fights

    def judge(self, subject: Target, attempt: Activity, now: float) -> Brake | None:
        """Take in an attempt whose handler has ended, and return how to slow the object if it is in a fight."""
        before = self._fights.pop(subject, {})
        repaired = [(write.target, write.repairs) for write in attempt.writes if write.repairs]
        if not (before or repaired):
            return None
        is_edited = any(cause.priority is Priority.EDIT for cause in attempt.causes)
        fights = {
            over: fight
            for over, fight in before.items()
            if (fight.quiet and over in repaired) or not (is_edited or fight.is_over(now))
        }
        for over in repaired:
            fights.setdefault(over, _Fight(now, now)).count(now)
        if fights:
            self._fights[subject] = fights
        failing = {over: fight for over, fight in fights.items() if fight.quiet}
        if not failing:
            return None
        (target, repair), fight = next(iter(failing.items()))
        sources = frozenset((*child, Priority.RELATED_CHANGE) for child, _ in failing)
        return Brake(sources, _failure(target, repair), fight.strikes, fight.last_at + (fight.quiet or 0) - now)

    def forget(self, subject: Target) -> None:
        self._fights.pop(subject, None)


def _failure(target: Target, repair: Repair) -> Cause:
    child = target[0].ref(target[1])
    rival = f'the field manager "{repair.manager}" keeps changing' if repair.manager else "something keeps removing"
    message = f"{rival} {repair.field} of {child}, and repairs are slowed down; let only one of the two set it"
    return Cause(object=child, reason=RECONCILE_LOOP, message=message, terminal=False)
