"""What an administrator asks for: catalogs of their choice, dependencies, less than cluster admin, and a takeover."""

import json

from tests.operators.extension import content
from tests.operators.extension.content import RBAC, bundle, catalog_documents, json_stream, manifest, workload
from tests.operators.extension.rig import DEPLOYMENT, root_reasons, says
from upwell import rbac_rules, to_wire
from upwell.operators.extension import keys, operator
from upwell.operators.extension.revision import account
from upwell.operators.extension.revision.rules import Permission, as_rules, granted_by

OLM_NAME = "olm.operatorframework.io/metadata.name"


def renamed(documents, package):
    return json.loads(json.dumps(documents).replace("widget", package))


async def test_a_broken_catalog_stops_only_those_who_might_have_chosen_from_it(rig):
    cluster = rig.cluster
    rig.publish({"1.0.0": bundle("1.0.0"), "1.1.0": bundle("1.1.0")})
    lacking_a_bundle = catalog_documents("9.0.0")[:2]
    content.write(
        rig.root / "partial", {"c.json": json_stream([*lacking_a_bundle, *renamed(lacking_a_bundle[:1], "b")])}
    )
    await rig.start()
    await rig.catalog()
    await rig.catalog("gone", path="nowhere", priority=-1)
    partial = await cluster.until(await rig.catalog("partial", path="partial", priority=1), ready=True)
    assert partial.status.skipped == ["c.json, olm.channel stable: its entry widget.v9.0.0 has no olm.bundle"]
    extension = await rig.install(version="1.0.0")
    await cluster.until(extension, lambda now: "InvalidCatalog" in root_reasons(now), reason="CatalogNotServing")

    await rig.want(
        extension, selector={"matchExpressions": [{"key": OLM_NAME, "operator": "NotIn", "values": ["partial"]}]}
    )
    await rig.until_installed(extension, "1.0.0")
    await rig.want(extension, selector=None, version="1.1.0")
    await rig.until_installed(extension, "1.1.0")


async def test_missing_dependencies_are_all_named_and_clear_as_they_come(rig):
    cluster, gadgets = rig.cluster, rig.crd(kind="Gadget")
    kinds = [(rig.group, "Gadget"), (rig.group, "Widget"), ("apps", "Deployment")]
    documents = catalog_documents("1.0.0")
    documents[2]["properties"] += [
        {"type": "olm.package.required", "value": {"packageName": "base", "versionRange": ">=2.0.0"}},
        *(
            {"type": "olm.gvk.required", "value": {"group": group, "version": "v1", "kind": kind}}
            for group, kind in kinds
        ),
    ]
    rig.publish({"1.0.0": bundle("1.0.0", [rig.crd()]), "2.0.0": bundle("2.0.0", install={"spec": {}})})
    documents += renamed(catalog_documents("2.0.0"), "base")
    content.write(rig.root / "catalog", {"catalog.yaml": json_stream(documents)})
    await rig.start()
    await rig.catalog()
    extension = await cluster.until(await rig.install(), reason="DependencyMissing")
    assert [cause.message.partition(";")[0] for cause in extension.status.failure.causes] == [
        "it needs the package base >=2.0.0",
        f"it needs the kind {rig.group}/v1/Gadget",
    ]
    assert (says(extension, "Progressing"), await rig.revisions()) == ("True/Retrying", [])

    await rig.install("base", "base")
    await cluster.until(extension, lambda now: len(now.status.failure.causes) == 1)
    await cluster.apply(gadgets)
    await rig.until_installed(extension, "1.0.0")
    await cluster.delete(gadgets)
    assert says(await cluster.until(extension, reason="DependencyMissing"), "Installed") == "True/Succeeded"


async def test_a_bundles_unknown_fields_and_repeated_variables_are_dropped_and_a_typo_in_the_config_is_refused(rig):
    spec, definition = workload("widget", "widget:1.0.0"), rig.crd()
    spec["template"]["containers"], definition["spec"]["version"] = [], "v1"
    spec["template"]["spec"]["containers"][0]["env"] = [{"name": "A", "value": value} for value in ("first", "last")]
    rig.publish(
        {"1.0.0": bundle("1.0.0", [definition], install={"spec": {"deployments": [{"name": "widget", "spec": spec}]}})}
    )
    await rig.start()
    await rig.catalog()
    extension = await rig.until_installed(await rig.install(), "1.0.0")
    deployment = await rig.get(DEPLOYMENT, "widget", rig.namespace)
    assert deployment["spec"]["template"]["spec"]["containers"][0]["env"] == [{"name": "A", "value": "last"}]

    async def configure(**variable):
        config = {"deploymentConfig": {"env": [{"name": "A", **variable}]}}
        await rig.cluster.patch(extension, {"spec": {"config": {"inline": config}}})

    await configure(vaule="1")
    now = await rig.cluster.until(extension, reason="PhaseValidationError", root_cause="Invalid")
    assert "vaule" in now.status.failure.message
    await configure(value="1")
    await rig.cluster.until(
        deployment, lambda live: live["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"] == "1"
    )
    await rig.until_installed(extension, "1.0.0")


async def test_an_existing_crd_is_taken_over_on_request_and_an_invalid_sample_is_left_out(rig):
    cluster, roles = rig.cluster, rig.crd(kind="Role")
    roles["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["required"] = ["size"]
    samples = [
        manifest(f"{rig.group}/v1", "Role", name, spec=spec) for name, spec in (("empty", {}), ("whole", {"size": "1"}))
    ]
    rig.publish({"1.0.0": bundle("1.0.0", [roles, *samples])})
    existing = await cluster.apply(roles)
    await rig.start()
    await rig.catalog()
    extension = await cluster.until(await rig.install(), reason="ObjectCollisions")
    assert "collisionProtection: IfNoController takes it over" in extension.status.failure.message

    await cluster.patch(extension, {"spec": {"install": {"collisionProtection": "IfNoController"}}})
    await rig.until_installed(extension, "1.0.0")
    assert (await cluster.get(roles))["metadata"]["uid"] == existing["metadata"]["uid"]
    assert [each["metadata"]["name"] for each in await cluster.client.list(f"{rig.group}/v1/Role")] == ["whole"]
    events = await cluster.client.list("v1/Event", namespace="default")
    assert any(each["reason"] == "SampleSkipped" and "spec.size: Required" in each["message"] for each in events)


def test_missing_permissions_fold_into_rules_that_grant_just_those():
    rules = [
        {"apiGroups": ["", "apps"], "resources": ["a", "b/status"], "verbs": ["get", "list"]},
        {"apiGroups": [""], "resources": ["c"], "resourceNames": ["x", "y"], "verbs": ["patch"]},
        {"apiGroups": [""], "resources": ["c"], "verbs": ["create"]},
        {"nonResourceURLs": ["/metrics"], "verbs": ["get"]},
    ]
    permissions = set(granted_by({"rules": rules}, ""))
    folded = to_wire(as_rules([*permissions, Permission("get", "", "a", "covered")]))
    assert (len(folded), set(granted_by({"rules": folded}, ""))) == (5, permissions)


async def test_an_account_is_told_all_that_it_lacks_and_then_writes_the_objects_itself(rig, monkeypatch):
    monkeypatch.setattr(account, "RETRY_SECONDS", 0.5)
    cluster = rig.cluster
    role = manifest(f"{RBAC}/v1", "ClusterRole", "metrics", rules=[{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}])
    binding = manifest(
        f"{RBAC}/v1", "RoleBinding", "bound", roleRef={"apiGroup": RBAC, "kind": "Role", "name": "later"}
    )
    sample = manifest(f"{rig.group}/v1", "Service", "sample")
    rig.publish({"1.0.0": bundle("1.0.0", [rig.crd(kind="Service"), sample, role, binding])})
    installer = await cluster.account([])
    await rig.start(kubeconfig=(await cluster.account(rbac_rules(operator))).kubeconfig)
    await rig.catalog()
    extension = await rig.install(spec={"serviceAccount": {"name": "typo"}})
    await cluster.until(extension, reason="ServiceAccountNotFound")
    await cluster.patch(extension, {"spec": {"serviceAccount": {"name": installer.user.rpartition(":")[2]}}})
    above, below = await rig.until_risen(extension, "widget-1", "True/Retrying", "MissingPermissions")
    for words in (
        "create on deployments.apps in",
        f"create on services.{rig.group} in",
        "get on configmaps",
        "get on /metrics",
        "bind on roles",
        f"update on clusterextensionrevisions.{keys.GROUP}/finalizers",
    ):
        assert words in above.status.condition("Progressing").message
    assert await rig.get("v1/ServiceAccount", "widget", rig.namespace) is None  # Not even the first phase has begun.

    rules = [
        {key: value for key, value in rule.items() if key != "namespace"}
        for rule in to_wire(below.status.missing_rules)
    ]
    await installer.grant(rules)
    await rig.until_installed(extension, "1.0.0")
    assert ((await cluster.get(below)).status.missing_rules, await rig.revisions()) == (None, ["widget-1"])

    # The API server itself refuses a repair that the account may no longer make.
    await installer.grant([rule for rule in rules if rule.get("resources") != ["deployments"]])
    await cluster.delete(await rig.get(DEPLOYMENT, "widget", rig.namespace))
    now = await cluster.until(below, reason="MissingPermissions")
    assert {resource for rule in now.status.missing_rules for resource in rule.resources} == {"deployments"}
    await cluster.delete(extension)
    await cluster.until_gone(extension)


async def test_what_olm_installed_is_taken_over_as_the_manual_says(rig):
    """OLM does not run here: the objects are written as OLM v0 leaves them, by its field managers."""
    cluster, client = rig.cluster, rig.cluster.client
    csvs = content.crd("operators.coreos.com", "ClusterServiceVersion")
    csvs["metadata"]["labels"] = {keys.OWNER_NAME: "olm"}
    await cluster.apply(csvs)
    await cluster.plane.restart_controllers()
    csv = await cluster.apply(manifest("operators.coreos.com/v1", "ClusterServiceVersion", "widget.v1.0.0"))
    owner = {key: csv[key] for key in ("apiVersion", "kind")} | {key: csv["metadata"][key] for key in ("name", "uid")}
    existing = [await client.apply(rig.crd(), manager="catalog")]
    for obj in (
        manifest("v1", "ServiceAccount", "widget"),
        manifest("apps/v1", "Deployment", "widget", spec=workload("widget", "widget:1.0.0", minReadySeconds=1)),
    ):
        obj["metadata"]["ownerReferences"] = [owner | {"controller": False, "blockOwnerDeletion": False}]
        existing.append(await client.apply(obj, manager="olm"))
    await cluster.kubectl("wait", "--for=condition=Established", f"crd/{existing[0]['metadata']['name']}")
    widget = await cluster.apply(manifest(f"{rig.group}/v1", "Widget", "mine", spec={"size": "small"}))
    deployments = [{"name": "widget", "spec": workload("widget", "widget:1.0.0", minReadySeconds=1)}]
    install = {"spec": {"deployments": deployments, "permissions": [{"serviceAccountName": "widget"}]}}
    rig.publish({"1.0.0": bundle("1.0.0", [rig.crd()], install=install), "1.1.0": bundle("1.1.0", [rig.crd()])})
    await rig.start()
    await rig.catalog()
    extension = await cluster.until(await rig.install(version="1.0.0"), reason="ObjectCollisions")
    assert "ClusterServiceVersion/widget.v1.0.0 with --cascade=orphan" in extension.status.failure.message

    deleted = await cluster.kubectl("delete", "clusterserviceversion", "widget.v1.0.0", "--cascade=orphan")
    assert deleted.returncode == 0, deleted.stderr
    await cluster.until(extension, lambda now: "collisionProtection: IfNoController" in now.status.failure.message)
    await cluster.patch(extension, {"spec": {"install": {"collisionProtection": "IfNoController"}}})
    await rig.until_installed(extension, "1.0.0")
    assert {obj["metadata"]["uid"] for obj in existing} <= set((await rig.uids("widget-2")).values())

    await cluster.patch(extension, {"spec": {"install": {"collisionProtection": None}}})
    await rig.want(extension, version="1.1.0")
    await rig.until_installed(extension, "1.1.0")
    assert await rig.revisions() == ["widget-1", "widget-2", "widget-3"]
    assert "minReadySeconds" not in (await cluster.get(existing[-1]))["spec"]
    assert (await cluster.get(widget))["metadata"]["uid"] == widget["metadata"]["uid"]
