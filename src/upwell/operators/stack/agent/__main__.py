"""`python -m upwell.operators.stack.agent`: what a workspace's process or pod runs."""

import argparse
import asyncio
import logging
import os
import shutil
import signal
import sys
from contextlib import AsyncExitStack, suppress
from pathlib import Path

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
    add("--grace", type=float, default=60, help="seconds that an interrupted Pulumi may go on for")
    add("--secret-env", action="append", default=[], metavar="NAME", help="a variable whose value must not be shown")
    add("--workspace", metavar="NAMESPACE/NAME", help="ask the API server about callers; else stdin gives the token")
    add("--kubeconfig", help="for --workspace; by default the pod's service account")
    add("--attached", action="store_true", help="when stdin closes, stop and remove the directory")
    return parser.parse_args()


async def serve(arguments: argparse.Namespace) -> None:
    """Serve until a signal comes, or until an attached agent's stdin closes."""
    pulumi = Pulumi(arguments.pulumi, arguments.directory.resolve())
    pulumi.hide(os.environ.get(name, "") for name in arguments.secret_env)
    automation = Automation(pulumi, grace=arguments.grace)
    async with AsyncExitStack() as stack:
        server = create_server(automation, await _guard(arguments, stack))
        stopping = _stop_event(attached=arguments.attached)
        port = server.add_insecure_port(arguments.listen)
        await server.start()
        stack.push_async_callback(server.stop, _LAST_REPLY_SECONDS)
        stack.push_async_callback(automation.close)
        with suppress(BrokenPipeError):  # The operator has died already, and stdin says so next.
            os.write(sys.stdout.fileno(), f"{port}\n".encode())
        await stopping.wait()
    if arguments.attached:
        shutil.rmtree(pulumi.home, ignore_errors=True)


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
