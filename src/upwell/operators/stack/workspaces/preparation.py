"""The calls that make a started agent ready for Updates."""

from typing import TypeVar

import grpc
import msgspec
from google.protobuf.message import Message

from upwell import Context, Failure, Waiting
from upwell.operators._shared import digest_of
from upwell.operators.stack.agent import agent_pb2 as pb
from upwell.operators.stack.connection import CallFailed, Connection, cause_from, project_from
from upwell.operators.stack.kinds import Program
from upwell.operators.stack.kinds.common import PROJECT_ANNOTATION
from upwell.operators.stack.kinds.workspace import ConfigItem
from upwell.operators.stack.references import Values
from upwell.operators.stack.workspaces.driver import Setup

Result = TypeVar("Result", pb.VersionResult, pb.FetchResult, pb.PlainResult, pb.WhoAmIResult, pb.SelectStackResult)

_CONNECT_SECONDS = 30
_CALL_SECONDS = 10


async def prepare(agent: Connection, setup: Setup, ctx: Context) -> None:
    """Go through the steps. The agent skips those that it has done, so a retry resumes at the one that failed."""
    spec, status = setup.workspace.spec, setup.workspace.status
    with ctx.step("connect"):
        version = await agent.call("PulumiVersion", pb.Empty(), pb.VersionResult, timeout=_CONNECT_SECONDS)
        status.pulumi_version = _checked(version).version
    with ctx.step("fetch"):
        project = (await _ask(agent, "Fetch", await _source(setup, ctx), pb.FetchResult)).project
        status.project_info = project_from(project)
    with ctx.step("install"):
        await _ask(agent, "Install", pb.Empty(), pb.PlainResult)
    with ctx.step("whoami"):
        await _ask(agent, "WhoAmI", pb.Empty(), pb.WhoAmIResult)
    with ctx.step("select"):
        for stack in spec.stacks:
            select = pb.SelectStackRequest(
                name=stack.name, create=stack.create, secrets_provider=stack.secrets_provider
            )
            await _ask(agent, "SelectStack", select, pb.SelectStackResult)
    with ctx.step("config"):
        for stack in spec.stacks:
            items = [_config_item(item, setup.values) for item in stack.config]
            await _ask(agent, "SetAllConfig", pb.SetAllConfigRequest(stack=stack.name, items=items), pb.PlainResult)


async def _ask(agent: Connection, method: str, request: Message, result: type[Result]) -> Result:
    try:
        return _checked(await agent.call(method, request, result, timeout=_CALL_SECONDS))
    except CallFailed as error:
        if error.code is not grpc.StatusCode.DEADLINE_EXCEEDED:
            raise
    # The agent goes on with it. Asking again later keeps a slow clone or pip from holding a worker.
    if method == "Install":
        raise Waiting("Installing", "installing the project's packages", after=0.1, keep_failure=True)
    raise Waiting("Initializing", "preparing the project and its stack", after=0.1, keep_failure=True)


def _checked(result: Result) -> Result:
    if result.HasField("error"):
        raise Failure.from_cause(cause_from(result.error))
    return result


async def _source(setup: Setup, ctx: Context) -> pb.FetchRequest:
    spec = setup.workspace.spec
    if git := spec.git:
        remote = setup.values.remote(git)
        source = pb.FetchRequest.Git(
            url=git.url,
            ref=git.ref,
            dir=git.dir,
            shallow=git.shallow,
            username=remote.username,
            password=remote.password,
            ssh_key=remote.ssh_key,
            known_hosts=remote.known_hosts,
        )
        return pb.FetchRequest(git=source)
    if flux := spec.flux:
        return pb.FetchRequest(archive=pb.FetchRequest.Archive(url=flux.url, digest=flux.digest, dir=flux.dir))
    if spec.local:
        return pb.FetchRequest(folder=spec.local.dir)
    if info := spec.project_info:
        return pb.FetchRequest(project=pb.ProjectInfo(name=info.name, runtime=info.runtime, backend=info.backend))
    assert spec.program is not None
    program = await ctx.get(Program, spec.program.name)
    if program is None:
        raise Failure("SourceUnavailable", f"Program/{spec.program.name} does not exist")
    if (revision := digest_of(program.spec)) != spec.program.digest:
        raise Waiting("Initializing", f"{program.ref} is at {revision}; waiting for spec.program.digest to say so")
    name = program.metadata.annotations.get(PROJECT_ANNOTATION, program.metadata.name)
    project = pb.ProjectInfo(name=name, runtime=program.spec.runtime)
    return pb.FetchRequest(program=pb.FetchRequest.Files(files=program.spec.files), project=project)


def _config_item(item: ConfigItem, values: Values) -> pb.SetAllConfigRequest.Item:
    value = values.config(item)
    secret = item.secret or bool(item.value_from and item.value_from.secret_key_ref)
    # Pulumi keeps secrets and top-level scalars as text. Below the top it would guess a text's type, so that is typed.
    typed = not secret and (bool(item.path) or isinstance(value, dict | list))
    text = value if isinstance(value, str) and not typed else msgspec.json.encode(value).decode()
    return pb.SetAllConfigRequest.Item(key=item.key, value=text, secret=secret, path=item.path, json=typed)
