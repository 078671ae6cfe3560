"""What a demo is played on: a real control plane, and a transcript of real commands."""

import logging
import os
import shlex
import sys
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import click

from upwell.local import ControlPlane, program
from upwell.model import Model
from upwell.runtime.operator import Operator
from upwell.runtime.process.serve import serve
from upwell.runtime.telemetry.logs import RedactingFormatter
from upwell.testing.commands import run_command
from upwell.testing.objects import Objects

_COMMAND_SECONDS = 600


class Stage(Objects):
    """Has the `apply`, `patch` and `until` of a test's cluster. Whatever does not go as told raises AssertionError."""

    def __init__(self, plane: ControlPlane, stack: AsyncExitStack, kubectl: Path) -> None:
        self.plane = plane
        self.client = plane.client()
        self.folder = plane.folder / "demo"
        """For the demo's own files. It goes with the control plane."""
        self.stack = stack
        """What is put on it is undone at the end, before the control plane stops."""
        self._kubectl = kubectl
        self._acts = 0

    async def serve(self, *operators: Operator, options: Iterable[Model] = ()) -> None:
        """Install the operators' CRDs, and run them until the demo ends."""
        client = await self.stack.enter_async_context(self.plane.client())
        await self.stack.enter_async_context(serve(*operators, client=client, install_crds=True, options=options))

    def act(self, title: str) -> None:
        """Say what happens next."""
        self._acts += 1
        click.secho(f"\n{self._acts}. {title}", bold=True, color=_colour())

    async def kubectl(self, *args: str, shows: Sequence[str] = (), exits: int = 0) -> str:
        """Run kubectl in view. Its output must hold each of `shows`."""
        return await self._run("kubectl", [str(self._kubectl)], args, shows, exits)

    async def upwell(self, *args: str, shows: Sequence[str] = (), exits: int = 0) -> str:
        """Run `upwell` in view. Its output must hold each of `shows`, however the lines were wrapped."""
        return await self._run("upwell", [sys.executable, "-P", "-m", "upwell"], args, shows, exits)

    async def _run(self, name: str, start: list[str], args: Sequence[str], shows: Sequence[str], exits: int) -> str:
        typed = shlex.join([name, *args])
        click.secho(f"\n$ {typed}", fg="cyan", color=_colour())
        env = os.environ | {"KUBECONFIG": str(self.plane.kubeconfig), "KUBECACHEDIR": str(self.folder / "kubectl")}
        if sys.stdout.isatty():
            env["COLUMNS"] = str(os.get_terminal_size().columns)
            env |= {"FORCE_COLOR": "1"} if _colour() else {}
        done = await run_command([*start, *args], env=env, stdin="", timeout=_COMMAND_SECONDS)
        click.echo((done.stderr + done.stdout).rstrip(), color=_colour())
        output = click.unstyle(done.stderr + done.stdout)
        if done.returncode != exits:
            raise AssertionError(f"`{typed}` exited with {done.returncode}, and should have with {exits}")
        if missing := [text for text in shows if _unwrapped(text) not in _unwrapped(output)]:
            raise AssertionError(f"`{typed}` did not show {missing[0]!r}")
        return output


@asynccontextmanager
async def open_stage(*, verbose: bool, real_node: bool = False) -> AsyncIterator[Stage]:
    """Start a control plane. The operators' log is shown if `verbose`; failures are what a demo is for."""
    handler = logging.StreamHandler() if verbose else logging.NullHandler()
    handler.setFormatter(RedactingFormatter("    log: %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    node = "The node is real too, with no route out." if real_node else "Only the node is simulated."
    click.echo(f"Starting etcd, the API server, the controller manager and the scheduler. {node}")
    async with ControlPlane(real_node=real_node) as plane, AsyncExitStack() as stack:
        stage = Stage(plane, stack, await program("kubectl", plane.version.rpartition(".")[0]))
        stage.folder.mkdir()
        await stack.enter_async_context(stage.client)
        yield stage


def _colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def _unwrapped(text: str) -> str:
    return "".join(char for char in text if not char.isspace() and char != "│")
