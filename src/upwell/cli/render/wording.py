"""A diagnosis in one plain sentence."""

from collections.abc import Sequence

from rich.text import Text

from upwell.cli.render.terminal import STYLES, line
from upwell.diagnose.diagnosis import Diagnosis, culprits_of, top_of
from upwell.diagnose.finding import Finding
from upwell.healthcheck.verdict import Flag, Verdict
from upwell.status.cause import ObjectRef

_MAX_AFFECTED = 8
_STATES: dict[Verdict, str] = {
    "ready": "is ready",
    "progressing": "is not ready yet",
    "failing": "is failing",
    "suspended": "is suspended",
    "terminating": "is still being deleted",
    "unknown": "has a status that does not say whether it is ready",
}
# What the reasons of Kubernetes' own controllers mean. The exact words always follow the sentence.
_BUILT_IN_MEANINGS = {
    "BackoffLimitExceeded": "has run out of retries",
    "BlocksDrain": "keeps it from being drained",
    "BlocksSchedule": "is still running, and keeps later runs from starting",
    "Cordoned": "is cordoned",
    "CrashLoopBackOff": "keeps crashing",
    "CreateContainerConfigError": "cannot start, for a fault in its configuration",
    "CreateContainerError": "cannot create its container",
    "DeadlineExceeded": "has run out of time",
    "DiskPressure": "is short of disk",
    "ErrImagePull": "cannot pull its image",
    "Error": "exited with an error",
    "Evicted": "was evicted from its node",
    "FailedAttachVolume": "cannot attach a volume",
    "FailedBinding": "cannot get a volume",
    "FailedCreate": "cannot create pods",
    "FailedCreatePodSandBox": "cannot be set up on its node",
    "FailedMount": "cannot mount a volume",
    "ImagePullBackOff": "cannot pull its image",
    "InvalidImageName": "names an image that is not valid",
    "LivenessProbeFailed": "is killed for failing its liveness probe",
    "MemoryPressure": "is short of memory",
    "NamespaceDeletionDiscoveryFailure": "waits for an API that does not answer",
    "NoDisruptionsAllowed": "lets none of its pods be evicted",
    "NoMatchingVolume": "finds no volume that fits",
    "NoReadyPods": "has no ready pod behind it",
    "NodeStatusUnknown": "has stopped reporting",
    "NotProvisioned": "is not served by its provisioner",
    "NotScheduled": "has not been looked at by any scheduler",
    "OOMKilled": "ran out of memory",
    "PortNotDeclared": "may send to the wrong port",
    "PortNotOffered": "sends to a port that its pods do not have",
    "PostStartHookFailed": "is killed because its postStart hook fails",
    "ProvisioningFailed": "cannot get a volume",
    "ScaledToZero": "is scaled to 0",
    "StartupProbeFailed": "is killed for failing its startup probe",
    "Unhealthy": "fails its health check",
    "Unschedulable": "cannot be placed on any node",
}
_FLAG_MEANINGS = {
    Flag.MISSING: "does not exist",
    Flag.CANNOT_START: "cannot start its command",
    Flag.HAS_FINALIZERS: "waits for a finalizer",
    Flag.NOT_OBSERVED: "has a change that its controller has not picked up",
    Flag.NO_STATUS: "has not been picked up by a controller",
}


def headline(diagnosis: Diagnosis) -> Text:
    """Return the verdict and, in the same sentence, the first root cause."""
    top, style = top_of(diagnosis), f"bold {STYLES[diagnosis.verdict]}"
    where = f" in {top.object.namespace}" if top.object.namespace else ""
    sentence = line((str(top.object), "bold"), where, " ", (_state(diagnosis), style))
    if culprits_of(diagnosis):
        culprit = culprits_of(diagnosis)[0]
        meaning = _meaning(culprit)
        if culprit.object == top.object:
            link = ", but" if diagnosis.verdict == "ready" else ":"
            sentence += line(f"{link} it {meaning}" if meaning else "")
        elif diagnosis.verdict == "ready":
            sentence += line(", but ") + clause(culprit, top.object)
        elif meaning or culprit.verdict != diagnosis.verdict:
            sentence += line(": ") + clause(culprit, top.object)
        else:
            link = " because of " if culprit.verdict == "failing" else ": it is waiting for "
            sentence += line(link) + _named(culprit, top.object) + _and_more(culprit)
    return sentence + "."


def clause(culprit: Finding, target: ObjectRef) -> Text:
    """Return what is wrong with one root cause, such as `Pod/web-0 keeps crashing`."""
    return _named(culprit, target) + f" {_meaning(culprit) or _STATES[culprit.verdict]}{_and_more(culprit)}"


def affected(diagnosis: Diagnosis) -> Text:
    """Return the sentence that names what else the same cause takes down."""
    return line(("It also affects ", "bold"), f"{_listed(diagnosis.affected, diagnosis.object)}.")


def same_for(refs: Sequence[ObjectRef], first: ObjectRef) -> Text:
    """Return the sentence that names the objects with a fault of their own that reads the same as that of `first`."""
    return line(("The same goes for ", "bold"), f"{_listed(refs, first)}.")


def _listed(refs: Sequence[ObjectRef], home: ObjectRef) -> str:
    names = ", ".join(f"{ref}{elsewhere(ref, home)}" for ref in refs[:_MAX_AFFECTED])
    more = f" and {len(refs) - _MAX_AFFECTED:,} more" if len(refs) > _MAX_AFFECTED else ""
    return names + more


def elsewhere(ref: ObjectRef, target: ObjectRef) -> str:
    """Return where `ref` is, if a reader would not assume it."""
    assumed = target.name if target.kind == "Namespace" else target.namespace
    return f" in {ref.namespace}" if ref.namespace not in (None, assumed) else ""


def without_echo(reason: str, message: str) -> str:
    """Return `message` to go after its `reason`, so that it does not read `Error: Error, exit code 1`."""
    return message.removeprefix(f"{reason}, ").removeprefix(f"{reason}: ")


def duration(seconds: float) -> str:
    """Return a time as kubectl would write it: `45s`, `2m5s`, `1h0m0s`."""
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return (f"{hours}h" if hours else "") + (f"{minutes}m" if hours or minutes else "") + f"{rest}s"


def _named(culprit: Finding, target: ObjectRef) -> Text:
    return line((str(culprit.object), "bold"), elsewhere(culprit.object, target))


def _and_more(culprit: Finding) -> str:
    return f" (and {culprit.count - 1:,} more like it)" if culprit.count > 1 else ""


def _state(diagnosis: Diagnosis) -> str:
    if Flag.GONE in top_of(diagnosis).flags:
        return "is gone"
    if diagnosis.verdict == "progressing" and top_of(diagnosis).reason == "NotDeleted":
        return "still exists"
    if diagnosis.assumed and not diagnosis.hidden:
        return "is assumed to be ready: no status says so, and nothing shows that its kind gets one"
    if diagnosis.verdict == "ready" and diagnosis.hidden:
        return "says that it is ready"
    return "has failed" if diagnosis.terminal else _STATES[diagnosis.verdict]


def _meaning(culprit: Finding) -> str:
    if flagged := next((meaning for flag, meaning in _FLAG_MEANINGS.items() if flag in culprit.flags), ""):
        return flagged
    if culprit.reason == "CrashLoopBackOff" and Flag.OUT_OF_MEMORY in culprit.flags:
        return "keeps running out of memory"
    if Flag.EXITS_CLEANLY in culprit.flags and culprit.reason == "CrashLoopBackOff":
        return "keeps exiting, with no error"
    ref = culprit.object
    built_in = ref.group in ("", "apps", "batch", "policy") and ref.kind != "CronJob"  # Its FailedCreate is about Jobs.
    return _BUILT_IN_MEANINGS.get(culprit.reason, "") if built_in else ""
