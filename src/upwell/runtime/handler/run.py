"""The state of one run of a handler: `Context` adds to it, and the attempt reads it when the handler has ended."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from upwell.diagnose.sources.live import LiveSource
from upwell.runtime.cache.entry import Header
from upwell.runtime.cache.feed import Feed
from upwell.runtime.cache.feeds import Cache
from upwell.runtime.declare.reconciler import Reconciler
from upwell.runtime.handler.child_health import ChildHealth
from upwell.runtime.handler.children.apply import Children
from upwell.runtime.handler.children.contributions import Contributions
from upwell.runtime.handler.children.jobs import Jobs
from upwell.runtime.handler.children.ledger import Ledger
from upwell.runtime.handler.children.prune import Pruner
from upwell.runtime.handler.host import Host
from upwell.runtime.handler.judge import Judge
from upwell.runtime.handler.reads import Reads
from upwell.runtime.handler.steps import Steps
from upwell.runtime.publish.events import Recorder
from upwell.runtime.publish.patcher import Patcher
from upwell.runtime.publish.sink import Sink
from upwell.runtime.state.subject import Subject, Subjects
from upwell.status.cause import ObjectRef


@dataclass(frozen=True, slots=True, kw_only=True)
class Environment:
    """What all runs of one kind's handlers have in common."""

    reconciler: Reconciler
    cache: Cache
    feed: Feed
    patcher: Patcher
    subjects: Subjects
    source: LiveSource
    recorder: Recorder
    host: Host


class Run:
    """Lives as long as its attempt."""

    def __init__(
        self,
        environment: Environment,
        subject: Subject,
        header: Header,
        sink: Sink,
        notes: dict[type, object],
        *,
        task_name: str,
    ) -> None:
        cache, reconciler = environment.cache, environment.reconciler
        self.environment = environment
        self.subject = subject
        self.header = header
        """Of the version that the handler was given."""
        self.sink = sink
        self.notes = notes
        self.task_name = task_name
        self.own_writes = subject.schedule.own_writes
        self.reads = Reads(subject, cache, reconciler.rights)
        self.children = Children(subject, cache, reconciler, self.reads, environment.recorder)
        was_ready = sink.says_ready and not sink.is_outdated
        self._health = ChildHealth(subject.ref, environment.source, sink.failure, reconciler.scope, was_ready=was_ready)
        self.judge = Judge(subject, environment.subjects, cache, self.reads, self._health, manager=reconciler.operator)
        self.steps = Steps()
        self.ended = False
        self.wake_after: list[float] = []
        self.threads: dict[asyncio.Future[Any], str] = {}
        """Each blocking call, with the name of its function."""
        self.gathering: dict[int, Sequence[asyncio.Future[Any]]] = {}
        """The tasks of each `ctx.gather` that has not come to its end."""
        self.unpruned: list[ObjectRef] = []
        """What `ctx.prune` has kept, because a child is not ready."""

    @cached_property
    def contributions(self) -> Contributions:
        shared = self.environment
        return Contributions(self.subject, shared.cache, shared.reconciler, self.reads, shared.recorder, self._ledger)

    @cached_property
    def jobs(self) -> Jobs:
        cache, reconciler = self.environment.cache, self.environment.reconciler
        return Jobs(self.subject, cache, reconciler, self.reads, self.children, self._health, self._ledger)

    @cached_property
    def _ledger(self) -> Ledger:
        shared = self.environment
        return Ledger(self.subject, shared.feed.store, shared.patcher, shared.reconciler)

    @property
    def has_record(self) -> bool:
        """Whether the object had Jobs or contributions when this run began."""
        header, reconciler = self.header, self.environment.reconciler
        is_held = reconciler.cleanup_finalizer in (header.finalizers or ())
        return is_held or reconciler.record_annotation in (header.annotations or ())

    async def clean_up(self) -> None:
        """Undo what the handler, which has returned, no longer asks for. After a deletion that is everything."""
        if self.header.deletion_timestamp:
            await self.jobs.settle(release_all=True)
            await self.contributions.withdraw(keep_wanted=False)
        elif self.has_record:
            await self.jobs.forget_the_rest()
            await self.contributions.withdraw(keep_wanted=True)

    async def prune(self, *, wait: bool) -> None:
        """Delete the children that this run has not applied; with `wait`, only if the others are ready."""
        cache, reconciler, recorder = self.environment.cache, self.environment.reconciler, self.environment.recorder
        pruner = Pruner(self.subject, self.header, cache, reconciler, self.reads, recorder)
        if wait and not all(child.is_ready for child in self.judge.counted):
            self.unpruned = await pruner.pending(self.children.wanted)
        else:
            self.unpruned = []
            await pruner.prune(self.children.wanted)

    def step_passed(self, name: str) -> None:
        """Clear the standing failure, if it is this step's and cannot come back in this run."""
        failure = self.sink.failure
        if self.ended or failure is None or failure.step != name:
            return
        if not self.steps.may_fail_again(failure, self.judge.counted):
            self.sink.clear_early()

    def end(self) -> None:
        """Refuse further calls, and stop following what only earlier runs have read."""
        self.ended = True
        self.subject.subscriptions.replace(self.subject, self.reads.queries)
