"""What all attempts at one kind have in common."""

from dataclasses import dataclass

from upwell.runtime.cache.entry import Entry
from upwell.runtime.handler.run import Environment
from upwell.runtime.publish.sink import EventSink, Sink
from upwell.runtime.publish.status_sink import StatusSink
from upwell.runtime.publish.status_writer import StatusWriter
from upwell.runtime.reconcile.daemons import Daemons
from upwell.runtime.schedule.fights import Fights
from upwell.runtime.schedule.loops import Loops
from upwell.runtime.state.subject import Subject
from upwell.runtime.telemetry.metrics import ControllerMetrics


@dataclass(frozen=True, slots=True, kw_only=True)
class Shared(Environment):
    """The handler's environment, and the writers of status, finalizers and Events."""

    writer: StatusWriter
    metrics: ControllerMetrics
    loops: Loops
    fights: Fights
    daemons: Daemons | None

    def sink_for(self, subject: Subject, entry: Entry, notes: dict[type, object]) -> Sink:
        """Return where the outcome of an attempt at `entry` goes."""
        if self.reconciler.own_type is None:
            return EventSink(subject, entry.header.generation, self.recorder)
        projection = self.reconciler.projection
        return StatusSink(subject, entry, notes, writer=self.writer, projection=projection)
