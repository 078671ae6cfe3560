"""What the runtime must undo by itself, once an object has gone, has left its selection, or no longer asks for it."""

from collections.abc import Iterator

from upwell.objects.fields import maps_at, text_at, texts_at
from upwell.testing.explore.record import is_same_generation, is_terminating, revision, uid
from upwell.testing.explore.rules import Breach
from upwell.testing.explore.world import World


def leftovers(world: World) -> Iterator[Breach]:
    """Yield what is still there, and may yet go."""
    yield from _contributions(world)
    yield from _finalizers(world)
    yield from _daemons(world)


def _contributions(world: World) -> Iterator[Breach]:
    attempts, objects = world.main.attempts, world.record.objects
    for (parent, target), made in attempts.contributions.items():
        last = attempts.finished.get(made.key)
        has_returned = last and not last.error and uid(last.obj) == parent and last.reconciler is made.reconciler
        is_dropped = last and has_returned and target not in last.contributed
        is_orphan = uid(objects.get(made.key)) != parent and parent not in world.orphaning
        # Fields stay for good if their parent is deleted after it has left the selection.
        is_orphan = is_orphan and not world.has_left(parent, since=revision(made.obj))
        managers = (text_at(each, "manager") for each in maps_at(objects.get(target), "metadata", "managedFields"))
        if (is_orphan or (is_dropped and parent not in world.orphaning)) and any(parent in each for each in managers):
            yield Breach("not-withdrawn", f"{target} keeps fields that {made.key} no longer contributes")


def _finalizers(world: World) -> Iterator[Breach]:
    cleanup = f"{world.main.name}.upwell.dev/cleanup"
    for key in {*world.main.attempts.jobs, *world.candidates()} & world.record.objects.keys():
        obj = world.record.objects[key]
        stuck = {each.finalizer for each in world.reconcilers_for(key, obj, selecting=False)}
        if (is_terminating(obj) or key not in world.main.attempts.jobs) and not world.expects_attempt(key, obj):
            stuck.add(cleanup)
        for finalizer in stuck.intersection(texts_at(obj, "metadata", "finalizers")):
            yield Breach("stuck-finalizer", f"{key} has the finalizer {finalizer}, and nothing will remove it")


def _daemons(world: World) -> Iterator[Breach]:
    for (key, daemon), run in world.main.attempts.daemons.items():
        obj, what = world.record.objects.get(key), f"the daemon {daemon.__name__} of {key}"
        is_wanted = obj and not is_terminating(obj) and run.reconciler in world.reconcilers_for(key, obj)
        if run.ended is None and not (is_wanted and is_same_generation(run.obj, obj)):
            yield Breach("stray-daemon", f"{what} still runs, though its object has changed, left or gone")
        if run.previous and (run.previous.ended or run.began + 1) > run.began:
            yield Breach("stray-daemon", f"{what} was started while it still ran")
