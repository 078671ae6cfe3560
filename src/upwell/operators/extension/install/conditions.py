"""An extension's conditions and fields, from the outcome of an attempt and its revisions. Pure."""

from dataclasses import dataclass

from upwell import Condition, Outcome
from upwell.operators.extension.bundle.render import INVALID_CONFIGURATION
from upwell.operators.extension.install.deprecation import Notices, set_deprecations
from upwell.operators.extension.install.history import History
from upwell.operators.extension.kinds import ClusterExtension, ClusterExtensionRevision
from upwell.operators.extension.kinds.common import AVAILABLE, BLOCKED, PROGRESSING, RETRYING, SUCCEEDED
from upwell.operators.extension.kinds.extension import INSTALLED, ActiveRevision, ExtensionStatus
from upwell.operators.extension.kinds.revision import has_succeeded
from upwell.operators.extension.revision.conditions import ROLLING_OUT


@dataclass(frozen=True, slots=True)
class FromRevisions:
    """The extension's own work went well, so the outcome is that of its revisions."""


def project_extension(extension: ClusterExtension, outcome: Outcome) -> None:
    """Set the extension's own conditions, and `activeRevisions`."""
    status, history = extension.status, outcome.noted(History)
    if history:
        status.active_revisions = [_summary(revision) for revision in history.active]
        _set_installed(status, history.installed, failing=outcome.failure is not None)
    elif outcome.failure:
        status.set_condition(INSTALLED, None, "Failed", outcome.failure.message)
    _set_progressing(status, outcome, history)
    if notices := outcome.noted(Notices):
        set_deprecations(status, notices.package, extension.spec.source.catalog.channels)


def _summary(revision: ClusterExtensionRevision) -> ActiveRevision:
    shown = [condition for type in (AVAILABLE, PROGRESSING) if (condition := revision.status.condition(type))]
    return ActiveRevision(name=revision.metadata.name, conditions=None if has_succeeded(revision) else shown or None)


def _set_installed(status: ExtensionStatus, installed: ClusterExtensionRevision | None, *, failing: bool) -> None:
    if installed is None:
        status.set_condition(INSTALLED, False, "Failed" if failing else "Absent", "no revision is rolled out")
        status.remove_condition(AVAILABLE)
        return
    what = status.install.bundle.name if status.install else installed.metadata.name
    status.set_condition(INSTALLED, True, SUCCEEDED, f"{what} is installed")
    if available := installed.status.condition(AVAILABLE):
        _copy(available, status)


def _set_progressing(status: ExtensionStatus, outcome: Outcome, history: History | None) -> None:
    failure, from_revisions = outcome.failure, outcome.noted(FromRevisions)
    if from_revisions and history and (progressing := history.progressing):
        _copy(progressing, status)
    elif failure is None:
        status.set_condition(PROGRESSING, True, ROLLING_OUT, outcome.message)
    elif outcome.waiting:
        return  # The failure is one that was kept, and Progressing reports it already.
    elif failure.terminal:
        reason = INVALID_CONFIGURATION if failure.reason == INVALID_CONFIGURATION else BLOCKED
        status.set_condition(PROGRESSING, False, reason, failure.message)
    else:
        status.set_condition(PROGRESSING, True, RETRYING, failure.message)


def _copy(condition: Condition, status: ExtensionStatus) -> None:
    truth = None if condition.status == "Unknown" else condition.is_true
    status.set_condition(condition.type, truth, condition.reason, condition.message)
