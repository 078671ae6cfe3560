"""Registry credentials, from a file in Docker's config format."""

import base64
from pathlib import Path

import msgspec

from upwell.content.errors import unavailable
from upwell.content.reference import ImageReference, canonical, is_below
from upwell.documents.load import load_documents
from upwell.errors import SetupError


class Login(msgspec.Struct):
    """One entry of `auths`."""

    auth: str = ""
    username: str = ""
    password: str = ""
    identitytoken: str = ""
    """An OAuth 2 refresh token, which `docker login` stores in place of the password if the registry gives one."""
    registrytoken: str = ""
    """A bearer token for the registry itself."""

    def __bool__(self) -> bool:
        return bool(self.auth or self.username or self.identitytoken or self.registrytoken)

    @property
    def basic(self) -> str | None:
        """The Authorization header for Basic authentication."""
        if not (self.auth or self.username):
            return None
        # `base64` wraps its output, and a header cannot hold a line break.
        written = "".join(self.auth.split())
        return f"Basic {written or base64.b64encode(f'{self.username}:{self.password}'.encode()).decode()}"


class _DockerConfig(msgspec.Struct):
    auths: dict[str, Login] | None = None


def login_for(image: ImageReference, file: Path | None) -> Login:
    """Return the entry that names `image` most closely, or an empty one.

    The file is read each time, because a mounted Secret can change.
    """
    if file is None:
        return Login()
    try:
        (config,) = msgspec.convert(load_documents(file.read_bytes(), source=str(file)), tuple[_DockerConfig])
    except OSError as error:
        raise unavailable(f"cannot read the registry credentials in {file}: {error.strerror}") from None
    except (SetupError, msgspec.ValidationError):  # Their words could quote a password.
        raise unavailable(
            f'{file} is not a Docker config; write it like {{"auths": {{HOST: {{"auth": …}}}}}}'
        ) from None
    logins = {_scope(key): login for key, login in (config.auths or {}).items() if login}
    scopes = [scope for scope in logins if is_below(image, scope)]
    return logins[max(scopes, key=len)] if scopes else Login()


def _scope(key: str) -> str:
    # Docker writes a URL for Docker Hub, and older clients did for all. Its path says nothing about repositories.
    _, is_url, rest = key.partition("://")
    return canonical(rest.partition("/")[0] if is_url else key.rstrip("/"))
