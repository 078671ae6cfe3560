"""What a bundle needs of other packages, and whether a cluster has it. Pure."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any

import msgspec
from semver import Version

from upwell.operators.extension.versions import Range


class Api(msgspec.Struct, frozen=True, kw_only=True):
    """A kind at one version."""

    group: str = ""
    version: str
    kind: str

    def __str__(self) -> str:
        return f"{self.group}/{self.version}/{self.kind}".lstrip("/")


class PackageRange(msgspec.Struct, frozen=True, rename="camel"):
    """Some versions of a package."""

    package_name: str
    version_range: str = ""

    def __post_init__(self) -> None:
        Range.parse(self.version_range or "*")


class Constraints(msgspec.Struct, frozen=True):
    constraints: tuple["Constraint", ...]


class Constraint(msgspec.Struct, frozen=True, rename={"failure_message": "failureMessage", "none": "not"}):
    """An `olm.constraint`, which has one member besides its message. The two simpler properties become one too."""

    failure_message: str = ""
    gvk: Api | None = None
    package: PackageRange | None = None
    all: Constraints | None = None
    any: Constraints | None = None
    none: Constraints | None = None

    @property
    def parts(self) -> tuple["Constraint", ...]:
        compound = self.all or self.any or self.none
        return compound.constraints if compound else ()

    @property
    def is_supported(self) -> bool:
        """False if it holds a CEL rule, which is about the properties of other bundles."""
        known = self.gvk or self.package or self.all or self.any or self.none
        return bool(known) and all(part.is_supported for part in self.parts)

    def apis(self) -> Iterator[Api]:
        """Yield each kind that it mentions."""
        yield from filter(None, [self.gvk])
        for part in self.parts:
            yield from part.apis()

    def __str__(self) -> str:
        if self.gvk:
            return f"the kind {self.gvk}"
        if self.package:
            return f"the package {self.package.package_name} {self.package.version_range}".strip()
        return f"{'all' if self.all else 'one' if self.any else 'none'} of ({', '.join(map(str, self.parts))})"


PROPERTIES = ("olm.package.required", "olm.gvk.required", "olm.constraint")


def constraint_of(type: str, value: Any) -> Constraint:
    """Return what one of `PROPERTIES` asks for, or raise `msgspec.ValidationError`."""
    member = {"olm.package.required": "package", "olm.gvk.required": "gvk"}.get(type)
    return msgspec.convert({member: value} if member else value, Constraint)


@dataclass(frozen=True, slots=True)
class Provided:
    """What a cluster has: kinds that are served, and the installed versions of each package."""

    apis: Set[Api]
    packages: Mapping[str, list[Version]]

    def meets(self, constraint: Constraint) -> bool:
        if constraint.gvk:
            return constraint.gvk in self.apis
        if wanted := constraint.package:
            allowed = Range.parse(wanted.version_range or "*")
            return any(map(allowed.spans, self.packages.get(wanted.package_name, ())))
        met = [self.meets(part) for part in constraint.parts]
        return all(met) if constraint.all else any(met) if constraint.any else not any(met)

    def describe_unmet(self, constraint: Constraint) -> str:
        """Return what is needed, and what to do about it."""
        remedy = constraint.failure_message
        if constraint.gvk and not remedy:
            remedy = "install its CRD, or the extension that has it"
        elif constraint.package and not remedy:
            versions = ", ".join(map(str, self.packages.get(constraint.package.package_name, ())))
            remedy = f"{versions} is installed" if versions else "create a ClusterExtension for it"
        return f"it needs {constraint}; {remedy}" if remedy else f"it needs {constraint}"
