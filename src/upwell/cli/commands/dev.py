"""`upwell dev`."""

import asyncio
import os
import shlex
import shutil
import sys
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import click
import watchfiles

from upwell.cli.arguments.operator_command import OperatorCommand, Selection
from upwell.cli.arguments.options import verbose_option
from upwell.cli.arguments.real_node import check_images, real_node_options
from upwell.cli.commands.run import SHUTDOWN_SECONDS
from upwell.cli.signals import run_until_signal
from upwell.errors import SetupError
from upwell.kube import ApiError
from upwell.local import ControlPlane, program
from upwell.local.ports import LOOPBACK, reserve_port
from upwell.runtime.declare.webhooks import HOST_VARIABLE, LISTEN_VARIABLE
from upwell.runtime.process.crds import definitions, refusal


@click.command("dev", cls=OperatorCommand)
@click.argument("targets", metavar="[TARGET...]", nargs=-1)
@click.option("--kubernetes-version", metavar="VERSION", help="The version of the control plane, such as 1.33.")
@real_node_options
@verbose_option
@click.pass_obj
def command(
    selection: Selection, kubernetes_version: str | None, real_node: bool, images: tuple[str, ...], verbose: bool
) -> None:
    """Run operators on a local control plane, and restart them when their source changes.

    The control plane is real, and its node is simulated unless you ask for a real one. It keeps its objects until this
    command ends, and then nothing is left. Targets and their flags are as for `upwell run`; with none, only the control
    plane runs.
    """
    check_images(images, real_node=real_node)
    plane = ControlPlane(version=kubernetes_version, crds=definitions(selection.kinds), real_node=real_node)
    arguments = [*(["--verbose"] if verbose else []), *selection.arguments]
    folders = {target.source for target in selection.targets if target.source}

    @asynccontextmanager
    async def running() -> AsyncIterator[None]:
        _say("starting a control plane")
        async with AsyncExitStack() as stack:
            try:
                await stack.enter_async_context(plane)
            except ApiError as error:
                if error.details.get("kind") != "CustomResourceDefinition":
                    raise
                raise refusal(error) from error
            for image in images:
                _say(f"loaded {', '.join(await plane.load_image(image))}")
            await _print_shell_lines(plane)
            if selection.targets:
                env = {"KUBECONFIG": str(plane.kubeconfig), **plane.tether}
                port = stack.enter_context(reserve_port())  # An edit may add the first webhook.
                plane.allow_port(port)
                env |= {HOST_VARIABLE: LOOPBACK, LISTEN_VARIABLE: f"{LOOPBACK}:{port}"}
                await stack.enter_async_context(_reloading(arguments, folders, env))
            yield

    run_until_signal(running)


def _say(text: str) -> None:
    click.echo(f"upwell dev: {text}", err=True)


async def _print_shell_lines(plane: ControlPlane) -> None:
    """Print, alone on stdout, what another shell needs to reach the control plane."""
    kubectl = await program("kubectl")
    _say(f"Kubernetes {plane.version} is at {plane.server}, and kubectl at {kubectl}. In another shell:")
    click.echo(f"export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}")
    if shutil.which("kubectl") is None:
        click.echo(f'export PATH={shlex.quote(str(kubectl.parent))}:"$PATH"')


@asynccontextmanager
async def _reloading(arguments: Sequence[str], folders: Iterable[Path], env: Mapping[str, str]) -> AsyncIterator[None]:
    changed: asyncio.Queue[str] = asyncio.Queue()
    try:
        async with asyncio.TaskGroup() as group:
            # In this order, so that no edit falls between the operator's reading a file and our watching it.
            tasks = [
                group.create_task(_watch(folders, changed)),
                group.create_task(_supervise(arguments, env, changed)),
            ]
            yield
            for task in tasks:
                task.cancel()
    except* OSError as errors:
        raise SetupError(f"cannot watch or start the operator: {errors.exceptions[0]}") from errors


async def _watch(folders: Iterable[Path], changed: asyncio.Queue[str]) -> None:
    async for changes in watchfiles.awatch(*folders, watch_filter=_is_source, ignore_permission_denied=True):
        changed.put_nowait(min(Path(path).name for _, path in changes))


def _is_source(_: watchfiles.Change, path: str) -> bool:
    # Not watchfiles' PythonFilter, which ignores a project that lies anywhere below a folder such as `.tox`.
    return path.endswith(".py") and not Path(path).name.startswith(".")


async def _supervise(arguments: Sequence[str], env: Mapping[str, str], changed: asyncio.Queue[str]) -> None:
    while True:
        async with _operator(arguments, env) as process:
            report = asyncio.create_task(_report_exit(process))
            try:
                _say(f"{await changed.get()!r} changed; restarting the operator")
            finally:
                report.cancel()
        while not changed.empty():  # The next process reads these edits too.
            changed.get_nowait()


async def _report_exit(process: asyncio.subprocess.Process) -> None:
    _say(f"the operator exited with status {await process.wait()}; it starts again when its source changes")


@asynccontextmanager
async def _operator(arguments: Sequence[str], env: Mapping[str, str]) -> AsyncIterator[asyncio.subprocess.Process]:
    """Run `upwell run` for the length of the block. It holds one end of a pipe, and stops when ours closes."""
    theirs, ours = os.pipe()
    with os.fdopen(theirs, "rb"), os.fdopen(ours, "wb") as lifeline:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "upwell", "run", "--install-crds", f"--under-dev={theirs}", *arguments),
            # Cached bytecode would hide a second edit of the same size within one second.
            env={**os.environ, **env, "PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": "1"},
            pass_fds=[theirs],
            start_new_session=True,  # Or Ctrl-C would reach it too, and our request to stop would be its second.
        )
        try:
            yield process
        finally:
            lifeline.close()
            try:
                async with asyncio.timeout(SHUTDOWN_SECONDS):
                    await process.wait()
            except TimeoutError:
                _say(f"the operator did not stop within {SHUTDOWN_SECONDS} s, and is killed")
            finally:
                with suppress(ProcessLookupError):  # It has ended, as it should.
                    process.kill()
                await process.wait()
