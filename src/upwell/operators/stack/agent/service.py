"""What the agent does for each call of `AutomationService`, apart from gRPC."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable, Coroutine
from functools import partial
from typing import Any

import msgspec
from google.protobuf.message import Message

from upwell.operators.stack.agent import agent_pb2 as pb
from upwell.operators.stack.agent.config import set_config
from upwell.operators.stack.agent.dependencies import install
from upwell.operators.stack.agent.operation import Operation
from upwell.operators.stack.agent.project import Project, fetch
from upwell.operators.stack.agent.pulumi import Pulumi, PulumiError
from upwell.operators.stack.agent.secrets_provider import Settings, default_provider, keep_provider, provider_in_state

_KEPT_OPERATIONS = 8

log = logging.getLogger(__name__)

Step = Callable[[Any], Coroutine[Any, Any, Message]]


class UnknownOperation(Exception):
    """This agent never ran that operation, or has forgotten it."""


class _Identity(msgspec.Struct):
    user: str = ""
    organizations: list[str] = []
    url: str = ""


class _ListedStack(msgspec.Struct):
    current: bool = False
    url: str = ""


class Automation:
    """One workspace. `unary` and `streaming` map the protocol's methods to their work, which raises `PulumiError`."""

    def __init__(self, pulumi: Pulumi, *, grace: float) -> None:
        self._pulumi = pulumi
        self._grace = grace
        self._project: Project | None = None
        self._pages: dict[str, str] = {}
        self._provider_asked: dict[str, bool] = {}
        self._steps: dict[tuple[str, bytes], asyncio.Task[Message]] = {}
        self._operations: dict[str, Operation] = {}
        self._closing = False
        steps: dict[str, Step] = {
            "PulumiVersion": self._version,
            "Fetch": self._fetch,
            "Install": self._install,
            "WhoAmI": self._who_am_i,
            "SelectStack": self._select_stack,
            "SetAllConfig": self._set_all_config,
        }
        self.unary: dict[str, Step] = {name: partial(self._once, name, step) for name, step in steps.items()}
        self.unary["Cancel"] = self._cancel
        self.streaming: dict[str, Callable[[Any], AsyncIterator[pb.Progress]]] = {
            name: partial(self._operate, name.lower()) for name in ("Up", "Preview", "Refresh", "Destroy")
        }
        self.streaming["Attach"] = lambda request: self._operation(request).follow()

    async def close(self) -> None:
        """Interrupt what runs, and wait until Pulumi has let go of its lock."""
        self._closing = True
        for step in self._steps.values():
            step.cancel()
        for operation in self._operations.values():
            operation.stop("Aborted", "the workspace's agent was stopped during the update")
        if tasks := [*self._steps.values(), *(operation.task for operation in self._operations.values())]:
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _once(self, name: str, step: Step, request: Message) -> Message:
        """Run a step of the preparation, unless it has succeeded or still runs. A failed step runs again."""
        key = (name, request.SerializeToString(deterministic=True))
        if key not in self._steps:
            self._steps[key] = asyncio.create_task(step(request))
        try:
            return await asyncio.shield(self._steps[key])
        except Exception:
            self._steps.pop(key, None)
            raise

    def _forget(self, *names: str) -> None:
        self._steps = {key: task for key, task in self._steps.items() if key[0] not in names or not task.done()}

    async def _version(self, _: pb.Empty) -> pb.VersionResult:
        return pb.VersionResult(version=(await self._pulumi.run("version", otherwise="AgentStartFailed")).strip())

    async def _fetch(self, request: pb.FetchRequest) -> pb.FetchResult:
        self._check_idle()
        self._forget("Fetch", "Install", "SelectStack", "SetAllConfig")
        self._project, self._pulumi.project_dir = None, self._pulumi.home
        self._pulumi.hide([request.git.password, request.git.ssh_key])
        project = await fetch(request, self._pulumi)
        if (backend := _backend(project)).startswith("file:") and not backend.startswith("file:///"):
            message = f"the state at {backend} would be lost with the workspace; set backend to another"
            raise PulumiError.of("ProjectInvalid", message)
        project.info.backend = self._pulumi.redact(project.info.backend)
        self._project, self._pulumi.project_dir = project, project.folder
        return pb.FetchResult(project=project.info)

    async def _install(self, _: pb.Empty) -> pb.PlainResult:
        await install(self._fetched(), self._pulumi)
        return pb.PlainResult()

    async def _who_am_i(self, _: pb.Empty) -> pb.WhoAmIResult:
        identity = msgspec.json.decode(await self._pulumi.run("whoami", "--json"), type=_Identity)
        url = self._pulumi.redact(identity.url)
        return pb.WhoAmIResult(user=identity.user, organizations=identity.organizations, url=url)

    async def _select_stack(self, request: pb.SelectStackRequest) -> pb.SelectStackResult:
        path = self._fetched().settings_of(request.name)
        asked = "" if request.secrets_provider == "default" else request.secrets_provider
        options = ["--create"] if request.create else []
        committed = Settings(path).provider
        # Without the flag, creating a stack would put the backend's default in place of the committed provider.
        if request.create and (provider := asked or (committed and committed.name)):
            options.append(f"--secrets-provider={provider}")
        await self._pulumi.run("stack", "select", f"--stack={request.name}", *options)
        stored = await provider_in_state(self._pulumi, request.name)
        keep_provider(Settings(path), asked=asked, stored=stored, on_cloud=self._is_on_cloud())
        self._provider_asked[request.name] = bool(asked)
        self._pages[request.name] = await self._page_of_selected_stack()
        return pb.SelectStackResult(name=request.name, url=self._pages[request.name])

    async def _page_of_selected_stack(self) -> str:
        if not self._is_on_cloud():
            return ""
        try:
            stacks = msgspec.json.decode(await self._pulumi.run("stack", "ls", "--json"), type=list[_ListedStack])
        except PulumiError as error:
            log.warning("updates get no permalink, because the stacks cannot be listed: %s", error)
            return ""
        return self._pulumi.redact(next((stack.url for stack in stacks if stack.current), ""))

    async def _set_all_config(self, request: pb.SetAllConfigRequest) -> pb.PlainResult:
        settings = self._fetched().settings_of(request.stack)
        self._forget("SetAllConfig")
        self._pulumi.hide(item.value for item in request.items if item.secret)
        await set_config(self._pulumi, request.stack, request.items, settings)
        return pb.PlainResult()

    async def _operate(self, command: str, request: pb.OperationRequest) -> AsyncIterator[pb.Progress]:
        if request.id not in self._operations:
            self._check_idle()
            known = pb.OperationResult(project=self._fetched().info, permalink=self._pages.get(request.stack, ""))
            check = partial(self._check_provider, request.stack)
            operation = Operation(self._pulumi, command, request, known, grace=self._grace, precheck=check)
            operation.task.add_done_callback(lambda _: self._ended(operation, request))
            self._operations = dict([*self._operations.items(), (request.id, operation)][-_KEPT_OPERATIONS:])
        async for progress in self._operations[request.id].follow():
            yield progress

    async def _check_provider(self, stack: str) -> None:
        """Raise if the run would move the state to another secrets provider that the spec does not ask for."""
        if self._provider_asked.get(stack):
            return
        stored = await provider_in_state(self._pulumi, stack)
        settings = Settings(self._fetched().settings_of(stack))
        if stack not in self._provider_asked:  # An Update by hand, for a stack that the Workspace does not list.
            keep_provider(settings, asked="", stored=stored, on_cloud=self._is_on_cloud())
        elif stored and stored.name != (settings.provider or default_provider(on_cloud=self._is_on_cloud())).name:
            self._forget("Fetch")  # The checkout's secret config is encrypted for the provider before.
            raise _aborted("the state has another secrets provider now; the workspace is prepared again for it")

    def _ended(self, operation: Operation, request: pb.OperationRequest) -> None:
        error = operation.result.error
        log.info("operation %s: %s", request.id, f"{error.reason}: {error.message}" if error.reason else "succeeded")
        if error.reason == "StackNotFound":
            self._forget("SelectStack", "SetAllConfig")

    async def _cancel(self, request: pb.OperationId) -> pb.PlainResult:
        self._operation(request).stop("Canceled", "the update was canceled")
        return pb.PlainResult()

    def _operation(self, request: pb.OperationId) -> Operation:
        if request.id not in self._operations:
            raise UnknownOperation(f"this agent knows no operation {request.id}")
        return self._operations[request.id]

    def _fetched(self) -> Project:
        if self._project is None:
            raise _aborted("the workspace's agent has no project yet")
        return self._project

    def _is_on_cloud(self) -> bool:
        return (_backend(self._fetched()) or "https://").startswith(("http://", "https://"))

    def _check_idle(self) -> None:
        if self._closing:
            raise _aborted("the workspace's agent is stopping")
        if not all(operation.task.done() for operation in self._operations.values()):
            raise _aborted("the workspace's agent is still busy with another update")


def _backend(project: Project) -> str:
    """Return the backend that the CLI will use; "" for Pulumi Cloud."""
    return os.environ.get("PULUMI_BACKEND_URL") or project.info.backend


def _aborted(message: str) -> PulumiError:
    return PulumiError.of("Aborted", message)
