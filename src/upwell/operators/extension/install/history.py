"""The revisions of one extension, and what they say together. Pure."""

from collections.abc import Iterable

from msgspec.structs import replace
from semver import Version

from upwell import Cause, Condition
from upwell.operators.extension import keys
from upwell.operators.extension.kinds import ClusterExtensionRevision
from upwell.operators.extension.kinds.common import PROGRESSING
from upwell.operators.extension.kinds.extension import BundleId
from upwell.operators.extension.kinds.revision import has_succeeded, is_active, is_stalled
from upwell.operators.extension.revision.conditions import FAILING_REASONS

_KEPT = 5


class History:
    """`all` and `active` are oldest first, and `relevant`, whose failures count, newest first."""

    def __init__(self, revisions: Iterable[ClusterExtensionRevision]) -> None:
        self.all = sorted(revisions, key=lambda revision: revision.spec.revision)
        self.active = [revision for revision in self.all if is_active(revision)]
        self.newest = self.active[-1] if self.active else None
        self.installed = next((revision for revision in reversed(self.active) if has_succeeded(revision)), None)
        self.relevant = [revision for revision in reversed(self.all) if not self._is_outdated(revision)]
        self.outdated = [revision for revision in self.all if self._is_outdated(revision)]

    @property
    def last_number(self) -> int:
        return self.all[-1].spec.revision if self.all else 0

    @property
    def expired(self) -> list[ClusterExtensionRevision]:
        """The archived revisions that are too old to keep."""
        return [revision for revision in self.all[:-_KEPT] if revision.spec.lifecycle_state == "Archived"]

    @property
    def failures(self) -> list[Cause]:
        """The failure of each revision that has one, newest first."""
        return [replace(each.status.failure, object=each.ref) for each in self.relevant if each.status.failure]

    @property
    def progressing(self) -> Condition | None:
        """The Progressing to show on the extension: the newest that reports an error, or else the newest revision's."""
        conditions = [
            (revision, each) for revision in self.relevant if (each := revision.status.condition(PROGRESSING))
        ]
        trouble = next((condition for _, condition in conditions if condition.reason in FAILING_REASONS), None)
        return trouble or next((condition for revision, condition in conditions if revision is self.newest), None)

    def _is_outdated(self, revision: ClusterExtensionRevision) -> bool:
        """Whether it stalled on something that has changed since. Reporting that would fail a wait for the fix."""
        superseded = is_active(revision) and revision is not self.newest and not has_succeeded(revision)
        return is_stalled(revision) and (
            superseded or revision.status.observed_generation != revision.metadata.generation
        )


def bundle_of(revision: ClusterExtensionRevision) -> BundleId | None:
    """Return the bundle that `revision` was made from. One written by hand may not say."""
    annotations = revision.metadata.annotations
    name, version = annotations.get(keys.BUNDLE_NAME), annotations.get(keys.BUNDLE_VERSION)
    return BundleId(name=name, version=version) if name and version and Version.is_valid(version) else None
