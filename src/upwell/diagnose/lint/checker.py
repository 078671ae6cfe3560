"""The contract checker: the rules over successive versions of objects. Pure: the caller brings versions and times."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta

import msgspec

from upwell.diagnose.lint.rules import Breach, Fault, Rule, faults_in, quoted, ready_generation
from upwell.healthcheck import follows_contract, health, is_built_in
from upwell.healthcheck.signals import signal, signals_at
from upwell.objects.fields import Object, count_at, int_at, maps_at, text_at, time_at, value_at
from upwell.status.cause import Cause, ObjectRef
from upwell.status.conditions import READY
from upwell.status.text import mask_volatile

FLAPS = 3
"""How often one trouble may come back at one generation, within `FLAP_SECONDS`, before that is flapping."""
FLAP_SECONDS = 600
NEEDLESS_WRITES = 3
ENDLESS_WRITES = 10

_CLOCK_MARGIN = timedelta(minutes=1)


@dataclass(slots=True)
class _Streak:
    """What the writes to an object have added up to, since its last edit or the last gap in the record."""

    troubles: dict[str, list[float]] = field(default_factory=dict)
    needless: int = 0
    at_rest: int = 0


@dataclass(slots=True)
class _History:
    latest: Object
    standing: set[Fault] = field(default_factory=set)
    lingering: dict[Fault, float] = field(default_factory=dict)
    streak: _Streak = field(default_factory=_Streak)


class Checker:
    """Is shown each version of some objects in order, and collects the first breach of each rule by each object.

    A state that every object passes through, such as a Ready from before an edit, counts once it lasts `grace` seconds.
    """

    def __init__(self, *, grace: float) -> None:
        self._grace = grace
        self._histories: dict[str, _History] = {}
        self._breaches: dict[tuple[str, Rule], Breach] = {}

    @property
    def breaches(self) -> list[Breach]:
        """In the order in which they were found."""
        return list(self._breaches.values())

    @property
    def objects(self) -> list[Object]:
        """The latest version of each object."""
        return [history.latest for history in self._histories.values()]

    def see(self, obj: Object, *, at: float, listed: bool = False, judged: bool = True) -> None:
        """Take the next version of an object. Before a `listed` one, versions may have been missed.

        One that is not `judged` is not its operator's work. What is wrong with it is not held against later ones.
        """
        known = self._histories.get(_uid(obj))
        history = known or self._histories.setdefault(_uid(obj), _History(obj))
        self._report_lingering(history, at)
        before, history.latest = history.latest, obj
        history.lingering = {fault: history.lingering.get(fault, at) for fault in _passing_faults(obj)}
        if listed or not judged or _generation(before) != _generation(obj):
            history.streak = _Streak()
        if known and before.get("status") == obj.get("status"):
            return
        faults = list(faults_in(obj))
        new_faults = [fault for fault in faults if fault not in history.standing]
        history.standing = set(faults)
        if known and not listed and judged:
            new_faults += [*_step_faults(before, obj), *_streak_faults(history.streak, before, obj, at)]
        if judged:
            self._report(obj, new_faults)

    def see_below(self, obj: Object, failing: Cause) -> None:
        """Take a lasting failure below an object that says that it is ready."""
        self._report(obj, [(Rule.FAILING_CHILD, f"it is ready, and {failing.object} fails with {failing.reason}")])

    def forget(self, uid: str) -> None:
        """Drop an object that is gone. Its breaches stay."""
        self._histories.pop(uid, None)

    def interrupt(self) -> None:
        """Stop the clocks, since versions are not arriving: an operator may catch up unseen."""
        for history in self._histories.values():
            history.lingering.clear()

    def look(self, *, at: float) -> None:
        """Count what has lasted too long by now."""
        for history in self._histories.values():
            self._report_lingering(history, at)

    def _report_lingering(self, history: _History, now: float) -> None:
        self._report(
            history.latest, [fault for fault, since in history.lingering.items() if now - since >= self._grace]
        )

    def _report(self, obj: Object, faults: Iterable[Fault]) -> None:
        for rule, detail in faults:
            self._breaches.setdefault((_uid(obj), rule), Breach(rule, ObjectRef.of(obj), detail))


def _passing_faults(obj: Object) -> Iterator[Fault]:
    """Yield what is in order for the moment that an operator needs to catch up."""
    ready = signal(obj, READY)
    if not ready.raw and not is_built_in(obj):
        fault = (
            Rule.NO_READY_CONDITION,
            f"its status has no {'Ready ' if signals_at(obj.get('status')) else ''}condition",
        )
    elif _is_stale_ready(obj):
        fault = Rule.STALE_READY, f"Ready stays True from {_generations(obj)}"
    else:
        return
    if health(obj).verdict not in ("suspended", "terminating"):
        yield fault


def _step_faults(before: Object, after: Object) -> Iterator[Fault]:
    if _is_stale_ready(after) and (
        not signal(before, READY).holds or ready_generation(before) != ready_generation(after)
    ):
        yield Rule.STALE_READY, f"Ready was set to True for {_generations(after)}"
    old, new = (int_at(obj, "status", "observedGeneration") for obj in (before, after))
    if old is not None and new is not None and new < old:
        yield Rule.WRONG_GENERATION, f"observedGeneration went back from {old} to {new}"
    earlier = {text_at(condition, "type"): condition for condition in maps_at(before, "status", "conditions")}
    for condition in maps_at(after, "status", "conditions"):
        if previous := earlier.get(text_at(condition, "type")):
            yield from _transition_time(previous, condition, after)


def _transition_time(before: Object, after: Object, obj: Object) -> Iterator[Fault]:
    old, new = time_at(before, "lastTransitionTime"), time_at(after, "lastTransitionTime")
    name, status = quoted(after.get("type")), quoted(str(after.get("status")))
    if old is None or new is None:
        return
    if before.get("status") == after.get("status"):
        if new != old:
            yield Rule.TRANSITION_TIME, f"the lastTransitionTime of {name} moved, though its status stayed {status}"
        return
    # Two changes can share a second, so a time that stays is wrong only if the server wrote much later.
    written = (time_at(entry, "time") for entry in maps_at(obj, "metadata", "managedFields"))
    if new == old and any(time and time - new > _CLOCK_MARGIN for time in written):
        yield Rule.TRANSITION_TIME, f"the lastTransitionTime of {name} stayed, though its status became {status}"


def _streak_faults(streak: _Streak, before: Object, after: Object, now: float) -> Iterator[Fault]:
    trouble = _trouble(after)
    if trouble is not None and trouble != _trouble(before):
        times = streak.troubles[trouble] = [at for at in streak.troubles.get(trouble, ()) if now - at < FLAP_SECONDS]
        times.append(now)
        if len(times) > FLAPS:
            yield Rule.FLAPPING, f"Ready came back to {quoted(trouble)} {FLAPS} times with no edit in between"
    needless = _steady(before, "status") == _steady(after, "status")
    streak.needless = streak.needless + 1 if needless else 0
    if streak.needless >= NEEDLESS_WRITES:
        yield Rule.NEEDLESS_WRITES, f"{NEEDLESS_WRITES} status writes in a row changed only times or ids"
    no_news = all(_steady(before, "status", key) == _steady(after, "status", key) for key in ("conditions", "failure"))
    streak.at_rest = streak.at_rest + 1 if no_news and health(after).verdict != "progressing" else 0
    if streak.at_rest >= ENDLESS_WRITES and streak.needless < NEEDLESS_WRITES:
        yield Rule.ENDLESS_WRITES, f"{ENDLESS_WRITES} status writes in a row came with no edit and changed no condition"


def _trouble(obj: Object) -> str | None:
    """Return why `obj` is not ready. Under the contract, progress is no trouble: a child may well come and go."""
    ready = signal(obj, READY)
    if ready.holds is not False or (follows_contract(obj) and not value_at(obj, "status", "failure")):
        return None
    return ready.reason or "False"


def _steady(obj: Object, *path: str) -> str:
    return mask_volatile(msgspec.json.encode(value_at(obj, *path), order="sorted").decode())


def _is_stale_ready(obj: Object) -> bool:
    stamp = ready_generation(obj)
    return bool(signal(obj, READY).holds) and stamp is not None and stamp < _generation(obj)


def _generations(obj: Object) -> str:
    return f"generation {ready_generation(obj)}, with the object at {_generation(obj)}"


def _generation(obj: Object) -> int:
    return count_at(obj, "metadata", "generation")


def _uid(obj: Object) -> str:
    return text_at(obj, "metadata", "uid")
