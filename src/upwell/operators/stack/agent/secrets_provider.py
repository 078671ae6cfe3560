"""Keeping a stack's secrets provider through a fresh checkout.

Pulumi takes the provider for its next write from `Pulumi.STACK.yaml` alone, and re-encrypts the state with it in
silence. Without that file it takes the backend's default. So the agent writes the provider into the file: the one that
the spec names, or else the one that the state has.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import yaml

from upwell.operators.stack.agent.pulumi import Pulumi, PulumiError

PASSPHRASE = "passphrase"
SERVICE = "service"

_KEYS = ("secretsprovider", "encryptedkey", "encryptionsalt")


@dataclass(frozen=True, slots=True)
class Provider:
    """A secrets provider, with its key in the form of a stack's settings file."""

    name: str
    """`passphrase`, `service` for Pulumi Cloud's own, or a URL."""
    key: str = ""
    """The salt, or the encrypted data key. Without one, Pulumi makes one."""

    @property
    def settings(self) -> dict[str, str]:
        values = ("", "", self.key) if self.name in (PASSPHRASE, SERVICE) else (self.name, self.key, "")
        return {name: value for name, value in zip(_KEYS, values, strict=True) if value}


class _ProviderState(msgspec.Struct):
    url: str = ""
    encryptedkey: str = ""
    salt: str = ""


class _StoredProvider(msgspec.Struct):
    type: str = ""
    state: _ProviderState | None = None


class _Deployment(msgspec.Struct):
    secrets_providers: _StoredProvider | None = None


class _Export(msgspec.Struct):
    deployment: _Deployment | None = None


async def provider_in_state(pulumi: Pulumi, stack: str) -> Provider | None:
    """Return the provider that the stack's state is encrypted with; None if it was never deployed."""
    path = pulumi.home / "export.json"  # A file, since only the end of a command's output is kept.
    try:
        await pulumi.run("stack", "export", f"--stack={stack}", f"--file={path}")
        deployment = msgspec.json.decode(path.read_bytes(), type=_Export).deployment
    except msgspec.DecodeError as error:
        raise PulumiError.of("InitializationFailed", f"cannot read the state's secrets provider: {error}") from None
    finally:
        path.unlink(missing_ok=True)
    stored = deployment.secrets_providers if deployment else None
    if stored is None or not stored.type:
        return None
    state = stored.state or _ProviderState()
    return Provider(state.url, state.encryptedkey) if stored.type == "cloud" else Provider(stored.type, state.salt)


class Settings:
    """A stack's `Pulumi.STACK.yaml` as it is now. It need not exist."""

    def __init__(self, path: Path) -> None:
        self.path = path
        parse = json.loads if path.suffix == ".json" else yaml.safe_load
        try:
            self._values = (parse(path.read_bytes()) if path.exists() else None) or {}
        except (yaml.YAMLError, ValueError, OSError) as error:
            # Not the parser's whole text, which quotes a line of the file.
            problem = getattr(error, "problem", None) or error
            raise PulumiError.of("ProjectInvalid", f"{path.name} cannot be read: {problem}") from None
        if not isinstance(self._values, dict):
            raise PulumiError.of("ProjectInvalid", f"{path.name} does not hold a mapping")

    @property
    def provider(self) -> Provider | None:
        name, key, salt = (str(self._values.get(key) or "") for key in _KEYS)
        if name not in ("", "default", PASSPHRASE):
            return Provider(name, key)
        return Provider(PASSPHRASE, salt) if salt else None

    @property
    def has_secrets(self) -> bool:
        return _has_secure_value(self._values.get("config"))

    def write(self, provider: Provider) -> None:
        """Put `provider` in place of the file's own, and keep all else."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        kept = {name: value for name, value in self._values.items() if name not in _KEYS}
        if self.path.suffix == ".json":
            text = json.dumps(kept | provider.settings)
        elif not kept:
            text = yaml.safe_dump(provider.settings)
        else:  # By nodes, so that a value such as `1.10` or `0755` keeps its spelling.
            root = next(yaml.compose_all(self.path.read_bytes(), yaml.SafeLoader))
            root.value = [(key, value) for key, value in root.value if key.value not in _KEYS]
            root.value += next(yaml.compose_all(yaml.safe_dump(provider.settings), yaml.SafeLoader)).value
            text = yaml.serialize(root, allow_unicode=True)
        self.path.write_text(text, encoding="utf-8")


def default_provider(*, on_cloud: bool) -> Provider:
    """Return the provider that Pulumi uses if the settings name none."""
    return Provider(SERVICE if on_cloud else PASSPHRASE)


def keep_provider(settings: Settings, *, asked: str, stored: Provider | None, on_cloud: bool) -> None:
    """Make `settings` name the provider that the spec has `asked` for, or else the one that is `stored` in the state.

    Raises:
        PulumiError: `SecretsProviderMismatch`, if that cannot be done without losing a secret.
    """
    wanted = Provider(asked) if asked and not (stored and stored.name == asked) else stored
    written = settings.provider or default_provider(on_cloud=on_cloud)
    if wanted is None or (written.name == wanted.name and (written.key or not wanted.key)):
        return
    if written.name != wanted.name and settings.has_secrets:
        who = "the spec asks for" if asked else "the state has"
        problem = f"{settings.path.name} holds secrets of the provider {written.name}, and {who} {wanted.name}"
    elif on_cloud and wanted == Provider(PASSPHRASE):  # With no salt in the file, Pulumi Cloud would use its own.
        problem = "on Pulumi Cloud, only the CLI can move a stack to a passphrase"
    else:
        settings.write(wanted)
        return
    advice = "run `pulumi stack change-secrets-provider` and commit the file, or correct secretsProvider"
    raise PulumiError.of("SecretsProviderMismatch", f"{problem}; {advice}")


def _has_secure_value(value: Any) -> bool:
    if isinstance(value, dict):
        return value.keys() == {"secure"} or any(map(_has_secure_value, value.values()))
    return isinstance(value, list) and any(map(_has_secure_value, value))
