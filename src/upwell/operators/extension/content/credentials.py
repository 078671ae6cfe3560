"""Registry credentials, from a file in Docker's config format."""

import base64
from pathlib import Path

import msgspec

from upwell import SetupError, load_documents
from upwell.operators.extension.content.errors import unavailable
from upwell.operators.extension.content.reference import Reference


class _Login(msgspec.Struct):
    auth: str = ""
    username: str = ""
    password: str = ""


class _DockerConfig(msgspec.Struct):
    auths: dict[str, _Login] = {}


def basic_authorization(file: Path, image: Reference) -> str | None:
    """Return the Authorization header for `image`, from the entry that names it most closely, if any does.

    The file is read each time, because a mounted Secret can change.
    """
    try:
        (config,) = msgspec.convert(load_documents(file.read_bytes(), source=str(file)), tuple[_DockerConfig])
    except OSError as error:
        raise unavailable(f"cannot read the registry credentials in {file}: {error.strerror}") from None
    except (SetupError, msgspec.ValidationError):  # Their words could quote a password.
        raise unavailable(
            f'{file} is not a Docker config; write it like {{"auths": {{HOST: {{"auth": …}}}}}}'
        ) from None
    logins = {_scope(key): login for key, login in config.auths.items() if login.auth or login.username}
    scopes = [scope for scope in logins if f"{image.host}/{image.repository}/".startswith(f"{scope}/")]
    if not scopes:
        return None
    login = logins[max(scopes, key=len)]
    return f"Basic {login.auth.strip() or base64.b64encode(f'{login.username}:{login.password}'.encode()).decode()}"


def _scope(key: str) -> str:
    # Older clients wrote a URL, whose path says nothing about repositories.
    _, is_url, rest = key.partition("://")
    return rest.partition("/")[0] if is_url else key.rstrip("/")
