"""The health of one child, judged with the code of `upwell why` (guarantee 2)."""

import logging
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from upwell.diagnose.diagnosis import top_of
from upwell.diagnose.evidence.ready_workloads import hides_restarts, keeps_pods_running
from upwell.diagnose.sources.live import LiveSource
from upwell.diagnose.walk.scope import Scope
from upwell.diagnose.walk.walker import diagnose
from upwell.healthcheck import follows_contract, is_built_in
from upwell.healthcheck.verdict import Flag, Health, Options
from upwell.runtime.handler.conclusion import without_echo
from upwell.status.cause import Cause, ObjectRef

_LASTING_BLIND_SPOTS = frozenset({"Forbidden", "KindNotServed", "LimitReached", "NotFound", "Unavailable"})


class ChildHealth:
    """Judges the children of `parent`, whose failure so far is `standing`."""

    def __init__(
        self, parent: ObjectRef, source: LiveSource, standing: Cause | None, scope: Scope, *, was_ready: bool
    ) -> None:
        self._was_ready = was_ready
        self._scope = scope
        self._parent = parent
        self._source = source
        self._standing = standing

    def stands(self, failure: Cause | None) -> None:
        """Note the parent's failure at the end of its attempt, for the polls that follow."""
        self._standing = failure

    def last_failure_of(self, child: ObjectRef) -> Cause | None:
        """Return the part of the standing failure that is about `child`."""
        return next((node for node in self._standing.walk() if node.object == child), None) if self._standing else None

    def needs_polling(self, obj: dict[str, Any], found: Health) -> bool:
        """Whether something below `obj` could fail, or recover, with no change to it that a watch would see."""
        if found.verdict == "ready":
            return keeps_pods_running(obj) and hides_restarts(obj)
        return found.verdict != "unknown" and not follows_contract(obj)

    async def of(self, obj: dict[str, Any]) -> Health:
        """Return the health of `obj`, with the root causes below it."""
        own = self._scope.rules.judge(obj, Options(steady=True, now=datetime.now(UTC)))
        # A workload is ready between the crashes of its pods. So a parent never becomes ready without a look at
        # them, and one that is ready is spared that look if the next crash will change the workload, and wake it.
        if own.verdict == "ready" and not (keeps_pods_running(obj) and (not self._was_ready or hides_restarts(obj))):
            return own
        # `ready` usually ends the polls, so it must not rest on a list of pods that an earlier look has left.
        source = LiveSource(self._source.client) if own.verdict == "ready" else self._source
        diagnosis = await diagnose(obj, source, scope=self._scope)
        # Below a custom kind the walk tries every kind, and refusals are to be expected.
        refusals = [unseen.message for unseen in diagnosis.unseen if unseen.reason == "Forbidden" and is_built_in(obj)]
        for refusal in refusals:
            _warn_once(f"a root cause may be missed: {refusal}")
        if diagnosis.failure is None:
            # A look that failed for a transient reason is no evidence that a failure has gone.
            blind = any(unseen.reason not in _LASTING_BLIND_SPOTS for unseen in diagnosis.unseen)
            may_stand = blind and (diagnosis.verdict == "progressing" or own.verdict == "ready")
            failure = self.last_failure_of(diagnosis.object) if may_stand else None
        else:
            failure = without_echo(diagnosis.failure, self._parent)
        if failure:
            root = failure.root_cause
            return Health("failing", root.reason, root.message, failure)
        if diagnosis.failure:
            return Health("progressing", "DependencyCycle", f"it waits for {self._parent}")
        top = top_of(diagnosis)
        if top.verdict == "ready":
            return Health("ready")
        note = f" (a failure below it would not be seen: {refusals[0]})" if refusals else ""
        if Flag.NO_STATUS in top.flags and not is_built_in(obj):
            note += f"; if a {top.object.kind} never gets one, give it a rule in Operator(rules=) or pass judge=False"
        return Health(diagnosis.verdict, top.reason, top.message + note)


@lru_cache(maxsize=256)
def _warn_once(message: str) -> None:
    logging.getLogger("upwell").warning("%s", message)
