"""Reaching into a container through the API server: its log, and a command in it."""

import asyncio
from collections.abc import Sequence
from subprocess import CompletedProcess

import aiohttp
import msgspec

from upwell.kube.client import Client, transport_of
from upwell.kube.errors import ApiError, one_line
from upwell.objects.fields import maps_at, text_at

MAX_OUTPUT_BYTES = 16 * 2**20

# The first byte of each message names its stream. Only version 5, of Kubernetes 1.30, can close one.
_PROTOCOLS = ("v5.channel.k8s.io", "v4.channel.k8s.io")
_STDIN, _STDOUT, _STDERR, _STATUS, _CLOSE = (bytes([channel]) for channel in (0, 1, 2, 3, 255))
_PIECE = 32 * 1024
_TOO_MUCH = f"is over {MAX_OUTPUT_BYTES >> 20} MiB"


async def read_log(
    client: Client, namespace: str, pod: str, *, container: str | None, previous: bool, tail: int | None
) -> str:
    """Return a container's log, or raise `ApiError`."""
    path = (await client.resolve("v1/Pod")).path(namespace, pod, "log")
    asked = {"container": container, "previous": "true" if previous else None, "tailLines": tail}
    params = {name: value for name, value in asked.items() if value is not None}
    log = await client.request("GET", path, params=params | {"limitBytes": MAX_OUTPUT_BYTES + 1}, accept="*/*")
    if len(log) > MAX_OUTPUT_BYTES:
        raise ApiError(413, "OutputTooLarge", f"the log of Pod/{pod} {_TOO_MUCH}; ask for its last lines with tail=")
    return _text(log)


async def run_command(
    client: Client, namespace: str, pod: str, command: Sequence[str], *, container: str | None, stdin: bytes | None
) -> CompletedProcess[str]:
    """Run `command` in a container, and return how it ended. Raises `ApiError` if that is not known."""
    path = (await client.resolve("v1/Pod")).path(namespace, pod, "exec")
    query = [*(("command", word) for word in command), ("stdout", "true"), ("stderr", "true")]
    query += [("container", container)] if container else []
    query += [("stdin", "true")] if stdin else []
    async with transport_of(client).websocket(path, query, _PROTOCOLS) as socket:
        if stdin and socket.protocol != _PROTOCOLS[0]:
            raise ApiError(400, "NotSupported", "this API server cannot end a command's input; pass it as arguments")
        # Beside the reading, or a command that answers as it reads would block with its input half sent.
        sending = asyncio.create_task(_send(socket, stdin or b""))
        try:
            streams = await _receive(socket, pod)
        finally:
            sending.cancel()
    exit_code = _exit_code(bytes(streams[_STATUS]), pod)
    return CompletedProcess(list(command), exit_code, _text(streams[_STDOUT]), _text(streams[_STDERR]))


async def _send(socket: aiohttp.ClientWebSocketResponse, stdin: bytes) -> None:
    try:
        for start in range(0, len(stdin), _PIECE):
            await socket.send_bytes(_STDIN + stdin[start : start + _PIECE])
        if stdin:
            await socket.send_bytes(_CLOSE + _STDIN)
    except OSError:
        return  # The command has ended without reading it all, and its status says how.


async def _receive(socket: aiohttp.ClientWebSocketResponse, pod: str) -> dict[bytes, bytearray]:
    streams = {channel: bytearray() for channel in (_STDOUT, _STDERR, _STATUS)}
    async for message in socket:
        if message.type is aiohttp.WSMsgType.BINARY and (stream := streams.get(message.data[:1])) is not None:
            stream += message.data[1:]
            if len(stream) > MAX_OUTPUT_BYTES:
                raise ApiError(413, "OutputTooLarge", f"the output of the command in Pod/{pod} {_TOO_MUCH}")
    return streams


def _exit_code(report: bytes, pod: str) -> int:
    try:
        status = msgspec.json.decode(report)
    except msgspec.DecodeError:
        message = f"lost the connection to the command in Pod/{pod}, which may have run, or be running still"
        raise ApiError(0, "ConnectionFailed", message) from None
    if text_at(status, "status") == "Success":
        return 0
    for cause in maps_at(status, "details", "causes"):
        if cause.get("reason") == "ExitCode" and text_at(cause, "message").isdecimal():
            return int(cause["message"])
    why = text_at(status, "message") or one_line(report)
    raise ApiError(500, "CommandNotRun", f"cannot run the command in Pod/{pod}: {why}")


def _text(output: bytes | bytearray) -> str:
    return output.decode(errors="replace")
