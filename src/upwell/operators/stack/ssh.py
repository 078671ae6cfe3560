"""What git runs in place of `ssh`. The key, its passphrase and the known hosts come in the environment.

OpenSSH would want the key in a file, an entry in /etc/passwd for the pod's user, and to be in the workspace's image.
"""

import argparse
import asyncio
import os
import sys
from pathlib import Path
from typing import BinaryIO

import asyncssh

from upwell import DocumentError, decode_text

_SYSTEM_KNOWN_HOSTS = Path("/etc/ssh/ssh_known_hosts")
_CONNECT_SECONDS = 20


class Refused(Exception):
    """No connection is made. The message says why, and what to do."""


class _Client(asyncssh.SSHClient):
    def validate_host_public_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
        """Called for a key that is not among the known hosts."""
        where = host if port == 22 else f"[{host}]:{port}"
        raise Refused(
            f"{where} shows the host key {key.get_algorithm()} {key.get_fingerprint()}, which is not known for it; "
            "if it is the right one, add it to gitAuth.sshAuth.knownHosts"
        )


def _private_key() -> asyncssh.SSHKey:
    if not (text := os.environ.get("UPWELL_SSH_KEY", "").strip()):
        raise Refused("a repository over SSH needs gitAuth.sshAuth")
    try:
        return asyncssh.import_private_key(text + "\n", os.environ.get("UPWELL_SSH_PASSPHRASE") or None)
    except ValueError as error:
        raise Refused(f"gitAuth.sshAuth.sshPrivateKey cannot be read: {error}") from None


def _known_hosts() -> asyncssh.SSHKnownHosts:
    data = os.environb.get(b"UPWELL_SSH_KNOWN_HOSTS", b"")
    if not data and _SYSTEM_KNOWN_HOSTS.exists():
        data = _SYSTEM_KNOWN_HOSTS.read_bytes()
    try:
        return asyncssh.import_known_hosts(decode_text(data, source="known_hosts"))
    except (ValueError, DocumentError) as error:
        raise Refused(f"gitAuth.sshAuth.knownHosts cannot be read: {error}") from None


async def _copy(source: asyncssh.SSHReader[bytes], target: BinaryIO) -> None:
    while data := await source.read(65536):
        target.write(data)
        target.flush()


async def _run(user: str, host: str, port: int, command: str) -> int:
    async with asyncssh.connect(
        host,
        port,
        username=user,
        client_keys=[_private_key()],
        known_hosts=_known_hosts(),
        client_factory=_Client,
        preferred_auth="publickey",
        connect_timeout=_CONNECT_SECONDS,
        # Nothing of the user that this runs as.
        config=None,
        agent_path=None,
        gss_host=None,
        x509_trusted_certs=None,
    ) as connection:
        process: asyncssh.SSHClientProcess[bytes] = await connection.create_process(
            command, stdin=sys.stdin.buffer, send_env=["GIT_PROTOCOL"], encoding=None
        )
        await asyncio.gather(_copy(process.stdout, sys.stdout.buffer), _copy(process.stderr, sys.stderr.buffer))
        await process.wait_closed()
        return 255 if process.returncode is None else process.returncode


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("-o", action="append")  # Only ever SendEnv=GIT_PROTOCOL.
    parser.add_argument("-p", type=int, default=22)
    parser.add_argument("destination")
    parser.add_argument("command")
    arguments = parser.parse_args()
    user, _, host = arguments.destination.rpartition("@")
    os.environ.setdefault("LOGNAME", "git")  # asyncssh wants a local user's name, and a pod's user may have none.
    try:
        sys.exit(asyncio.run(_run(user or "git", host, arguments.p, arguments.command)))
    except asyncssh.PermissionDenied:
        sys.exit(f"fatal: {host} refused the key in gitAuth.sshAuth for the user {user or 'git'}")
    except Refused as error:
        sys.exit(f"fatal: {error}")
    except (asyncssh.Error, OSError, OverflowError) as error:
        sys.exit(f"fatal: cannot reach {host} over SSH: {str(error) or 'timed out'}")


if __name__ == "__main__":
    main()
