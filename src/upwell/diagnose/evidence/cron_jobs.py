"""A CronJob that starts nothing, because an earlier run has not ended or its Jobs are refused."""

from datetime import timedelta

from upwell.diagnose.edges.edge import Edge, Walk, one_by_one
from upwell.diagnose.evidence.alarms import Alarm, current_alarms, most_telling
from upwell.diagnose.evidence.events import events_about
from upwell.diagnose.evidence.onset import in_words
from upwell.diagnose.finding import Finding
from upwell.diagnose.sources.owners import CRON_JOB
from upwell.healthcheck.verdict import Flag
from upwell.objects.fields import NEVER, maps_at, text_at, time_at
from upwell.status.cause import ObjectRef

_MIN_SKIPS = 2  # To overrun once is what `Forbid` is for.


async def _check_skipped_runs(walk: Walk, cron_job: Finding) -> None:
    started, now = time_at(cron_job.obj, "status", "lastScheduleTime"), walk.reader.now
    skips = [*map(Alarm.of, await events_about(walk, cron_job, reason="JobAlreadyActive"))]
    if not (started and now) or not (skips := [each for each in skips if each.last_seen > started]):
        return
    # One Event counts the skips of earlier runs too, so only its share since this run began is taken.
    times = sum(round(each.times * _share(each, (each.last_seen - started).total_seconds())) for each in skips)
    # The controller repeats the Event whenever the Job changes, so skips within one minute are the same one.
    span = max(each.last_seen for each in skips) - max(started, min(each.first_seen for each in skips))
    if times >= _MIN_SKIPS and span >= timedelta(minutes=1):
        name = text_at(maps_at(cron_job.obj, "status", "active")[0], "name")
        job = ObjectRef(api_version="batch/v1", kind="Job", namespace=cron_job.object.namespace, name=name)
        message = f"{name} has run for {in_words(now - started)}, so under Forbid a later run was skipped {times} times"
        found = cron_job.add_below(job, "failing", "BlocksSchedule", message, Flag.CAUTION)
        found.remedy = ("logs", f"job/{name}")


def _share(alarm: Alarm, seconds: float) -> float:
    return min(1, seconds / max((alarm.last_seen - alarm.first_seen).total_seconds(), 1))


def _may_be_blocked(finding: Finding) -> bool:
    forbids = finding.kind == CRON_JOB and text_at(finding.obj, "spec", "concurrencyPolicy") == "Forbid"
    return forbids and finding.verdict == "ready" and bool(maps_at(finding.obj, "status", "active"))


async def _check_refused_runs(walk: Walk, cron_job: Finding) -> None:
    """A refusal leaves the status as it was."""
    started = time_at(cron_job.obj, "status", "lastScheduleTime") or NEVER
    alarms = current_alarms(cron_job.obj, await events_about(walk, cron_job, type="Warning"), walk.reader.now)
    refusals = [each for each in alarms if each.reason == "FailedCreate" and each.last_seen > started]
    if refusal := most_telling(refusals, walk.wording):
        cron_job.revise("failing", refusal.reason, walk.wording.quote(refusal.message))
        cron_job.since = max(refusal.first_seen, started)


REFUSED_RUNS = Edge(lambda each: each.kind == CRON_JOB and each.verdict == "ready", one_by_one(_check_refused_runs))
SKIPPED_RUNS = Edge(_may_be_blocked, one_by_one(_check_skipped_runs))
