from dataclasses import replace

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.diagnose.objects import (
    EARLIER,
    NOW,
    causes,
    claim_without_class,
    clock,
    condition,
    custom,
    event,
    falsely_ready,
    judge,
    make,
    pod,
    ref,
    rollout,
    run,
    running,
    workload,
)
from upwell.diagnose.edges.references import references
from upwell.diagnose.sources.source import Kind, catalog_of
from upwell.diagnose.walk.scope import OPERATOR, USER
from upwell.healthcheck import HealthRules
from upwell.healthcheck.verdict import Health
from upwell.objects.kinds import GroupKind
from upwell.status.bounds import MAX_BYTES, json_size

DELETED = {"deletionTimestamp": NOW, "finalizers": ["example.com/cleanup"]}


def revision(number):
    return {"annotations": {"deployment.kubernetes.io/revision": str(number)}}


async def test_the_deepest_failure_is_the_cause_and_the_tree_is_the_path_to_it():
    found = await judge(*claim_without_class())

    assert (found.verdict, found.terminal) == ("failing", False)
    assert causes(found) == ["PersistentVolumeClaim/data-db-0 ProvisioningFailed"]
    assert causes(found.failure.walk()) == ["StatefulSet/db ChildFailed", "Pod/db-0 Unschedulable", *causes(found)]
    assert found.failure.message.endswith('storageclass "fast" not found')


async def test_a_ready_object_ends_the_walk():
    deployment, replica_set, healthy = rollout("ready")
    leftover = pod("old", "crashing", owner=replica_set)

    found = await judge(deployment, replica_set, healthy, leftover, event(deployment, "Failed", "long ago"))

    assert (found.verdict, found.root_causes, found.hidden, found.failure) == ("ready", (), (), None)


async def test_one_failure_silences_the_siblings_that_only_wait():
    assert causes(await judge(*rollout("starting", "crashing", "starting"))) == ["Pod/web-1-1 CrashLoopBackOff"]


async def test_with_no_failure_the_causes_say_what_is_waited_for():
    found = await judge(*rollout("ready", "starting"))

    assert (found.verdict, found.failure, causes(found)) == ("progressing", None, ["Pod/web-1-1 ContainerCreating"])


async def test_equal_faults_are_one_cause_though_names_and_addresses_differ_and_the_largest_group_comes_first():
    objects = rollout("pulling", "unready", "unready", "unready")
    probes = [
        event(each, "Unhealthy", f"{each['metadata']['name']}: dial 10.0.0.{i}:80: no answer after {i}s", count=3)
        for i, each in enumerate(objects[3:])
    ]

    found = await judge(*objects, *probes)

    assert [(str(each.object), each.count) for each in found.root_causes] == [("Pod/web-1-1", 3), ("Pod/web-1-0", 1)]
    assert found.root_causes[0].message == "web-1-1: dial 10.0.0.0:80: no answer after 0s"


async def test_faults_that_differ_in_substance_stay_apart():
    owner = workload("ReplicaSet", "web", wanted=2)
    pods = [pod(name, "unschedulable", message=f"Insufficient {name}x", owner=owner) for name in ("cpu", "memory")]

    assert len((await judge(owner, *pods)).root_causes) == 2


async def test_a_dead_node_is_the_one_cause_of_all_its_pods():
    owner = workload("ReplicaSet", "web", wanted=2)
    pods = [pod(name, "crashing", owner=owner, spec={"nodeName": "n1"}) for name in "ab"]
    silent = {"conditions": [condition("Ready", "Unknown", "NodeStatusUnknown", "Kubelet stopped posting")]}

    found = await judge(owner, *pods, make("v1/Node", "n1", namespace=None, status=silent))

    assert causes(found) == ["Node/n1 NodeStatusUnknown"]


async def test_terminal_is_the_word_of_the_target_alone():
    job = make("batch/v1/Job", "migrate", status={"failed": 1})
    dead = pod("migrate-a", "failed", owner=job)
    assert not (await judge(job, dead)).terminal

    job["status"]["conditions"] = [condition("Failed", True, "BackoffLimitExceeded")]
    found = await judge(job, dead)
    assert found.terminal
    assert "exit code 7" in found.root_causes[0].message


async def test_older_replica_sets_are_history_while_the_newest_is_not_ready():
    deployment = workload("Deployment", "web", metadata=revision(10))
    old, new = (workload("ReplicaSet", f"web-{n}", owner=deployment, metadata=revision(n)) for n in (9, 10))
    past = [old, pod("old", "crashing", owner=old)]

    assert causes(await judge(deployment, *past, new, pod("new", "starting", owner=new))) == [
        "Pod/new ContainerCreating"
    ]
    assert (await judge(deployment, *past)).verdict == "progressing"


async def test_only_the_last_job_of_a_cron_job_counts():
    cron = make("batch/v1/CronJob", "nightly", status={"lastScheduleTime": NOW})
    jobs = [
        make("batch/v1/Job", name, owner=cron, status={"conditions": [condition("Failed", True, reason)]})
        for name, reason in (("nightly-1", "BackoffLimitExceeded"), ("nightly-2", "DeadlineExceeded"))
    ]

    assert causes(await judge(cron, *jobs)) == ["Job/nightly-2 DeadlineExceeded"]


async def test_an_evicted_pod_is_a_cause_only_until_it_is_replaced():
    owner = workload("ReplicaSet", "web")
    evicted = pod("a", "evicted", owner=owner)

    assert causes(await judge(owner, evicted)) == ["Pod/a Evicted"]
    assert causes(await judge(owner, evicted, pod("b", "starting", owner=owner))) == ["Pod/b ContainerCreating"]


async def test_a_recreate_rollout_waits_for_the_old_pod_that_will_not_go():
    deployment = workload("Deployment", "web", spec={"strategy": {"type": "Recreate"}})
    emptied = workload("ReplicaSet", "web-1", wanted=0, owner=deployment)

    found = await judge(deployment, emptied, pod("old", "ready", owner=emptied, metadata=DELETED))

    assert (found.verdict, causes(found)) == ("progressing", ["Pod/old FinalizersPending"])


@pytest.mark.parametrize(("pod_revision", "blocks"), [("bad", True), ("fixed", False)])
async def test_a_stateful_set_s_pod_of_an_old_revision_must_be_deleted(pod_revision, blocks):
    owner = workload("StatefulSet", "db", status={"updateRevision": "fixed"})
    stuck = pod("db-0", "pulling", owner=owner, metadata={"labels": {"controller-revision-hash": pod_revision}})

    assert ("delete pod db-0" in (await judge(owner, stuck)).root_causes[0].message) == blocks


async def test_a_deleted_claim_names_the_pod_that_holds_it():
    _, user, claim, _ = claim_without_class()
    claim["metadata"] |= DELETED

    assert "pod db-0 mounts it" in (await judge(claim, user)).root_causes[0].message


async def test_a_terminating_namespace_blames_what_is_left_or_else_gives_its_own_conditions():
    dead_api = condition("NamespaceDeletionDiscoveryFailure", True, "DiscoveryFailed", "metrics.k8s.io/v1beta1: stale")
    namespace = make("v1/Namespace", "shop", namespace=None, metadata=DELETED, status={"conditions": [dead_api]})
    owner = custom("Cache", "a", "ready", metadata=DELETED)

    found = await judge(namespace, owner, custom("Shard", "b", "ready", owner=owner, metadata=DELETED))
    assert (found.verdict, causes(found)) == ("terminating", ["Shard/b FinalizersPending"])
    assert "metrics.k8s.io" in (await judge(namespace)).root_causes[0].message


async def test_a_service_is_not_ready_until_one_of_its_pods_is():
    service = make("v1/Service", "web", spec={"selector": {"app": "web"}})

    assert (await judge(service, *rollout("crashing", "ready"))).verdict == "ready"
    assert causes(await judge(service, *rollout("crashing"))) == ["Pod/web-1-0 CrashLoopBackOff"]
    assert causes(await judge(service, *rollout("ready", name="other"))) == ["Service/web NoReadyPods"]
    assert (await judge(service)).verdict == "ready"  # A dump without pods proves nothing.


async def test_a_dead_api_is_traced_to_the_pod_behind_its_service():
    api = make(
        "apiregistration.k8s.io/v1/APIService",
        "v1.example.com",
        namespace=None,
        spec={"service": {"name": "web", "namespace": "shop"}},
        status={"conditions": [condition("Available", False, "MissingEndpoints")]},
    )

    found = await judge(api, make("v1/Service", "web", spec={"selector": {"app": "web"}}), *rollout("pulling"))

    assert causes(found) == ["Pod/web-1-0 ImagePullBackOff"]


async def test_owners_are_matched_by_uid_and_by_name_only_without_one():
    objects = rollout("crashing")
    objects[0]["metadata"]["uid"] = "recreated"
    assert (await judge(*objects)).verdict == "progressing"

    for obj in objects:
        del obj["metadata"]["uid"]
    assert (await judge(*objects)).verdict == "failing"


@pytest.mark.parametrize(
    "spec",
    [
        {"source": {"kind": "Bucket", "name": "assets"}},
        {"stages": [{"inputs": [{"apiGroup": "example.com", "kind": "Bucket", "name": "assets"}]}]},
        {"bucketRef": {"name": "assets"}},
        {"bucketRefs": [{"name": "assets", "namespace": "shop"}]},
        {"bucketName": "assets"},
        {"bucket": "shop/assets"},
    ],
)
async def test_references_are_found_by_their_shape(spec):
    found = await judge(custom("Site", "a", "progressing", spec=spec), custom("Bucket", "assets", "failing"))

    assert causes(found) == ["Bucket/assets ReconcileError"]


@pytest.mark.parametrize(
    "spec",
    [
        {"source": {"apiVersion": "other.org/v1", "kind": "Bucket", "name": "assets"}},
        {"bucketRef": {"name": "assets", "namespace": "elsewhere"}},
        {"template": {"spec": {"bucketName": "assets"}}},
        {"parentRefs": [{"kind": "Bucket", "name": "assets"}]},
        {"claimRef": {"kind": "Bucket", "name": "assets"}},
        {"selector": {"matchLabels": {"bucket": "assets"}}},
    ],
)
async def test_what_only_looks_like_a_reference_to_it_is_not_followed(spec):
    found = await judge(custom("Site", "a", "progressing", spec=spec), custom("Bucket", "assets", "failing"))

    assert causes(found) == ["Site/a Creating"]


async def test_what_an_object_depends_on_is_of_its_own_kind():
    apps = custom("Layer", "apps", "progressing", spec={"dependsOn": [{"name": "base"}]})

    assert causes(await judge(apps, custom("Layer", "base", "failing"))) == ["Layer/base ReconcileError"]


@pytest.mark.parametrize(
    ("spec", "need"),
    [
        ({"deep": {"providerRef": {"name": "x"}}}, "required"),
        ({"providerName": "x"}, "required"),
        ({"providerRef": {"name": "x", "optional": True}}, "optional"),
        ({"provider": "aws"}, "optional"),
        ({"deep": {"providerName": "x"}}, "optional"),
        ({"bucketName": "x"}, "optional"),
    ],
)
def test_only_a_field_that_is_plainly_a_reference_requires_its_object(spec, need):
    catalog = catalog_of(Kind("example.com/v1", name) for name in ("Provider", "Bucket"))

    assert [each.need for each in references(custom("Bucket", "a", "progressing", spec=spec), catalog)] == [need]


async def test_of_two_kinds_with_one_name_the_nearer_group_is_meant():
    referrer = custom("db.acme.io/v1/Backup", "a", "progressing", spec={"clusterName": "main"})
    near, far = custom("acme.io/v1/Cluster", "main", "ready"), custom("other.io/v1/Cluster", "main", "failing")

    assert (await judge(referrer, near, far)).verdict == "progressing"


async def test_a_reference_to_an_owner_at_any_distance_is_not_followed():
    cluster = custom("Cluster", "main", "failing")
    group = custom("Pool", "workers", "progressing", owner=cluster)
    machine = custom("Machine", "m1", "progressing", owner=group, spec={"clusterName": "main"})

    assert causes(await judge(machine, group, cluster)) == ["Machine/m1 Creating"]


async def test_a_referenced_object_that_says_nothing_is_passed_over():
    site = custom("Site", "a", "progressing", spec={"themeName": "dark", "planName": "free"})
    silent = [make("example.com/v1/Theme", "dark", spec={}), make("example.com/v1/Plan", "free", status={"users": 3})]

    assert causes(await judge(site, *silent)) == ["Site/a Creating"]


async def test_a_cycle_ends_with_each_object_once():
    one, other = (custom("Peer", a, "failing", message=a, spec={"peerName": b}) for a, b in ("ab", "ba"))

    assert causes((await judge(one, other)).failure.walk()) == ["Peer/a ReconcileError", "Peer/b ReconcileError"]


async def test_the_walk_stops_at_twelve_levels_and_says_so():
    found = await judge(*(custom("Link", f"l{n}", "failing", spec={"linkName": f"l{n + 1}"}) for n in range(50)))

    assert causes(found) == ["Link/l11 ReconcileError"]
    assert [each.reason for each in found.unseen] == ["LimitReached"]


async def test_ready_pods_do_not_use_up_the_limit_on_objects():
    assert causes(await judge(*rollout(*["ready"] * 2500, "crashing"))) == ["Pod/web-1-2500 CrashLoopBackOff"]
    assert "2,000 objects" in (await judge(*rollout(*["starting"] * 2500))).unseen[0].message


async def test_the_failure_stays_within_its_bounds_and_the_root_causes_are_all_listed():
    owner = custom("Fleet", "all", "progressing")
    ships = [custom("Ship", f"s{n}", "failing", message=f"hold {n} " + "x" * 5000, owner=owner) for n in range(60)]

    found = await judge(owner, *ships)

    assert json_size(found.failure) <= MAX_BYTES
    assert len(found.failure.causes) + found.failure.omitted == len(found.root_causes) == 60


async def test_a_failure_below_a_ready_custom_resource_is_hidden_unless_strict():
    found = await judge(*falsely_ready())
    assert (found.verdict, found.root_causes, found.failure) == ("ready", (), None)
    assert causes(found.hidden) == ["Instance/orders-x-1 ReconcileError"]

    strict = await judge(*falsely_ready(), strict=True)
    assert (strict.verdict, strict.root_causes) == ("failing", found.hidden)
    assert strict.failure.root_cause.message == "no such version"


async def test_a_kind_whose_definition_has_no_status_is_ready_by_existing():
    theme = make("example.com/v1/Theme", "dark", spec={})
    versions = [{"name": "v1", "schema": {"openAPIV3Schema": {"properties": {"spec": {}}}}}]
    spec = {"group": "example.com", "names": {"kind": "Theme"}, "versions": versions}

    assert causes(await judge(theme)) == ["Theme/dark NoStatus"]
    assert (
        await judge(theme, make("apiextensions.k8s.io/v1/CustomResourceDefinition", "t", spec=spec))
    ).verdict == "ready"


def keeper(failure=None):
    status = {"contract": "upwell.dev/v1", "conditions": [condition("Ready", False, "Deploying")], "failure": failure}
    return make("example.com/v1/Website", "site", status=status)


def stored(reason, about=None, **more):
    where = {"object": {**ref(about), "namespace": "shop"}} if about else {}
    return {**where, "reason": reason, "message": f"{reason} happened", "terminal": False, **more}


async def test_a_stored_tree_stands_as_it_is_and_grows_deeper_where_its_objects_can_be_read():
    objects = rollout("crashing")
    tree = stored("ChildFailed", step="Deploy", omitted=2, causes=[stored("Zeta", count=2), stored("Slow", objects[0])])
    site = keeper(tree)

    alone = await judge(site)
    assert alone.to_dict()["failure"] == tree | {"object": msgspec.to_builtins(alone.object)}
    assert causes(alone) == ["Website/site Zeta", "Deployment/web Slow"]
    assert causes(await judge(site, *objects)) == ["Website/site Zeta", "Pod/web-1-0 CrashLoopBackOff"]


@pytest.mark.parametrize(
    ("reason", "states"),
    [
        ("CrashLoopBackOff", [run(3, 2), {"waiting": {"reason": "CrashLoopBackOff"}}]),
        ("ImagePullBackOff", [{"waiting": {"reason": each}} for each in ("ErrImagePull", "ImagePullBackOff")]),
    ],
)
async def test_the_states_that_one_fault_goes_round_are_one_cause_and_no_news(reason, states):
    owner = workload("ReplicaSet", "web", wanted=2)
    alike = {"up": 0, "ready": False, "restarts": 3, "last": run(30, 2), "owner": owner}
    pods = [running(f"web-{number}", status={"state": state}, **alike) for number, state in enumerate(states)]

    assert [each.count for each in (await judge(owner, *pods, clock())).root_causes] == [2]
    for each in pods:
        (cause,) = (
            await judge(keeper(stored("ChildFailed", causes=[stored(reason, each)])), each, clock())
        ).root_causes
        assert "now " not in cause.message


async def test_below_the_contract_the_walk_adds_depth_but_no_failure():
    site = keeper()

    assert causes(await judge(site, *rollout("starting", owner=site))) == ["Pod/web-1-0 ContainerCreating"]
    assert (await judge(site, *rollout("crashing", owner=site))).verdict == "progressing"


async def test_credentials_and_the_values_of_referenced_secrets_are_redacted():
    secret = make("v1/Secret", "login", data={"password": "aHVudGVyMmh1bnRlcjI="})
    message = "hunter2hunter2 refused by https://bob:pa55word@db.example.com"

    found = await judge(custom("Site", "a", "failing", message=message, spec={"secretRef": {"name": "login"}}), secret)

    assert (
        found.failure.message == found.root_causes[0].message == "[secret] refused by https://[secret]@db.example.com"
    )


async def test_an_operator_s_walk_keeps_to_its_namespace_and_copies_no_termination_text():
    def site(namespace):
        return custom("Site", "a", "progressing", spec={"bucketRef": {"name": "b", "namespace": namespace}})

    buckets = [custom("Bucket", "b", "failing", namespace=namespace) for namespace in ("shop", "other")]
    assert (await judge(site("shop"), buckets[0], scope=OPERATOR)).verdict == "failing"
    assert (await judge(site("other"), buckets[1], scope=OPERATOR)).verdict == "progressing"
    assert (await judge(*falsely_ready(), scope=OPERATOR)).hidden == ()

    crashing = rollout("crashing", message="token is abc")
    assert "token is abc" in (await judge(*crashing)).failure.message
    assert "token is abc" not in repr((await judge(*crashing, scope=OPERATOR)).failure)


_KEYS = [
    "kind",
    "name",
    "namespace",
    "apiVersion",
    "uid",
    "conditions",
    "selector",
    "matchExpressions",
    "volumes",
    "peerRef",
    "failure",
    "causes",
    "type",
]
_JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "a", "Peer", "v1", "True", "Warning", NOW]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(_KEYS), inner, max_size=4),
    max_leaves=8,
)


def _places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from _places(inner)


@given(st.data())
async def test_no_field_of_any_type_makes_the_walk_raise(data):
    service = make("v1/Service", "web", spec={"selector": {"app": "web"}})
    site = keeper(stored("ChildFailed", causes=[stored("Slow", service)]))
    objects = [*claim_without_class(), *falsely_ready(), *rollout("crashing"), service, site]
    for _ in range(8):
        holder, key = data.draw(st.sampled_from([place for obj in objects for place in _places(obj)]))
        holder[key] = data.draw(_JUNK)

    for target in objects:
        found = await judge(target, *objects)
        assert (found.failure is not None) == (found.verdict == "failing")
        assert bool(found.root_causes) == (found.verdict != "ready")


async def test_what_a_message_names_is_followed_except_by_an_operator():
    applier = custom("Bundle", "apps", "failing", message="timeout waiting for: [Deployment/shop/web, Job/gone]")
    assert causes(await judge(applier, *rollout("pulling"))) == ["Pod/web-1-0 ImagePullBackOff"]
    assert causes(await judge(applier, *rollout("pulling"), scope=OPERATOR)) == ["Bundle/apps ReconcileError"]


async def test_a_run_that_cannot_start_is_not_hidden_by_its_cron_job():
    cron_job = make("batch/v1/CronJob", "nightly", status={"lastScheduleTime": NOW, "active": [{"name": "nightly-1"}]})
    job = make("batch/v1/Job", "nightly-1", owner=cron_job, status={"active": 1})

    found = await judge(cron_job, job, pod("nightly-1-a", "pulling", owner=job))

    assert (found.verdict, causes(found.hidden)) == ("ready", ["Pod/nightly-1-a ImagePullBackOff"])
    assert not (await judge(cron_job, job, pod("nightly-1-a", "starting", owner=job))).hidden


@pytest.mark.parametrize(("end", "hidden"), [("Failed", ["Job/nightly-2 BackoffLimitExceeded"]), ("Complete", [])])
async def test_a_run_that_is_under_way_does_not_hide_how_the_last_one_ended(end, hidden):
    cron_job = make("batch/v1/CronJob", "nightly", status={"lastScheduleTime": NOW, "active": [{"name": "nightly-3"}]})
    statuses = [{"conditions": [condition(each, True, "BackoffLimitExceeded")]} for each in ("Failed", end)]
    jobs = [
        make("batch/v1/Job", f"nightly-{number}", owner=cron_job, status=status)
        for number, status in enumerate([*statuses, {"active": 1}], start=1)
    ]

    assert causes((await judge(cron_job, *jobs)).hidden) == hidden


@pytest.mark.parametrize(("started", "expected"), [(EARLIER, ["CronJob/nightly FailedCreate"]), (NOW, [])])
async def test_a_cron_job_whose_jobs_are_refused_fails_until_one_starts(started, expected):
    cron_job = make("batch/v1/CronJob", "nightly", status={"lastScheduleTime": started, "lastSuccessfulTime": started})

    assert causes(await judge(cron_job, event(cron_job, "FailedCreate", "exceeded quota"))) == expected


async def test_revisions_older_than_those_that_the_status_names_are_history():
    owner = custom("Configuration", "web", "ready")
    owner["status"]["latestReadyRevisionName"] = "web-2"
    states = {"web-1": "failing", "web-2": "ready", "web-3": "failing"}
    revisions = [custom("Revision", name, state, message=name[-1], owner=owner) for name, state in states.items()]
    assert causes((await judge(owner, *revisions)).hidden) == ["Revision/web-3 ReconcileError"]


async def test_a_stored_tree_that_starts_at_another_object_keeps_that_object_in_the_path():
    where = {"apiVersion": "v1", "kind": "ConfigMap", "namespace": "shop", "name": "settings"}
    failure = {"object": where, "reason": "Invalid", "message": "not a key", "terminal": False}
    top = {"apiVersion": "example.com/v1", "kind": "Site", "metadata": {"name": "blog", "namespace": "shop"}}
    found = await judge(top | {"status": {"contract": "upwell.dev/v1", "failure": failure}})

    assert causes(found) == ["ConfigMap/settings Invalid"]
    assert causes(found.failure.walk()) == ["Site/blog Invalid", "ConfigMap/settings Invalid"]


async def test_a_stored_leaf_that_only_inherits_its_object_is_not_told_twice():
    def failing(kind, failure):
        status = {"contract": "upwell.dev/v1", "failure": failure}
        metadata = {"name": "a", "namespace": "shop"}
        return {"apiVersion": "example.com/v1", "kind": kind, "metadata": metadata, "status": status}

    holder = {"reason": "Held", "message": "by robin", "terminal": False}
    locked = {"reason": "Locked", "message": "locked", "terminal": False, "causes": [holder]}
    run = {"apiVersion": "example.com/v1", "kind": "Run", "namespace": "shop", "name": "a"}
    top = {"reason": "RunFailed", "message": "locked", "terminal": False, "causes": [locked | {"object": run}]}
    found = await judge(failing("Site", top), failing("Run", locked))

    assert [node.reason for node in found.failure.walk()] == ["RunFailed", "Locked", "Held"]


async def test_a_user_s_rule_judges_its_kind_and_the_children_are_still_found():
    site = custom("Site", "a", "ready")
    rules = HealthRules(by_kind={GroupKind("example.com", "Site"): lambda _: Health("progressing", "Warming")})

    found = await judge(site, *rollout("crashing", owner=site), scope=replace(USER, rules=rules))

    assert (found.verdict, causes(found)) == ("failing", ["Pod/web-1-0 CrashLoopBackOff"])


async def test_nothing_below_an_ignored_object_is_looked_at():
    site = custom("Site", "a", "failing")
    scope = replace(USER, rules=HealthRules(ignores=lambda obj: obj["kind"] == "Site"))

    found = await judge(site, *rollout("crashing", owner=site), scope=scope)

    assert (found.verdict, found.hidden) == ("ready", ())


async def test_a_controller_that_uses_one_of_upwell_s_reasons_does_not_steer_the_walk():
    site = make("example.com/v1/Site", "a", status={"conditions": [condition("Ready", False, "GenerationNotObserved")]})

    assert causes(await judge(site, *rollout("crashing", owner=site))) == ["Pod/web-1-0 CrashLoopBackOff"]
