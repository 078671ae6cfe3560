"""Lengths of time, as kubectl's flags and Kubernetes' fields write them."""

import re

from upwell.errors import SetupError

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_NUMBER = r"(?:\d{1,12}(?:\.\d{0,12})?|\.\d{1,12})"
_PART = re.compile(rf"({_NUMBER})(ms|s|m|h|d)", re.ASCII)


def parse_duration(text: str) -> float:
    """Return the seconds in a duration.

    Args:
        text: Numbers, each with one of the units `ms`, `s`, `m`, `h` and `d`. A bare number is seconds.

    Raises:
        SetupError: If `text` is no duration.

    Example:
        >>> parse_duration("1h30m")
        5400.0
    """
    parts = text.strip().lower()
    parts += "s" if re.fullmatch(_NUMBER, parts) else ""
    if not parts or _PART.sub("", parts):
        raise SetupError(f"{text!r} is not a duration: write it like 90s, 5m or 1h30m")
    return sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(parts))
