"""`why --watch`: diagnose again whenever something changes."""

import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import TYPE_CHECKING

from upwell.diagnose.diagnosis import Diagnosis, culprits_of
from upwell.diagnose.masking import fault_of
from upwell.diagnose.wait.changes import Changes
from upwell.errors import SetupError
from upwell.kube.errors import ApiError

if TYPE_CHECKING:
    from upwell.kube import Client

POLL_SECONDS = 5.0

_MIN_PAUSE_SECONDS = 0.5


async def watch(
    client: "Client", look: Callable[[], Awaitable[Diagnosis]]
) -> AsyncGenerator[Diagnosis | SetupError | ApiError]:
    """Yield what `look` finds, at once and then each time that a verdict or a root cause has changed.

    An error of the first look is raised. Later ones are yielded: the target may come back, and so may the cluster.
    """
    began = time.monotonic()
    first = await look()
    took = time.monotonic() - began
    yield first
    latest: Diagnosis | SetupError | ApiError = first
    async with Changes(client, [each.object for each in (first, *first.others)]) as changes:
        while True:
            if isinstance(latest, Diagnosis):
                changes.track([latest, *latest.others])
            # A survey lists every kind, so the pause grows with its cost.
            pause = max(2 * took, _MIN_PAUSE_SECONDS)
            await changes.next(at_least=pause, at_most=max(pause, POLL_SECONDS))
            before, began = _essence(latest), time.monotonic()
            try:
                latest = await look()
            except (SetupError, ApiError) as error:
                latest = error
            took = time.monotonic() - began
            if _essence(latest) != before:
                yield latest


def _essence(found: Diagnosis | SetupError | ApiError) -> object:
    """Return what must differ for a look to be worth showing. Ages and counts of restarts always do."""
    if not isinstance(found, Diagnosis):
        return str(found)
    return [(each.object, each.verdict, [*map(fault_of, culprits_of(each))]) for each in (found, *found.others)]
