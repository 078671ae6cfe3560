"""Waiting out a burst of changes, so that a thousand failing children cost their parent a handful of writes."""

from upwell.runtime.cache.entry import Key

_UNDELAYED = 3
_DELAY_FOR_EACH = 0.025
_LONGEST_DELAY = 5.0
_BURST_ENDS_AFTER = 1.0


class Debounce:
    """The first few objects that change wake their observer at once. Each further one adds to the delay."""

    __slots__ = ("_changed", "_last_change")

    def __init__(self, now: float) -> None:
        self._changed: set[Key] = set()
        self._last_change = now

    def is_over(self, now: float) -> bool:
        """Whether there has been no change for long enough to end the burst."""
        return now - self._last_change > _BURST_ENDS_AFTER

    def extend(self, now: float) -> None:
        """Keep the burst going, however long ago its last change was."""
        self._last_change = now

    def delay_for(self, key: Key, now: float) -> float:
        """Count a change of `key`, and return the seconds by which to put off its wake."""
        self._last_change = now
        delay = max(len(self._changed) + 1 - _UNDELAYED, 0) * _DELAY_FOR_EACH
        if delay < _LONGEST_DELAY:
            self._changed.add(key)  # By name: one object that is re-created again and again is no burst.
        return delay
