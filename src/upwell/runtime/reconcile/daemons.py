"""`@operator.daemon`: one task for each object, whose exceptions are part of that object's failure."""

import asyncio
import contextvars
import time
from contextlib import suppress
from functools import reduce
from typing import Any

from msgspec.structs import replace

from upwell.runtime.cache.entry import Entry, Header, Key
from upwell.runtime.cache.store import Store
from upwell.runtime.declare.reconciler import Daemon
from upwell.runtime.handler.decoding import whole
from upwell.runtime.handler.run import Environment
from upwell.runtime.publish.wording import status_invalid, together
from upwell.runtime.reconcile.daemon_context import DaemonContext, DaemonRun
from upwell.runtime.reconcile.leftovers import PATIENCE, STILL_RUNNING
from upwell.runtime.schedule.backoff import asked_after_failure, backoff_delay
from upwell.runtime.schedule.loops import QUIET, RECONCILE_LOOP
from upwell.runtime.schedule.queue import Priority
from upwell.runtime.schedule.triggers import content_of
from upwell.runtime.state.subject import Subject
from upwell.runtime.telemetry import logs
from upwell.runtime.telemetry.loop_monitor import HANDLER_TASK
from upwell.status.capture import cause_of, unexpected_in, waiting_in
from upwell.status.cause import Cause
from upwell.status.outcome import Outcome, fingerprint
from upwell.status.raised import Failure

# A daemon that has failed must stay up for twice as long as it did then, within these bounds, to have recovered.
_SHORTEST_PROOF = 2.0
_LONGEST_PROOF = 60.0
_RESTART_DELAY = 0.1  # Edits in quick succession make one restart, and a daemon's own gets its reply.
_MOST_SELF_RESTARTS = 8


class Daemons:
    """Those of the objects in one store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._keepers: dict[Key, list[_Keeper]] = {}

    def start(self, environment: Environment, subject: Subject, standing: Cause | None) -> None:
        """Start the object's daemons, unless they have been. A `standing` failure of theirs has yet to clear."""
        earlier, entry = self._keepers.get(subject.key, []), self._store.entries.get(subject.key)
        if (earlier and earlier[0].subject is subject) or subject.gone or not entry or entry.header.deletion_timestamp:
            return
        predecessors = [keeper.task for keeper in earlier]
        self._keepers[subject.key] = [
            _Keeper(daemon, environment, self._store, subject, predecessors, standing)
            for daemon in environment.reconciler.daemons
        ]

    def object_changed(self, header: Header, entry: Entry) -> None:
        """Restart the daemons of a new generation, and stop those of an object that is being deleted."""
        if header.deletion_timestamp:
            self.stop(header.key)
        for keeper in self._keepers.get(header.key, ()):
            keeper.object_changed(_generation(header, entry))

    def outcome(self, subject: Subject) -> Outcome:
        """Return what the object's daemons add to the outcome of an attempt."""
        keepers = [keeper for keeper in self._keepers.get(subject.key, ()) if not keeper.is_stopped]
        failures = [keeper.outcome.failure for keeper in keepers if keeper.outcome.failure]
        waiting = next((keeper.outcome.waiting for keeper in keepers if keeper.outcome.waiting), None)
        return Outcome(failure=reduce(together, failures) if failures else None, waiting=waiting)

    def stop(self, key: Key) -> None:
        """Cancel the object's daemons."""
        keepers = self._keepers.get(key, [])
        for keeper in keepers:
            if not keeper.is_stopped:
                keeper.stop()
                keeper.task.add_done_callback(lambda _: self._forget(key, keepers))

    async def stopped(self, key: Key) -> None:
        """Wait until the cancelled daemons of an object have ended, or raise the failure that one has not."""
        if keepers := {keeper.task: keeper for keeper in self._keepers.get(key, ())}:
            for task in (await asyncio.wait(keepers, timeout=PATIENCE))[1]:
                raise Failure.from_cause(keepers[task].still_running())

    async def close(self, grace: float) -> None:
        """Give all that are cancelled `grace` seconds to end."""
        if tasks := [keeper.task for keepers in self._keepers.values() for keeper in keepers]:
            for task in (await asyncio.wait(tasks, timeout=grace))[1]:
                task.cancel()

    def _forget(self, key: Key, keepers: "list[_Keeper]") -> None:
        if self._keepers.get(key) is keepers and all(keeper.task.done() for keeper in keepers):
            del self._keepers[key]


class _Keeper:
    """Runs one daemon of one object again and again, and never twice at once."""

    def __init__(
        self,
        daemon: Daemon,
        environment: Environment,
        store: Store,
        subject: Subject,
        predecessors: list[asyncio.Task[None]],
        standing: Cause | None,
    ) -> None:
        self.subject = subject
        self.is_stopped = False
        self._daemon = daemon
        self._environment = environment
        self._store = store
        self._step = f"daemon {daemon.__name__}"
        own = (node for node in standing.walk() if node.step == self._step) if standing else iter(())
        self.outcome = Outcome(failure=next(own, None))
        entry = store.entries[subject.key]
        self._generation = _generation(entry.header, entry)
        self._changed = asyncio.Event()
        self._is_outdated = False
        self._failures = self._self_restarts = 0
        self._proof = _SHORTEST_PROOF
        self._running: asyncio.Task[BaseException | None] | None = None
        self.task = asyncio.create_task(self._keep(predecessors), context=contextvars.Context())

    def object_changed(self, generation: int) -> None:
        if generation == self._generation or self.is_stopped:
            return
        self._generation, self._is_outdated, self._failures = generation, True, 0
        failure = self.outcome.failure
        if failure and failure.reason not in (RECONCILE_LOOP, STILL_RUNNING):  # It was about the last generation.
            self.outcome = Outcome(waiting=self._cause("DaemonStarting", "has yet to stay up after its failure"))
        self._changed.set()

    def stop(self) -> None:
        self.is_stopped = True
        self._changed.set()

    def still_running(self) -> Cause:
        return self._cause(STILL_RUNNING, "was cancelled, and has not ended; a restart of the operator ends it")

    async def _keep(self, predecessors: list[asyncio.Task[None]]) -> None:
        logs.current_subject.set(self.subject)
        logs.current_step.set(self._step)
        await self._outlast(predecessors)
        while not self.is_stopped:
            delay = await self._run()
            if self._self_restarts >= _MOST_SELF_RESTARTS:
                self._is_outdated = False
                self._report(
                    Outcome(failure=self._cause(RECONCILE_LOOP, "keeps editing its object, which restarts it"))
                )
                delay = backoff_delay(
                    self._self_restarts - _MOST_SELF_RESTARTS + 1, *self._environment.reconciler.backoff
                )
            await self._pause(delay)

    async def _run(self) -> float | None:
        """Run the daemon until it ends or must. Return the seconds to its next start, None for the next generation."""
        self._is_outdated = False
        entry, kind = self._store.entries[self.subject.key], self._environment.reconciler.kind
        try:
            obj = whole(self._store, entry, dict if isinstance(kind, str) else kind)
        except Exception:  # The attempt reports that.
            return None
        if self.subject.ref.kind == "Secret":
            self.subject.learn_secrets(self._store.decode(entry))
        name = f"{HANDLER_TASK}{self._daemon.__name__}, on {self.subject},"
        run, began = DaemonRun(self._environment, self.subject, entry.header, name), time.monotonic()
        task = self._running = asyncio.create_task(self._call(obj, run), name=name)
        task.add_done_callback(lambda _: self._changed.set())
        try:
            if not await self._pause(self._proof):
                self._failures = 0
                self._report(Outcome())
                await self._pause(None)
            if self._is_outdated and not task.done():
                await asyncio.wait([task], timeout=_RESTART_DELAY)
            lasted, was_cancelled = time.monotonic() - began, task.cancel()
            await self._outlast([task])
            await self._outlast(list(run.threads))
        finally:
            self._running = None
            task.cancel()
            run.end()
        error = None if task.cancelled() else task.result()
        is_quick_restart = self._is_outdated and lasted < QUIET
        self._self_restarts = self._self_restarts + run.edits.of_itself if is_quick_restart else 0
        if not (was_cancelled or self._is_outdated or self.is_stopped):
            return self._ended(error, lasted)
        if error and not isinstance(error, asyncio.CancelledError):
            logs.warning(self.subject, f"the {self._step} failed as it was stopped", error)
        return 0

    async def _call(self, obj: object, run: DaemonRun) -> BaseException | None:
        try:
            await self._daemon(obj, DaemonContext(run))
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            return error
        return None

    def _ended(self, error: BaseException | None, lasted: float) -> float | None:
        if error is None:
            self._report(Outcome())
            return None
        self._failures += 1
        self._proof = min(max(2 * lasted, _SHORTEST_PROOF), _LONGEST_PROOF)
        backoff, wait = backoff_delay(self._failures, *self._environment.reconciler.backoff), waiting_in(error)
        if wait:
            waiting = Cause(reason=str(wait.reason), message=str(wait.message), terminal=False, step=self._step)
            self._report(Outcome(waiting=waiting))
        else:
            try:
                failure = replace(cause_of(error), step=self._step)
                self._report(Outcome(failure=failure), unexpected_in(error))
            except Exception as invalid:  # Such as a malformed `Cause`.
                self._report(Outcome(failure=(failure := status_invalid(invalid))), invalid)
            if failure.terminal:
                return None
        asked = wait.after if wait else error.after if isinstance(error, Failure) else None
        return backoff if asked is None else asked_after_failure(asked, self._failures, backoff)

    def _report(self, outcome: Outcome, unexpected: BaseException | None = None) -> None:
        before = self.outcome
        is_new = any(
            fingerprint(now) != fingerprint(then)
            for now, then in ((outcome.failure, before.failure), (outcome.waiting, before.waiting))
        )
        self.outcome = outcome
        if is_new and not self.is_stopped:
            if unexpected:
                logs.warning(self.subject, f"the {self._step} failed", unexpected)
            self.subject.schedule.wake(Priority.RELATED_CHANGE)
            self.subject.doubt()

    async def _pause(self, seconds: float | None) -> bool:
        """Wait for a new generation, a stop or the end of the run, and return whether one came in time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not (self._is_outdated or self.is_stopped or (self._running and self._running.done())):
                    self._changed.clear()
                    await self._changed.wait()
                return True
        return False

    async def _outlast(self, work: list[asyncio.Future[Any]] | list[asyncio.Task[Any]]) -> None:
        if work and (await asyncio.wait(work, timeout=PATIENCE))[1]:
            self._report(Outcome(failure=self.still_running()))
            await asyncio.wait(work)

    def _cause(self, reason: str, predicate: str) -> Cause:
        return Cause(reason=reason, message=f"the {self._step} {predicate}", terminal=False, step=self._step)


def _generation(header: Header, entry: Entry) -> int:
    return header.generation or content_of(entry)
