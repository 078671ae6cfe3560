"""Finding out what a Stack is to run now: its source's revision, its values, and its prerequisites' outputs."""

from dataclasses import dataclass

from upwell import Context
from upwell.operators._shared import digest_of
from upwell.operators.stack.kinds import Stack, Workspace
from upwell.operators.stack.kinds.common import REQUEST_ANNOTATION, UpdateType
from upwell.operators.stack.kinds.stack import request_of
from upwell.operators.stack.options import StackOptions
from upwell.operators.stack.references import Values, read_values
from upwell.operators.stack.stacks.manifests import Source, workspace_for
from upwell.operators.stack.stacks.prerequisites import outputs_of_prerequisites
from upwell.operators.stack.stacks.sources import head_of, present_source


@dataclass(frozen=True, slots=True)
class Inputs:
    """All that decides a run."""

    type: UpdateType
    workspace: Workspace
    commit: str | None
    hash: str
    """Of the generation, the request, the revision, the values referred to, and the prerequisites' outputs."""
    first_release_hash: str | None = None
    """What release 0.1.0 stored for the same inputs."""


def resync_period(stack: Stack, ctx: Context) -> int:
    """Return the seconds between two polls of a branch, and between two runs of one revision."""
    return max(stack.spec.resync_frequency_seconds, ctx.options(StackOptions).min_resync_seconds)


async def inputs_to_apply(stack: Stack, ctx: Context) -> Inputs:
    """Resolve the source and the values, or raise why that cannot be done."""
    source, commit = await present_source(stack, ctx)
    workspace, values = await _resolve(stack, source, ctx)
    spec, generation = workspace.spec, stack.metadata.generation
    if spec.git and stack.spec.branch:
        ctx.wake_after(resync_period(stack, ctx))
        spec.git.ref = commit = await head_of(stack, values.remote(spec.git), stack.spec.branch, ctx)
    revision = spec.flux.digest if spec.flux else commit
    outputs = await outputs_of_prerequisites(stack, ctx)
    own_request = stack.metadata.annotations.get(REQUEST_ANNOTATION)
    return Inputs(
        "preview" if stack.spec.preview else "up",
        workspace,
        commit,
        digest_of([generation, request_of(stack), revision, values.revision, outputs]),  # Never of the older shape.
        digest_of([generation, own_request, commit, values.revision_of_versions]),
    )


async def inputs_to_destroy(stack: Stack, source: Source, ctx: Context) -> Inputs:
    """Resolve the values. The source is no input, so that tries with it and without it count together."""
    workspace, _ = await _resolve(stack, source, ctx)
    _, values = await _resolve(stack, stack.status.project_info or source, ctx)
    inputs_hash = digest_of([stack.metadata.generation, request_of(stack), "destroy", values.revision])
    return Inputs("destroy", workspace, None, inputs_hash)


async def _resolve(stack: Stack, source: Source, ctx: Context) -> tuple[Workspace, Values]:
    workspace = workspace_for(stack, source)
    values = await read_values(workspace.spec, ctx, salt=f"{stack.metadata.namespace}/{stack.metadata.name}")
    workspace.spec.secrets_revision = values.revision
    return workspace, values
