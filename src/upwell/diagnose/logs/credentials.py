"""Credentials as programs log them: in a dump of their settings, or as a token by itself."""

import re

from upwell.objects.fields import Object, maps_at, text_at
from upwell.status.redaction import MARK, MIN_SECRET_BYTES, Redactor

_KEY = r"(?:api|access|account|encryption|licen[cs]e|master|private|secret|signing)[_-]?key(?:_base)?"
_NAME = rf"(?:pass(?:word|wd|phrase)|_pass|pwd|secret|token|{_KEY})"
_SECRET_NAME = re.compile(rf"{_NAME}$", re.IGNORECASE)
_VALUE = r"""(?:"(?:[^"\\]|\\.)++"|'[^']++'|\\"[^"]+?\\")"""
# In each pattern the one group is what to keep in front of the mark. After a bare colon a word may be prose, as in
# `invalid token: expired`, so there it must have a digit.
_PATTERNS = (
    re.compile(rf"""({_NAME}["']? ?=>? ?)(?:{_VALUE}|[^\s&;,"']++)""", re.IGNORECASE),
    re.compile(rf"""({_NAME}\\?["']: ?){_VALUE}""", re.IGNORECASE),
    re.compile(rf"""({_NAME}: ?)(?=[^\s,]{{0,200}}\d)[^\s,]{{{MIN_SECRET_BYTES},}}+""", re.IGNORECASE),
    re.compile(
        rf"({_NAME}:)(?!\[)[^\s,}}\]\"']++(?= \w+:|[}}\]])", re.IGNORECASE
    ),  # In a struct or a map that Go prints.
    re.compile(r"(--(?:password|token|api-key) )(?!is\b|must\b|flag\b)[^\s-]\S*+"),
    re.compile(r"(?<![\w.-])([\w.-]++:)[^\s:]{1,200}(?=@(?:tcp|unix)\()"),  # MySQL's DSN in Go, which is no URL.
    re.compile(r"()(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+"),  # A JSON Web Token.
)


def redactor_for(pod: Object) -> Redactor:
    """Return a redactor that knows the passwords which are written into a pod's `env`."""
    redactor = Redactor()
    for container in (*maps_at(pod, "spec", "initContainers"), *maps_at(pod, "spec", "containers")):
        for variable in maps_at(container, "env"):
            value = text_at(variable, "value")
            if _SECRET_NAME.search(text_at(variable, "name")) and len(value) >= MIN_SECRET_BYTES:
                redactor.add(value)
    return redactor


def hide_credentials(line: str) -> str:
    """Return `line` without the values of settings whose names say that they are secret."""
    for pattern in _PATTERNS:
        line = pattern.sub(rf"\1{MARK}", line)
    return line
