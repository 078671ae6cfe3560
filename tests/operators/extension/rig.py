"""The operator on a test cluster, and the words in which the scenarios are told."""

import secrets

from tests.operators.extension import content
from upwell import ApiError, Metadata
from upwell.operators.extension import (
    ClusterCatalog,
    ClusterExtension,
    ClusterExtensionRevision,
    ExtensionOptions,
    keys,
    operator,
)
from upwell.operators.extension.kinds.revision import inventory_of
from upwell.operators.extension.objects import CRD

API = f"{keys.GROUP}/{keys.VERSION}"
REVISIONS = f"{API}/ClusterExtensionRevision"
DEPLOYMENT = "apps/v1/Deployment"
WEBHOOKS = [f"admissionregistration.k8s.io/v1/{type}WebhookConfiguration" for type in ("Validating", "Mutating")]


def says(obj, type):
    """A condition as `True/Reason`."""
    condition = obj.status.condition(type)
    return condition and f"{condition.status}/{condition.reason}"


def revision(name):
    """Enough of a revision to ask for it."""
    return ClusterExtensionRevision(metadata=Metadata(name=name), spec=None)


def root_reasons(obj):
    return [cause.reason for cause in obj.status.failure.root_causes]


class Rig:
    def __init__(self, cluster, root):
        self.cluster = cluster
        self.namespace = cluster.namespace
        self.root = root
        self.group = f"{cluster.namespace}.example.com"
        self.running = None
        self._namespaces = []

    async def start(self, *, kubeconfig=None, **flags):
        """Start the operator, or start it anew."""
        await self.stop()
        options = ExtensionOptions(**{"content_root": self.root, "system_namespace": self.namespace} | flags)
        self.running = await self.cluster.run(operator, options=[options], kubeconfig=kubeconfig, all_namespaces=True)

    async def stop(self):
        if self.running:
            await self.running.stop()

    def publish(self, bundles):
        """Write these bundles, given by version, and a catalog of them."""
        for version, files in bundles.items():
            content.write(self.root / "bundles" / version, files)
        content.write(self.root / "catalog", content.catalog(*bundles))

    def crd(self, **changes):
        return content.crd(self.group, **changes)

    async def catalog(self, name="main", *, path="catalog", image=None, **spec):
        source = {"type": "Image", "image": image} if image else {"type": "Directory", "directory": {"path": path}}
        manifest = content.manifest(API, "ClusterCatalog", name, spec={"source": source, **spec})
        return ClusterCatalog.from_dict(await self.cluster.apply(manifest))

    async def poke(self, obj):
        """Start an attempt, as a user does who will not wait for the next poll."""
        await self.cluster.patch(obj, {"metadata": {"annotations": {"poked": secrets.token_hex(4)}}})

    async def install(self, name="widget", package="widget", *, annotations=None, spec=None, **wanted):
        source = {"sourceType": "Catalog", "catalog": {"packageName": package, **wanted}}
        spec = {"namespace": self.namespace, "source": source} | (spec or {})
        manifest = content.manifest(API, "ClusterExtension", name, spec=spec)
        manifest["metadata"]["annotations"] = annotations or {}
        return ClusterExtension.from_dict(await self.cluster.apply(manifest))

    async def want(self, extension, **wanted):
        return await self.cluster.patch(extension, {"spec": {"source": {"catalog": wanted}}})

    async def enforce(self, extension, enforcement):
        preflight = {"crdUpgradeSafety": {"enforcement": enforcement}}
        await self.cluster.patch(extension, {"spec": {"install": {"preflight": preflight}}})

    async def write_revision(self, name, phases, *, family=None, number=1, protection="Prevent", **spec):
        """Create a revision by hand. `phases` maps a name to objects, or to entries."""
        entries = {
            phase: [{"object": obj} if "object" not in obj and "ref" not in obj else obj for obj in objects]
            for phase, objects in phases.items()
        }
        spec |= {"revision": number, "collisionProtection": protection}
        spec["phases"] = [{"name": phase, "objects": objects} for phase, objects in entries.items()]
        manifest = content.manifest(API, "ClusterExtensionRevision", name, spec=spec)
        manifest["metadata"]["labels"] = {keys.OWNER_NAME: family} if family else {}
        return ClusterExtensionRevision.from_dict(await self.cluster.client.create(manifest))

    async def revisions(self):
        return sorted(each["metadata"]["name"] for each in await self.cluster.client.list(REVISIONS))

    async def get(self, kind, name, namespace=None):
        return await self.cluster.client.get(kind, name, namespace=namespace)

    async def uids(self, name):
        """The uids of a revision's live objects."""
        inventory = inventory_of(await self.cluster.get(revision(name)))
        live = {str(ref): await self.get(f"{ref.api_version}/{ref.kind}", ref.name, ref.namespace) for ref in inventory}
        return {ref: obj["metadata"]["uid"] for ref, obj in live.items() if obj}

    async def leftovers(self):
        """What is labelled as an extension's, of the kinds that bundles with webhooks have."""
        kinds = [*WEBHOOKS, CRD, DEPLOYMENT, REVISIONS, f"{content.RBAC}/v1/ClusterRole"]
        kinds += [f"v1/{kind}" for kind in ("ConfigMap", "Secret", "Service", "ServiceAccount")]
        found = [obj for kind in kinds for obj in await self.cluster.client.list(kind, labels=keys.OWNER_NAME)]
        ours = (obj for obj in found if obj["metadata"].get("namespace", self.namespace).startswith(self.namespace))
        return [f"{obj['kind']}/{obj['metadata']['name']}" for obj in ours]

    async def create_namespace(self, name):
        self._namespaces.append(name)
        await self.cluster.apply(content.manifest("v1", "Namespace", name))

    async def until_says(self, obj, timeout=60, **conditions):
        def holds(now):
            return all(says(now, type) == wanted for type, wanted in conditions.items())

        return await self.cluster.until(obj, holds, timeout=timeout)

    async def until_installed(self, extension, version):
        """Wait until `version` is installed and all has cleared, with no old error in any condition."""
        now = await self.cluster.until(extension, lambda now: now.status.install.bundle.version == version, ready=True)
        assert now.status.failure is None
        assert [says(now, type) for type in ("Installed", "Progressing", "Available")] == [
            "True/Succeeded",
            "True/Succeeded",
            "True/ProbesSucceeded",
        ]
        assert not [each for each in await self.cluster.client.list(REVISIONS) if self._fails_for(each, now)]
        return now

    async def until_risen(self, extension, name, progressing, reason, timeout=60):
        """Wait until a revision shows this trouble, and its extension does in the same words. Return both."""

        def shows(now):
            return says(now, "Progressing") == progressing and now.status.failure.reason == reason

        below = await self.cluster.until(revision(name), shows, timeout=timeout)
        message = below.status.condition("Progressing").message
        above = await self.cluster.until(
            extension, lambda now: shows(now) and now.status.condition("Progressing").message == message
        )
        assert message == below.status.failure.message
        assert above.status.failure.causes[0].object == below.ref
        assert above.status.failure.terminal == below.status.failure.terminal
        assert root_reasons(above) == root_reasons(below)
        return above, below

    async def reset(self):
        """Remove what a namespace does not take with it."""
        await self.stop()
        client = self.cluster.client
        for kind in ("ClusterExtension", "ClusterExtensionRevision", "ClusterCatalog"):
            for obj in await client.list(f"{API}/{kind}"):
                await self._force_out(obj)
        for kind in (*WEBHOOKS, f"{content.RBAC}/v1/ClusterRole", f"{content.RBAC}/v1/ClusterRoleBinding"):
            for obj in await client.list(kind, labels=keys.OWNER_NAME):
                await self.cluster.delete(obj)
        crds = [
            {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": each["metadata"]}
            for each in await client.list(CRD, metadata_only=True)
            if keys.OWNER_NAME in each["metadata"].get("labels", {}) or each["metadata"]["name"].endswith(self.group)
        ]
        for crd in crds:
            await self.cluster.delete(crd)
        for crd in crds:
            if not crd["metadata"]["name"].endswith(self.group):  # The next test may want the same name.
                await self.cluster.until_gone(crd)
        for name in self._namespaces:
            await client.delete("v1/Namespace", name)

    async def _force_out(self, obj):
        try:
            await self.cluster.patch(obj, {"metadata": {"finalizers": None}})
        except ApiError as error:
            if error.code != 404:
                raise
        await self.cluster.delete(obj)

    @staticmethod
    def _fails_for(revision, extension):
        mine = revision["metadata"].get("labels", {}).get(keys.OWNER_NAME) == extension.metadata.name
        return mine and "failure" in revision["status"]
