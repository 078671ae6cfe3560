"""Reading the Secrets that a Workspace refers to."""

import base64
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from upwell import Cause, Context, Stalled
from upwell.operators._shared import digest_of
from upwell.operators.stack.git import Remote
from upwell.operators.stack.kinds.common import GitAuth, Ref, SecretKey
from upwell.operators.stack.kinds.workspace import GitSource, Variable, WorkspaceSpec


@dataclass(frozen=True, slots=True)
class Secrets:
    """The values that a Workspace needs."""

    values: Mapping[tuple[str, str], str] = field(repr=False)
    """By the Secret's name and the key."""
    revision: str
    """Changes when one of the Secrets does. It is made from their versions, and tells nothing of their values."""

    def __getitem__(self, key: SecretKey) -> str:
        return self.values[key.name, key.key]

    def value_of(self, variable: Variable) -> str:
        """Return the value of an environment variable."""
        return self[variable.value_from.secret_key_ref] if variable.value_from else variable.value or ""

    def remote(self, source: GitSource) -> Remote:
        """Return the repository of `source`, with its credentials."""
        values = [self._resolve(ref) for ref in _refs(source.auth)]
        # Hosts that take a token as the password ignore the user name, or want just this one.
        return Remote(source.url, *(["x-access-token", *values] if len(values) == 1 else values))

    def _resolve(self, ref: Ref) -> str:
        return self[ref.secret] if ref.secret else ref.literal.value if ref.literal else ""


async def read_secrets(spec: WorkspaceSpec, ctx: Context) -> Secrets:
    """Return every value that `spec` refers to, or raise `Stalled` with all that are missing."""
    values, versions, problems = {}, {}, []
    for name, key in dict.fromkeys((key.name, key.key) for key in _keys(spec)):
        secret = await ctx.get("v1/Secret", name)
        if secret is None:
            problems.append(f"Secret/{name} does not exist; create it with the key {key!r}")
            continue
        versions[name] = [secret["metadata"]["uid"], secret["metadata"]["resourceVersion"]]
        try:
            values[name, key] = _text(secret, key)
        except ValueError as error:
            problems.append(f"Secret/{name} {error}")
    if problems:
        causes = [Cause(reason="SpecInvalid", message=problem, terminal=True) for problem in problems]
        raise Stalled("SpecInvalid", problems[0], causes=causes if len(causes) > 1 else ())
    return Secrets(values, digest_of(versions))


def _text(secret: Mapping[str, Any], key: str) -> str:
    encoded = (secret.get("data") or {}).get(key)
    if encoded is None:
        raise ValueError(f"has no key {key!r}; add it")
    text = base64.b64decode(encoded).decode(errors="surrogateescape")
    if any(character == "\0" or "\udc80" <= character <= "\udcff" for character in text):
        raise ValueError(f"holds binary data in {key!r}; store it as base64 text")
    return text


def _keys(spec: WorkspaceSpec) -> Iterator[SecretKey]:
    sources = [variable.value_from for variable in spec.env]
    sources += [item.value_from for stack in spec.stacks for item in stack.config]
    yield from (source.secret_key_ref for source in sources if source)
    yield from (ref.secret for ref in _refs(spec.git.auth if spec.git else None) if ref.secret)


def _refs(auth: GitAuth | None) -> list[Ref]:
    if auth and auth.basic_auth:
        return [auth.basic_auth.user_name, auth.basic_auth.password]
    return [auth.access_token] if auth and auth.access_token else []
