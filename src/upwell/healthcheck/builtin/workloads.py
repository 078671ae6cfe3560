"""The built-in kinds that run pods."""

from upwell.healthcheck.constructors import NO_STATUS, READY, failing, progressing
from upwell.healthcheck.signals import signal
from upwell.healthcheck.verdict import Health, Options
from upwell.objects.fields import Object, count_at, int_at, list_at, map_at, text_at, time_at


def judge_deployment(obj: Object, options: Options) -> Health:
    """Return the verdict on a Deployment. `Available` is no evidence: old pods keep it True under a stuck rollout."""
    counts = _replica_counts(obj, updated="updatedReplicas", available="availableReplicas")
    rollout = _rollout(obj, _wanted(obj), counts, options)
    progress = signal(obj, "Progressing")
    if rollout is not READY and progress.holds is False:
        rollout = progress.as_failure()  # Not terminal: a slow pull outlives the deadline, and then succeeds.
    return _unless_refused(obj, rollout)


def judge_replica_set(obj: Object, options: Options) -> Health:
    """Return the verdict on a ReplicaSet or a ReplicationController."""
    counts = _replica_counts(obj, available="availableReplicas")
    return _unless_refused(obj, _rollout(obj, _wanted(obj), counts, options))


def judge_stateful_set(obj: Object, options: Options) -> Health:
    """Return the verdict on a StatefulSet, whose failures show only in Events and pods."""
    wanted, counts = _wanted(obj), _replica_counts(obj, ready="readyReplicas")
    if count_at(obj, "spec", "minReadySeconds"):
        counts["available"] = count_at(obj, "status", "availableReplicas")
    if not _updates_on_delete(obj):
        held_back = count_at(obj, "spec", "updateStrategy", "rollingUpdate", "partition")
        if (updated := count_at(obj, "status", "updatedReplicas")) < wanted - held_back:
            counts["updated"] = updated
    return _rollout(obj, wanted, counts, options)


def judge_daemon_set(obj: Object, options: Options) -> Health:
    """Return the verdict on a DaemonSet, whose failures show only in Events and pods."""
    if not map_at(obj, "status"):
        return NO_STATUS
    counts = {} if _updates_on_delete(obj) else {"updated": count_at(obj, "status", "updatedNumberScheduled")}
    counts["available"] = count_at(obj, "status", "numberAvailable")
    return _rollout(obj, count_at(obj, "status", "desiredNumberScheduled"), counts, options)


def judge_job(obj: Object, options: Options) -> Health:
    """Return the verdict on a Job."""
    if signal(obj, "Complete").holds:
        return READY
    for type in ("Failed", "FailureTarget"):
        if (failed := signal(obj, type)).holds:
            return failed.as_failure(terminal=True)
    message = "waiting for the job to complete"
    if not options.steady:
        tally = (f"{count_at(obj, 'status', state)} {state}" for state in ("active", "succeeded", "failed"))
        message += f" (pods: {', '.join(tally)})"
    return progressing("JobNotComplete", message)


def judge_cron_job(obj: Object, options: Options) -> Health:
    """Return the verdict on a CronJob, which is that of its last finished run."""
    scheduled, succeeded = time_at(obj, "status", "lastScheduleTime"), time_at(obj, "status", "lastSuccessfulTime")
    if scheduled is None or list_at(obj, "status", "active") or (succeeded and succeeded >= scheduled):
        return READY
    when = "" if options.steady else f", at {scheduled.isoformat().replace('+00:00', 'Z')},"
    return failing("LastRunFailed", f"the last run{when} did not succeed")


def never_observed(obj: Object) -> bool:
    """Whether `obj` is stored, but no controller has seen it: then counts that are all 0 prove nothing."""
    return int_at(obj, "metadata", "generation") is not None and not count_at(obj, "status", "observedGeneration")


def _wanted(obj: Object) -> int:
    return count_at(obj, "spec", "replicas", default=1)


def _replica_counts(obj: Object, **fields: str) -> dict[str, int]:
    return {state: count_at(obj, "status", field) for state, field in {"created": "replicas", **fields}.items()}


def _updates_on_delete(obj: Object) -> bool:
    return text_at(obj, "spec", "updateStrategy", "type") == "OnDelete"


def _rollout(obj: Object, wanted: int, counts: dict[str, int], options: Options) -> Health:
    if all(count == wanted for count in counts.values()):
        return NO_STATUS if wanted == 0 and never_observed(obj) else READY
    message = f"waiting for {wanted} pod{'s' * (wanted != 1)} to be up to date and ready"
    if wanted == 0:
        message = "waiting for its pods to go"
    if not options.steady:
        message += f" ({', '.join(f'{count} {state}' for state, count in counts.items())})"
    return progressing("PodsNotReady", message)


def _unless_refused(obj: Object, rollout: Health) -> Health:
    if rollout is not READY and (refused := signal(obj, "ReplicaFailure")).holds:
        return refused.as_failure()
    return rollout
