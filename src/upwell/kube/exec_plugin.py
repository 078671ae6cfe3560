"""Running a kubeconfig's credential plugin."""

import asyncio
import base64
import os
import sys
import tempfile
from contextlib import suppress
from datetime import datetime
from typing import IO, Annotated, Any

import msgspec

from upwell.documents.encoding import to_text
from upwell.errors import SetupError
from upwell.kube.config import Config, ExecPlugin
from upwell.kube.errors import one_line

# Time enough for a person to log in through a browser.
TIMEOUT = 300.0


class Issued(msgspec.Struct, rename="camel"):
    """The `status` of an ExecCredential."""

    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class _ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str
    status: Issued


async def run_plugin(plugin: ExecPlugin, config: Config) -> Issued:
    """Return the credentials that `plugin` prints. Raises `SetupError`, with what it said, if it gives none."""
    name = f"the credential plugin {plugin.command!r}"
    interactive = plugin.interactive_mode != "Never" and _is_terminal(sys.stdin)
    if plugin.interactive_mode == "Always" and not interactive:
        raise SetupError(f"{name} needs a terminal (interactiveMode: Always); run in one, or use other credentials")
    try:
        code, output, complaint = await _run(plugin, _exec_info(plugin, config, interactive), interactive)
    except (OSError, ValueError) as error:
        fix = one_line(plugin.install_hint.encode()) or "install it, or correct exec.command in the kubeconfig"
        raise SetupError(f"cannot run {name}: {getattr(error, 'strerror', error)}; {fix}") from None
    if code != 0:
        ending = f"did not finish in {TIMEOUT:g} s" if code is None else f"exited with code {code}"
        said = f": {one_line(complaint)}" if complaint.strip() else ""
        raise SetupError(f"{name} {ending}{said}; log in again, or run it by hand to see why")
    try:
        credential = msgspec.json.decode(to_text(output, "strict"), type=_ExecCredential)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise SetupError(f"{name} printed no ExecCredential ({error}); run it by hand to see why") from None
    if credential.api_version != plugin.api_version:
        raise SetupError(
            f"{name} answered in {credential.api_version!r}; set exec.apiVersion in the kubeconfig to that"
        )
    issued = credential.status
    if not issued.token and not (issued.client_certificate_data and issued.client_key_data):
        raise SetupError(f"{name} printed neither a token nor a certificate with its key; run it by hand to see why")
    return issued


async def _run(plugin: ExecPlugin, info: str, interactive: bool) -> tuple[int | None, bytes, bytes]:
    """Return the exit code (None after a timeout), stdout and stderr."""
    # A file, not a pipe: it can be shown as it grows, and a browser that the plugin leaves running may keep it open.
    with tempfile.TemporaryFile("a+b", buffering=0) as stderr:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args,
            env={**os.environ, **plugin.env, "KUBERNETES_EXEC_INFO": info},
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=stderr,
        )
        prompts = asyncio.create_task(_show_prompts(stderr))
        try:
            async with asyncio.timeout(TIMEOUT):
                output, _ = await process.communicate()
            code = process.returncode
        except TimeoutError:
            code, output = None, b""
        finally:
            prompts.cancel()
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()
        stderr.seek(0)
        return code, output, stderr.read()


async def _show_prompts(stderr: IO[bytes]) -> None:
    """Copy to the terminal what a plugin says while it keeps running: it may be waiting for the user to log in."""
    shown = 0
    while _is_terminal(sys.stderr):
        await asyncio.sleep(0.5)
        stderr.seek(shown)
        unread = stderr.read()
        shown += len(unread)
        print(to_text(unread), end="", file=sys.stderr, flush=True)


def _is_terminal(stream: IO[str] | None) -> bool:
    return stream is not None and not stream.closed and stream.isatty()


def _exec_info(plugin: ExecPlugin, config: Config, interactive: bool) -> str:
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        cluster = {
            "server": config.server,
            "tls-server-name": config.tls_server_name,
            "insecure-skip-tls-verify": config.insecure,
            "certificate-authority-data": base64.b64encode(config.certificate_authority or b"").decode(),
            "proxy-url": config.proxy,
            "disable-compression": not config.compression,
            "config": plugin.cluster_config,
        }
        spec["cluster"] = {key: value for key, value in cluster.items() if value}
    return msgspec.json.encode({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}).decode()
