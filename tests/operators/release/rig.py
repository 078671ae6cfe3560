"""The release operator on a test cluster. The tests play the components."""

import json
import secrets

from tests.operators.release import payloads
from upwell import Metadata, rbac_rules
from upwell.operators.release import ClusterOperator, ClusterVersion, ReleaseOptions, operator
from upwell.operators.release.kinds import CLUSTER_OPERATOR

VERSION = ClusterVersion.from_dict({"metadata": {"name": "version"}, "spec": {"desiredUpdate": {"image": "any"}}})


class Rig:
    def __init__(self, cluster, folder):
        self.cluster = cluster
        self.folder = folder
        self.namespace = cluster.namespace
        self.running = None
        self._kubeconfig = None

    async def use_the_generated_rbac(self):
        self._kubeconfig = (await self.cluster.account(rbac_rules(operator))).kubeconfig

    async def start(self, *others, kubeconfig=None, **options):
        options = [ReleaseOptions(release_dir=self.folder, **options)]
        self.running = await self.cluster.run(
            operator, *others, options=options, kubeconfig=kubeconfig or self._kubeconfig, all_namespaces=True
        )

    async def restart(self):
        await self.running.stop()
        await self.start()

    async def reset(self):
        await self.cluster.delete(VERSION)
        for each in await self.cluster.client.list(CLUSTER_OPERATOR):
            await self.cluster.delete(each)

    def write(self, version, documents):
        payloads.write(self.folder / version, payloads.files(version, documents))

    async def ask(self, image, *, version=None, force=False, **spec):
        """Replace the whole spec."""
        update = {"image": image, "force": force} | ({"version": version} if version else {})
        await self.cluster.apply(VERSION.to_dict() | {"spec": {"desiredUpdate": update, **spec}, "status": {}})

    async def retry_now(self):
        await self.cluster.patch(VERSION, {"metadata": {"annotations": {"retry": secrets.token_hex(4)}}})

    async def report(self, name, version, *, failure=None, kind=CLUSTER_OPERATOR, versions=None, **conditions):
        """Write a component's status. A condition is a truth value, or that with a reason and a message."""
        entries, since = [], {"lastTransitionTime": "2026-01-01T00:00:00Z"}
        for type, said in ({"Available": True, "Degraded": False} | conditions).items():
            holds, reason, message = said if isinstance(said, tuple) else (said, "AsExpected", "")
            entries.append({"type": type, "status": str(holds), "reason": reason, "message": message} | since)
        status = {"versions": versions or [{"name": "operator", "version": version}], "conditions": entries}
        status |= {"failure": failure} if kind == CLUSTER_OPERATOR else {}
        patch = self.cluster.client.patch
        await self.cluster.eventually(lambda: patch(kind, name, {"status": status}, subresource="status"))

    async def until(self, predicate=lambda status: True, **expected):
        """Return the first status of a finished attempt that is as expected."""

        def holds(now):
            return now.status.condition("Ready").reason != "Reconciling" and predicate(now.status)

        return (await self.cluster.until(VERSION, holds, **expected)).status

    async def until_failing(self, *reasons):
        return await self.until(lambda status: tuple(node.reason for node in tasks(status)) == reasons)

    async def data(self, name):
        """Return what a ConfigMap of the test's namespace holds, or None if it is absent."""
        found = await self.cluster.client.get("v1/ConfigMap", name)
        return found and found.get("data", {})

    async def until_data(self, name, **data):
        async def has_the_data():
            return await self.data(name) == data

        await self.cluster.eventually(has_the_data)


def component(name):
    return ClusterOperator(metadata=Metadata(name=name))


def tasks(status):
    """Return the failing tasks' nodes."""
    return [node for node in status.failure.walk() if (node.step or "").startswith("0000_")] if status.failure else []


def said(status, type):
    """Return a condition as (status, reason, message), or None."""
    condition = status.condition(type)
    return condition and (condition.status, condition.reason, condition.message)


def issues(status):
    return json.loads(status.condition("ReconciliationIssues").message)


def json_nodes(node):
    yield node
    for child in node.get("children", ()):
        yield from json_nodes(child)
