"""The operator can be killed at any write of an install and an upgrade."""

from tests.operators.extension import content
from tests.operators.extension.content import bundle, manifest
from tests.operators.extension.rig import Rig


async def test_an_install_and_an_upgrade_end_the_same_wherever_the_operator_dies(rig, sweep):
    settings = manifest("v1", "ConfigMap", "settings", data={"mode": "fast"})
    crd = content.crd("sweep.example.com")
    rig.publish({"1.0.0": bundle("1.0.0", [crd, settings]), "1.1.0": bundle("1.1.0", [crd])})

    async def scenario(cluster):
        run = Rig(cluster, rig.root)
        await run.start()
        await run.catalog()
        extension = await run.until_installed(await run.install(version="1.0.0"), "1.0.0")
        await run.want(extension, version="1.1.0")
        await run.until_installed(extension, "1.1.0")

    async def owners_of_secrets(cluster):
        secrets = await cluster.client.list("v1/Secret", namespace=cluster.namespace)
        return sorted(owner["name"] for secret in secrets for owner in secret["metadata"]["ownerReferences"])

    await sweep(
        scenario,
        outside=owners_of_secrets,
        # Their names and keys are hashes, of objects that hold each run's own namespace.
        may_differ=["Secret/*", "ClusterExtensionRevision/*:spec.phases[*].ref"],
        cleanup=lambda cluster: Rig(cluster, rig.root).reset(),
        sample=2,
    )
