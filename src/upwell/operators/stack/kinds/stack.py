"""The kind Stack."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta

from upwell import Column, KeyedBy, Model, Resource, Rule, Status
from upwell.operators.stack.kinds.common import (
    GROUP,
    REQUEST_ANNOTATION,
    SHORT_NAME,
    VERSION,
    Duration,
    GitAuth,
    ObjectName,
    ProjectInfo,
    Ref,
    Seconds,
    StackName,
    Text,
    UpdateType,
)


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


class TemplateMetadata(Model):
    """Labels and annotations for a generated object."""

    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class Template(Model):
    """Merged over a generated object. Containers, env and volumes merge by name."""

    metadata: TemplateMetadata | None = None
    spec: dict[str, Any] = {}


class StackSpec(
    Model,
    rules=[
        Rule("has(self.programRef) != has(self.projectRepo)", "set exactly one of programRef and projectRepo"),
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
    backend: Text
    """The URL of the state, such as `s3://bucket`, `file:///var/state` or `https://api.pulumi.com`."""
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
    secrets_ref: dict[str, Ref] = {}
    """Configuration that is set as secret."""
    env_refs: dict[str, Ref] = {}
    """Environment variables, such as PULUMI_CONFIG_PASSPHRASE."""
    secrets_provider: Text | None = None
    """What encrypts the state's secrets, such as awskms://alias/k. If unset, the state keeps the one that it has."""
    use_local_stack_only: bool = False
    """Forbids creating the stack."""
    refresh: bool = False
    """Refreshes the state as part of each run."""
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


class CurrentUpdate(Model):
    """The Update in progress, and the inputs that it was made for."""

    name: str
    type: UpdateType
    generation: int
    reconcile_request: str | None = None
    commit: str | None = None
    inputs_hash: str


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
    failures: int = 0
    """How many Updates in a row have failed with these inputs."""
    counted_failures: int = 0
    """How many of those count toward maxUpdateFailures."""


class StackStatus(Status):
    observed_reconcile_request: str | None = None
    outputs: dict[str, Any] | None = None
    """The outputs of the last successful `up`, with "[secret]" for every secret."""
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
        Column("Message", ".status.lastUpdate.message"),
    ],
):
    """A Pulumi stack that is kept up to date with its program."""

    spec: StackSpec
    status: StackStatus = StackStatus()


def request_of(stack: Stack) -> str | None:
    """Return the annotation whose every new value asks for another run."""
    return stack.metadata.annotations.get(REQUEST_ANNOTATION)
