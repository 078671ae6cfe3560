"""The kind Stack."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta

from upwell import Column, Dispensable, KeyedBy, Model, Resource, Rule, Status
from upwell.operators.stack.kinds.common import (
    GROUP,
    REF_RULE,
    REQUEST_ANNOTATION,
    SHORT_NAME,
    UPSTREAM_REQUEST_ANNOTATION,
    VERSION,
    ConfigMapKey,
    Duration,
    GitAuth,
    ObjectName,
    ProjectInfo,
    Ref,
    Seconds,
    StackName,
    TemplateMetadata,
    Text,
    UpdateType,
)
from upwell.operators.stack.kinds.workspace import FluxArtifact, GitSource, LocalSource, ProgramSource

_USE_ENV_REFS = Rule("false", "is deprecated; use envRefs, or envFrom in workspaceTemplate.spec")


class ProgramRef(Model):
    """A Program in the same namespace."""

    name: ObjectName


class Requirement(Model):
    """What is asked of a prerequisite besides success."""

    succeeded_within_duration: Duration | None = None
    """An older success makes the prerequisite run again."""


class Prerequisite(Model):
    """A Stack in the same namespace that must have succeeded first."""

    name: ObjectName
    requirement: Requirement | None = None


class FluxReference(Model):
    """A source of Flux in the same namespace, such as a GitRepository, an OCIRepository or a Bucket."""

    api_version: Annotated[str, Meta(pattern=r"^source\.toolkit\.fluxcd\.io/v[0-9a-z]+$", max_length=64)]
    kind: Annotated[str, Meta(pattern="^[A-Z][A-Za-z0-9]*$", max_length=63)]
    name: ObjectName


class FluxSource(Model):
    """A project in what Flux has fetched."""

    source_ref: FluxReference
    dir: Text | None = None
    """The project's folder in it."""


class SecretConfig(Ref, rules=[REF_RULE]):
    """A value of the configuration that is set as secret."""

    path: bool | None = None
    """The key is a path into a list or an object, such as `db.password`."""


class ConfigMapConfig(ConfigMapKey):
    """A value of the configuration that is kept in a ConfigMap."""

    json: bool | None = None
    """The text is JSON, and is set as the value that it spells."""
    path: bool | None = None
    """The key is a path into a list or an object, such as `db.hosts[0]`."""


class Template(Model):
    """Merged over a generated object. Containers, env and volumes merge by name."""

    metadata: TemplateMetadata | None = None
    spec: dict[str, Any] = {}


class StackSpec(
    Model,
    rules=[
        Rule(
            "[has(self.programRef), has(self.projectRepo), has(self.fluxSource)].filter(given, given).size()"
            " in (has(self.workspaceTemplate) ? [0, 1] : [1])",
            "set exactly one of programRef, projectRepo, fluxSource and workspaceTemplate.spec.local",
        ),
        Rule(
            "!has(self.expectNoRefreshChanges) || !self.expectNoRefreshChanges || self.refresh",
            "expectNoRefreshChanges needs refresh",
        ),
        Rule(
            "!has(self.projectRepo) || has(self.branch) != has(self.commit)",
            "with projectRepo, set exactly one of branch and commit",
        ),
        Rule(
            "has(self.projectRepo) || !(true in [has(self.branch), has(self.commit), has(self.repoDir)])",
            "branch, commit and repoDir need projectRepo",
        ),
    ],
):
    """Which program to run, on which stack, and when."""

    stack: StackName
    """The Pulumi stack's name, such as `dev` or `acme/shop/dev`."""
    backend: Text | None = None
    """The URL of the state, such as `s3://bucket`. By default PULUMI_BACKEND_URL, Pulumi.yaml's, or Pulumi Cloud."""
    flux_source: FluxSource | None = None
    program_ref: ProgramRef | None = None
    project_repo: Text | None = None
    """The URL of a git repository."""
    branch: Text | None = None
    """Polled every resyncFrequencySeconds. A full ref, such as `refs/tags/v1`, works too."""
    commit: Annotated[str, Meta(pattern="^[0-9a-fA-F]{7,64}$")] | None = None
    repo_dir: Text | None = None
    """The project's folder in the repository."""
    shallow: bool = False
    git_auth: GitAuth | None = None
    config: dict[str, Any] = {}
    config_ref: dict[str, ConfigMapConfig] | None = None
    """Configuration from ConfigMaps."""
    secrets_ref: dict[str, SecretConfig] = {}
    """Configuration that is set as secret."""
    env_refs: dict[str, Ref] = {}
    """Environment variables, such as PULUMI_CONFIG_PASSPHRASE."""
    secrets_provider: Text | None = None
    """What encrypts the state's secrets, such as awskms://alias/k. If unset, the state keeps the one that it has."""
    use_local_stack_only: bool = False
    """Forbids creating the stack."""
    refresh: bool = False
    """Refreshes the state as part of each run."""
    expect_no_refresh_changes: bool | None = None
    """Fails a run, before it changes anything, if a resource differs from the state."""
    preview: bool = False
    """Only ever previews."""
    targets: list[Text] = []
    """Restricts each run to these URNs."""
    target_dependents: bool = False
    prerequisites: Annotated[list[Prerequisite], KeyedBy("name"), Meta(max_length=100)] = []
    continue_resync_on_commit_match: bool = False
    """Runs an unchanged revision again, every resyncFrequencySeconds."""
    resync_frequency_seconds: Seconds = 60
    retry_max_backoff_duration_seconds: Seconds = 300
    max_update_failures: Annotated[int, Meta(ge=1)] = 3
    """The Stack stalls after this many failures of the program or its resources. A lock never counts."""
    destroy_on_finalize: bool = False
    """Destroys the stack's resources when the Stack is deleted."""
    workspace_reclaim_policy: Literal["Retain", "Delete"] = "Retain"
    """Whether the Workspace stays after a success."""
    service_account_name: ObjectName = "default"
    """The account of the workspace pod."""
    workspace_template: Template | None = None
    update_template: Template | None = None
    # The Pulumi Kubernetes Operator has these. If they were left out, a lenient client would drop them in silence.
    retry_on_update_conflict: Annotated[bool, Rule("self", "a locked stack is always retried")] | None = None
    """Can only be true."""
    run_program: Annotated[bool, Rule("!self", "is not supported")] | None = None
    """Can only be false."""
    environment: Annotated[list[str], Rule("false", "is not supported; name it in Pulumi.STACK.yaml")] | None = None
    """Refused."""
    git_auth_secret: Annotated[str, Rule("false", "is deprecated; use gitAuth")] | None = None
    """Refused."""
    secrets: Annotated[dict[str, str], Rule("false", "is deprecated; use secretsRef")] | None = None
    """Refused."""
    access_token_secret: Annotated[str, _USE_ENV_REFS] | None = None
    """Refused."""
    envs: Annotated[list[str], _USE_ENV_REFS] | None = None
    """Refused."""
    env_secrets: Annotated[list[str], _USE_ENV_REFS] | None = None
    """Refused."""


class PinnedSource(Model):
    """One revision of a source, without its credentials."""

    git: GitSource | None = None
    flux: FluxArtifact | None = None
    local: LocalSource | None = None
    program: ProgramSource | None = None


class CurrentUpdate(Model):
    """The Update in progress, and the inputs that it was made for."""

    name: str
    type: UpdateType
    generation: int
    reconcile_request: str | None = None
    commit: str | None = None
    inputs_hash: str
    source: Annotated[PinnedSource | None, Dispensable] = None


class LastUpdate(Model):
    """The result of the last Update."""

    name: str
    type: UpdateType
    state: Literal["succeeded", "failed"]
    reason: str | None = None
    """Why it failed."""
    message: str = ""
    generation: int
    reconcile_request: str | None = None
    inputs_hash: str
    last_attempted_commit: str | None = None
    last_successful_commit: str | None = None
    last_resync_time: datetime
    """When it ended."""
    permalink: str | None = None
    changes: Annotated[list[str] | None, Dispensable] = None
    """What it did to which resource, or for a preview would do. At most 100."""
    failures: int = 0
    """How many Updates in a row have failed with these inputs."""
    counted_failures: int = 0
    """How many of those count toward maxUpdateFailures."""


class StackStatus(Status):
    message: Annotated[str | None, Dispensable] = None
    """The cause of the present failure or wait, or else the result of the last Update."""
    observed_reconcile_request: str | None = None
    outputs: dict[str, Any] | None = None
    """The outputs of the last successful `up`, with "[secret]" for every secret."""
    outputs_revision: Annotated[str | None, Dispensable] = None
    """Changes with the outputs, the secret ones too."""
    deployed_source: Annotated[PinnedSource | None, Dispensable] = None
    """What a destroy runs in: the source of the last `up` that succeeded, or that may have changed a resource."""
    project_info: ProjectInfo | None = None
    current_update: CurrentUpdate | None = None
    last_update: LastUpdate | None = None


class Stack(
    Resource,
    group=GROUP,
    version=VERSION,
    rules=[SHORT_NAME],
    columns=[
        Column("Stack", ".spec.stack", wide=True),
        Column("Last Update", ".status.lastUpdate.state"),
        Column("Age", ".status.lastUpdate.lastResyncTime"),
        Column("Last Commit", ".status.lastUpdate.lastAttemptedCommit", wide=True),
        Column.condition("Ready"),
        Column.condition("Reconciling", "reason", name="Reconciling"),
        Column.condition("Stalled", "reason", name="Stalled"),
        Column("Permalink", ".status.lastUpdate.permalink"),
        Column("Message", ".status.message"),
    ],
):
    """A Pulumi stack that is kept up to date with its program."""

    spec: StackSpec
    status: StackStatus = StackStatus()


def request_of(stack: Stack) -> str | None:
    """Return the annotations whose every new value asks for another run, as one text."""
    annotations = stack.metadata.annotations
    given = [annotations[name] for name in (REQUEST_ANNOTATION, UPSTREAM_REQUEST_ANNOTATION) if name in annotations]
    return ",".join(given) if given else None
