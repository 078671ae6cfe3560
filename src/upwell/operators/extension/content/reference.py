"""Image references. Pure."""

import re
from dataclasses import dataclass
from typing import Self

from upwell.operators.extension.content.errors import invalid_reference

DIGEST = r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}"

_COMPONENT = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REFERENCE = re.compile(
    r"(?P<host>(?:[A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9A-Fa-f:]+\])(?::(?P<port>[0-9]{1,5}))?)"
    rf"/(?P<repository>{_COMPONENT}(?:/{_COMPONENT})*)"
    r"(?::(?P<tag>[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}))?"
    rf"(?:@(?P<digest>{DIGEST}))?"
)


@dataclass(frozen=True, slots=True)
class Reference:
    """An image in a registry. If it has a digest, that counts and the tag does not."""

    host: str
    repository: str
    tag: str | None
    digest: str | None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Return the reference that `text` spells, or raise `InvalidReference`. No part of it has a default."""
        found = _REFERENCE.fullmatch(text)
        if found is None or not _is_host(found["host"]) or int(found["port"] or 0) > 65535:
            raise invalid_reference(f"{text!r} is not an image reference; write it like registry.example/team/image:v1")
        if not found["tag"] and not found["digest"]:
            raise invalid_reference(f"{text!r} has no tag or digest; add one, as in {text}:v1")
        return cls(found["host"], found["repository"], found["tag"], found["digest"])

    def pinned(self, digest: str) -> str:
        """Return the reference to the image with `digest` in the same repository."""
        return f"{self.host}/{self.repository}@{digest}"

    def __str__(self) -> str:
        return self.pinned(self.digest) if self.digest else f"{self.host}/{self.repository}:{self.tag}"


def _is_host(text: str) -> bool:
    return text == "localhost" or "." in text or ":" in text
