"""The kind Workspace."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from upwell import Column, KeyedBy, Model, Resource, Rule, Status
from upwell.operators.stack.kinds.common import (
    GROUP,
    SHORT_NAME,
    VERSION,
    GitAuth,
    ObjectName,
    ProjectInfo,
    Seconds,
    SecretKey,
    Text,
)


class GitSource(Model):
    """A project in a git repository."""

    url: Text
    ref: Text
    """A commit, a branch or a tag. It is fetched once."""
    dir: str = ""
    shallow: bool = False
    auth: GitAuth | None = None


class ProgramSource(Model):
    """One revision of a Program."""

    name: ObjectName
    digest: Text


class ValueFrom(Model):
    """Where a value is kept."""

    secret_key_ref: SecretKey


class Variable(Model):
    """An environment variable."""

    name: Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_.-]*$", max_length=256)]
    value: str | None = None
    value_from: ValueFrom | None = None


class ConfigItem(Model):
    """One key of a stack's configuration."""

    key: Text
    value: Any = None
    """Anything but a string is set as its JSON text."""
    value_from: ValueFrom | None = None
    secret: bool = False
    """A value from a Secret is always secret."""


class WorkspaceStack(Model):
    """A Pulumi stack to select and configure."""

    name: Text
    create: bool = False
    secrets_provider: Text | None = None
    config: list[ConfigItem] = []


class WorkspaceSpec(
    Model,
    rules=[
        Rule(
            "[has(self.git), has(self.program), has(self.projectInfo)].exists_one(given, given)",
            "set exactly one of git, program and projectInfo",
        )
    ],
):
    """A source, and all that Pulumi needs to run it. A change brings a fresh agent and checkout."""

    git: GitSource | None = None
    program: ProgramSource | None = None
    project_info: ProjectInfo | None = None
    """A project with no program, which is enough to destroy or refresh."""
    env: Annotated[list[Variable], KeyedBy("name")] = []
    """It must set PULUMI_BACKEND_URL."""
    stacks: Annotated[list[WorkspaceStack], KeyedBy("name")] = []
    secrets_revision: str | None = None
    """Changes with the Secrets that are referred to, so that an edit of one is a new generation. A Stack sets it."""
    retry_max_backoff_duration_seconds: Seconds = 300
    service_account_name: ObjectName = "default"
    """For pods, as are the fields below."""
    image: Text | None = None
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] | None = None
    resources: dict[str, Any] | None = None
    security_profile: Literal["restricted", "baseline"] = "restricted"
    pod_template: dict[str, Any] | None = None
    """Merged over the generated pod template. The agent's container is named `pulumi`."""


class WorkspaceStatus(Status):
    address: str | None = None
    """Where the agent listens."""
    pulumi_version: str | None = None
    project_info: ProjectInfo | None = None


class Workspace(
    Resource,
    group=GROUP,
    version=VERSION,
    rules=[SHORT_NAME],
    columns=[Column("Image", ".spec.image"), Column.condition("Ready"), Column("Address", ".status.address")],
):
    """A checkout of a Pulumi project, and the agent that runs the Pulumi CLI in it."""

    spec: WorkspaceSpec
    status: WorkspaceStatus = WorkspaceStatus()
