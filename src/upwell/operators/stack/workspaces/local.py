"""The `local` driver: each agent is a child process of the operator. It is no sandbox."""

import asyncio
import secrets
import shutil
import site
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from upwell import Context, Failure, Host, ObjectRef, SetupError, Waiting
from upwell.local import last_error_line, program
from upwell.operators.stack import processes
from upwell.operators.stack.agent.pulumi import ENGINE_PID_FILE
from upwell.operators.stack.connection import Endpoint, MintedToken
from upwell.operators.stack.kinds import Workspace
from upwell.operators.stack.options import StackOptions
from upwell.operators.stack.workspaces.driver import Setup, agent_arguments

_START_SECONDS = 60
_QUICK_STOP_SECONDS = 5
_SECONDS_AFTER_GRACE = 45  # For the second interrupt, and the agent's own exit.
_LOG = "agent.log"


@dataclass(slots=True)
class _Agent:
    process: asyncio.subprocess.Process
    folder: Path
    digest: str
    stopping: asyncio.Event
    endpoint: Endpoint | None = None
    keeper: asyncio.Task[None] | None = None


class LocalDriver:
    """An agent lives as long as its stdin is open, so none survives the operator, however that ends."""

    def __init__(self, host: Host, options: StackOptions) -> None:
        self._host = host
        self._options = options
        self._agents: dict[ObjectRef, _Agent] = {}
        self._finding_pulumi = asyncio.Lock()

    async def complete(self, setup: Setup, ctx: Context) -> Setup:
        return setup

    async def running_digest(self, workspace: Workspace, ctx: Context) -> str | None:
        agent = self._agents.get(workspace.ref)
        return agent.digest if agent else None

    async def start(self, setup: Setup, ctx: Context) -> Endpoint:
        agent = self._agents.get(setup.workspace.ref)
        if agent and agent.endpoint and agent.digest == setup.digest and not agent.stopping.is_set():
            return agent.endpoint
        await self.stop(setup.workspace)
        try:
            return await self._launch(setup)
        except (OSError, SetupError, ValueError) as error:
            raise Failure("AgentStartFailed", f"the workspace's agent did not start: {error}") from None

    async def stop(self, workspace: Workspace) -> None:
        if (agent := self._agents.get(workspace.ref)) and agent.keeper:
            agent.stopping.set()
            if (await asyncio.wait([agent.keeper], timeout=_QUICK_STOP_SECONDS))[1]:
                raise Waiting("RollingUpdate", "waiting for the agent to stop", after=1, keep_failure=True)

    async def survivor(self, workspace: Workspace, ctx: Context) -> None:
        return None

    async def close(self) -> None:
        for agent in self._agents.values():
            agent.stopping.set()
        await asyncio.gather(*(agent.keeper for agent in self._agents.values() if agent.keeper))

    async def _launch(self, setup: Setup) -> Endpoint:
        ref, token = setup.workspace.ref, secrets.token_hex(32)
        process, folder = await self._spawn(setup)
        agent = self._agents[ref] = _Agent(process, folder, setup.digest, asyncio.Event())
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            process.stdin.write(f"{token}\n".encode())
            with suppress(TimeoutError):
                async with asyncio.timeout(_START_SECONDS):
                    port = (await process.stdout.readline()).strip()
                if port.isdigit():
                    agent.endpoint = self._endpoint(ref, agent, int(port), token)
                    return agent.endpoint
            said = last_error_line(folder / _LOG).removeprefix("error: ")
            raise SetupError(said or f"it named no port within {_START_SECONDS}s")
        finally:
            if agent.endpoint is None:
                agent.stopping.set()
            agent.keeper = self._host.spawn(self._keep(ref, agent))

    async def _spawn(self, setup: Setup) -> tuple[asyncio.subprocess.Process, Path]:
        async with self._finding_pulumi:
            pulumi = await program("pulumi")
        kubeconfig, grace = self._options.agent_kubeconfig, self._options.cancel_grace_seconds
        folder = Path(tempfile.mkdtemp(prefix="upwell-workspace-"))
        arguments = agent_arguments(setup, grace=grace, kube_auth=kubeconfig is not None)
        arguments += ["--attached", f"--directory={folder}", f"--pulumi={pulumi}"]
        arguments += [f"--kubeconfig={kubeconfig.absolute()}"] if kubeconfig else []
        try:
            with (folder / _LOG).open("wb") as log:
                process = await asyncio.create_subprocess_exec(
                    sys.executable,
                    *arguments,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    cwd=folder,
                    env=_environment(setup, folder),
                    start_new_session=True,  # Ctrl-C in the operator's terminal must not reach Pulumi.
                )
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        return process, folder

    def _endpoint(self, ref: ObjectRef, agent: _Agent, port: int, token: str) -> Endpoint:
        async def own_token() -> str:
            return token

        return Endpoint(
            address=f"127.0.0.1:{port}",
            instance=agent.folder.name,
            token=MintedToken(self._host.api, ref) if self._options.agent_kubeconfig else own_token,
            is_gone=lambda: agent.process.returncode is not None,
            log_file=str(agent.folder / _LOG),
        )

    async def _keep(self, ref: ObjectRef, agent: _Agent) -> None:
        """Wait until the agent is to stop or has died, and then leave nothing of it."""
        process, grace = agent.process, self._options.cancel_grace_seconds
        assert process.stdin is not None
        exited, asked = asyncio.create_task(process.wait()), asyncio.create_task(agent.stopping.wait())
        try:
            await asyncio.wait([exited, asked], return_when=asyncio.FIRST_COMPLETED)
        finally:
            died = not agent.stopping.is_set()
            agent.stopping.set()
            process.stdin.close()
        if (await asyncio.wait([exited], timeout=grace + _SECONDS_AFTER_GRACE))[1]:
            process.kill()
            await exited
        with suppress(FileNotFoundError, ValueError):  # An agent that ends by itself leaves no engine running.
            await processes.interrupt(int((agent.folder / ENGINE_PID_FILE).read_text()), grace=grace)
        await asyncio.to_thread(shutil.rmtree, agent.folder, ignore_errors=True)
        del self._agents[ref]
        if died:
            self._host.wake(ref)


def _environment(setup: Setup, folder: Path) -> dict[str, str]:
    own = {variable.name: setup.values.value_of(variable) for variable in setup.values.variables}
    # With another home, Python would not find an upwell that was installed with `pip install --user`.
    return processes.inherited_environment() | {"HOME": str(folder), "PYTHONUSERBASE": site.getuserbase()} | own
