"""The kind Program."""

from datetime import datetime
from typing import Literal

from upwell import Column, Model, Resource, Status
from upwell.operators.stack.kinds.common import GROUP, VERSION


class ProgramSpec(Model):
    """The source of a Pulumi project."""

    files: dict[str, str]
    """Relative path to text. It needs a __main__.py. Without a Pulumi.yaml, the project is named after the Program."""
    runtime: Literal["python"] = "python"


class Artifact(Model):
    """Identifies the source as it is now."""

    revision: str
    digest: str
    size: int
    """In bytes."""
    last_update_time: datetime


class ProgramStatus(Status):
    artifact: Artifact | None = None


class Program(
    Resource,
    group=GROUP,
    version=VERSION,
    columns=[Column.age(), Column.condition("Ready"), Column("Revision", ".status.artifact.revision")],
):
    """A Pulumi program that is kept in the cluster."""

    spec: ProgramSpec
    status: ProgramStatus = ProgramStatus()
