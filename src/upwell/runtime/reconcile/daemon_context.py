"""The `Context` of a daemon: an attempt's, for as far as that makes sense without an end."""

from typing import Any, NoReturn

from upwell.runtime.cache.entry import Entry, Header, Key
from upwell.runtime.cache.feed import Feed
from upwell.runtime.cache.field_index import Where
from upwell.runtime.cache.queries import Query
from upwell.runtime.cache.store import Store
from upwell.runtime.handler.context import Context
from upwell.runtime.handler.reads import Reads
from upwell.runtime.handler.run import Environment, Run
from upwell.runtime.publish.sink import EventSink
from upwell.runtime.schedule.own_writes import OwnWrites, Write
from upwell.runtime.state.subject import Subject
from upwell.status.raised import Stalled, checked_delay

_OFFERED = frozenset(
    {"api", "event", "gather", "get", "list", "memory", "options", "redact", "redacted", "run_blocking", "service"}
)
_MOST_QUERIES = 256


class DaemonRun(Run):
    """One run of a daemon. It may last for months, so it keeps nothing for each call."""

    def __init__(self, environment: Environment, subject: Subject, header: Header, task_name: str) -> None:
        sink = EventSink(subject, header.generation, environment.recorder)
        super().__init__(environment, subject, header, sink, {}, task_name=task_name)
        self.reads = self._reads = _RecentReads(subject, environment.cache, environment.reconciler.rights)
        self.own_writes = self.edits = _Edits(subject)

    def end(self) -> None:
        self.ended = True
        self._reads.release(keep=0)


class DaemonContext:
    """Passes on the calls that a daemon may make. Children and status have one author: the reconcile handler."""

    def __init__(self, run: DaemonRun) -> None:
        self._run = run
        self._context = Context(run)

    def __getattr__(self, name: str) -> Any:
        if name not in _OFFERED:
            self._refuse(name)
        for call in [call for call in self._run.threads if call.done()]:
            del self._run.threads[call]
        return getattr(self._context, name)

    def wake_after(self, seconds: float) -> None:
        """Have the reconcile handler run in at most `seconds` from now."""
        self._run.subject.schedule.wake_for_daemon(checked_delay(seconds))

    def _refuse(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(Context, name):
            raise AttributeError(f"'Context' object has no attribute {name!r}")
        message = f"a daemon has no ctx.{name}; use it in the reconcile handler, which ctx.wake_after(0) runs"
        raise Stalled("NotInDaemon", message)


class _Edits(OwnWrites):
    """Notes only whether the daemon has written its own object. Its writes wake others like anyone's."""

    def __init__(self, subject: Subject) -> None:
        super().__init__()
        self.of_itself = False
        self._ref = subject.ref

    def add(self, store: Store, version: int) -> None:
        pass

    def record(self, write: Write) -> None:
        store, key = write.target
        self.of_itself |= store.ref(key) == self._ref


class _RecentReads(Reads):
    """Keeps the answers to the latest queries in the cache. Their changes wake nobody."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._reader = self
        self._recent: dict[tuple[Store, Query | Where], None] = {}
        self._loading = 0

    def related_changed(self, store: Store, key: Key, uid: str, version: int) -> None:
        pass

    def saw(self, store: Store, key: Key, entry: Entry) -> Entry:
        return entry

    async def follow(self, feed: Feed, query: Query) -> set[Key]:
        if not self._loading:  # A query that is being loaded must stay.
            self.release(keep=_MOST_QUERIES)
        self._loading += 1
        try:
            return await super().follow(feed, query)
        finally:
            self._loading -= 1

    def release(self, *, keep: int) -> None:
        self._listed.clear()
        while len(self._recent) > keep:
            store, query = oldest = next(iter(self._recent))
            del self._recent[oldest]
            store.release(query, self)

    def _subscribe(self, store: Store, query: Query | Where) -> None:
        self._recent.pop((store, query), None)
        self._recent[store, query] = None
