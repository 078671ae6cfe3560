"""The kind Workspace."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from upwell import Column, Dispensable, KeyedBy, Model, Resource, Rule, Status
from upwell.operators.stack.kinds.common import (
    GROUP,
    SHORT_NAME,
    VERSION,
    ConfigMapKey,
    GitAuth,
    ObjectName,
    ProjectInfo,
    Seconds,
    SecretKey,
    TemplateMetadata,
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


class FluxArtifact(Model):
    """A project in an archive that Flux serves."""

    url: Text
    digest: Text
    dir: str = ""


class LocalSource(Model):
    """A project that is in the workspace's image."""

    dir: Text


class ValueFrom(
    Model,
    rules=[
        Rule(
            "has(self.secretKeyRef) != has(self.configMapKeyRef)", "set exactly one of secretKeyRef and configMapKeyRef"
        )
    ],
):
    """Where a value is kept."""

    secret_key_ref: SecretKey | None = None
    config_map_key_ref: ConfigMapKey | None = None


class EnvObject(Model):
    """A Secret or a ConfigMap in the same namespace."""

    name: ObjectName
    optional: bool = False


class EnvSource(
    Model,
    rules=[Rule("has(self.secretRef) != has(self.configMapRef)", "set exactly one of secretRef and configMapRef")],
):
    """A variable for each key of an object."""

    prefix: Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_.-]*$", max_length=256)] | None = None
    secret_ref: EnvObject | None = None
    config_map_ref: EnvObject | None = None


class ServiceTemplate(Model):
    """What can be added to the Service of a workspace's pod."""

    metadata: TemplateMetadata = TemplateMetadata()


class Variable(Model):
    """An environment variable."""

    name: Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_.-]*$", max_length=256)]
    value: str | None = None
    value_from: ValueFrom | None = None


class ConfigItem(Model):
    """One key of a stack's configuration."""

    key: Text
    value: Any = None
    value_from: ValueFrom | None = None
    secret: bool = False
    """A value from a Secret is always secret."""
    path: bool | None = None
    """The key is a path into a list or an object, such as `db.hosts[0]`."""
    json: bool | None = None
    """The text of the ConfigMap in valueFrom is JSON, and is set as the value that it spells."""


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
            "[has(self.git), has(self.flux), has(self.local), has(self.program), has(self.projectInfo)]"
            ".exists_one(given, given)",
            "set exactly one of git, flux, local, program and projectInfo",
        )
    ],
):
    """A source, and all that Pulumi needs to run it. A change brings a fresh agent and checkout."""

    git: GitSource | None = None
    flux: FluxArtifact | None = None
    local: LocalSource | None = None
    program: ProgramSource | None = None
    project_info: ProjectInfo | None = None
    """A project with no program, which is enough to destroy or refresh."""
    env: Annotated[list[Variable], KeyedBy("name")] = []
    env_from: Annotated[list[EnvSource], Meta(max_length=100)] | None = None
    """A later entry wins over an earlier one, and `env` over all."""
    stacks: Annotated[list[WorkspaceStack], KeyedBy("name")] = []
    secrets_revision: str | None = None
    """Changes with the values that are referred to, so that an edit of one is a new generation. A Stack sets it."""
    pulumi_log_level: Annotated[int, Meta(ge=0, le=11)] | None = None
    """Adds the CLI's verbose log to the workspace's. From 10 up, Pulumi logs credentials."""
    retry_max_backoff_duration_seconds: Seconds = 300
    service_account_name: ObjectName = "default"
    """For pods, as are the fields below."""
    image: Text | None = None
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] | None = None
    resources: dict[str, Any] | None = None
    security_profile: Literal["restricted", "baseline"] = "restricted"
    pod_template: dict[str, Any] | None = None
    """Merged over the generated pod template. The agent's container is named `pulumi`."""
    service_template: ServiceTemplate | None = None


class WorkspaceStatus(Status):
    address: str | None = None
    """Where the agent listens."""
    log_file: Annotated[str | None, Dispensable] = None
    """The log of an agent that is a local process."""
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
