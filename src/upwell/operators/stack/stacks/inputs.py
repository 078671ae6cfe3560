"""Finding out what a Stack is to run now: its source's revision, and its Secrets."""

from dataclasses import dataclass

from upwell import Context, Failure, Stalled, Waiting
from upwell.operators._shared import digest_of
from upwell.operators.stack import git
from upwell.operators.stack.kinds import Program, Stack, Workspace
from upwell.operators.stack.kinds.common import ProjectInfo, UpdateType
from upwell.operators.stack.kinds.stack import request_of
from upwell.operators.stack.kinds.workspace import GitSource, ProgramSource
from upwell.operators.stack.options import StackOptions
from upwell.operators.stack.processes import inherited_environment
from upwell.operators.stack.references import read_secrets
from upwell.operators.stack.stacks.manifests import Source, workspace_for

_RECHECK_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Inputs:
    """All that decides a run."""

    type: UpdateType
    workspace: Workspace
    commit: str | None
    hash: str
    """Of the generation, the request, the revision and the versions of the Secrets."""


def resync_period(stack: Stack, ctx: Context) -> int:
    """Return the seconds between two polls of a branch, and between two runs of one revision."""
    return max(stack.spec.resync_frequency_seconds, ctx.options(StackOptions).min_resync_seconds)


async def inputs_to_apply(stack: Stack, ctx: Context) -> Inputs:
    """Resolve the source and the Secrets, or raise why that cannot be done."""
    spec = stack.spec
    source: Source
    if spec.project_repo:
        ref, folder = spec.commit or spec.branch or "", spec.repo_dir or ""
        source = GitSource(url=spec.project_repo, ref=ref, dir=folder, shallow=spec.shallow, auth=spec.git_auth)
    else:
        assert spec.program_ref is not None
        source = await _program(spec.program_ref.name, ctx)
    return await _resolve(stack, "preview" if spec.preview else "up", source, ctx)


async def inputs_to_destroy(stack: Stack, project: ProjectInfo, ctx: Context) -> Inputs:
    """Resolve the Secrets alone: the source may be gone by now, and is not needed."""
    return await _resolve(stack, "destroy", project, ctx)


async def _resolve(stack: Stack, type: UpdateType, source: Source, ctx: Context) -> Inputs:
    workspace = workspace_for(stack, source)
    spec = workspace.spec
    secrets = await read_secrets(spec, ctx)
    spec.secrets_revision = secrets.revision
    if spec.git and stack.spec.branch:
        ctx.wake_after(resync_period(stack, ctx))
        spec.git.ref = await _head(stack, secrets.remote(spec.git), stack.spec.branch, ctx)
    commit = spec.git.ref if spec.git else spec.program.digest if spec.program else None
    inputs_hash = digest_of([stack.metadata.generation, request_of(stack), commit, secrets.revision])
    return Inputs(type, workspace, commit, inputs_hash)


async def _program(name: str, ctx: Context) -> ProgramSource:
    program = await ctx.get(Program, name)
    if program is None:
        raise Stalled("SourceUnavailable", f"Program/{name} does not exist; create it", after=_RECHECK_SECONDS)
    await ctx.require(program, reason="SourceUnavailable", waiting="ProgramNotReady")
    if program.status.artifact is None:
        raise Waiting("ProgramNotReady", f"waiting for {program.ref}")
    return ProgramSource(name=name, digest=program.status.artifact.digest)


async def _head(stack: Stack, remote: git.Remote, branch: str, ctx: Context) -> str:
    try:
        head = await git.head_of(remote, branch, env=inherited_environment())
    except git.GitError as error:
        ctx.wake_after(stack.spec.retry_max_backoff_duration_seconds)
        raise Failure("SourceUnavailable", str(error)) from None
    if head is None:
        message = f"{remote.url} has no branch {branch!r}; push it, or correct spec.branch"
        raise Stalled("SourceUnavailable", message, after=_RECHECK_SECONDS)
    return head
