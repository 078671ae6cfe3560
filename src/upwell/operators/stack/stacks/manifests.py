"""The Workspace and the Updates of a Stack. Pure."""

from itertools import combinations
from typing import Any, TypeVar

import msgspec

from upwell import Metadata, Model, Stalled, to_wire
from upwell.operators.stack.kinds import Stack, Update, Workspace
from upwell.operators.stack.kinds.common import (
    BACKEND_VARIABLE,
    FINALIZER,
    GROUP,
    REQUEST_ANNOTATION,
    ConfigMapKey,
    ProjectInfo,
    Ref,
    TemplateMetadata,
    UpdateType,
)
from upwell.operators.stack.kinds.stack import StackSpec, Template, request_of
from upwell.operators.stack.kinds.update import UpdateSpec
from upwell.operators.stack.kinds.workspace import (
    ConfigItem,
    FluxArtifact,
    GitSource,
    LocalSource,
    ProgramSource,
    ValueFrom,
    Variable,
    WorkspaceSpec,
    WorkspaceStack,
)
from upwell.operators.stack.templates import dropped_fields, merge

S = TypeVar("S", bound=Model)
Source = GitSource | FluxArtifact | LocalSource | ProgramSource | ProjectInfo

STACK_LABEL = f"{GROUP}/stack"

_DECIDED_BY_THE_STACK = {
    "workspaceTemplate": ("git", "flux", "program", "projectInfo", "secretsRevision"),
    "updateTemplate": ("workspaceName", "stackName", "type"),
}


def workspace_for(stack: Stack, source: Source) -> Workspace:
    """Return the Stack's Workspace, or raise `Stalled` for a spec that cannot make one."""
    spec = stack.spec
    if spec.backend and BACKEND_VARIABLE in spec.env_refs:
        raise Stalled("SpecInvalid", f"spec.envRefs sets {BACKEND_VARIABLE}; remove it, and use spec.backend")
    env = [Variable(name=BACKEND_VARIABLE, value=spec.backend)] if spec.backend else []
    env += [Variable(name=name, **_value(ref)) for name, ref in sorted(spec.env_refs.items())]
    config = _config(spec)
    create, provider = not spec.use_local_stack_only, spec.secrets_provider
    generated = WorkspaceSpec(
        git=source if isinstance(source, GitSource) else None,
        flux=source if isinstance(source, FluxArtifact) else None,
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
    templated = _templated(generated, spec.workspace_template, "workspaceTemplate")
    templated.local = source if isinstance(source, LocalSource) else None
    return Workspace(metadata=metadata, spec=templated)


def local_source(stack: Stack) -> LocalSource | None:
    """Return the folder of the image that the Stack's template names as its source."""
    return _templated(WorkspaceSpec(), stack.spec.workspace_template, "workspaceTemplate").local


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
        expect_no_refresh_changes=spec.expect_no_refresh_changes,
        ttl_after_completed="24h",
    )
    templated = _templated(generated, spec.update_template, "updateTemplate")
    if type == "destroy":  # The finalizer goes after it, so it must leave nothing.
        templated.target, templated.target_dependents = [], False
    metadata = _metadata(stack, f"{stack.metadata.name}-{unix_ms:x}", spec.update_template)
    metadata.finalizers = [FINALIZER]
    return Update(metadata=metadata, spec=templated)


def _config(spec: StackSpec) -> list[ConfigItem]:
    refs = spec.config_ref or {}
    fields = {"config": spec.config.keys(), "configRef": refs.keys(), "secretsRef": spec.secrets_ref.keys()}
    for one, other in combinations(fields, 2):
        if both := sorted(fields[one] & fields[other]):
            raise Stalled("SpecInvalid", f"{both[0]!r} is in both spec.{one} and spec.{other}; keep one")
    items = [ConfigItem(key=key, value=spec.config[key]) for key in sorted(spec.config)]
    for key, ref in sorted(refs.items()):
        source = ValueFrom(config_map_key_ref=ConfigMapKey(name=ref.name, key=ref.key))
        items.append(ConfigItem(key=key, value_from=source, path=ref.path, json=ref.json))
    secret = sorted(spec.secrets_ref.items())
    return items + [ConfigItem(key=key, secret=True, path=ref.path, **_value(ref)) for key, ref in secret]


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
