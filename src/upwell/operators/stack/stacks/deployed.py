"""Keeping the source that was deployed, for the destroy: a dynamic provider's code is there, and not in the state.

A commit can be fetched again. A Program can be edited or deleted, so it is copied. The copy has no owner, since a
foreground deletion would remove it before the destroy.
"""

from msgspec.structs import replace

from upwell import ApiError, Context, Metadata, Waiting
from upwell.operators._shared import digest_of
from upwell.operators.stack.kinds import Program, Stack, Update, Workspace
from upwell.operators.stack.kinds.common import GROUP, PROJECT_ANNOTATION
from upwell.operators.stack.kinds.stack import PinnedSource
from upwell.operators.stack.kinds.update import CUT_SHORT, error_of
from upwell.operators.stack.kinds.workspace import ProgramSource
from upwell.operators.stack.stacks.manifests import Source
from upwell.operators.stack.stacks.sources import git_source

COPY_LABEL = f"{GROUP}/deployed-by"


async def pin_source(stack: Stack, workspace: Workspace, ctx: Context) -> PinnedSource:
    """Return the source of `workspace`, after making sure that a destroy will find it."""
    spec = workspace.spec
    if spec.program and stack.spec.destroy_on_finalize:
        await _copy(stack, spec.program, ctx)
    git = replace(spec.git, auth=None) if spec.git else None
    return PinnedSource(git=git, flux=spec.flux, local=spec.local, program=spec.program)


def may_have_deployed(update: Update | None) -> bool:
    """Whether the state may hold resources of the source that this `up` ran."""
    error = error_of(update) if update else None
    return update is None or error is None or error.reason in CUT_SHORT or bool(update.status.changes)


async def deployed_source(stack: Stack, ctx: Context) -> Source | None:
    """Return the source that was last deployed, or else the nearest to it that there is."""
    spec, last = stack.spec, stack.status.last_update
    pinned = stack.status.deployed_source or PinnedSource()
    if pinned.git:  # Credentials go to no other repository than the one that they are given for.
        return replace(pinned.git, auth=spec.git_auth if pinned.git.url == spec.project_repo else None)
    if pinned.flux or pinned.local:
        return pinned.flux or pinned.local
    if wanted := pinned.program:
        for name in (wanted.name, _name_of_copy(stack, wanted)):
            if (program := await ctx.get(Program, name)) and digest_of(program.spec) == wanted.digest:
                return replace(wanted, name=name)
    elif spec.project_repo and last and (commit := last.last_successful_commit or last.last_attempted_commit):
        return git_source(spec, commit)
    ref = pinned.program or spec.program_ref
    program = await ctx.get(Program, ref.name) if ref else None
    return ProgramSource(name=program.metadata.name, digest=digest_of(program.spec)) if program else None


async def collect_copies(stack: Stack, ctx: Context, *, every: bool = False) -> None:
    """Delete the copies that no destroy will need."""
    status, labels = stack.status, {COPY_LABEL: stack.metadata.name}
    sources = [] if every else [status.deployed_source, status.current_update.source if status.current_update else None]
    needed = {_name_of_copy(stack, source.program) for source in sources if source and source.program}
    # No later attempt follows the last, so that one cannot wait for the cache.
    for copy in await (ctx.api.list(Program, labels=labels) if every else ctx.list(Program, labels=labels)):
        is_ours = copy.metadata.name == _name_of_copy(stack, ProgramSource(name="", digest=digest_of(copy.spec)))
        if is_ours and copy.metadata.name not in needed:
            await ctx.api.delete(copy)


async def _copy(stack: Stack, source: ProgramSource, ctx: Context) -> None:
    program = await ctx.get(Program, source.name)
    if program is None or digest_of(program.spec) != source.digest:
        raise Waiting("ProgramNotReady", f"Program/{source.name} has changed")
    metadata = Metadata(
        name=_name_of_copy(stack, source),
        labels={COPY_LABEL: stack.metadata.name},
        annotations={PROJECT_ANNOTATION: program.metadata.annotations.get(PROJECT_ANNOTATION, source.name)},
    )
    try:
        await ctx.api.create(Program(metadata=metadata, spec=program.spec))
    except ApiError as error:
        if error.code == 403:  # A destroy can do without, so an update must not wait for that right.
            message = f"a destroy will run Program/{source.name} as it then is, since no copy was made: {error.message}"
            await ctx.event("SourceNotKept", message, warning=True)
        elif error.code != 409:  # The name says that it has this content.
            raise


def _name_of_copy(stack: Stack, source: ProgramSource) -> str:
    return f"{stack.metadata.name}-deployed-{source.digest[-12:]}"
