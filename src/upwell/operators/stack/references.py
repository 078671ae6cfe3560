"""Reading the Secrets and ConfigMaps that a Workspace refers to."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from upwell import Cause, Context, Stalled
from upwell.operators._shared import Object, digest_of
from upwell.operators.stack.fingerprints import fingerprint
from upwell.operators.stack.git import Remote
from upwell.operators.stack.kinds.common import ConfigMapKey, GitAuth, Ref, SecretKey
from upwell.operators.stack.kinds.workspace import ConfigItem, GitSource, ValueFrom, Variable, WorkspaceSpec


class Key(NamedTuple):
    """Where one value is kept."""

    kind: str
    name: str
    key: str

    @staticmethod
    def of(source: ValueFrom | SecretKey) -> "Key":
        ref = source if isinstance(source, SecretKey) else source.secret_key_ref or source.config_map_key_ref
        if ref is None:
            raise Stalled("SpecInvalid", "a valueFrom is empty; set secretKeyRef or configMapKeyRef")
        return Key("Secret" if isinstance(ref, SecretKey) else "ConfigMap", ref.name, ref.key)


@dataclass(frozen=True, slots=True)
class Values:
    """The values that a Workspace needs."""

    texts: Mapping[Key, str] = field(repr=False)
    variables: Sequence[Variable]
    """Those of `env`, and one for each key that `envFrom` brings."""
    revision: str
    """Changes when one of the values does."""
    revision_of_versions: str = ""
    """What release 0.1.0 had for a revision: it changes with any edit of a Secret."""

    def value_of(self, variable: Variable) -> str:
        """Return the value of an environment variable."""
        return self.texts[Key.of(variable.value_from)] if variable.value_from else variable.value or ""

    def config(self, item: ConfigItem) -> Any:
        """Return the value of a key of the configuration."""
        if item.value_from is None:
            return item.value
        text = self.texts[Key.of(item.value_from)]
        return msgspec.json.decode(text) if item.json else text

    def remote(self, source: GitSource) -> Remote:
        """Return the repository of `source`, with its credentials."""
        return Remote(source.url, **{name: self._resolve(ref) for name, ref in _credentials(source.auth).items()})

    def _resolve(self, ref: Ref) -> str:
        return self.texts[Key.of(ref.secret)] if ref.secret else ref.literal.value if ref.literal else ""


async def read_values(spec: WorkspaceSpec, ctx: Context, *, salt: str) -> Values:
    """Return every value that `spec` refers to, or raise `Stalled` with all that are missing."""
    variables, problems = await _variables(spec, ctx)
    as_json = {Key.of(item.value_from) for item in _config(spec) if item.value_from and item.json}
    texts, versions = {}, {}
    for key in dict.fromkeys(_keys(spec, variables)):
        holder = await ctx.get(f"v1/{key.kind}", key.name)
        if holder is None:
            problems.append(f"{key.kind}/{key.name} does not exist; create it with the key {key.key!r}")
            continue
        versions[key.name] = [holder["metadata"]["uid"], holder["metadata"]["resourceVersion"]]
        try:
            texts[key] = _text(holder, key, is_json=key in as_json)
        except ValueError as error:
            problems.append(f"{key.kind}/{key.name} {error}")
    if problems:
        causes = [Cause(reason="SpecInvalid", message=problem, terminal=True) for problem in problems]
        raise Stalled("SpecInvalid", problems[0], causes=causes if len(causes) > 1 else ())
    listed = [[*key, texts[key]] for key in sorted(texts)]
    revision = await fingerprint(listed, salt=salt) if listed else digest_of({})
    return Values(texts, variables, revision, digest_of(versions))


async def _variables(spec: WorkspaceSpec, ctx: Context) -> tuple[list[Variable], list[str]]:
    found, problems = {}, []
    for source in spec.env_from or ():
        kind, ref = ("Secret", source.secret_ref) if source.secret_ref else ("ConfigMap", source.config_map_ref)
        if ref is None:
            problems.append("an entry of envFrom is empty; set secretRef or configMapRef")
            continue
        holder = await ctx.get(f"v1/{kind}", ref.name)
        if holder is None and not ref.optional:
            problems.append(f"{kind}/{ref.name} does not exist; create it, or make it optional in envFrom")
        for key in sorted((holder or {}).get("data") or ()):
            name = (source.prefix or "") + key
            found[name] = Variable(name=name, value_from=_value_from(kind, ref.name, key))
    return list((found | {variable.name: variable for variable in spec.env}).values()), problems


def _value_from(kind: str, name: str, key: str) -> ValueFrom:
    if kind == "Secret":
        return ValueFrom(secret_key_ref=SecretKey(name=name, key=key))
    return ValueFrom(config_map_key_ref=ConfigMapKey(name=name, key=key))


def _text(holder: Object, key: Key, *, is_json: bool) -> str:
    text: str | None = (holder.get("data") or {}).get(key.key)
    if text is None:
        raise ValueError(f"has no key {key.key!r}; add it")
    if key.kind == "Secret":
        text = base64.b64decode(text).decode(errors="surrogateescape")
    if any(character == "\0" or "\udc80" <= character <= "\udcff" for character in text):
        raise ValueError(f"holds binary data in {key.key!r}; store it as base64 text")
    if is_json:
        try:
            msgspec.json.decode(text)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(f"holds no JSON in {key.key!r}: {error}") from None
    return text


def _config(spec: WorkspaceSpec) -> list[ConfigItem]:
    return [item for stack in spec.stacks for item in stack.config]


def _keys(spec: WorkspaceSpec, variables: Sequence[Variable]) -> Iterator[Key]:
    sources = [variable.value_from for variable in variables] + [item.value_from for item in _config(spec)]
    yield from (Key.of(source) for source in sources if source)
    yield from (Key.of(ref.secret) for ref in _credentials(spec.git.auth if spec.git else None).values() if ref.secret)


def _credentials(auth: GitAuth | None) -> dict[str, Ref]:
    """Return the refs by the field of `Remote` that each is for."""
    refs: dict[str, Ref | None] = {"password": auth.access_token if auth else None}
    if auth and (basic := auth.basic_auth):
        refs = {"username": basic.user_name, "password": basic.password}
    elif auth and (ssh := auth.ssh_auth):
        refs = {"ssh_key": ssh.ssh_private_key, "password": ssh.password, "known_hosts": ssh.known_hosts}
    return {name: ref for name, ref in refs.items() if ref}
