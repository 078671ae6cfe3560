"""How long to wait after a failure."""

from upwell.kube.jitter import jitter

_SHORTEST_RETRY = 1.0
_QUICK_RETRIES = 3


def backoff_delay(failures: int, first: float, longest: float) -> float:
    """Return the seconds to wait after this many failures in a row: exponential backoff with jitter."""
    return min(first * 2.0 ** min(failures - 1, 64) * jitter(1, 1.1), longest)


def asked_after_failure(asked: float, failures: int, backoff: float) -> float:
    """Return the seconds to wait when a handler that has failed so many times in a row asks for `asked`.

    A time in the past gets the backoff.
    """
    return backoff if asked <= 0 else stretched(asked, failures, backoff)


def stretched(asked: float, failures: int, backoff: float = _SHORTEST_RETRY) -> float:
    """Return `asked`, or a longer time if that is very short and a few quick retries have not helped."""
    return asked if failures <= _QUICK_RETRIES else max(asked, min(backoff, _SHORTEST_RETRY))
