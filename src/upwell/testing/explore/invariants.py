"""What must never happen. Each rule looks at one version or one write, as it passes, so no clock is involved."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from upwell.diagnose.lint.checker import Checker
from upwell.diagnose.lint.rules import Rule
from upwell.healthcheck import follows_contract, health
from upwell.objects.fields import Object, map_at, maps_at, text_at
from upwell.runtime.cache.entry import DIGEST_ANNOTATION
from upwell.runtime.telemetry.logs import RedactingFormatter
from upwell.testing.explore.attempts import Attempt
from upwell.testing.explore.fields import leaves_of
from upwell.testing.explore.record import Key, content_of, is_terminating, owners_of, revision, uid
from upwell.testing.explore.rules import Breach
from upwell.testing.explore.traffic import Write
from upwell.testing.explore.world import Process, World

HOT_LOOP_WRITES = 40
"""So many changes of one object by the operator, with no disturbance in between, are a loop."""

_CAUSED_BY_THE_SEARCH = (Rule.FLAPPING, Rule.ENDLESS_WRITES)  # These count on children that change seldom.


class Invariants:
    """Listens to a world, and collects breaches."""

    def __init__(self, world: World, log: list[str]) -> None:
        self._world = world
        self._log = log
        self._lines_read = len(log)
        self._lint = Checker(grace=math.inf)
        self._breaches: list[Breach] = []
        self._changes: Counter[Key] = Counter()
        self._written: set[int] = set()
        self._overwrites: dict[int, Breach] = {}
        """The versions that change a field which is left to others. Each is a breach if an operator wrote it."""
        self._ended_jobs: dict[tuple[Key, str], str] = {}
        self.pruned: list[tuple[Attempt, Key]] = []
        """The deletions by the operator under test, in this step, that need an Event."""
        world.record.on_version = self._see_version
        world.on_process = lambda process: process.traffic.listeners.append(partial(self._see_write, process))

    def disturbed(self) -> None:
        self._changes.clear()
        self.pruned.clear()

    def breaches(self) -> Iterator[Breach]:
        for line in self._log[self._lines_read :]:
            self._check_text(line, "a log line", set().union(*self._world.main.attempts.secrets.values()))
        self._lines_read = len(self._log)
        yield from self._breaches
        yield from (breach for version, breach in self._overwrites.items() if version in self._written)
        for breach in self._lint.breaches:
            if breach.rule not in _CAUSED_BY_THE_SEARCH:
                yield Breach(str(breach.rule), f"{breach.object}: {breach.detail}")
        for key, count in self._changes.items():
            if count > HOT_LOOP_WRITES and not any(map(reports_loop, self._world.parents().values())):
                yield Breach(
                    "hot-loop", f"the operator changed {key} {count} times in a row, and no status names a loop"
                )

    def _see_version(self, key: Key, before: Object | None, obj: Object) -> None:
        world = self._world
        if before and (adopters := (owners_of(obj) - owners_of(before)) & world.orphaning.keys()):
            parent = next(each for each in maps_at(obj, "metadata", "ownerReferences") if each["uid"] in adopters)
            detail = f"{key} was orphaned by {parent['kind']}/{parent['name']}, and got its owner reference back"
            self._breaches.append(Breach("readopted", f"{detail}, so the garbage collector will delete it"))
        if world.processes and key in world.main.attempts.jobs:
            self._check_job(key, obj)
        if world.processes and before:
            self._check_left_fields(key, before, obj)
        if world.has_status.get(key[:2]) and follows_contract(obj) and world.processes:
            self._lint.see(obj, at=0, listed=before is None, judged=before is not None)
            holders = [*maps_at(obj, "status", "conditions"), map_at(obj, "status", "failure")]
            for holder in holders:
                holders.extend(maps_at(holder, "causes"))
                self._check_text(text_at(holder, "message"), f"the status of {key}", self._secrets_of(uid(obj)))

    def _see_write(self, process: Process, write: Write) -> None:
        request, key = write.request, self._world.record.key_of(write.request)
        if request.resource == "events":
            about = map_at(write.answer, "regarding")
            where = f"an Event about {about.get('kind')}/{about.get('name')}"
            self._check_text(text_at(write.answer, "note"), where, self._secrets_of(text_at(about, "uid")))
            return
        if request.verb == "delete":
            self._check_deletion(process, key, write)
        elif request.subresource == "status":
            self._check_copies(process, key, write)
        if request.verb == "delete" or write.revision not in self._written:
            self._written.add(write.revision)
            self._changes[key] += 1

    def _check_job(self, key: Key, job: Object) -> None:
        run = key, text_at(job, "metadata", "annotations", DIGEST_ANNOTATION)
        holding = {each.get("type") for each in maps_at(job, "status", "conditions") if each.get("status") == "True"}
        # A Job that ends while its parent is not selected leaves no result.
        if self._ended_jobs.get(run, uid(job)) != uid(job) and not any(map(self._world.has_left, owners_of(job))):
            self._breaches.append(Breach("job-repeated", f"{key} had ended, and was run again with the same manifest"))
        elif holding & {"Complete", "Failed"} and not is_terminating(job):
            self._ended_jobs[run] = uid(job)

    def _check_left_fields(self, key: Key, before: Object, obj: Object) -> None:
        children = self._world.main.attempts.children
        for applied in filter(None, (children.get((parent, key)) for parent in owners_of(before))):
            if applied.options.get("leave"):
                now = leaves_of(obj)
                for pointer, value in leaves_of(before).items():
                    if now.get(pointer) != value and applied.leaves_to_others(pointer):
                        detail = f"the operator changed {pointer} of {key}, which it was to leave to others"
                        self._overwrites[revision(obj)] = Breach("overwritten", detail)

    def _check_deletion(self, process: Process, key: Key, write: Write) -> None:
        attempts = process.attempts
        running = (attempt for attempt in attempts.running if attempt.began <= write.request.arrived)
        deleters = [attempt for attempt in running if attempt.pruning or key in attempt.replacing]
        if not deleters or key in attempts.deleted_by_handlers:
            return
        # The answer is the object, or a Status that has its uid.
        victim = uid(write.answer) or text_at(write.answer, "details", "uid")
        marks = [str(each["metadata"]) for each in self._world.record.versions.values() if uid(each) == victim]
        ours = (each for each in deleters if not marks or any(uid(each.obj) in mark for mark in marks))
        owner = next((each for each in ours if (uid(each.obj), key) in attempts.children), None)
        if owner is None:
            problem = f"it never applied that for {deleters[0].key}"
        elif not is_terminating(owner.obj):
            is_wanted = key in {*owner.applied, *owner.jobs} - owner.replacing
            problem = "that very attempt had applied it" if is_wanted else ""
            if process is self._world.main:
                self.pruned.append((owner, key))
        elif attempts.started < self._world.orphaning.get(uid(owner.obj), 0):
            problem = f"{owner.key} was deleted with --cascade=orphan"
        else:
            is_owned = attempts.children[uid(owner.obj), key].options.get("owned", True)
            problem = "" if is_owned else f"it was applied with owned=False, to outlive {owner.key}"
        if problem:
            detail = f"the operator {process.name} deleted {key}, though {problem}"
            self._breaches.append(Breach("wrong-deletion", detail))

    def _check_copies(self, process: Process, key: Key, write: Write) -> None:
        attempt, versions = process.attempts.latest.get(key), self._world.record.versions
        if not attempt or not attempt.ended or attempt.error or attempt.ended > write.request.arrived:
            return
        if uid(write.answer) == uid(attempt.obj) and health(write.answer).verdict == "ready":
            for child, version in attempt.counted.items():
                if version in versions and self._world.is_unready(versions[version]):
                    detail = f"{key} became Ready from an attempt whose copy of {child} was not ready yet"
                    self._breaches.append(Breach("stale-copy", f"{detail}, so what it took from that copy is stale"))

    def _secrets_of(self, uid: str) -> set[str]:
        return self._world.main.attempts.secrets.get(uid, set()) if self._world.processes else set()

    def _check_text(self, text: str, where: str, secrets: set[str]) -> None:
        for secret in secrets:
            if secret in text and not self._is_public(secret):
                shown = text.replace(secret, "<THE VALUE>")
                line = next(line for line in shown.splitlines() if "<THE VALUE>" in line)
                self._breaches.append(Breach("leaked-secret", f"{where} holds a secret value: {line.strip()}"))

    def _is_public(self, value: str) -> bool:
        """A Secret may also hold what anyone can read elsewhere, such as a host's name."""
        others = ((key, obj) for key, obj in self._world.record.objects.items() if key.kind != "Secret")
        return any(value in f"{key} {key.namespace} {content_of(obj)}" for key, obj in others)


def reports_loop(obj: Object) -> bool:
    """Whether the runtime has noticed that `obj` is in a loop. It then puts attempts off, so all else may lag."""
    failure = health(obj).failure
    return failure is not None and any(node.reason == "ReconcileLoop" for node in failure.walk())


@contextmanager
def captured_log() -> Iterator[list[str]]:
    """Yield a list that gets each log record as `upwell run` would print it. The runtime's own go nowhere else."""
    lines: list[str] = []

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            lines.append(self.format(record))

    handler, ours = Handler(), logging.getLogger("upwell")
    handler.setFormatter(RedactingFormatter())
    propagates, ours.propagate = ours.propagate, False
    for logger in (logging.root, ours):
        logger.addHandler(handler)
    try:
        yield lines
    finally:
        ours.propagate = propagates
        for logger in (logging.root, ours):
            logger.removeHandler(handler)
