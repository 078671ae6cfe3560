"""`python -m upwell.operators.stack.agent`: what a workspace's process or pod runs."""

import argparse
import asyncio
import logging
import os
import re
import shutil
import signal
import sys
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import grpc

import upwell
from upwell.operators.stack.agent.auth import Guard, KubeGuard, TokenGuard
from upwell.operators.stack.agent.pulumi import Pulumi
from upwell.operators.stack.agent.server import create_server
from upwell.operators.stack.agent.service import Automation

_LAST_REPLY_SECONDS = 2


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m upwell.operators.stack.agent", description="A workspace's agent.")
    add = parser.add_argument
    add("--listen", default="127.0.0.1:0", metavar="HOST:PORT", help="the port that it got is printed")
    add("--directory", type=Path, required=True, help="where the checkout and Pulumi's home go")
    add("--pulumi", default="pulumi", help="the Pulumi CLI")
    add("--python", default=sys.executable, help="the Python that programs run on")
    add("--pulumi-log-level", type=int, default=0, help="the CLI's verbosity")
    add("--tls", type=Path, metavar="FOLDER", help="serve with its tls.crt and tls.key")
    add("--env-file", type=Path, help="more variables, as lines of NAME=VALUE, if it exists")
    add("--grace", type=float, default=60, help="seconds that an interrupted Pulumi may go on for")
    add("--secret-env", action="append", default=[], metavar="NAME", help="a variable whose value must not be shown")
    add("--workspace", metavar="NAMESPACE/NAME", help="ask the API server about callers; else stdin gives the token")
    add("--kubeconfig", help="for --workspace; by default the pod's service account")
    add("--attached", action="store_true", help="when stdin closes, stop and remove the directory")
    return parser.parse_args()


async def serve(arguments: argparse.Namespace) -> None:
    """Serve until a signal comes, or until an attached agent's stdin closes."""
    added = read_variables(arguments.env_file) if arguments.env_file else {}
    os.environ.update(added)
    home = arguments.directory.resolve()
    pulumi = Pulumi(arguments.pulumi, home, python=arguments.python, log_level=arguments.pulumi_log_level)
    pulumi.hide(os.environ.get(name, "") for name in (*arguments.secret_env, *added))
    automation = Automation(pulumi, grace=arguments.grace)
    async with AsyncExitStack() as stack:
        server = create_server(automation, await _guard(arguments, stack))
        stopping = _stop_event(attached=arguments.attached)
        port = _listen(server, arguments.listen, arguments.tls)
        await server.start()
        stack.push_async_callback(server.stop, _LAST_REPLY_SECONDS)
        stack.push_async_callback(automation.close)
        with suppress(BrokenPipeError):  # The operator has died already, and stdin says so next.
            os.write(sys.stdout.fileno(), f"{port}\n".encode())
        await stopping.wait()
    if arguments.attached:
        shutil.rmtree(pulumi.home, ignore_errors=True)


def read_variables(path: Path) -> dict[str, str]:
    """Return the variables in a file of `NAME=VALUE` lines, which may have comments, `export` and quotes."""
    variables = {}
    lines = path.read_text("utf-8-sig", "surrogateescape").splitlines() if path.exists() else []
    for number, line in enumerate(map(str.strip, lines), 1):
        if found := re.fullmatch(r"(?:export +)?([A-Za-z_][\w.-]*)=([\"']?)([^\0]*)\2", line):
            variables[found[1]] = found[3]
        elif line and not line.startswith("#"):
            raise upwell.SetupError(f"line {number} of {path} is not NAME=VALUE")
    return variables


def _listen(server: grpc.aio.Server, address: str, tls: Path | None) -> int:
    if tls is None:
        return server.add_insecure_port(address)
    pair = (tls / "tls.key").read_bytes(), (tls / "tls.crt").read_bytes()
    return server.add_secure_port(address, grpc.ssl_server_credentials([pair]))


async def _guard(arguments: argparse.Namespace, stack: AsyncExitStack) -> Guard:
    if not arguments.workspace:
        if token := sys.stdin.readline().strip():
            return TokenGuard(token)
        raise upwell.SetupError("no token came on stdin; send one line, or pass --workspace")
    namespace, _, name = arguments.workspace.partition("/")
    client = upwell.Client(upwell.load_config(arguments.kubeconfig), user_agent="upwell-stack-agent")
    return KubeGuard(await stack.enter_async_context(client), namespace, name)


def _stop_event(*, attached: bool) -> asyncio.Event:
    loop, stopping, stdin = asyncio.get_running_loop(), asyncio.Event(), sys.stdin.fileno()

    def read_stdin() -> None:
        if not os.read(stdin, 4096):
            loop.remove_reader(stdin)
            stopping.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stopping.set)
    if attached:
        loop.add_reader(stdin, read_stdin)
    return stopping


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    try:
        asyncio.run(serve(parse_arguments()))
    except upwell.SetupError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
