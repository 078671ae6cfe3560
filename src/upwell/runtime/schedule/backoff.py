"""How long to wait after a failure."""

import random


def backoff_delay(failures: int, first: float, longest: float) -> float:
    """Return the seconds to wait after this many failures in a row: exponential backoff with jitter."""
    return min(first * 2.0 ** min(failures - 1, 64) * random.uniform(1, 1.1), longest)
