"""Several things failing at once, on a real API server."""

from tests.operators.release.payloads import GATE, cluster_operator, config_map, document, invalid_service, workload
from tests.operators.release.rig import VERSION, issues, json_nodes, said, tasks
from upwell import Context, Failure, Model, Operator, Resource

INVALID = "UpdatePayloadResourceInvalid"
UNAVAILABLE = "ClusterOperatorNotAvailable"


async def install(rig, documents=None):
    rig.write("1.0.0", documents or {"10_base_1": config_map("base", rig.namespace)})
    await rig.ask("1.0.0")
    await rig.until(ready=True)


async def test_three_errors_form_one_tree_and_one_json_and_each_leaves_alone(rig, passes):
    await rig.use_the_generated_rbac()
    await rig.start()
    await install(rig)
    release = {
        "50_api_1": invalid_service("api", rig.namespace),
        "50_dns_1": cluster_operator("dns", "1.1.0"),
        "50_edge_1": cluster_operator("cdn", "1.1.0"),
    }
    rig.write("1.1.0", release)
    await rig.ask("1.1.0")
    await rig.report("dns", "1.0.0", Available=(False, "NoServers", "no server answers"))
    await rig.report("cdn", "1.0.0", Available=(False, "NoOrigin", "the origin is gone"))

    status = await rig.until_failing(INVALID, UNAVAILABLE, UNAVAILABLE)
    write, group = status.failure.causes
    assert (group.reason, group.message) == (
        "ClusterOperatorsNotAvailable",
        "Cluster operators cdn, dns are not available",
    )
    assert [leaf.message for leaf in group.root_causes] == ["no server answers", "the origin is gone"]
    summary = f"Multiple errors are preventing progress:\n* {write.message}\n* {group.message}"
    assert said(status, "Failing") == ("True", "MultipleErrors", summary)
    assert said(status, "Progressing") == ("True", "MultipleErrors", f"Unable to apply 1.1.0: {summary}")
    assert said(status, "ReconciliationIssues") is None
    printed = "".join((await rig.cluster.upwell("why", "clusterversion/version")).stdout.replace("│", "").split())
    assert all(words in printed for words in ("spec.ports[0].port", "noserveranswers", "theoriginisgone"))

    async with rig.cluster.history(VERSION) as versions:
        for _ in range(3):
            count = len(passes)
            await rig.retry_now()
            await rig.cluster.eventually(lambda count=count: len(passes) > count)
    assert len(versions) == 4  # The three edits, and no write of status.
    assert all(each.status == status for each in versions)

    await rig.ask("1.1.0", featureGates=[GATE])
    gated = await rig.until(lambda now: said(now, "ReconciliationIssues"))
    assert (gated.failure, said(gated, "ReconciliationIssues")[:2]) == (status.failure, ("True", "IssuesFound"))
    in_json = {
        node["manifest"]["originalFilename"]: node["children"][0]["message"]
        for node in json_nodes(issues(gated))
        if "manifest" in node
    }
    assert in_json == {node.step: node.root_cause.message for node in tasks(status)}

    await rig.report("cdn", "1.1.0")
    await rig.until_failing(INVALID, UNAVAILABLE)
    await rig.report("dns", "1.0.0")
    status = await rig.until_failing(INVALID)
    assert (status.failure, said(status, "Failing")) == (write, ("True", INVALID, write.message))
    assert [(node["reason"], node["effect"]) for node in issues(status)["children"]] == [
        (INVALID, "Fail"),
        ("ClusterOperatorUpdating", "None"),
    ]

    rig.write("1.1.0", {"50_api_1": config_map("api", rig.namespace)})
    await rig.report("dns", "1.1.0")
    status = await rig.until(ready=True)
    assert said(status, "ReconciliationIssues") == ("False", "NoIssues", "No issues found during reconciliation")
    await rig.ask("1.1.0")
    assert said(await rig.until(ready=True), "ReconciliationIssues") is None


async def test_a_failure_blocks_later_levels_in_an_update_and_only_its_chain_afterwards(rig):
    def release(version):
        places = ("50_a_1", "50_a_2", "50_b_1", "60_c_1")
        return {place: config_map(place.replace("_", "-"), rig.namespace, version=version) for place in places}

    broken = {"50_a_1": invalid_service("a", rig.namespace)}
    await rig.start()
    await install(rig, release("old"))
    rig.write("1.1.0", release("new") | broken)
    await rig.ask("1.1.0")
    status = await rig.until_failing(INVALID)
    assert "spec.ports[0].port" in status.failure.message
    assert [(await rig.data(name))["version"] for name in ("50-a-2", "50-b-1", "60-c-1")] == ["old", "new", "old"]
    assert (status.progress.done, status.pending, status.failure.terminal) == (1, [], False)

    rig.write("1.1.0", release("new"))
    await rig.retry_now()
    await rig.until(ready=True)
    rig.write("1.1.0", broken)
    await rig.cluster.patch(config_map("60-c-1", rig.namespace), {"data": {"version": "edited"}})
    await rig.until_data("60-c-1", version="new")
    status = await rig.until_failing(INVALID)
    assert said(status, "Progressing") == ("False", INVALID, f"Error while reconciling 1.1.0: {status.failure.message}")
    assert status.history[0].state == "Completed"


async def test_degraded_lets_an_install_complete_and_is_kept_beside_a_refused_write(rig):
    await rig.start()
    rig.write("1.0.0", {"50_a_1": invalid_service("a", rig.namespace), "50_dns_1": cluster_operator("dns", "1.0.0")})
    await rig.ask("1.0.0")
    await rig.report("dns", "1.0.0", Degraded=(True, "OneDown", "one of three servers is down"))
    status = await rig.until_failing(INVALID, "ClusterOperatorDegraded")
    assert (status.pending[0].effect, "dns is degraded" in said(status, "Failing")[2]) == ("Report", True)

    rig.write("1.0.0", {"50_a_1": config_map("a", rig.namespace)})
    await rig.retry_now()
    status = await rig.until_failing("ClusterOperatorDegraded")
    assert [said(status, type)[0] for type in ("Available", "Failing", "Ready")] == ["True", "True", "False"]
    assert (status.history[0].state, status.pending[0].effect) == ("Completed", "Fail")


async def test_failing_is_patient_with_a_degraded_operator_by_a_clock_that_survives_a_restart(rig):
    await rig.start()
    await install(rig)
    await rig.cluster.apply(cluster_operator("dns", "1.0.0"))
    await rig.report("dns", "1.0.0", Degraded=(True, "OneDown", "one of three servers is down"))
    rig.write("1.1.0", {"50_dns_1": cluster_operator("dns", "1.1.0")})
    await rig.ask("1.1.0", timeouts={"degradedSeconds": 5})
    early = await rig.until_failing("ClusterOperatorDegraded")
    assert (said(early, "Failing")[0], early.pending[0].effect) == ("False", "FailAfterInterval")

    await rig.restart()
    late = await rig.until(lambda now: said(now, "Failing")[0] == "True")
    assert (said(late, "Failing")[1], late.pending, late.failure) == (
        "ClusterOperatorDegraded",
        early.pending,
        early.failure,
    )


async def test_silence_becomes_a_failure_in_time_and_clears_when_the_component_reports(rig):
    await rig.start()
    related = [{"resource": "namespaces", "name": "dns"}]
    rig.write("1.0.0", {"50_dns_1": cluster_operator("dns", "1.0.0", relatedObjects=related)})
    await rig.ask("1.0.0", timeouts={"slowSeconds": 3})
    status = await rig.until_failing("SlowClusterOperator")
    assert said(status, "Failing") == ("Unknown", "SlowClusterOperator", "Cluster operator dns is slow to update")
    created = (await rig.cluster.get(cluster_operator("dns", "")))["status"]
    assert (created["relatedObjects"][0]["name"], created.keys() & {"versions", "conditions"}) == ("dns", set())

    await rig.report("dns", "1.0.0")
    assert said(await rig.until(ready=True), "Failing")[0] == "False"


class PartSpec(Model):
    image: str
    broken: bool = False


class Part(Resource, group="release-test.upwell.dev", version="v1"):
    spec: PartSpec


parts = Operator("parts")


@parts.reconcile(Part, owns=["apps/v1/Deployment"])
async def reconcile_part(part: Part, ctx: Context) -> None:
    if part.spec.broken:
        raise Failure("QuotaExceeded", "no addresses are left", after=600)
    await ctx.apply(workload("Deployment", part.metadata.name, None, part.spec.image))


async def test_the_trees_of_other_operators_rise_with_their_paths_and_clear_alone(rig):
    def part(name, **spec):
        return document("release-test.upwell.dev/v1", "Part", name, rig.namespace, spec=spec)

    rig.cluster.node.fail_pull("part:typo")
    await rig.start(parts)
    release = {"50_a_1": part("a", image="part:typo"), "50_b_1": part("b", image="part:1", broken=True)}
    rig.write("1.0.0", release | {"50_c_1": cluster_operator("dns", "1.0.0")})
    await rig.ask("1.0.0", featureGates=[GATE])
    tree = {"reason": "ZoneFailed", "message": "z", "terminal": False, "causes": [{"not": "a cause"}]}
    await rig.report("dns", "1.0.0", Available=(False, "NoZones", "no zone is served"), failure=tree)

    failing = "WorkloadNotProgressing"
    await rig.until_failing(failing, failing, UNAVAILABLE)
    roots = ["ImagePullBackOff", "QuotaExceeded", "ZoneFailed"]  # Waited for: a pod's Event can precede its status.
    status = await rig.until(lambda now: [leaf.reason for leaf in now.failure.root_causes] == roots)
    path = [node.object.kind for node in tasks(status)[0].walk() if node.object]
    assert path == ["Part", "Deployment", "ReplicaSet", "Pod"]
    assert [node["object"]["kind"] for node in json_nodes(issues(status)) if "object" in node] == path[1:]

    rig.cluster.node.heal("part:typo")
    assert tasks(await rig.until_failing(failing, UNAVAILABLE)) == tasks(status)[1:]
    await rig.report("dns", "1.0.0")
    await rig.until_failing(failing)
    assert "Part/b" in (await rig.cluster.upwell("why", "clusterversion/version")).stdout  # Though it is now the root.
    rig.write("1.0.0", {"50_b_1": part("b", image="part:1")})
    await rig.retry_now()
    await rig.until(ready=True)


async def test_secrets_stay_out_of_status_and_leave_the_json_whole(rig):
    await rig.start()
    secret = document("v1", "Secret", "keys", rig.namespace, stringData={"a": "hunter2-hunter2", "b": "reason"})
    rig.write("1.0.0", {"10_a_1": secret, "10_a_2": cluster_operator("dns", "1.0.0")})
    await rig.ask("1.0.0", featureGates=[GATE])
    await rig.report("dns", "1.0.0", Available=(False, "Denied", 'hunter2-hunter2 failed in "user=a password=abc"'))
    status = await rig.until_failing(UNAVAILABLE)
    assert "hunter2" not in repr(status)
    assert issues(status)["children"] == [
        {"reason": "Denied", "message": '[secret] failed in "user=a password=[secret]"'}
    ]


async def test_three_hundred_long_errors_fit_in_status_and_are_all_counted(rig):
    count = 300
    release = {f"50_c{n:03}_1": config_map(f"c{n}", rig.namespace) for n in range(count)}
    for each in release.values():
        each["metadata"]["labels"] = {"a": 'é"日' * 600}  # The server quotes it back, in over 4 KiB.
    rig.write("1.0.0", release)
    await rig.start()
    await rig.ask("1.0.0", featureGates=[GATE])
    status = await rig.until(reason="MultipleErrors")
    assert len(tasks(status)) + status.failure.omitted == count
    assert len(said(status, "ReconciliationIssues")[2].encode()) <= 32768
    root = issues(status)
    assert len(root["children"]) + root["omitted"] == count
    assert "é" in root["children"][0]["children"][0]["message"]
    assert len(said(status, "Failing")[2].encode()) <= 2048


async def test_status_is_the_same_whichever_chain_finishes_first(rig, monkeypatch):
    release = {f"50_{name}_1": invalid_service(name, rig.namespace) for name in "ace"}
    rig.write("1.0.0", release | {f"50_{name}_1": cluster_operator(name, "1.0.0") for name in "bd"})
    await rig.start()
    await rig.ask("1.0.0", featureGates=[GATE])
    await rig.until_failing(INVALID, INVALID, INVALID)
    orders = [[4, 3, 2, 1, 0], [2, 0, 4, 1, 3], [1, 4, 0, 3, 2]]

    async def in_the_next_order(graph, perform):
        for task in orders.pop(0) if orders else range(graph.tasks):
            await perform(task)

    await rig.running.stop()
    monkeypatch.setattr("upwell.operators.release.applying.tasks.run_graph", in_the_next_order)
    await rig.start()
    await rig.cluster.eventually(lambda: not orders)
    await rig.running.stop()
    assert {write.resource for write in await rig.running.writes()} == {"services"}


async def test_a_right_that_is_taken_away_shows_and_clears_when_it_is_back(rig):
    def rules(*core):
        groups = ["release.upwell.dev", "apiextensions.k8s.io", "events.k8s.io"]
        return [
            {"apiGroups": groups, "resources": ["*"], "verbs": ["*"]},
            {"apiGroups": [""], "resources": ["configmaps", "events"], "verbs": ["get", "list", "watch", *core]},
        ]

    account, settings = (
        await rig.cluster.account(rules("create", "patch")),
        config_map("settings", rig.namespace, a="1"),
    )
    rig.write("1.0.0", {"50_a_1": settings})
    await rig.start(kubeconfig=account.kubeconfig)
    await rig.ask("1.0.0")
    await rig.until(ready=True)

    await account.grant(rules("create"))
    await rig.cluster.patch(settings, {"data": {"a": "edited"}})
    status = await rig.until_failing("UpdatePayloadResourceForbidden")
    assert (said(status, "Ready")[0], said(status, "Failing")[0]) == ("False", "True")
    assert 'cannot patch resource "configmaps"' in said(status, "Failing")[2]

    await account.grant(rules("create", "patch"))
    assert (await rig.until(ready=True)).failure is None
    assert await rig.data("settings") == {"a": "1"}
