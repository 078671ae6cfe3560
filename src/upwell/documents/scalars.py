"""What an unquoted YAML scalar means.

This is YAML 1.1 as kubectl reads it, within JSON's types: times, `12:30`, `=` and `.inf` stay text. So do `y`, `n` and
`1e3`, which other tools write unquoted for strings.
"""

import math
import re

Scalar = str | int | float | bool | None

_CONSTANTS: dict[str, bool | None] = {"": None, "~": None} | {
    spelling: value
    for words, value in (("null", None), ("true yes on", True), ("false no off", False))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(
    r"""[-+]?(?:
        (?P<octal>0[0-7_]+)
      | (?P<integer>0|[1-9][0-9_]*|0x[0-9a-fA-F][0-9a-fA-F_]*|0o[0-7]+|0b[01]+)
      | (?:[0-9][0-9_]*\.[0-9_]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)? | [0-9]+[eE][-+][0-9]+
    )""",
    re.VERBOSE,
)
_MAX_NUMBER_LENGTH = 32


def plain_scalar(text: str) -> Scalar:
    """Return the value of the unquoted `text`."""
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    number = _NUMBER.fullmatch(text) if len(text) <= _MAX_NUMBER_LENGTH else None
    if number is None:
        return text
    digits = text.replace("_", "")
    if number.lastgroup:
        return int(digits, 8 if number.lastgroup == "octal" else 0)
    return value if math.isfinite(value := float(digits)) else text
