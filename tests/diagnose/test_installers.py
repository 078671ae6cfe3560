"""From what installs or schedules, a Helm release, a GitOps object or a CronJob, to what it has started."""

import json

import pytest

from tests.diagnose.objects import ago, causes, clock, condition, custom, event, judge, make, rollout
from upwell.diagnose.why import why
from upwell.errors import SetupError


def revision(number, status, *, age=60):
    labels = {"owner": "helm", "name": "store", "status": status, "version": str(number)}
    metadata = {"labels": labels, "creationTimestamp": ago(age)}
    return make("v1/Secret", f"sh.helm.release.v1.store.v{number}", metadata=metadata)


def installed(state, release="store", name="web"):
    objects = rollout(state, name=name)
    objects[0]["metadata"]["annotations"] = {"meta.helm.sh/release-name": release}
    return objects


@pytest.fixture
def ask(tmp_path):
    async def ask(target, *objects):
        (tmp_path / "dump.json").write_text(json.dumps([*objects, clock()]))
        return await why(target, files=[tmp_path / "dump.json"])

    return ask


@pytest.mark.parametrize(("state", "expected"), [("ready", []), ("pulling", ["Pod/web-1-0 ImagePullBackOff"])])
async def test_a_release_is_as_healthy_as_its_latest_revision_and_its_own_workloads(ask, state, expected):
    revisions = revision(9, "failed"), revision(10, "deployed")

    found = await ask("helm/store", *revisions, *installed(state), *installed("crashing", "other", "blog"))

    assert (found.verdict, causes(found)) == ("failing" if expected else "ready", expected)


@pytest.mark.parametrize(("age", "verdict"), [(60, "progressing"), (3600, "failing")])
async def test_a_survey_finds_a_release_that_is_stuck(ask, age, verdict):
    found = await ask(None, revision(1, "deployed"), revision(2, "pending-upgrade", age=age), *installed("ready"))

    assert (found.verdict, causes(found)) == (verdict, ["Helm/store PendingUpgrade"])


@pytest.mark.parametrize(
    ("instance", "age", "blamed"),
    [("store", 900, "migrate"), ("", 59, "migrate"), ("", 900, "store"), ("b", 59, "store")],
)
async def test_a_failed_release_leads_to_its_hook(ask, instance, age, blamed):
    marks = {"annotations": {"helm.sh/hook": "pre-upgrade"}, "labels": {"app.kubernetes.io/instance": instance}}
    status = {"conditions": [condition("Failed", True, "BackoffLimitExceeded")]}
    hook = make("batch/v1/Job", "migrate", metadata=marks | {"creationTimestamp": ago(age)}, status=status)

    (cause,) = (await ask("helm/store", revision(2, "failed"), hook)).root_causes

    assert cause.object.name == blamed


async def test_a_release_that_does_not_exist_is_an_error(ask):
    with pytest.raises(SetupError, match="there is no Helm release stroe"):
        await ask("helm/stroe", revision(1, "deployed"))


@pytest.mark.parametrize(
    ("spec", "expected"),
    [({}, "Pod/web-1-0 ImagePullBackOff"), ({"kubeConfig": {}}, "ChartRelease/store ReconcileError")],
)
async def test_an_installer_of_a_chart_leads_to_its_workloads_in_this_cluster(spec, expected):
    installer = custom("ChartRelease", "store", "failing", message="timed out", spec={"chart": {}, **spec})

    assert causes(await judge(installer, *installed("pulling"))) == [expected]


async def test_an_inventory_leads_to_what_was_applied():
    applier = custom("Sync", "apps", "progressing", namespace="gitops")
    applier["status"]["inventory"] = {"entries": [{"id": "shop_web_apps_Deployment", "v": "v1"}, {"id": "odd"}]}

    found = await judge(applier, *rollout("crashing"), *rollout("pulling", name="other"))

    assert causes(found) == ["Pod/web-1-0 CrashLoopBackOff"]


async def test_what_an_applier_says_of_one_resource_comes_before_its_summary():
    refused = {"group": "apps", "kind": "Deployment", "namespace": "shop", "name": "web", "status": "SyncFailed"}
    applied = {"kind": "Service", "namespace": "shop", "name": "web", "status": "Synced", "message": "unchanged"}
    result = {"resources": [applied, refused | {"message": "spec.selector: field is immutable"}]}
    status = {"conditions": [condition("SyncError", True, message="one or more objects failed to apply")]}
    application = make("example.com/v1/App", "store", status=status | {"operationState": {"syncResult": result}})

    (cause,) = (await judge(application, *rollout("ready"))).root_causes

    assert (str(cause.object), cause.message) == ("Deployment/web", "spec.selector: field is immutable")


@pytest.mark.parametrize(
    ("count", "first", "warnings"), [(24, 7000, ["Job/report-1 BlocksSchedule"]), (1, 0, []), (3, 2, [])]
)
async def test_a_run_that_keeps_later_ones_from_starting_is_a_warning(count, first, warnings):
    status = {"active": [{"name": "report-1"}], "lastScheduleTime": ago(7200)}
    report = make("batch/v1/CronJob", "report", spec={"concurrencyPolicy": "Forbid"}, status=status)
    skips = event(report, "JobAlreadyActive", "Not starting job", type="Normal", count=count, firstTimestamp=ago(first))

    found = await judge(report, skips)

    assert (found.verdict, causes(found.hidden)) == ("ready", warnings)
