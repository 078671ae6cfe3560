"""What must come true after each step. Each function yields the breaches that stand now, which may yet go."""

import asyncio
import time
from collections.abc import AsyncGenerator, Iterator

import msgspec

from upwell.healthcheck import health
from upwell.kube import ApiError
from upwell.objects.fields import Object, count_at, int_at, map_at, maps_at, text_at, texts_at, value_at
from upwell.status.capture import waiting_in
from upwell.status.cause import Cause
from upwell.status.raised import Failure
from upwell.status.text import ELLIPSIS
from upwell.testing.explore.attempts import Applied, Attempt, Listing
from upwell.testing.explore.fields import leaves_of
from upwell.testing.explore.invariants import reports_loop
from upwell.testing.explore.leftovers import leftovers
from upwell.testing.explore.record import Key, is_same_generation, is_terminating, revision, uid
from upwell.testing.explore.rules import Breach
from upwell.testing.explore.world import World
from upwell.testing.proxy import REFUSAL

# The runtime says these of an object that it cannot decode or write, whatever its handler does.
_UNUSABLE = ("SpecInvalid", "StatusInvalid", "StatusRefused", "TooDeep")
_PROOF = 60.0


def false_readiness(world: World) -> Iterator[tuple[Key, Breach]]:
    """Ready must leave even while attempts hang, or the operator cannot see a child."""
    for key, obj in world.parents().items():
        attempt = world.main.attempts.finished.get(key)
        if not attempt or uid(attempt.obj) != uid(obj) or not _is_ready(world, key, obj):
            continue
        if is_terminating(obj):
            yield key, Breach("falsely-ready", f"{key} says Ready=True while it is being deleted")
        for child in attempt.counted:
            if world.is_unready(live := world.record.objects.get(child)):
                yield key, Breach("falsely-ready", f"{key} says Ready=True, though {child} {_state(live)}")


async def divergence(world: World) -> AsyncGenerator[Breach]:
    """Yield the ways in which the cluster is not yet as the guarantees promise."""
    for _, breach in false_readiness(world):
        yield breach
    for breach in leftovers(world):
        yield breach
    for key, obj in world.parents().items():
        if reports_loop(obj) or not world.expects_attempt(key, obj):
            continue
        attempt = world.main.attempts.finished.get(key)
        stored = _stored_failure(obj)
        if stored and stored.reason in _UNUSABLE and _is_current(obj) and not _is_from_a_fault(stored):
            continue
        if attempt is None or uid(attempt.obj) != uid(obj):
            yield Breach(
                "missed-change", f"no attempt at {key} has finished since it was created or the operator started"
            )
            continue
        for breach in (*_missed_changes(world, attempt, obj), *_idle_daemons(world, attempt, obj)):
            yield breach
        for breach in _wrong_status(world, attempt, obj) if world.has_status[key[:2]] else ():
            yield breach
        wanted = attempt.applied | attempt.contributed
        for child in wanted.keys() & attempt.seen.keys() & world.tampered:
            if difference := await _drift(world, child, wanted[child]):
                yield Breach("drift", f"{child} was not repaired: {difference}")


def _missed_changes(world: World, attempt: Attempt, obj: Object) -> Iterator[Breach]:
    record, key = world.record, attempt.key

    def is_own_work(target: Key, version: int) -> bool:
        writes = (each for each in world.main.writes_to(target, since=attempt.began) if not each.request.subresource)
        return any(write.request.verb == "delete" or write.revision == version for write in writes)

    if revision(attempt.obj) < record.edited_at[key] and not is_own_work(key, record.edited_at[key]):
        yield Breach("missed-change", f"{key} was changed, and no attempt has finished since")
    seen = attempt.seen | {
        other: 0
        for listing in attempt.listings
        for other, live in record.within(listing.scope)
        if other not in listing.found and _belongs_in(listing, live)
    }
    for other, version in seen.items():
        now = revision(record.objects.get(other))
        if other != key and now != version and not is_own_work(other, now):
            yield Breach(
                "missed-change", f"{other} has changed since the last attempt at {key} read it, and none follows"
            )
    for other in attempt.obstacles - record.objects.keys():
        yield Breach("missed-change", f"{other} is no longer in the way of {key}, and no attempt follows")
    if attempt.list_error and attempt.list_error.reason == "SpecInvalid":
        yield Breach("failed-by-sibling", f"ctx.list raised for {key}: {attempt.list_error.message}")
    has_own_timer = isinstance(attempt.error, Failure) and attempt.error.after is not None
    if attempt.raised and _is_from_a_fault(attempt.raised) and not has_own_timer:
        how = "ended as Stalled" if attempt.raised.terminal else "failed"
        yield Breach("not-cleared", f"an attempt at {key} {how} on a refusal that has passed, and none follows")
    is_held = attempt.reconciler.finalizer in texts_at(obj, "metadata", "finalizers")
    if is_terminating(attempt.obj) and attempt.error is None and is_held:
        yield Breach("missed-change", f"the finalize handler of {key} has returned, and its finalizer stays")


def _belongs_in(listing: Listing, obj: Object) -> bool:
    if not isinstance(listing.kind, str):
        try:
            listing.kind.from_dict(obj)
        except msgspec.ValidationError:
            return False
    has_values = all(value_at(obj, *path.split(".")) == value for path, value in listing.where.items())
    return has_values and listing.labels.items() <= map_at(obj, "metadata", "labels").items()


def _idle_daemons(world: World, attempt: Attempt, obj: Object) -> Iterator[Breach]:
    key = attempt.key
    for daemon in () if is_terminating(obj) else attempt.reconciler.daemons:
        run, what = world.main.attempts.daemons.get((key, daemon)), f"the daemon {daemon.__name__} of {key}"
        if run is None or not is_same_generation(run.obj, obj):
            yield Breach("missed-change", f"{what} has not started since the object was created or changed")
        elif run.raised and world.has_status[key[:2]] and not _stored_failure(obj):
            yield Breach("swallowed-failure", f"{what} raised {run.raised.reason}, and {key} {_state(obj)}")


def _has_troubled_daemon(world: World, key: Key) -> bool:
    """The failure of one that has started again stands until it has stayed up for a while."""
    runs = (run for (owner, _), run in world.main.attempts.daemons.items() if owner == key)
    return any(
        run.error or (run.previous and run.previous.error and not run.ended and time.monotonic() - run.began < _PROOF)
        for run in runs
    )


def _wrong_status(world: World, attempt: Attempt, obj: Object) -> Iterator[Breach]:
    key, raised, stored = attempt.key, attempt.raised, _stored_failure(obj)
    children = {child: world.record.objects.get(child) for child in attempt.counted}
    are_ready = all(live and world.health_of(live).verdict == "ready" for live in children.values())
    if not _is_current(obj):
        yield Breach("unwritten-status", f"the status of {key} is not of its generation, though an attempt has ended")
    elif attempt.error and _is_ready(world, key, obj):
        yield Breach("swallowed-failure", f"{key} says Ready=True, though its handler raised {attempt.error!r}")
    elif raised:
        yield from _lost_failure(attempt, raised, obj)
    elif are_ready and not _has_troubled_daemon(world, key):
        waiting = waiting_in(attempt.error)
        if (stored and not waiting.keep_failure) if waiting else not _is_ready(world, key, obj):
            yield Breach("not-cleared", f"{key} {_state(obj)}, though neither its handler nor a child fails")
    for child, live in children.items():
        reason = live and _failure_below(world, key, child, live)
        if reason and not (stored and any(node.omitted or _is_about(node, child) for node in stored.walk())):
            yield Breach("not-risen", f"{child} fails with {reason}, and {key} {_state(obj)}")


def _lost_failure(attempt: Attempt, raised: Cause, obj: Object) -> Iterator[Breach]:
    key, stored = attempt.key, _stored_failure(obj)
    if stored is None:
        yield Breach("swallowed-failure", f"the handler of {key} raised {raised.reason}, and {key} {_state(obj)}")
        return
    nodes = list(stored.walk())
    if isinstance(attempt.error, asyncio.CancelledError) or any(node.omitted for node in nodes):
        return
    for cause in raised.root_causes:
        messages = {node.message for node in nodes if node.reason == cause.reason}
        is_verbatim = not any("[secret]" in message or ELLIPSIS in message for message in messages)
        if not messages:
            yield Breach("lost-error", f"the handler of {key} raised {cause.reason}, which its status.failure lacks")
        elif raised.terminal and is_verbatim and messages.isdisjoint(_messages_since_a_change(attempt)):
            yield Breach("stale-message", f"{key} still says {min(messages)!r}; its handler now says {cause.message!r}")


def _messages_since_a_change(attempt: Attempt) -> set[str]:
    """A message that differs only in a time may wait to be written, unless something that was read has changed."""
    messages = {cause.message for cause in attempt.raised.root_causes} if attempt.raised else set()
    while (previous := attempt.previous) and all(
        previous.seen.get(key) in (None, 0, version) or key in attempt.applied or key == attempt.key
        for key, version in attempt.seen.items()
    ):
        messages |= {cause.message for cause in previous.raised.root_causes} if previous.raised else set()
        attempt = previous
    return messages


def _failure_below(world: World, parent: Key, key: Key, child: Object) -> str | None:
    """Return the reason for which a child fails, unless it only repeats its parent's failure."""
    judged, pod = world.health_of(child), world.record.objects.get(world.failed.get(key) or Key("", "", ""))
    if judged.verdict == "progressing" and pod and not is_terminating(pod):
        judged = world.health_of(pod)
    if judged.failure is None or any(_is_about(node, parent) for node in judged.failure.walk()):
        return None
    return judged.reason


async def _drift(world: World, key: Key, applied: Applied) -> str | None:
    """Return the first field that applying the manifest again would change. The API server works that out."""
    manifest, live = applied.manifest, world.record.objects.get(key)
    if live is None or is_terminating(live):
        return None
    metadata = {"name": key.name, "namespace": key.namespace, "labels": map_at(manifest, "metadata", "labels")}
    try:
        wanted = await world.cluster.client.apply(manifest | {"metadata": metadata}, manager="dry-run", dry_run=True)
    except ApiError:
        return None
    if revision(wanted) != revision(live):
        return "it is still changing"
    found, expected = leaves_of(live), leaves_of(wanted)
    for pointer in sorted(found.keys() | expected.keys(), key=lambda pointer: (pointer not in found, pointer)):
        if found.get(pointer) != expected.get(pointer) and not applied.leaves_to_others(pointer):
            now, right = (repr(each[pointer]) if pointer in each else "absent" for each in (found, expected))
            return f"{pointer} is {now}, where the manifest makes it {right}"
    world.tampered.discard(key)
    return None


def _is_ready(world: World, key: Key, obj: Object) -> bool:
    conditions = maps_at(obj, "status", "conditions")
    says_so = any(each.get("type") == "Ready" and each.get("status") == "True" for each in conditions)
    return says_so and world.has_status[key[:2]] and _is_current(obj)


def _is_current(obj: Object) -> bool:
    return int_at(obj, "status", "observedGeneration") == count_at(obj, "metadata", "generation")


def _stored_failure(obj: Object) -> Cause | None:
    try:
        return msgspec.convert(map_at(obj, "status", "failure"), Cause)
    except msgspec.ValidationError:
        return None


def _is_from_a_fault(failure: Cause) -> bool:
    return any(REFUSAL in node.message for node in failure.walk())


def _is_about(node: Cause, key: Key) -> bool:
    return node.object is not None and (node.object.kind, node.object.name) == (key.kind, key.name)


def _state(obj: Object | None) -> str:
    if obj is None:
        return "does not exist"
    judged = health(obj)
    reason = judged.reason or text_at(obj, "status", "phase")
    return f"is {judged.verdict}" + (f" ({reason}: {judged.message})" if reason and judged.verdict != "ready" else "")
