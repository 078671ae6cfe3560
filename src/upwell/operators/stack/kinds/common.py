"""What several of the kinds share."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from upwell import Dispensable, Model, Rule

GROUP = "stack.upwell.dev"
VERSION = "v1alpha1"
FINALIZER = f"{GROUP}/finalizer"
REQUEST_ANNOTATION = f"{GROUP}/reconciliation-request"
UPSTREAM_REQUEST_ANNOTATION = "pulumi.com/reconciliation-request"
PROJECT_ANNOTATION = f"{GROUP}/project"
FLUX_GROUP = "source.toolkit.fluxcd.io"
BACKEND_VARIABLE = "PULUMI_BACKEND_URL"

# With "-workspace" and the hash that Kubernetes adds to a StatefulSet's name, it must fit in a label.
SHORT_NAME = Rule("size(self.metadata.name) <= 42", "metadata.name may have at most 42 characters")

_DURATION_PART = r"([0-9]{1,6}(?:\.[0-9]{1,6})?)(ms|h|m|s)"

Text = Annotated[str, Meta(min_length=1, max_length=2048)]
ObjectName = Annotated[str, Meta(pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$", max_length=253)]
Duration = Annotated[str, Meta(pattern=f"^(0|({_DURATION_PART})+)$", max_length=32)]
Seconds = Annotated[int, Meta(ge=1, le=31_536_000)]
StackName = Annotated[
    str,
    Meta(max_length=320),
    # Pulumi itself takes a leading hyphen, but its language host then reads the name as an option.
    Rule(
        "self.matches('^[A-Za-z0-9_.][A-Za-z0-9_.-]*(/[A-Za-z0-9_.][A-Za-z0-9_.-]*){0,2}$')",
        "write it like dev or acme/shop/dev: letters, digits, '_', '.' and '-', with no '-' at the start",
    ),
]
UpdateType = Literal["up", "preview", "refresh", "destroy"]


class SecretKey(Model):
    """One key of a Secret in the same namespace."""

    name: ObjectName
    key: Text


class ConfigMapKey(Model):
    """One key of a ConfigMap in the same namespace."""

    name: ObjectName
    key: Text


class TemplateMetadata(Model):
    """Labels and annotations for a generated object."""

    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class LiteralValue(Model):
    """A value that is written out."""

    value: str


REF_RULE = Rule(
    "has(self.literal) == (self.type == 'Literal') && has(self.secret) == (self.type == 'Secret')",
    "type Literal takes only literal.value, and type Secret only secret.name and secret.key",
)


class Ref(Model, rules=[REF_RULE]):
    """A value, or the Secret that holds it."""

    type: Literal["Literal", "Secret"]
    literal: LiteralValue | None = None
    secret: SecretKey | None = None


class BasicAuth(Model):
    """A user name and a password."""

    user_name: Ref
    password: Ref


class SshAuth(Model):
    """A key to log in with, and the keys that the server may show."""

    ssh_private_key: Ref
    password: Ref | None = None
    """The private key's passphrase."""
    known_hosts: Ref | None = None
    """Lines as in a known_hosts file. By default the image's /etc/ssh/ssh_known_hosts. Any other host is refused."""


class GitAuth(
    Model,
    rules=[
        Rule(
            "[has(self.accessToken), has(self.basicAuth), has(self.sshAuth)].exists_one(given, given)",
            "set exactly one of accessToken, basicAuth and sshAuth",
        )
    ],
):
    """Credentials for a repository."""

    access_token: Ref | None = None
    basic_auth: BasicAuth | None = None
    ssh_auth: SshAuth | None = None
    github_app: Annotated[dict[str, Any], Rule("false", "is not supported; use accessToken or sshAuth")] | None = None
    """Refused."""


class ProjectInfo(Model):
    """All of a project that a destroy needs if its source is gone."""

    name: Text
    runtime: Text
    backend: Annotated[Text | None, Dispensable] = None
    """The one that its Pulumi.yaml names."""
