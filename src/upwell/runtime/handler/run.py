"""The state of one run of a handler: `Context` adds to it, and the attempt reads it when the handler has ended."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from upwell.diagnose.sources.live import LiveSource
from upwell.runtime.cache.entry import Header
from upwell.runtime.cache.feeds import Cache
from upwell.runtime.declare.reconciler import Reconciler
from upwell.runtime.handler.child_health import ChildHealth
from upwell.runtime.handler.children.apply import Children
from upwell.runtime.handler.children.prune import Pruner
from upwell.runtime.handler.host import Host
from upwell.runtime.handler.judge import Judge
from upwell.runtime.handler.reads import Reads
from upwell.runtime.handler.steps import Steps
from upwell.runtime.publish.events import Recorder
from upwell.runtime.publish.sink import Sink
from upwell.runtime.state.subject import Subject, Subjects


@dataclass(frozen=True, slots=True, kw_only=True)
class Environment:
    """What all runs of one kind's handlers have in common."""

    reconciler: Reconciler
    cache: Cache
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
        self.children = Children(subject, cache, reconciler, self.reads)
        self.judge = Judge(
            subject,
            environment.subjects,
            cache,
            self.reads,
            ChildHealth(
                subject.ref,
                environment.source,
                sink.failure,
                reconciler.scope,
                was_ready=sink.says_ready and not sink.is_outdated,
            ),
            manager=reconciler.operator,
        )
        self.steps = Steps()
        self.ended = False
        self.wake_after: list[float] = []
        self.threads: dict[asyncio.Future[Any], str] = {}
        """Each blocking call, with the name of its function."""
        self.gathering: dict[int, Sequence[asyncio.Future[Any]]] = {}
        """The tasks of each `ctx.gather` that has not come to its end."""

    async def prune(self) -> None:
        """Delete the children that this run has not applied."""
        cache, reconciler, recorder = self.environment.cache, self.environment.reconciler, self.environment.recorder
        await Pruner(self.subject, self.header, cache, reconciler, self.reads, recorder).prune(self.children.wanted)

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
