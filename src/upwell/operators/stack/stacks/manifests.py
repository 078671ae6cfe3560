"""The Workspace and the Updates of a Stack. Pure."""

from typing import Any, TypeVar

import msgspec

from upwell import Metadata, Model, Stalled, to_wire
from upwell.operators.stack.kinds import Stack, Update, Workspace
from upwell.operators.stack.kinds.common import (
    BACKEND_VARIABLE,
    FINALIZER,
    GROUP,
    REQUEST_ANNOTATION,
    ProjectInfo,
    Ref,
    UpdateType,
)
from upwell.operators.stack.kinds.stack import Template, TemplateMetadata, request_of
from upwell.operators.stack.kinds.update import UpdateSpec
from upwell.operators.stack.kinds.workspace import (
    ConfigItem,
    GitSource,
    ProgramSource,
    ValueFrom,
    Variable,
    WorkspaceSpec,
    WorkspaceStack,
)
from upwell.operators.stack.templates import dropped_fields, merge

S = TypeVar("S", bound=Model)
Source = GitSource | ProgramSource | ProjectInfo

STACK_LABEL = f"{GROUP}/stack"

_DECIDED_BY_THE_STACK = {
    "workspaceTemplate": ("git", "program", "projectInfo", "secretsRevision"),
    "updateTemplate": ("workspaceName", "stackName", "type"),
}


def workspace_for(stack: Stack, source: Source) -> Workspace:
    """Return the Stack's Workspace, or raise `Stalled` for a spec that cannot make one."""
    spec = stack.spec
    if BACKEND_VARIABLE in spec.env_refs:
        raise Stalled("SpecInvalid", f"spec.envRefs sets {BACKEND_VARIABLE}; remove it, and use spec.backend")
    if both := sorted(spec.config.keys() & spec.secrets_ref.keys()):
        raise Stalled("SpecInvalid", f"{both[0]!r} is in both spec.config and spec.secretsRef; keep one")
    env = [Variable(name=BACKEND_VARIABLE, value=spec.backend)]
    env += [Variable(name=name, **_value(ref)) for name, ref in sorted(spec.env_refs.items())]
    config = [ConfigItem(key=key, value=spec.config[key]) for key in sorted(spec.config)]
    config += [ConfigItem(key=key, secret=True, **_value(spec.secrets_ref[key])) for key in sorted(spec.secrets_ref)]
    create, provider = not spec.use_local_stack_only, spec.secrets_provider
    generated = WorkspaceSpec(
        git=source if isinstance(source, GitSource) else None,
        program=source if isinstance(source, ProgramSource) else None,
        project_info=source if isinstance(source, ProjectInfo) else None,
        env=env,
        stacks=[WorkspaceStack(name=spec.stack, create=create, secrets_provider=provider, config=config)],
        retry_max_backoff_duration_seconds=spec.retry_max_backoff_duration_seconds,
        service_account_name=spec.service_account_name,
    )
    metadata = _metadata(stack, stack.metadata.name, spec.workspace_template)
    if (request := request_of(stack)) is not None:
        metadata.annotations[REQUEST_ANNOTATION] = request  # So that a stalled Workspace tries again too.
    return Workspace(metadata=metadata, spec=_templated(generated, spec.workspace_template, "workspaceTemplate"))


def update_for(stack: Stack, type: UpdateType, *, unix_ms: int) -> Update:
    """Return a new Update of the Stack, or raise `Stalled` for a template that cannot make one."""
    spec = stack.spec
    generated = UpdateSpec(
        workspace_name=stack.metadata.name,
        stack_name=spec.stack,
        type=type,
        message=f"Stack {stack.metadata.namespace}/{stack.metadata.name}, generation {stack.metadata.generation}",
        target=spec.targets,
        target_dependents=spec.target_dependents,
        refresh=spec.refresh,
        ttl_after_completed="24h",
    )
    templated = _templated(generated, spec.update_template, "updateTemplate")
    if type == "destroy":  # The finalizer goes after it, so it must leave nothing.
        templated.target, templated.target_dependents = [], False
    metadata = _metadata(stack, f"{stack.metadata.name}-{unix_ms:x}", spec.update_template)
    metadata.finalizers = [FINALIZER]
    return Update(metadata=metadata, spec=templated)


def _value(ref: Ref) -> dict[str, Any]:
    if ref.secret:
        return {"value_from": ValueFrom(secret_key_ref=ref.secret)}
    return {"value": ref.literal.value if ref.literal else ""}


def _metadata(stack: Stack, name: str, template: Template | None) -> Metadata:
    given = (template.metadata if template else None) or TemplateMetadata()
    labels = given.labels | {STACK_LABEL: stack.metadata.name}
    return Metadata(name=name, labels=labels, annotations=dict(given.annotations))


def _templated(generated: S, template: Template | None, field: str) -> S:
    given = template.spec if template else {}
    if fixed := [name for name in _DECIDED_BY_THE_STACK[field] if name in given]:
        raise Stalled("SpecInvalid", f"spec.{field}.spec.{fixed[0]} is decided by the Stack; remove it")
    merged = merge(to_wire(generated), given)
    try:
        spec = msgspec.convert(merged, type(generated))
    except msgspec.ValidationError as error:
        raise Stalled(
            "SpecInvalid", f"the {type(generated).__name__.removesuffix('Spec')} is invalid: {error}"
        ) from None
    if unknown := next(dropped_fields(merged, to_wire(spec)), None):
        raise Stalled("SpecInvalid", f"spec.{field}.spec{unknown} is not a field; correct or remove it")
    return spec
