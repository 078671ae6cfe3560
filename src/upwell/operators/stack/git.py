"""Asking git for a branch's head and for a checkout. URLs and refs are data, and credentials are never arguments."""

import os
import re
import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from upwell.operators.stack.processes import CannotRun, Exit, run

_LS_REMOTE_SECONDS = 30
_FETCH_SECONDS = 600
_NO_MATCH = 2
_COMMIT = re.compile(r"[0-9a-fA-F]{7,64}")
_HTTP_URL = re.compile(r"(?P<scheme>https?://)(?:(?P<login>[^/]*)@)?(?P<host>[^/]*)(?P<path>.*)", re.I | re.S)
# The shell expands the variables once, as quoted words. No user's text is part of this command.
_HELPER = '!f() { printf "username=%s\\npassword=%s\\n" "$UPWELL_GIT_USERNAME" "$UPWELL_GIT_PASSWORD"; }; f'


class GitError(Exception):
    """git failed. The message is its error line."""


@dataclass(frozen=True, slots=True)
class Remote:
    """A repository, and how to log in to it."""

    url: str
    username: str = ""
    password: str = field(default="", repr=False)
    """A password, a token, or the passphrase of `ssh_key`."""
    ssh_key: str = field(default="", repr=False)
    known_hosts: str = ""


async def head_of(remote: Remote, branch: str, *, env: Mapping[str, str]) -> str | None:
    """Return the commit at `branch`, or None if the repository has no such branch."""
    url, env = _access(remote, env)
    ref = branch if branch.startswith("refs/") else f"refs/heads/{branch}"
    peeled = f"{ref}^{{}}"
    arguments = ("ls-remote", "--exit-code", "--", url, ref, peeled)
    ended = await _git(*arguments, cwd=Path(os.sep), env=env, timeout=_LS_REMOTE_SECONDS)
    if ended.code == _NO_MATCH:
        return None
    # git takes a ref for a pattern, so it may list others too.
    found = {name: commit for commit, _, name in (line.partition("\t") for line in _checked(ended).splitlines())}
    return found.get(peeled) or found.get(ref)


async def check_out(remote: Remote, ref: str, folder: Path, *, shallow: bool, env: Mapping[str, str]) -> None:
    """Put the files of `ref` into the empty `folder`."""
    url, env = _access(remote, env)

    async def git(*arguments: str) -> Exit:
        return await _git(*arguments, cwd=folder, env=env, timeout=_FETCH_SECONDS)

    _checked(await git("init", "--quiet"))
    fetched, wanted = await git("fetch", "--quiet", *(["--depth=1"] if shallow else []), "--", url, ref), "FETCH_HEAD"
    if fetched.code and _COMMIT.fullmatch(ref):
        # No server hands out an abbreviated commit, and some only the heads of branches.
        fetched, wanted = await git("fetch", "--quiet", "--tags", "--", url, "+refs/heads/*:refs/remotes/origin/*"), ref
    _checked(fetched)
    commit = await git("rev-parse", "--quiet", "--verify", f"{wanted}^{{commit}}")
    if commit.code:
        raise GitError(f"{url} has no commit {ref}")
    _checked(await git("checkout", "--quiet", "--detach", commit.stdout.strip()))


def _access(remote: Remote, env: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """Return the URL without credentials, and the environment that hands them to that host alone."""
    env = {**env, "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
    parts = _HTTP_URL.fullmatch(remote.url)
    if parts is None:
        return remote.url, env | {
            "GIT_SSH_COMMAND": shlex.join([sys.executable, "-P", "-m", "upwell.operators.stack.ssh"]),
            "GIT_SSH_VARIANT": "ssh",
            "UPWELL_SSH_KEY": remote.ssh_key,
            "UPWELL_SSH_PASSPHRASE": remote.password.rstrip("\r\n"),
            "UPWELL_SSH_KNOWN_HOSTS": remote.known_hosts,
        }
    if remote.ssh_key:
        raise GitError("sshAuth needs a URL such as ssh://git@HOST/PATH or git@HOST:PATH")
    origin = parts["scheme"] + parts["host"]
    username, _, password = (unquote(part) for part in (parts["login"] or "").partition(":"))
    if remote.password:
        # Hosts that take a token as the password ignore the user name, or want just this one.
        username, password = remote.username or "x-access-token", remote.password
    if username or password:
        env |= {
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": f"credential.{origin}.helper",
            "GIT_CONFIG_VALUE_0": _HELPER,
            "UPWELL_GIT_USERNAME": username.strip(),  # A Secret made with `echo` ends in a newline.
            "UPWELL_GIT_PASSWORD": password.strip(),
        }
    return origin + parts["path"], env


async def _git(*arguments: str, cwd: Path, env: Mapping[str, str], timeout: float) -> Exit:
    try:
        return await run(["git", *arguments], cwd=cwd, env=env, timeout=timeout)
    except CannotRun as error:
        raise GitError(str(error)) from None


def _checked(ended: Exit) -> str:
    if ended.code == 0:
        return ended.stdout
    lines = ended.stderr.strip().splitlines() or [f"git exited with code {ended.code}"]
    # The first names the cause. Those after it say only that the repository could not be read.
    cause = next((line for line in lines if line.startswith(("fatal: ", "ERROR: "))), lines[-1])
    raise GitError(cause.removeprefix("fatal: "))
