"""The store and the schedule together, against a model of the API server, in random orders of delivery."""

from collections import deque

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from tests.runtime.pure.virtual import CONFIG_MAPS, Owners, raw, virtual_queue
from upwell.runtime.cache.queries import Selector
from upwell.runtime.cache.store import Store
from upwell.runtime.schedule.schedule import Schedule
from upwell.runtime.schedule.triggers import Inputs

NAMES = ("child", "read", "listed")
QUERIES = {"read": ("shop", "read"), "listed": Selector.of("shop", {"app": "web"})}
MOVES = [(move, name) for move in ("edit", "delete", "read", "read", "patch") for name in NAMES]
MOVES += [
    (move, None) for move in ("deliver", "deliver", "deliver", "answer", "answer", "begin", "end", "relist", "tick")
]


class Interleavings(RuleBasedStateMachine):
    """One object, which controls `child`, gets `read` and lists `listed`. Others edit and delete all three."""

    def __init__(self):
        super().__init__()
        self.version, self.server, self.edits = 1, {}, dict.fromkeys(NAMES, 0)
        self.edits_at = {}  # For each version: how many changes others had made to that object by then.
        self.events, self.in_flight = deque(), deque()
        self.queue = virtual_queue()
        self.schedule = Schedule(("shop", "w"), Inputs(1, 0), self.queue)
        self.store = Store(CONFIG_MAPS, Owners(w=self))
        self.seen, self.written, self.is_working = {}, {}, False
        self.relist()

    def related_changed(self, store, key, uid, version):
        self.schedule.related_changed(store, key, version)

    def stored(self, name):
        return raw(
            name,
            self.server[name],
            parent="w" if name == "child" else None,
            labels={"app": "web"} if name == "listed" else None,
        )

    def write(self, name, *, deleted=False):
        self.server[name] = self.version = self.version + 1
        self.edits_at[self.version] = self.edits[name]
        self.events.append((self.stored(name), deleted))

    def edit(self, name):
        self.edits[name] += 1
        self.write(name)

    def delete(self, name):
        if name in self.server:
            self.write(name, deleted=True)
            del self.server[name]

    def deliver(self):
        if self.events:
            event, deleted = self.events.popleft()
            self.store.watched(event, deleted=deleted)

    def relist(self):
        self.events.clear()
        self.store.begin_list()
        for name in self.server:
            self.store.listed(self.stored(name))
        self.store.end_list(self.version)

    def tick(self):
        self.queue.clock.advance(0.3)

    def begin(self):
        if not self.is_working:
            self.is_working, self.seen = True, {}
            self.schedule.begin_work()
            self.schedule.begin_attempt()

    def end(self):
        while self.in_flight:
            self.answer()
        if self.is_working:
            self.is_working = False
            self.schedule.end_work()

    def answer(self):
        if self.in_flight and next(request := self.in_flight.popleft(), False):
            self.in_flight.append(request)

    def send(self, request):
        if self.is_working and next(request, False):
            self.in_flight.append(request)

    def read(self, name):
        self.send(self.reading(name))

    def reading(self, name):
        if name in QUERIES and not (interest := self.store.watch(QUERIES[name], self)).loaded:
            with self.store.first_read(interest):
                keys = None
                while keys is None:
                    with self.store.loading() as load:
                        found = [self.stored(name)] if name in self.server else []
                        yield True
                    keys = self.store.loaded(load, found)
        entry = self.store.entries.get(("shop", name))
        assert entry is None or entry.version >= self.written.get(name, 0), "the cache is older than our own write"
        self.seen.setdefault(name, entry and self.edits_at[entry.version])

    def patch(self, name):
        self.send(self.patching(name))

    def patching(self, name):
        if name in self.server:
            self.write(name)
            reply = self.stored(name)
            yield True
            version = self.store.absorb(reply, guarded=False).version
            self.schedule.wrote(self.store, version)
            if self.store.entries.get(("shop", name)):
                self.written[name] = max(version, self.written.get(name, 0))

    @rule(moves=st.lists(st.sampled_from(MOVES), min_size=6, max_size=30))
    def interleave(self, moves):
        self.begin()
        for move, name in moves:
            getattr(self, move)(*filter(None, [name]))
        self.end()
        while self.events:
            self.deliver()
        self.queue.clock.advance(10)

        cached = {name: entry.version for (_, name), entry in self.store.entries.items()}
        assert cached.items() <= self.server.items(), "the cache has what the server has not"
        for name, edits in self.seen.items():
            assert cached.get(name) == self.server.get(name)
            is_current = edits == (self.edits[name] if name in self.server else None)
            assert is_current or self.schedule.due, f"a change of {name} woke nobody"

    @rule(
        moves=st.lists(st.sampled_from([move for move in MOVES if move[0] in ("read", "patch", "deliver", "answer")]))
    )
    def own_writes_alone_wake_nobody(self, moves):
        self.interleave(moves)
        assert not self.schedule.due


TestInterleavings = Interleavings.TestCase
TestInterleavings.settings = settings(max_examples=100, stateful_step_count=25)
