"""The health of one child, judged with the code of `upwell why` (guarantee 2)."""

import logging
from dataclasses import replace
from functools import lru_cache
from typing import Any

from upwell.diagnose.sources.live import LiveSource
from upwell.diagnose.walk.scope import Scope
from upwell.diagnose.walk.walker import diagnose
from upwell.healthcheck import follows_contract, is_built_in
from upwell.healthcheck.verdict import Health, Options
from upwell.runtime.handler.conclusion import without_echo
from upwell.status.cause import Cause, ObjectRef

_LASTING_BLIND_SPOTS = frozenset({"Forbidden", "KindNotServed", "LimitReached", "NotFound", "Unavailable"})


class ChildHealth:
    """Judges the children of `parent`, whose failure so far is `standing`."""

    def __init__(self, parent: ObjectRef, source: LiveSource, standing: Cause | None, scope: Scope) -> None:
        self._scope = scope
        self._parent = parent
        self._source = source
        self._standing = standing

    def stands(self, failure: Cause | None) -> None:
        """Note the parent's failure at the end of its attempt, for the polls that follow."""
        self._standing = failure

    def needs_polling(self, obj: dict[str, Any], found: Health) -> bool:
        """Whether something below `obj` could fail, or recover, with no change to it that a watch would see."""
        return found.verdict not in ("ready", "unknown") and not follows_contract(obj)

    async def of(self, obj: dict[str, Any]) -> Health:
        """Return the health of `obj`, with the root causes below it."""
        own = self._scope.rules.judge(obj, Options(steady=True))
        if own.verdict == "ready":
            return own
        diagnosis = await diagnose(obj, self._source, scope=self._scope)
        # Below a custom kind the walk tries every kind, and refusals are to be expected.
        refusals = [unseen.message for unseen in diagnosis.unseen if unseen.reason == "Forbidden" and is_built_in(obj)]
        for refusal in refusals:
            _warn_once(f"a root cause may be missed: {refusal}")
        if diagnosis.failure is None:
            # A look that failed for a transient reason is no evidence that a failure has gone.
            blind = any(unseen.reason not in _LASTING_BLIND_SPOTS for unseen in diagnosis.unseen)
            nodes = self._standing.walk() if blind and self._standing and diagnosis.verdict == "progressing" else ()
            failure = next((node for node in nodes if node.object == diagnosis.object), None)
        else:
            failure = without_echo(diagnosis.failure, self._parent)
        if failure:
            root = failure.root_cause
            return Health("failing", root.reason, root.message, failure)
        if diagnosis.failure:
            return Health("progressing", "DependencyCycle", f"it waits for {self._parent}")
        note = f" (a failure below it would not be seen: {refusals[0]})" if refusals else ""
        return replace(own, verdict=diagnosis.verdict, message=own.message + note, failure=None)


@lru_cache(maxsize=256)
def _warn_once(message: str) -> None:
    logging.getLogger("upwell").warning("%s", message)
