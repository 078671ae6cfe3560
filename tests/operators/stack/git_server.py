"""git over SSH: `python git_server.py HOST_KEY AUTHORIZED_KEY` serves every repository on port 2222."""

import asyncio
import os
import shlex
import subprocess
import sys

import asyncssh


async def upload_pack(process):
    _, path = shlex.split(process.command)
    env = os.environ | {"GIT_PROTOCOL": process.env.get("GIT_PROTOCOL", "")}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    git = await asyncio.create_subprocess_exec("git", "upload-pack", "--", path, env=env, **pipes)

    async def copy(source, target):
        while data := await source.read(65536):
            target.write(data)

    async def feed():
        await copy(process.stdin, git.stdin)
        git.stdin.close()

    feeding = asyncio.create_task(feed())
    await asyncio.gather(copy(git.stdout, process.stdout), copy(git.stderr, process.stderr))
    process.exit(await git.wait())
    feeding.cancel()


def listen(host, port, host_key, authorized):
    return asyncssh.listen(
        host,
        port,
        server_host_keys=[asyncssh.import_private_key(host_key)],
        authorized_client_keys=asyncssh.import_authorized_keys(authorized),
        process_factory=upload_pack,
        encoding=None,
    )


def new_key(passphrase=None):
    """Return a private key and its public key, as ssh-keygen writes them."""
    key = asyncssh.generate_private_key("ssh-ed25519")
    return key.export_private_key(passphrase=passphrase).decode(), key.export_public_key().decode()


async def main():
    await (await listen("", 2222, *sys.argv[1:])).wait_closed()


if __name__ == "__main__":
    asyncio.run(main())
