"""What can be said about one object."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import Enum, auto
from typing import Literal, NamedTuple

from upwell.status.cause import Cause

Verdict = Literal["ready", "progressing", "failing", "suspended", "terminating", "unknown"]


class Flag(Enum):
    """A fact behind a verdict that code acts on. Reasons and messages are for people: any controller can write any."""

    NO_STATUS = auto()
    """No controller has written a status."""
    NOT_OBSERVED = auto()
    """The status is about an older generation."""
    HAS_FINALIZERS = auto()
    """Finalizers hold up its deletion."""
    MISSING = auto()
    """It is needed, and does not exist."""
    GONE = auto()
    """It was deleted, as was wanted."""
    BY_USER = auto()
    """A user's rule gave the verdict, so that no guess corrects it."""
    IGNORED = auto()
    """A user's rule says to pass it over."""
    OUT_OF_MEMORY = auto()
    """A container was killed for the memory that it used."""
    CANNOT_START = auto()
    """The container runtime could not start a container's command."""
    RESTARTS = auto()
    """A container keeps ending and being started again."""
    EXITS_CLEANLY = auto()
    """It ends with the exit code 0."""
    RUNNING_AGAIN = auto()
    """That container is up just now, though not yet for long enough."""
    PROBE_FAILS = auto()
    """A container has failed a probe for longer than a start may take."""
    IDLE = auto()
    """It waits by design: a workload with no replicas, or a claim that no pod uses yet."""
    DERIVED = auto()
    """By itself it is ready; it is not, for what is below it."""
    ASSUMED = auto()
    """It is taken for ready, since nothing shows that a status is ever written for its kind."""
    UNSURE = auto()
    """It is called progressing only because none of its words is known."""
    WARMING_UP = auto()
    """It is new, and the Warnings that it gets are those of any start."""
    PRESSURE = auto()
    """A node is short of something. It evicts pods and takes none, but those that run are not harmed."""
    NO_NETWORK = auto()
    """A node has no network for pods. Those on the node's own network, as its plugin is, are not harmed."""
    CAUTION = auto()
    """Nothing fails yet, or it cannot be proven. It never changes a verdict."""
    NO_MATCH = auto()
    """A selector matches nothing."""
    REPORTED = auto()
    """It is known only from what another object says of it."""
    DELETED = auto()
    """It no longer exists, and is known from its Events."""


class Container(NamedTuple):
    """The container that a pod's verdict is about."""

    name: str
    previous: bool = False
    """True if the run that matters is the one before the current one."""


class Options(NamedTuple):
    """How a rule is to judge; `health` describes each."""

    steady: bool = False
    now: datetime | None = None


@dataclass(frozen=True, slots=True)
class Health:
    """The verdict on an object, and why."""

    verdict: Verdict
    reason: str = ""
    """Why it fails, or what it waits for; may be empty when it is ready."""
    message: str = ""
    failure: Cause | None = None
    """Set exactly when the verdict is `failing`."""
    _flags: frozenset[Flag] = field(default=frozenset(), kw_only=True, repr=False, compare=False)
    _container: Container | None = field(default=None, kw_only=True, repr=False, compare=False)


def flags_of(state: Health) -> frozenset[Flag]:
    """Return the facts behind a verdict. They are not public."""
    return state._flags


def container_of(state: Health) -> Container | None:
    """Return the container whose log may explain a pod's verdict."""
    return state._container


def flagged(state: Health, *flags: Flag, container: Container | None = None) -> Health:
    """Return `state` with more flags, and with the container whose log may explain it."""
    return replace(state, _flags=state._flags.union(flags), _container=container or state._container)
