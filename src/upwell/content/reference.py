"""Image references, and the mirrors that stand in for them. Pure."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from upwell.content.errors import invalid_reference

DIGEST = r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}"

_HUB, _HUB_API = "docker.io", "registry-1.docker.io"
_HUB_NAMES = (_HUB, _HUB_API, "index.docker.io", "registry.hub.docker.com")

_HOST = r"(?P<host>(?:[A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9A-Fa-f:]+\])(?::(?P<port>[0-9]{1,5}))?)"
_COMPONENT = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_PREFIX = re.compile(rf"{_HOST}(?:/{_COMPONENT})*")
_REFERENCE = re.compile(
    rf"{_HOST}/(?P<repository>{_COMPONENT}(?:/{_COMPONENT})*)"
    r"(?::(?P<tag>[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}))?"
    rf"(?:@(?P<digest>{DIGEST}))?"
)


@dataclass(frozen=True, slots=True)
class ImageReference:
    """An image in a registry. If it has a digest, that counts and the tag does not."""

    host: str
    repository: str
    tag: str | None
    digest: str | None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Return the reference that `text` spells. Docker Hub's several names all become `docker.io`.

        Raises:
            Stalled: `InvalidReference`. There is no default host or tag, so a slip cannot pull a stranger's image.

        Example:
            >>> from upwell.content import ImageReference
            >>> str(ImageReference.parse("index.docker.io/busybox:1"))
            'docker.io/library/busybox:1'
        """
        found = _REFERENCE.fullmatch(text)
        if found is None or not _has_host(found):
            example = "registry.example/team/image:v1 or docker.io/team/image:v1"
            raise invalid_reference(f"{text!r} is not an image reference; write it like {example}")
        if not found["tag"] and not found["digest"]:
            raise invalid_reference(f"{text!r} has no tag or digest; add one, as in {text}:v1")
        host, repository = canonical(found["host"]), found["repository"]
        if host == _HUB and "/" not in repository:
            repository = f"library/{repository}"
        return cls(host, repository, found["tag"], found["digest"])

    def pinned(self, digest: str) -> Self:
        """Return the reference to the image with `digest` in the same repository."""
        return replace(self, tag=None, digest=digest)

    def __str__(self) -> str:
        return f"{self.host}/{self.repository}" + (f"@{self.digest}" if self.digest else f":{self.tag}")


def canonical(prefix: str) -> str:
    """Return `host[/path]` with Docker Hub called `docker.io`."""
    host, slash, path = prefix.partition("/")
    return f"{_HUB if host in _HUB_NAMES else host}{slash}{path}"


def api_host(image: ImageReference) -> str:
    """Return the host to dial for `image`."""
    return _HUB_API if image.host == _HUB else image.host


def is_below(image: ImageReference, prefix: str) -> bool:
    """Whether `prefix`, a canonical `host[/path]`, is the repository of `image` or leads to it."""
    return f"{image.host}/{image.repository}/".startswith(f"{prefix}/")


def parse_mirror(rule: str) -> tuple[str, str]:
    """Return the two sides of `PREFIX=MIRROR`, or raise ValueError."""
    prefix, _, mirror = (part.rstrip("/") for part in rule.partition("="))
    if not all((found := _PREFIX.fullmatch(side)) and _has_host(found) for side in (prefix, mirror)):
        raise ValueError(f"--registry-mirror {rule!r} is not PREFIX=MIRROR; write it like quay.io=mirror.example/quay")
    return canonical(prefix), canonical(mirror)


def locations(image: ImageReference, mirrors: Iterable[str]) -> list[ImageReference]:
    """Return where to look for `image`: its mirrors, longest prefix first, and last its own registry."""
    found = []
    for prefix, mirror in sorted(map(parse_mirror, mirrors), key=lambda rule: -len(rule[0])):
        if is_below(image, prefix):
            host, _, repository = (mirror + f"{image.host}/{image.repository}".removeprefix(prefix)).partition("/")
            found.append(replace(image, host=host, repository=repository or image.repository))
    return [*found, image]


def _has_host(found: re.Match[str]) -> bool:
    host = found["host"]
    return (host == "localhost" or "." in host or ":" in host) and int(found["port"] or 0) <= 65535
