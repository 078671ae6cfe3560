from tests.operators.release.payloads import cluster_operator, config_map
from upwell import rbac_rules
from upwell.operators.release import operator


def rules_without(group):
    """Return the generated rules, with a wildcard narrowed to the other groups that this test's payloads use."""
    others = [each for each in ("", "release.upwell.dev", "events.k8s.io") if each != group]
    rules = (
        rule
        | {"apiGroups": others if "*" in rule["apiGroups"] else [each for each in rule["apiGroups"] if each != group]}
        for rule in rbac_rules(operator)
    )
    return [rule for rule in rules if rule["apiGroups"]]


async def test_a_removed_rbac_rule_is_named_and_the_update_goes_on_when_it_is_back(cluster, rig):
    for version in ("1.0.0", "1.1.0"):
        settings = config_map("settings", rig.namespace, version=version)
        rig.write(version, {"10_a_1": settings, "20_db_1": cluster_operator("db", "1.0.0")})
    account = await cluster.account(rbac_rules(operator))
    await rig.start(kubeconfig=account.kubeconfig)
    await rig.ask("1.0.0")
    await rig.report("db", "1.0.0")
    await rig.until(ready=True)

    await account.grant(rules_without(""))
    await rig.ask("1.1.0")
    status = await rig.until(root_cause="Forbidden")
    assert "configmaps" in status.failure.root_cause.message
    assert await rig.data("settings") == {"version": "1.0.0"}

    await account.grant(rbac_rules(operator))
    await rig.retry_now()
    status = await rig.until(lambda now: now.desired.version == "1.1.0", ready=True)
    assert (status.failure, await rig.data("settings")) == (None, {"version": "1.1.0"})
