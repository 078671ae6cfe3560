"""An Update's own conditions. Pure."""

from dataclasses import dataclass
from datetime import datetime

from upwell import Cause, Outcome
from upwell.operators.stack.kinds import Update
from upwell.operators.stack.kinds.update import CUT_SHORT, is_complete


@dataclass(frozen=True, slots=True)
class Ended:
    """How a run ended."""

    time: datetime
    message: str
    error: Cause | None


def project_update(update: Update, outcome: Outcome) -> None:
    """Set Progressing, Failed and Complete. Once an Update is complete they never change."""
    status = update.status
    if ended := outcome.noted(Ended):
        status.end_time, status.message, error = ended.time, ended.message, ended.error
        cut_short = error is not None and error.reason in CUT_SHORT
        status.set_condition("Progressing", False, "Failed" if cut_short else "Complete")
        if error:
            status.set_condition("Failed", True, error.reason, error.message)
        else:
            status.set_condition("Failed", False, "UpdateSucceeded")
        status.set_condition("Complete", True, "Failed" if cut_short else "Updated")
    elif not is_complete(update):
        if status.start_time:
            status.set_condition("Progressing", True, "Progressing")
        else:
            waits_for = outcome.failure or outcome.waiting
            status.set_condition("Progressing", False, waits_for.reason if waits_for else "Pending", outcome.message)
        status.set_condition("Failed", False, "Progressing")
        status.set_condition("Complete", False, "Progressing")
