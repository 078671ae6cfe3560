"""A Helm release. No API serves one: `diagnose` makes such an object from the labels of Helm's Secrets."""

from datetime import timedelta

from upwell.healthcheck.constructors import READY, failing, progressing, verdict
from upwell.healthcheck.verdict import Health, Options
from upwell.objects.fields import Object, count_at, text_at, time_at
from upwell.objects.kinds import GroupKind

HELM_RELEASE = GroupKind("helm.sh", "Helm")

LONGEST_OPERATION = timedelta(minutes=15)  # Three times Helm's own time-out.


def judge_release(obj: Object, options: Options) -> Health:
    """Return the verdict on the latest revision of a release."""
    phase, revision = text_at(obj, "status", "phase"), f"revision {count_at(obj, 'status', 'revision')}"
    if phase.startswith("pending"):
        began = time_at(obj, "metadata", "creationTimestamp")
        blocks = "Helm refuses other operations on it meanwhile"
        if options.now and began and options.now - began > LONGEST_OPERATION:
            return failing(phase, f"{revision} is stuck in {phase}, as when helm is interrupted; {blocks}")
        return progressing(phase, f"{revision} is in {phase}, and is stuck there if no helm is running; {blocks}")
    if phase == "failed":
        return failing("ReleaseFailed", f"{revision} failed")
    if phase.startswith("uninstall"):
        return verdict("terminating", phase, f"{revision} is {phase}")
    return READY if phase == "deployed" else verdict("unknown", phase, f"its latest, {revision}, is {phase}")
