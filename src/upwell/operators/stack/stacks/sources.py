"""Finding the present revision of a Stack's source."""

import msgspec

from upwell import ApiError, Context, Failure, KindNotServed, Stalled, Waiting
from upwell.operators._shared import dig
from upwell.operators.stack import git
from upwell.operators.stack.kinds import Program, Stack
from upwell.operators.stack.kinds.stack import FluxSource, StackSpec
from upwell.operators.stack.kinds.workspace import FluxArtifact, GitSource, ProgramSource
from upwell.operators.stack.processes import inherited_environment
from upwell.operators.stack.stacks.manifests import Source, local_source

_RECHECK_SECONDS = 30


async def present_source(stack: Stack, ctx: Context) -> tuple[Source, str | None]:
    """Return the source and its revision, or raise why there is none. A branch is still to be asked for its head."""
    spec, local = stack.spec, local_source(stack)
    if bool(local) == bool(spec.project_repo or spec.flux_source or spec.program_ref):
        message = "set exactly one of programRef, projectRepo, fluxSource and workspaceTemplate.spec.local"
        raise Stalled("SpecInvalid", message)
    if local:
        return local, None
    if spec.flux_source:
        return await _flux(spec.flux_source, ctx)
    if spec.program_ref:
        program = await _program(spec.program_ref.name, ctx)
        return program, program.digest
    return git_source(spec, spec.commit or spec.branch or ""), spec.commit


def git_source(spec: StackSpec, ref: str) -> GitSource:
    """Return the Stack's repository at `ref`."""
    folder = (spec.repo_dir or "").lstrip("/")
    return GitSource(url=spec.project_repo or "", ref=ref, dir=folder, shallow=spec.shallow, auth=spec.git_auth)


def followed(spec: StackSpec) -> tuple[str, ...] | None:
    """Return what is equal for two Stacks that get each new revision from one place. None if that never has one."""
    if spec.program_ref:
        return ("Program", spec.program_ref.name)
    if spec.flux_source:
        return (spec.flux_source.source_ref.kind, spec.flux_source.source_ref.name)
    if spec.project_repo and spec.branch:
        return ("git", spec.project_repo.rstrip("/").removesuffix(".git"), spec.branch.removeprefix("refs/heads/"))
    return None


async def head_of(stack: Stack, remote: git.Remote, branch: str, ctx: Context) -> str:
    """Return the commit at `branch`, or raise why there is none."""
    try:
        head = await git.head_of(remote, branch, env=inherited_environment())
    except git.GitError as error:
        ctx.wake_after(stack.spec.retry_max_backoff_duration_seconds)
        raise Failure("SourceUnavailable", str(error)) from None
    if head is None:
        message = f"{remote.url} has no branch {branch!r}; push it, or correct spec.branch"
        raise Stalled("SourceUnavailable", message, after=_RECHECK_SECONDS)
    return head


async def _program(name: str, ctx: Context) -> ProgramSource:
    program = await ctx.get(Program, name)
    if program is None:
        raise Stalled("SourceUnavailable", f"Program/{name} does not exist; create it", after=_RECHECK_SECONDS)
    await ctx.require(program, reason="SourceUnavailable", waiting="ProgramNotReady")
    if program.status.artifact is None:
        raise Waiting("ProgramNotReady", f"waiting for {program.ref}")
    return ProgramSource(name=name, digest=program.status.artifact.digest)


async def _flux(wanted: FluxSource, ctx: Context) -> tuple[FluxArtifact, str]:
    ref = wanted.source_ref
    name = f"{ref.kind}/{ref.name}"
    try:
        source = await ctx.get(f"{ref.api_version}/{ref.kind}", ref.name)
    except KindNotServed:
        message = f"the cluster does not serve {ref.api_version}/{ref.kind}; install Flux, or correct spec.fluxSource"
        raise Stalled("SourceUnavailable", message, after=_RECHECK_SECONDS) from None
    except ApiError as error:
        raise Failure("SourceUnavailable", f"{name} cannot be read") from error
    if source is None:
        raise Stalled("SourceUnavailable", f"{name} does not exist; create it", after=_RECHECK_SECONDS)
    await ctx.require(source, reason="SourceUnavailable", waiting="SourceNotReady")
    if not (artifact := dig(source, "status", "artifact")):
        raise Waiting("SourceNotReady", f"waiting for {name} to have an artifact")
    try:
        found = msgspec.convert({**artifact, "dir": (wanted.dir or "").lstrip("/")}, FluxArtifact)
    except msgspec.ValidationError as error:
        raise Failure("SourceUnavailable", f"the artifact of {name} cannot be used: {error}") from None
    return found, str(artifact.get("revision") or found.digest)
